"""Thought summaries: what they show, where they are kept, and when they cost a call."""

from uuid import uuid4

import pytest
from playwright.sync_api import expect

MIDDLE = "The middle of it is about herring."
DECISION = "So I will have her hand over the soup."


def long_thought():
    """Unlike any before it, since a summary is never paid for twice."""
    filler = ["She weighs the weather, the hour and the state of the wick once more."] * 8
    return "\n\n".join([f"The traveller's ticket reads {uuid4().hex}.", *filler, MIDDLE, *filler, DECISION])


@pytest.fixture
def think(player, provider):
    """Plays a deep turn with a long thought, and scripts its summary if one is given."""
    player.configure("card", route="deep")

    def play(summary=None, action=lambda: player.send("Is the lamp lit?")):
        provider.say(content="It is lit.", reasoning=long_thought())
        if summary:
            provider.say(content=summary)
        action()

    return play


def short_form(panel):
    return panel.locator(".stb-extract")


@pytest.mark.main_path
@pytest.mark.slow
def test_a_summary_stays_with_its_swipe_across_a_reload_and_a_branch(player, provider, ledger, think):
    think("She chose soup.")
    expect(short_form(player.thought)).to_have_text("She chose soup.")
    player.set("stream_toggle", False)
    think("She chose bread.", player.swipe)
    expect(short_form(player.thought)).to_have_text("She chose bread.")
    assert [row["purpose"] for row in ledger()] == ["send", "thought", "swipe", "thought"]
    assert provider.requests()[1]["thinking"] == {"type": "disabled"}

    player.reload()
    expect(short_form(player.thought)).to_have_text("She chose bread.")
    player.command("/branch-create 2")
    expect(short_form(player.thought)).to_have_text("She chose bread.")
    player.browse("left")
    expect(short_form(player.thought)).to_have_text("She chose soup.")
    stored = [swipe["extra"]["st_bridge"]["thought"]["text"] for swipe in player.messages()[-1]["swipe_info"]]
    assert stored == ["She chose soup.", "She chose bread."]
    assert len(provider.requests()) == 4


@pytest.mark.slow
def test_each_mode_redraws_the_panel_and_only_the_newest_stays_open(player, provider, think):
    think("She chose soup.")
    expect(short_form(player.thought)).to_have_text("She chose soup.")
    panels = player.page.locator("[data-bridge=thought]")
    think('She *leans* on <img src="x" onerror="document.title=1"> and [a link](x).')
    expect(short_form(player.thought).locator("em")).to_have_text("leans")
    expect(short_form(player.thought)).to_contain_text('<img src="x"')
    expect(player.thought.locator("img, a")).to_have_count(0)
    expect(short_form(panels.first)).to_be_hidden()
    expect(panels.first.locator("summary").first).to_contain_text("She chose soup.")

    section = player.open_section("thoughts")
    for choice, count in {"All": 2, "None": 0, "The newest": 1}.items():
        section.get_by_label("Keep open").select_option(label=choice)
        expect(player.page.locator("[data-bridge=thought][open]")).to_have_count(count)

    mode = player.open_drawer().get_by_label("Show thoughts as")
    mode.select_option("full")
    expect(short_form(player.thought).locator("p")).to_have_count(19)
    mode.select_option("hidden")
    expect(player.thought).to_be_hidden()
    expect(player.page.locator("#chat .last_mes .mes_reasoning_details")).to_be_hidden()
    section.get_by_label("Keywords", exact=True).fill("herring")
    section.get_by_label("Keywords", exact=True).blur()
    mode.select_option("keywords")
    expect(short_form(player.thought)).to_have_text(MIDDLE)
    mode.select_option("summary")
    expect(short_form(player.thought)).to_contain_text("She leans")
    assert len(provider.requests()) == 4


@pytest.mark.slow
def test_an_old_chat_makes_no_call_until_its_button_is_pressed(player, provider):
    player.load_chat(5)
    player.run("st.chat.forEach((each, at) => each.extra.reasoning = value[at])", [long_thought() for _ in range(5)])
    player.run("st.saveChat().then(() => st.reloadCurrentChat())")
    button = player.thought.get_by_role("button", name="Summarise")
    expect(button).to_be_visible()
    expect(short_form(player.thought)).to_contain_text(DECISION)
    assert provider.requests() == []

    provider.say(content="She chose soup.")
    with player.page.expect_response("**/api/chats/save"):
        button.click()
    expect(short_form(player.thought)).to_have_text("She chose soup.")
    player.run("st.reloadCurrentChat()")
    assert player.messages()[-1]["extra"]["st_bridge"]["thought"]["text"] == "She chose soup."
    assert len(provider.requests()) == 1


def test_at_a_cap_the_extract_stands_in_and_says_why(player, provider, think):
    player.configure("user", thought_cap_chat=1)
    think("She chose soup.")
    expect(short_form(player.thought)).to_have_text("She chose soup.")
    think()

    why = "The cap on summaries (1 a day for one chat) was reached; they resume by themselves."
    expect(player.thought).to_have_attribute("title", why)
    expect(short_form(player.thought)).to_contain_text(DECISION)
    player.thought.get_by_text("Why no summary?").click()
    expect(player.thought.locator("[data-bridge=thought-why][open]")).to_contain_text(why)
    assert len(provider.requests()) == 3


@pytest.mark.slow
def test_a_failed_summary_leaves_the_reply_and_the_extract_and_the_next_one_works(player, provider, think):
    provider.fail(kind="keep_alive", seconds=0)  # lets the reply through
    provider.fail(kind="status", status=402)
    think()

    expect(player.reply).to_have_text("It is lit.")
    expect(player.thought.locator("[data-bridge=thought-why]")).to_contain_text("top it up")
    assert "top it up" in player.thought.get_attribute("title")
    expect(short_form(player.thought)).to_contain_text(DECISION)
    assert player.toasts() == []

    think("She chose soup.")
    expect(short_form(player.thought)).to_have_text("She chose soup.")
