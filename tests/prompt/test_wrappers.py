"""Text that moves keeps its wrappers and headings, and what cannot move without them stays."""

import pytest

from harness.simulated import LoreEntry, PageMessage
from tests.adapters.bots import Bot, assistant, system, user
from tests.prompt.presets import Entry, preset
from tests.stage import old_messages, prose

RUMOUR = "The mayor is a vampire."


def head(sent):
    return sent.request["messages"][0]["content"]


def tail(sent):
    return sent.request["messages"][-1]["content"]


PARTIES = [
    "<party>\nAnna:\nhp: {}\nBo:\nhp: {}\n</party>",
    '<队伍 名="甲">\n安娜：\n血量：{}\n阿博：\n血量：{}\n</队伍>',
    "## Party\n### Anna\nhp: {}\n### Bo\nhp: {}",
    "party:\n  - name: Anna\n    hp: {}\n  - name: Bo\n    hp: {}",
    "[Party]\nAnna\nhp: {}\n\nBo\nhp: {}",
    "Anna is the healer.\nShe has {} hp.\n\nBo is the guard.\nHe has {} hp.",
]


@pytest.mark.parametrize("party", PARTIES)
async def test_an_entry_that_has_changed_twice_moves_whole(stage, party):
    world, chat = LoreEntry("world", prose(), constant=True), stage.tavern(card=prose())
    for points in ((20, 9), (17, 9), (17, 6), (12, 6)):
        sent = await chat.say(book=[world, LoreEntry("party", party.format(*points), constant=True)])
    assert party.format(12, 6) in tail(sent)
    assert head(sent) == f"{chat.setup.main}\n\n{world.text}\n\n{chat.setup.card}\n\n[Start a new Chat]"


async def test_a_long_entry_gives_up_only_its_changing_section_with_the_headings_over_it(stage):
    rules, other, chat = prose(2_000), prose(), stage.tavern()
    for gold in range(3):
        sent = await chat.say(
            main=f"<game>\n# Rules\n{rules}\n# State\n## Purse\ngold: {gold}\n# Style\n{other}\n</game>"
        )
    assert tail(sent).startswith("<game>\n# State\n## Purse\ngold: 2\n</game>")
    assert head(sent).startswith(f"<game>\n# Rules\n{rules}\n# Style\n{other}\n</game>")


async def test_a_section_whose_heading_does_not_say_whose_it_is_takes_its_entry_along(stage):
    stories, chat = {"Anna": prose(700), "Bo": prose(700)}, stage.tavern()
    for points in range(3):
        book = [
            LoreEntry(name, f"{name} is here. {text}\n## Status\nhp: {points}", True) for name, text in stories.items()
        ]
        sent = await chat.say(book=book)
    assert all(entry.text in tail(sent) for entry in book)


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("<false_rumours>", "</false_rumours>"),
        ('<谣言 真假="假">', "</谣言>"),
        ("[Start of false rumours]", "[End of false rumours]"),
        ("[False rumours]", "[/False rumours]"),
        ("【谣言开始】", "【谣言结束】"),
        ("--- BEGIN LIES ---", "--- END LIES ---"),
        ("[None of this is true:", "]"),
    ],
)
async def test_a_keyword_entry_stays_inside_the_wrapper_that_other_entries_make(stage, opening, closing):
    book = [LoreEntry("a", opening, True, 1), LoreEntry("mayor", RUMOUR, order=2), LoreEntry("b", closing, True, 3)]
    chat = stage.tavern(book=book)
    first, fired, later = await chat.say(), await chat.say(active=["mayor"]), await chat.say()
    assert tail(fired).startswith(f"{opening}\n{RUMOUR}\n{closing}")
    assert fired.text.startswith(first.text) and later.text.startswith(fired.text)


@pytest.mark.parametrize("heading", ["## False rumours", "[False rumours]", "None of these rumours is true:", "谣言："])
async def test_a_keyword_entry_stays_under_the_heading_that_another_entry_makes(stage, heading):
    chat = stage.tavern(book=[LoreEntry("a", heading, True, 1), LoreEntry("mayor", RUMOUR, order=2)], card=prose())
    assert f"{heading}\n{RUMOUR}" in tail(await chat.say(active=["mayor"]))


