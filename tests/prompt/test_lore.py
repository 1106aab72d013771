from dataclasses import replace

import pytest

from harness.simulated import LoreEntry
from tests.stage import old_messages, prose


def just_before_the_line(sent, chat, text):
    return sent.text.count(text) == 1 and sent.text.index(chat.messages[-3].text) < sent.text.index(
        text
    ) < sent.text.index(chat.messages[-2].text)


@pytest.mark.parametrize("facts", [{}, {"depth": 999}], ids=str)
async def test_constant_lore_stays_in_the_head_and_a_keyword_entry_is_logged_where_it_fired(stage, facts):
    world, inn = LoreEntry("world", prose(), constant=True), LoreEntry("inn", prose(), facts=facts)
    chat = stage.tavern(book=[world, inn])
    first, fired = await chat.say(), await chat.say(active=["inn"])
    assert world.text in fired.request["messages"][0]["content"]
    assert fired.text.startswith(first.text) and just_before_the_line(fired, chat, inn.text)
    for sent in (await chat.say(), await chat.say(active=["inn"])):
        assert sent.text.startswith(fired.text) and sent.text.count(inn.text) == 1


@pytest.mark.parametrize(
    "facts",
    [
        {"probability": 50},
        {"timed": True},
        {"grouped": True},
        {"filtered": True},
        {"raw": "It is {{random:wet,dry}}."},
        {"depth": 3},
    ],
    ids=str,
)
async def test_other_entries_are_in_the_tail_only_while_active(stage, facts):
    entry = LoreEntry("odd", prose(), facts=facts)
    chat = stage.tavern(book=[entry])
    first = await chat.say()
    for _ in range(2):
        sent = await chat.say(active=["odd"])
        assert sent.text.startswith(first.text) and just_before_the_line(sent, chat, entry.text)
    assert entry.text not in (await chat.say()).text


async def test_an_entry_whose_text_changes_unannounced_leaves_the_log(stage):
    chat = stage.tavern(active=["mood"], sources={"lore_versions": {"mood": "same"}})
    await chat.say()
    texts = [prose() for _ in range(3)]
    for text in texts:
        sent = await chat.say(book=[LoreEntry("mood", text)])
    assert just_before_the_line(sent, chat, texts[2]) and texts[0] not in sent.text and texts[1] not in sent.text


async def test_logged_lore_has_a_cap(stage):
    book = [LoreEntry(str(number), prose(150)) for number in range(8)]
    chat = stage.tavern(card=prose(1_400), book=book)
    await chat.set(budget=4_000)
    for entry in book:
        assert entry.text in (await chat.say(reply="Yes.", active=[entry.id])).text
    sent = await chat.say()
    assert [entry for entry in book if entry.text in sent.text] == book[:2]


async def test_only_active_entries_are_logged_again_after_a_chapter(stage):
    old, active = LoreEntry("old", prose()), LoreEntry("active", prose())
    chat = stage.tavern(book=[old, active], active=["active"])
    await chat.set(budget=1_500)
    await chat.say(active=["old"])
    turned = (await chat.until_chapter())[-1]
    assert old.text not in turned.text and turned.text.count(active.text) == 1
    assert (await chat.say()).text.startswith(turned.text)


@pytest.mark.parametrize("active", [["inn"], []])
async def test_editing_or_disabling_a_logged_entry_rewrites_the_log_at_once(stage, active):
    inn = LoreEntry("inn", prose())
    edited = replace(inn, text=prose())
    chat = stage.tavern(book=[inn])
    await chat.play(2, active=["inn"])
    sent = await chat.say(book=[edited], active=active)
    assert inn.text not in sent.text and (edited.text in sent.text) == bool(active)
    assert edited.text not in (await chat.say(book=[])).text


async def test_the_lore_format_wraps_a_moved_entry_and_may_be_edited(stage):
    world, inn = LoreEntry("world", prose(), constant=True), LoreEntry("inn", prose())
    chat = stage.tavern(book=[world, inn], active=["inn"])
    chat.messages.extend(old_messages(2))
    for lore_format in ("[Lore:\n{0}]", "<lore>{0}</lore>"):
        first, second = await chat.play(2, sources={"lore_format": lore_format}, version=lore_format)
        assert all(lore_format.format(entry.text) in second.text for entry in (world, inn))
        assert second.text.startswith(first.text)


@pytest.mark.parametrize("facts", [{}, {"timed": True}], ids=str)
async def test_lore_from_just_above_the_chat_does_not_take_the_new_chat_line_along(stage, facts):
    entry = LoreEntry("inn", prose(), facts={"depth": 999, **facts})
    chat = stage.tavern(book=[entry], active=["inn"])
    chat.messages.extend(old_messages(4))
    sent = await chat.say()
    assert just_before_the_line(sent, chat, entry.text) and sent.text.count("[Start a new Chat]") == 1
