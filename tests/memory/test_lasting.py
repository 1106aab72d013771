"""What was noted stays within reach, in its present state, for those who know it."""

import json
import re

import pytest

from harness.simulated import PageMessage
from st_bridge.sandbox import Script
from tests.memory.scripts import (
    CARD,
    DOUBT,
    PEACE,
    THREADS,
    always_write,
    change,
    fact,
    items,
    listed_id,
    long_chat,
    scene_card,
    summarised,
    write_cards,
    write_quarrel,
)
from tests.stage import flat, old_messages, prose

ALLERGY = "Clams close my throat, they always have."
LOST, FOUND = "My brother Tam went down with the ship.", "Tam is alive, they found him at Skerry."


@pytest.mark.parametrize(
    ("said", "noted", "cues", "line"),
    [
        (ALLERGY, "allergic to clams", "chowder, dinner", "I hand her a bowl of the chowder"),
        ("我一碰虾就喘不上气。", "对虾过敏", "海鲜，馄饨", "我给她端来一碗海鲜馄饨"),
    ],
)
async def test_a_cue_brings_back_a_fact_that_shares_no_word_with_the_line(stage, said, noted, cues, line):
    always_write(stage, facts=[fact("Mira", noted, said, cues=cues)])
    chat = await summarised(stage, said, memory_tokens=0, budget=5_000, messages=120)
    sent = await chat.say(line)
    assert f"- Mira: {noted} (Mira: “{said}”)" in sent.recalled
    [source] = (await chat.studio("recalled", turn=sent.turn))["passages"]
    assert (source["text"], source["why"][-1]) == (said, "[noted]")
    assert noted not in (await chat.say("I nod.")).text


async def test_continue_brings_back_what_she_has_just_raised(stage):
    said = "I owe Odile forty crowns."
    always_write(stage, facts=[fact("Mira's debt to Odile", "forty crowns", said)])
    chat = await summarised(stage, said, memory_tokens=0, budget=5_000, messages=120)
    await chat.say("I nod.", reply="Mira frowns. “There is still my debt to Odile.”")
    assert "forty crowns" in (await chat.say("continue")).recalled


async def test_lasting_facts_and_the_players_limits_outlast_any_number_of_passing_ones(stage):
    def fields(request):
        said = re.findall(r"Mark\d+x[a-z ]+\.", flat(request).rpartition("[Out of character: ")[0])[-1]
        return {"facts": [fact("Mira's throat", "allergic to clams", ALLERGY), fact(said[:9], said, said)]}

    write_cards(stage, fields)
    chat = await long_chat(stage, ALLERGY, memory_tokens=150, messages=200)
    chat.messages[2].text = "(OOC: no spiders, ever) I row on. (OOC: brb, dinner)"
    await chat.play(2)
    await chat.tool("compact")
    block = (await chat.say()).block
    assert items(block, "The player's limits") == ["no spiders, ever"]
    assert items(block, "Facts")[0] == "Mira's throat: allergic to clams"


@pytest.mark.parametrize("opened_as", ["fact", "persona"])
async def test_a_thread_is_closed_by_its_id_in_other_words(stage, adapter, opened_as):
    write_quarrel(stage, opened_as)
    chat = await summarised(stage, DOUBT, prose(), PEACE, adapter=adapter)
    block = (await chat.say()).block
    assert not items(block, THREADS) and "Open conflicts" not in block
    chat.messages[9].text = prose()
    block = (await chat.say()).block
    assert items(block, THREADS) == ["Mira: suspects Pell"] or "Open conflicts: suspects Pell" in block


async def test_a_card_with_no_ids_closes_the_one_thread_that_it_can_mean(stage):
    lines = ["I suspect Pell.", "I resent Odile.", "We made peace with Pell."]
    changes = [
        change("conflicts", now, said) for now, said in zip(("suspects Pell", "resents Odile"), lines, strict=False)
    ]
    always_write(stage, changes=[*changes, change("conflicts", "Made peace with Pell", lines[2], over=True)])
    assert items((await (await summarised(stage, *lines)).say()).block, "Mira") == ["Open conflicts: resents Odile"]