async def test_a_tag_that_is_only_mentioned_wraps_nothing(stage):
    main = "<user> owns their words. Think inside <think> tags."
    chat = stage.tavern(main=main, book=[LoreEntry("mayor", RUMOUR)], card="Always close it with </think> at once.")
    assert tail(await chat.say(active=["mayor"])).startswith(f"<world_info>\n{RUMOUR}\n</world_info>")


WRAPPED = preset(
    above=["<setting>", "worldInfoBefore", "</setting>", "<chat_history>"],
    among=[Entry("</chat_history>\n<last_message>", 1), Entry("</last_message>", 0)],
)


async def test_lore_keeps_its_own_wrapper_and_stays_out_of_the_chats(stage):
    chat = stage.tavern(book=[LoreEntry("mayor", RUMOUR)], extension=WRAPPED)
    chat.messages.extend(old_messages(2))
    fired, later = await chat.say("Hello.", active=["mayor"]), await chat.say()
    moved = f"</chat_history>\n<setting>\n{RUMOUR}\n</setting>\n<chat_history>"
    assert tail(fired) == f"{moved}\n\n</chat_history>\n<last_message>\n\nHello.\n\n</last_message>"
    assert later.text.startswith(fired.through(moved))


async def test_a_group_members_reply_is_wrapped_as_the_last_message(stage):
    chat = stage.tavern(extension=WRAPPED, note="Keep it short.", note_depth=2)
    chat.messages.extend(old_messages(4))
    sent = await chat.say("")
    assert sent.text.endswith(
        f"Keep it short.\n\n</chat_history>\n<last_message><assistant>{chat.messages[3].text}<user></last_message>"
    )


async def test_the_models_own_words_stay_before_the_reply_that_they_belong_to(stage):
    chat = stage.tavern()
    chat.messages.extend(old_messages(6))
    turns = [await chat.say(extension=preset(among=[Entry(f"Tracker {at}", 2, "assistant")])) for at in range(3)]
    assert turns[-1].request["messages"][-2] == {
        "role": "assistant",
        "content": f"Tracker 2\n\n{chat.messages[-3].text}",
    }
    assert turns[-1].text.startswith(turns[-2].through(chat.messages[-6].text)) and not await chat.misses()


@pytest.mark.parametrize("pointer", ["The message below is a dream.", "以下消息只是梦境。"])
async def test_text_that_points_at_its_neighbour_keeps_its_depth(stage, pointer):
    chat = stage.tavern(note=pointer, note_depth=3)
    chat.messages.extend(old_messages(6))
    for _ in range(3):
        sent = await chat.say()
        assert f"{pointer}\n\n{chat.messages[-4].text}" in sent.text


async def test_changing_text_that_must_stay_is_named_as_the_cause_of_the_miss(stage):
    chat = stage.tavern(card=prose(1_000))
    for mood in "abcd":
        sent = await chat.say(main=f"The chat below has the mood {mood}.")
    miss = (await chat.misses())[-1]
    assert "mood d" in head(sent) and miss["code"] == "unmovable" and "the main prompt" in miss["cause"]


async def test_the_same_words_in_another_wrapper_are_no_repeat(stage):
    claim = prose()
    book = [LoreEntry(str(at), text, True, at) for at, text in enumerate(["<lies>", claim, "</lies>", claim])]
    assert (await stage.tavern(book=book).say()).text.count(claim) == 2


@pytest.mark.parametrize("client", ["tavern", "gateway"])
@pytest.mark.parametrize(("mark", "joint", "step"), [("* ", "\n", 1), ("", "\n\n", 1), ("", "\n", -1)])
async def test_a_list_that_slides_is_a_changing_unit(stage, client, mark, joint, step):
    recaps, card = [mark + prose(90) for _ in range(40)], prose(3_000)
    chat = getattr(stage, client)(card=card)
    chat.messages.append(PageMessage("assistant", prose()))
    turns = [await chat.say(main="[Recaps]\n" + joint.join(recaps[at : at + 25][::step])) for at in range(6)]
    assert all(card in head(sent) and "Recaps" not in head(sent) for sent in turns[2:])
    assert "[Recaps]\n" + joint.join(recaps[5:30][::step]) in tail(turns[-1])


