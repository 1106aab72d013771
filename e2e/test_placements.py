"""The player chooses where an entry goes, in the inspector and by the cost panel's offer."""

import pytest
from playwright.sync_api import expect

from e2e.test_costs import view

RULES = " ".join(f"Rule {number}: the lamp is trimmed before the tide turns." for number in range(150))
NOTE = "The gale is getting worse."
POST_HISTORY = "st.chatCompletionSettings.prompts.find(each => each.identifier === 'jailbreak').content"
LORE_TITLE, ABOVE_THE_NOTE = "The Petrel", 2


def last_message(provider):
    return provider.requests()[-1]["messages"][-1]["content"]


@pytest.mark.slow
def test_the_offer_caches_post_history_text_and_the_inspector_keeps_a_note_at_its_depth(player, provider):
    player.configure("user", route="fast")
    player.assign(POST_HISTORY, RULES)
    player.load_chat(10)
    player.write_note(NOTE, 4)
    player.send("One.")
    player.send("Two.")
    assert last_message(provider).endswith(RULES) and NOTE in last_message(provider)

    panel = view(player, "misses")
    offer = panel.locator("[data-offer=post_history]")
    expect(offer).to_contain_text("less in 100 turns")
    offer.get_by_role("button", name="Cache the closing instructions").click()
    expect(offer.get_by_role("button", name="Undo")).to_be_visible()

    inspector = player.open_inspector()
    inspector.get_by_text("Where each entry goes").click()
    inspector.get_by_label("the author's note").select_option("stay")
    expect(inspector.get_by_role("status")).to_contain_text("Saved")
    player.close_panels()
    for line in ("Three.", "Four."):
        player.send(line)
    assert last_message(provider) == "Four."
    prompt = "".join(each["content"] for each in provider.requests()[-1]["messages"])
    assert (prompt.count(RULES), prompt.count(NOTE)) == (1, 1) and prompt.index(NOTE) < prompt.index("Three.")


@pytest.mark.slow
def test_the_offer_caches_keyword_lore_beside_the_authors_note(player, provider):
    def prompt():
        return "".join(each["content"] for each in provider.requests()[-1]["messages"])

    player.configure("user", route="fast")
    player.change_lore(LORE_TITLE, key=["trimming"], content=RULES, position=ABOVE_THE_NOTE)
    player.load_chat(10)
    for line in ("The trimming, once.", "The trimming, twice.", "The trimming, again."):
        player.send(line)
    assert RULES in last_message(provider)

    offer = view(player, "misses").locator("[data-offer=depth_lore]")
    offer.get_by_role("button", name="Cache lore among the messages").click()
    expect(offer.get_by_role("button", name="Undo")).to_be_visible()
    player.close_panels()
    for line in ("More trimming.", "Still trimming."):
        player.send(line)
    assert prompt().count(RULES) == 1 and RULES not in last_message(provider)