async def test_an_overtaken_line_comes_with_its_speaker_its_time_and_the_present_value(stage, adapter):
    def fields(request):
        update = {"id": listed_id(request, "Tam"), "now": "alive at Skerry", "quote": FOUND}
        return {"when": "that spring", "facts": [fact("Mira's brother Tam", "drowned", LOST), update]}

    write_cards(stage, fields)
    chat = await long_chat(stage, LOST, prose(), FOUND, adapter=adapter, budget=5_000, messages=120)
    await chat.play(2)
    recalled = (await chat.say("Do you remember the ship?")).recalled
    speaker = "Mira" if adapter == "tavern" else "Character"
    assert f"[message 1, that spring]\n{speaker}: {LOST}" in recalled or f"\n{speaker}: {LOST}" in recalled
    assert recalled.endswith("now):\n- Mira's brother Tam: alive at Skerry (before: drowned) [that spring]\n</memory>")


@pytest.fixture
async def group(stage):
    """Ada tells a secret in the first scene, which Bo misses. Cy is there too, and silent."""
    secret = "I forged the harbour deed."

    def fields(request):
        if secret not in flat(request).rpartition("[Out of character: ")[0][-1_500:]:
            return {"present": ["Ada", "Bo", "Cy"]}
        noted = [fact("Ada", "forged the deed", secret, kind="secret", known_by=["Ada", "Cy"])]
        return {
            "headline": "A forgery.",
            "summary": "Ada confessed her forgery.",
            "weight": 5,
            "present": ["Ada", "Cy"],
            "facts": noted,
        }

    write_cards(stage, fields)
    chat = stage.tavern()
    await chat.set(budget=5_000, scene_messages=4, route="deep")
    chat.messages.extend(old_messages(120, 60))
    for at, said in enumerate(chat.messages[1::2]):
        said.name = said.speaker = "Ada" if at < 2 or at % 2 else "Bo"
    chat.messages[1].text = secret

    async def ask(name):
        request = {"char_name": name, "group_names": ["Ada", "Bo", "Cy"]}
        chat.messages.append(PageMessage("user", "What do you remember of the forged deed?"))
        return await chat.ask(speaker=name, card=CARD, request=request)

    await ask("Ada")
    await chat.tool("compact")
    await ask("Ada")
    return chat, ask


async def test_a_member_knows_only_the_scenes_that_they_were_in(group):
    _, ask = group
    for name in ("Ada", "Cy"):
        sent = await ask(name)
        assert "forged the deed (known only to Ada, Cy)" in sent.block and "forgery" in sent.summary
    sent = await ask("Bo")
    assert (
        not re.search("forged the|forgery", sent.text.replace("of the forged deed", ""))
        and "They crossed" in sent.summary
    )


async def test_a_renamed_member_still_knows_their_secret(group):
    chat, ask = group
    own = [said for said in chat.messages if said.name == "Ada"]
    await chat.studio("messages-renamed", ids=[said.id for said in own], name="Zoe")
    assert "(known only to Zoe, Cy)" in (await ask("Zoe")).block


@pytest.mark.parametrize("how", ["scene", "all"])
async def test_the_player_can_share_a_scene_or_all_of_them(group, how):
    chat, ask = group
    if how == "scene":
        await chat.edit("share", first=chat.messages[0].id, shared=True)
    else:
        await chat.set("chat", share_scenes=True)
    assert "forged the deed (known only to Ada, Cy)" in (await ask("Bo")).block


