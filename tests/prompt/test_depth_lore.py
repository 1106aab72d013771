"""Keyword lore among the messages is sent while it is active, unless the player has it cached."""

import random
import re

import pytest

from harness.simulated import LoreEntry
from tests.stage import old_messages, prose


def book_at(depth, entries=12, tokens=500, **facts):
    return [LoreEntry(f"{depth}-{at}", prose(tokens), facts={"depth": depth, **facts}) for at in range(entries)]


def started(stage, book):
    chat = stage.tavern(book=book)
    chat.messages.extend(old_messages(10))
    return chat


async def play(chat, turns):
    chance, names = random.Random(1), [each.id for each in chat.setup.book]
    return [await chat.say(active=chance.sample(names, len(names) // 2)) for _ in range(turns)]


async def test_a_cached_entry_is_billed_once_and_undoing_that_removes_it_at_once(stage):
    [inn] = book_at(4, entries=1, tokens=1_500)
    chat = started(stage, [inn])
    await chat.set("card", cache_depth_lore=True)
    turns = [await chat.say(active=active) for active in ([inn.id], [], [inn.id], [inn.id])]
    assert all(sent.text.count(inn.text) == 1 for sent in turns)
    assert all(sent.tokens - sent.hits < 600 for sent in turns[1:])
    await chat.set("card", cache_depth_lore=False)
    assert inn.text not in (await chat.say(active=[])).text


@pytest.mark.parametrize(("depth", "facts"), [(0, {}), (2, {"probability": 50}), (2, {"timed": True})], ids=str)
async def test_an_entry_at_depth_0_or_with_a_condition_still_ends_with_its_keyword(stage, depth, facts):
    [entry] = book_at(depth, entries=1, **facts)
    chat = started(stage, [entry])
    await chat.set("card", cache_depth_lore=True)
    assert entry.text in (await chat.say(active=[entry.id])).text
    assert entry.text not in (await chat.say(active=[])).text


async def test_the_cost_panel_offers_it_at_a_price_which_holds(stage):
    chat = started(stage, book_at(4))
    before = await play(chat, 30)
    [offer] = (await chat.page.ask("offers"))["offers"]
    await chat.page.ask("costs/fix", reason=offer["fix"]["reason"])
    after = await play(chat, 20)
    misses = [sum(sent.tokens - sent.hits for sent in turns[-10:]) for turns in (before, after)]
    saved = (misses[0] - misses[1]) * 10 * (0.15 - 0.003) / 1e6
    price = float(re.search(r"\$([\d.]+) less", offer["text"])[1])
    assert price in (pytest.approx(saved, rel=0.25), pytest.approx(2 * saved, rel=0.25))  # Peak hours cost double.


@pytest.mark.parametrize(("tokens", "notices"), [(500, 1), (20, 0)])
async def test_the_player_is_told_once_of_a_large_saving_and_never_of_a_small_one(stage, tokens, notices):
    turns = await play(started(stage, book_at(4, tokens=tokens)), 12)
    assert sum("offer" in sent.notices for sent in turns) == notices


async def test_lore_that_never_fires_twice_gets_no_offer(stage):
    chat = started(stage, book_at(4))
    for entry in chat.setup.book:
        await chat.say(active=[entry.id])
    assert (await chat.page.ask("offers"))["offers"] == []


async def test_lore_that_the_prompt_holds_twice_is_pointed_out_only_once(stage):
    book = book_at(4, entries=4, tokens=60)
    chat = started(stage, [*book, *(LoreEntry(f"{each.id} again", each.text, facts=each.facts) for each in book)])
    turns = [await chat.say(active=[each.id, f"{each.id} again"]) for each in book]
    assert [sent.text.count(each.text) for sent, each in zip(turns, book, strict=True)] == [1] * 4
    assert ["repeat" in sent.notices for sent in turns] == [True, False, False, False]


async def test_swipes_are_no_reason_for_an_offer(stage):
    chat = started(stage, book_at(4, tokens=1_500))
    for entry in chat.setup.book[:4]:
        await chat.say(active=[entry.id])
        reply = chat.messages.pop()
        await chat.ask("swipe")
        await chat.ask("swipe")
        chat.messages.append(reply)
    assert (await chat.page.ask("offers"))["offers"] == []


async def test_an_offer_rests_while_it_is_taken_and_goes_with_its_lorebook(stage):
    chat = started(stage, book_at(4))
    await play(chat, 6)
    [offer] = (await chat.page.ask("offers"))["offers"]
    await chat.set("card", cache_depth_lore=True)
    assert not any("offer" in sent.notices for sent in await play(chat, 4))
    await chat.set("card", cache_depth_lore=False)
    assert (await chat.page.ask("offers"))["offers"] == [offer]
    await chat.say(book=[])
    assert (await chat.page.ask("offers"))["offers"] == []


async def test_an_entry_that_was_itself_set_to_be_cached_is_logged_too(stage):
    [inn] = book_at(4, entries=1)
    chat = started(stage, [inn])
    await chat.set("card", cache_depth_lore=True, placements={f"lore:{inn.id}": "cache"})
    await chat.say(active=[inn.id])
    assert inn.text in (await chat.say(active=[])).text