async def test_a_gateway_clients_only_system_prompt_stays_though_it_keeps_changing(stage):
    bot, story = Bot(stage, "chat"), []
    for mood in ("calm", "cross", "tired", "merry"):
        prompt = system(f"You are Mira, and you are {mood} tonight.")
        story.append(user(prose()))
        story.append(assistant(await bot.send([prompt, *story])))
    assert bot.request["messages"][0] == prompt


@pytest.mark.parametrize(("past", "moves"), [(4, False), (160, True)])
async def test_a_large_entry_that_seldom_changes_moves_only_if_the_chat_is_long_enough_to_repay_it(stage, past, moves):
    chat = stage.tavern()
    chat.messages.extend(old_messages(past, 200))
    for _ in range(3):
        sent = (await chat.play(10, book=[LoreEntry("mood", text := prose(1_400), True)]))[-1]
    assert (text in tail(sent), text in head(sent)) == (moves, not moves)


async def test_logged_lore_keeps_its_heading_whichever_neighbours_fire_with_it(stage):
    book = [
        LoreEntry("open", "<guilds>\n# Main guilds", True, 1),
        LoreEntry("minor", f"# Minor guilds\n{prose()}", order=2),
        LoreEntry("tower", prose(), order=3),
        LoreEntry("close", "</guilds>", True, 4),
    ]
    chat = stage.tavern(book=book)
    chat.messages.extend(old_messages(4))
    first, second = [await chat.say(active=active) for active in (["tower"], ["minor", "tower"])]
    assert second.text.startswith(first.through(book[2].text)) and second.text.count(book[2].text) == 1


@pytest.mark.parametrize(
    "sheet",
    [
        "安娜是治疗师。\n她现在有{0}点生命。\n阿博是卫兵。\n他现在有1{0}点生命。",
        "Anna hides.\nRoll: {0}\nBo runs.\nRoll: 1{0}",
    ],
)
async def test_a_line_that_only_looks_like_a_clock_stays_with_its_owner(stage, sheet):
    chat = stage.tavern()
    for number in range(4):
        sent = await chat.say(book=[LoreEntry("party", sheet.format(number), True)])
    assert sheet.format(3) in tail(sent)


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("[False rumours]\nNone of these is true.", ""),
        ("false_rumours:\n  - The well is cursed.", ""),
        ("False rumours\n=====", ""),
        ("<false_rumours> none of these is true", "</false_rumours>"),
        ("<!-- false rumours start -->", "<!-- false rumours end -->"),
        ("＜嘘の噂＞", "＜／嘘の噂＞"),
        ("False rumours begin here.", "End of false rumours."),
    ],
)
async def test_keyword_lore_takes_along_the_mark_that_introduces_it(stage, opening, closing):
    book = [LoreEntry("open", opening, True, 1), LoreEntry("mayor", "The mayor is a vampire.", order=2)]
    chat = stage.tavern(book=[*book, *[LoreEntry("close", closing, True, 3)] * bool(closing)])
    sent = await chat.say(active=["mayor"])
    assert f"{opening.splitlines()[0].partition(' none')[0]}\nThe mayor is a vampire." in sent.text


async def test_a_bracketed_wrapper_does_not_end_the_section_that_it_stands_in(stage):
    chat, steady = stage.tavern(), f"{prose(900)}\n\n[Bo]\n{prose(900)}"
    for hp in range(3):
        sent = await chat.say(card=f"{steady}\n[Status]\nhp: {hp}\n[/Status]")
    assert "[Bo]\n[Status]\nhp: 2\n[/Status]" in sent.request["messages"][-1]["content"]


async def test_an_indented_key_does_not_head_the_lore_after_it(stage):
    party = LoreEntry("party", "party:\n  Bo:\n    hp: 5", constant=True, order=1)
    chat = stage.tavern(book=[party, inn := LoreEntry("inn", prose(), order=2)], active=["inn"])
    chat.messages.extend(old_messages(2))
    sent = await chat.say()
    assert inn.text in sent.request["messages"][-1]["content"] and sent.text.count("Bo:") == 1