async def test_a_mended_typo_costs_no_call_and_changes_no_memory(stage, adapter):
    said = "I cant leave the ferry to Pell."
    always_write(stage, facts=[fact("The ferry", "not for Pell", said)])
    chat = await summarised(stage, said, adapter=adapter, messages=200)
    await chat.edit("scene", first=(await chat.studio("memory"))["scenes"][0]["first"]["id"], text="She refused.")
    await chat.play(2)
    await chat.tool("compact")
    before = await chat.say()
    chat.messages[1].text = said.replace("cant", "can’t")
    after = await chat.ask("swipe")
    assert "A voyage." in before.summary and "not for Pell" in before.block
    assert "A voyage." in after.summary and after.block == before.block
    assert not any("Pell." in flat(call) for call in after.side_calls)
    assert (await chat.studio("memory"))["scenes"][0]["summary"] == "She refused."


async def test_an_edit_keeps_the_facts_that_it_leaves_true_and_the_rest_is_replaced_on_the_next_turn(stage):
    owed, repaid = "I owe Odile forty crowns.", "I owe Odile nine crowns."
    facts = [fact("Mira's throat", "allergic to clams", ALLERGY)]
    always_write(stage, facts=[*facts, fact("The debt", "forty crowns", owed)])
    chat = await summarised(stage, f"{ALLERGY} {owed}")
    chat.messages[1].text = f"{ALLERGY} {repaid}"
    always_write(stage, facts=[*facts, fact("The debt", "nine crowns", repaid)])
    edited, next_turn = await chat.play(2)
    assert items(edited.block, "Facts") == ["Mira's throat: allergic to clams"] and "forty" not in edited.text
    assert "The debt: nine crowns" in items(next_turn.block, "Facts")


async def test_a_deleted_word_of_two_characters_leaves_later_cards_too(stage):
    stage.side_writer = lambda request: scene_card(
        summary="两人又说起地图。" if "地图" in flat(request) else "两人过河。"
    )
    chat = stage.tavern()
    await chat.set(budget=3_000, scene_messages=4)
    await chat.say("是我偷了地图。", "她沉默了。")
    for day in range(60):
        sent = await chat.say(f"第{day}天，" + "船慢慢往前走。" * 5, "河上起了雾，两岸都看不清了。" * 12)
        if sent.boundary:
            break
    assert sent.summary.count("地图") > 1
    del chat.messages[0]
    assert "地图" not in (await chat.say("然后呢？")).text


async def test_a_card_in_the_wrong_language_is_asked_for_again(stage):
    answers = iter(["他们过了河。", "They crossed."])
    stage.side_writer = lambda request: scene_card(summary=next(answers, "They rested."))
    chat = await summarised(stage)
    assert (await chat.studio("memory"))["scenes"][0]["summary"] == "They crossed."


async def test_a_scenes_start_is_told_by_a_line_that_stands_only_once(stage):
    chat = stage.tavern()
    await chat.set(budget=4_000, scene_messages=8)
    turns = [await chat.say("continue") for _ in range(20)]
    asks = [call["messages"][-1]["content"] for sent in turns for call in sent.side_calls if len(call["messages"]) > 1]
    assert f"begins with “{chat.messages[9].text[:60]}”, or rather 1 message before that," in asks[1]


async def test_the_player_steers_the_scene_call(stage):
    chat = await long_chat(stage, scene_words=200, scene_instruction="Note every price.")
    asked = flat((await chat.say()).side_calls[0])
    assert "at most 200 words" in asked and asked.endswith("The player also asks: Note every price.")


async def test_key_moments_are_the_models_choice_in_whole_sentences(stage):
    moment, noise = "At dawn Pell gave Mira the crown, and knelt.", "She was swearing in three languages."

    def write(request):
        own = flat(request).rpartition("[Out of character: ")[0][-1_200:]
        card = {"weight": 5, "quotes": ["gave Mira the crown"]} if moment in own else {"weight": 1}
        return Script(json.dumps({"summary": "They crossed.", **card}))

    stage.side_writer = write
    chat = await summarised(stage, noise, moment, messages=300)
    moments = (await chat.say()).summary.partition("Key moments:")[2]
    assert f"> Mira: {moment}" in moments and "swearing" not in moments


async def test_the_anchor_gives_her_voice_and_her_mood(stage):
    said = "Mind the rope, sparrow."
    always_write(stage, voice=[{"who": "Mira", "line": said, "mood": "wary but warming"}])
    anchor = (await (await summarised(stage, said)).say()).anchor
    assert (
        anchor
        == "[Memory: stay in character. Mira: Mood lately: wary but warming. Sounds like: Mind the rope, sparrow.]"
    )


async def test_the_anchor_leaves_no_bracket_of_a_shortened_card_open(stage):
    always_write(stage)
    traits = ", ".join(f'"trait {at}"' for at in range(60))
    chat = stage.tavern(card=f"[Mira's Personality= {traits}]")
    await chat.set(budget=2_500)
    sent = (await chat.until_chapter())[-1]
    assert "trait 0" in sent.anchor and sent.text.count("[") == sent.text.count("]")


async def test_facts_about_one_speaker_stand_side_by_side(stage, adapter):
    tired = "I am so tired tonight."
    facts = [fact("Mira", "allergic to clams", ALLERGY), fact("Mira", "tired tonight", tired)]
    always_write(stage, facts=facts, present=["Mira"] * (adapter == "gateway"))  # There, only the card has her name.
    block = (await (await summarised(stage, ALLERGY, tired, adapter=adapter)).say()).block
    assert items(block, "Facts") == ["Mira: allergic to clams", "Mira: tired tonight"]


async def test_one_changed_letter_has_its_scene_summarised_again(stage):
    always_write(stage, facts=[fact("Tam", "dishonest at the harbour", "Tam lied at the harbour.")])
    chat = await summarised(stage, "Tam lied at the harbour.")
    chat.messages[1].text = "Tam died at the harbour."
    sent = await chat.say()
    assert "dishonest" not in sent.text and "Tam died" in flat(sent.side_calls[0])


@pytest.mark.parametrize(
    ("asides", "kept"),
    [
        (["(OOC: no gore)", "（OOC：不要写蜘蛛）", "((please don't include rats))"], 3),
        (
            [
                "(OOC: try that again, don't kill the guard yet)",
                "(OOC: I did not sleep at all)",
                "（OOC：不错，以后多写点）",
            ],
            0,
        ),
        (["(OOC: no romance, ever)", "(OOC: romance is fine from now on)"], 0),
        (["（OOC：先说好，不可以写蜘蛛）", "(OOC: I'm not comfortable with gore)"], 2),
        (["（OOC：不要写蜘蛛）", "（OOC：蜘蛛现在可以写了）", "（OOC：先别写打斗）"], 0),
        (["(OOC: no spiders)", "(OOC: ok, the pace is fine, but that spider was too much)"], 1),
        (["（OOC：不要写蜘蛛）", "（OOC：可以把蜘蛛删掉吗）"], 1),
        (["(OOC: no violence against dogs)", "(OOC: violence is fine)"], 2),
        (["(OOC: no rats or spiders)", "(OOC: rats are fine now)"], 2),
    ],
)
async def test_only_a_lasting_prohibition_is_a_limit(stage, asides, kept):
    chat = await long_chat(stage, side_calls=False, budget=5_000, messages=120)
    for said, aside in zip(chat.messages[::2], asides, strict=False):
        said.text = aside
    assert len(items((await chat.say()).block, "The player's limits")) == kept


async def test_a_card_that_notes_one_of_two_asides_leaves_the_other_standing(stage):
    always_write(stage, facts=[fact("Spiders", "no spiders", "no spiders, ever", kind="limit")])
    chat = await long_chat(stage)
    chat.messages[2].text = "(OOC: no spiders, ever) I row on. (OOC: never harm the dog)"
    await chat.play(2)
    await chat.tool("compact")
    assert items((await chat.say()).block, "The player's limits") == ["never harm the dog", "Spiders: no spiders"]
