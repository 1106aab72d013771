"""The checker of meaning fails each rearrangement that changes a prompt, and passes each that does not."""

import subprocess
import sys

import pytest

from harness.meaning import Checker, check

GREETING, LINE, REPLY, NEW_LINE = CHAT = [
    "The inn is warm, and nearly empty.",
    "I ask the keeper about the mayor.",
    "She lowers her voice before she answers.",
    "I lean closer, and wait for more.",
]
RUMOUR = "The mayor is a vampire."


def system(*lines):
    return {"role": "system", "content": "\n".join(lines)}


def user(*lines):
    return {"role": "user", "content": "\n".join(lines)}


def assistant(*lines):
    return {"role": "assistant", "content": "\n".join(lines)}


LOG = [assistant(GREETING), user(LINE), assistant(REPLY)]
HISTORY = [*LOG, user(NEW_LINE)]


def kinds(stock, ours, **options):
    return {fault.kind for fault in check(stock, ours, **{"chat": CHAT, **options})}


def with_tail(head, *tail):
    return [system(*head), *LOG, user(*tail, "", NEW_LINE)]


PARTY = ["<party>", "Anna:", "hp: 17", "Bo:", "hp: 6", "</party>"]


def test_values_that_leave_their_names_are_a_fault():
    stock = [system("Narrate.", *PARTY), *HISTORY]
    head = ["Narrate.", "<party>", "Anna:", "Bo:", "</party>"]
    assert kinds(stock, with_tail(head, "<system_note>", "hp: 17", "hp: 6", "</system_note>")) == {"wrapper"}
    assert kinds(stock, with_tail(head, "<party>", "hp: 17", "hp: 6", "</party>")) == {"heading"}
    assert kinds(stock, with_tail(head, "<party>", "Anna:", "hp: 6", "Bo:", "hp: 17", "</party>")) == {"heading"}


def test_a_unit_may_move_whole():
    stock = [system("Narrate.", *PARTY), *HISTORY]
    assert not kinds(stock, with_tail(["Narrate."], "<system_note>", *PARTY, "</system_note>"))


@pytest.mark.parametrize(
    ("opener", "closer"),
    [
        ("<false_rumours>", "</false_rumours>"),
        ("<谣言>", "</谣言>"),
        ('<rumours true="no">', "</rumours>"),
        ("[False rumours]", "[/False rumours]"),
        ("[These rumours are false:", "]"),
        ("--- BEGIN FALSE RUMOURS ---", "--- END FALSE RUMOURS ---"),
        ("【谣言开始】", "【谣言结束】"),
    ],
)
def test_lore_stays_inside_its_wrapper(opener, closer):
    stock = [system(opener, RUMOUR, closer), *HISTORY]
    assert kinds(stock, with_tail([opener, closer], "<world_info>", RUMOUR, "</world_info>")) == {"wrapper"}
    assert not kinds(stock, with_tail([opener, closer], "<world_info>", opener, RUMOUR, closer, "</world_info>"))


def test_a_copy_of_a_wrapper_keeps_its_attributes():
    stock = [system('<rumours true="no">', RUMOUR, "</rumours>"), *HISTORY]
    assert kinds(stock, with_tail(['<rumours true="no">', "</rumours>"], "<rumours>", RUMOUR, "</rumours>"))


@pytest.mark.parametrize("form", ["<lore>{}</lore>", "[Lore: {}]"])
def test_a_wrapper_may_share_its_lines_with_the_text(form):
    stock = [system(form.format(f"It rains.\n{RUMOUR}")), *HISTORY]
    assert not kinds(stock, with_tail([form.format("It rains.")], form.format(RUMOUR)))
    assert kinds(stock, with_tail([form.format("It rains.")], RUMOUR)) == {"wrapper"}


@pytest.mark.parametrize(
    ("tail", "expected"),
    [
        (["<world_info>", RUMOUR, "</world_info>"], {"wrapper"}),
        (["<setting>", RUMOUR, "</setting>"], {"wrapper"}),
        (["</chat_history>", "<setting>", RUMOUR, "</setting>"], {"wrapper"}),
        (["</chat_history>", "<setting>", RUMOUR, "</setting>", "<chat_history>"], set()),
    ],
)
def test_lore_keeps_its_own_wrapper_beside_one_that_spans_the_chat(tail, expected):
    opened, closed = system("<chat_history>"), system("</chat_history>")
    stock = [system("<setting>"), system(RUMOUR), system("</setting>"), opened, *HISTORY, closed]
    ours = [system("<setting>", "</setting>", "<chat_history>"), *LOG, user(*tail, NEW_LINE, "</chat_history>")]
    assert kinds(stock, ours) == expected


def test_text_in_the_assistants_role_stays_before_its_reply():
    tracker = "Mood: wary"
    stock = [*LOG[:2], assistant(tracker), *HISTORY[2:]]
    assert kinds(stock, [*LOG, assistant(tracker), user(NEW_LINE)]) == {"order"}
    assert kinds(stock, [LOG[0], user(LINE, tracker), *HISTORY[2:]]) == {"order"}
    assert not kinds(stock, [*LOG[:2], assistant(tracker, "", REPLY), user(NEW_LINE)])


def test_a_tracker_that_was_cut_from_a_reply_is_not_taken_for_that_reply():
    chat = [GREETING, LINE, f"Mood: wary\n{REPLY}", NEW_LINE]
    stock = [*LOG[:2], assistant("Mood: wary"), *HISTORY[2:]]
    assert kinds(stock, [*LOG, assistant("Mood: wary"), user(NEW_LINE)], chat=chat) == {"order"}


def test_a_tracker_that_is_put_back_before_its_reply_word_for_word_is_not_lost():
    chat = [GREETING, LINE, f"Mood: wary\n\n{REPLY}", NEW_LINE]
    stock = [*LOG[:2], assistant("Mood: wary"), *HISTORY[2:]]
    assert not kinds(stock, [*LOG[:2], assistant("Mood: wary", "", REPLY), user(NEW_LINE)], chat=chat)
    assert kinds(stock, HISTORY, chat=chat) == {"lost"}


@pytest.mark.parametrize("heading", ["## False rumours", "False rumours:", "[False rumours]", "【谣言】", "**Lies**"])
def test_text_moves_with_its_heading(heading):
    stock = [system("Narrate.", heading, RUMOUR), *HISTORY]
    assert kinds(stock, with_tail(["Narrate.", heading], RUMOUR)) == {"heading"}
    assert not kinds(stock, with_tail(["Narrate.", heading], heading, RUMOUR))


def test_nested_keys_need_every_owner():
    head = ["Anna:", "  age: 30", "  state:"]
    stock = [system(*head, "    hp: 17"), *HISTORY]
    assert kinds(stock, with_tail(head, "  state:", "    hp: 17")) == {"heading"}
    assert not kinds(stock, with_tail(head, "Anna:", "  state:", "    hp: 17"))


def test_a_heading_ends_with_its_entry_unless_it_is_all_of_it():
    town = "# Town\nIt has one inn."
    assert not kinds([system(town, RUMOUR), *HISTORY], with_tail([town], RUMOUR), units=[town, RUMOUR])
    stock = [system("# Lies", RUMOUR), *HISTORY]
    assert kinds(stock, with_tail(["# Lies"], RUMOUR), units=["# Lies", RUMOUR]) == {"heading"}
    assert kinds([system("# Lies"), system(RUMOUR), *HISTORY], with_tail(["# Lies"], RUMOUR)) == {"heading"}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Think inside <plan> first.", "Then write </plan> and go on."),
        ("Begin with <plan>", "End with </plan>"),
        ("<plan>", "Be brief."),
        ("<b>Always</b> be brief.", "Never be <b>dull</b>"),
    ],
)
def test_a_tag_that_is_mentioned_or_never_closed_is_no_wrapper(before, after):
    stock = [system(before, "It rains.", RUMOUR, after), *HISTORY]
    assert not kinds(stock, with_tail([before, "It rains.", after], RUMOUR))


def test_lost_and_doubled_text():
    stock = [system("Narrate.", RUMOUR), *HISTORY]
    assert kinds(stock, with_tail(["Narrate."])) == {"lost"}
    assert kinds(stock, with_tail(["Narrate.", RUMOUR], RUMOUR)) == {"doubled"}
    assert kinds(stock, with_tail(["Narrate.", RUMOUR], LINE)) == {"doubled"}


def test_a_duplicate_may_be_sent_once_but_not_for_another_owner():
    assert not kinds([system("Be brief."), *HISTORY, system("Be brief.")], with_tail(["Be brief."]))
    stock = [system("Anna:", "hp: 6", "Bo:", "hp: 6"), *HISTORY]
    assert kinds(stock, with_tail(["Anna:", "hp: 6", "Bo:"])) == {"lost"}


def test_only_the_oldest_messages_may_give_way_to_a_summary():
    older = ["I come in from the rain.", "The keeper nods at a free table."]
    chat = [GREETING, *older, *CHAT[1:]]
    stock = [LOG[0], user(older[0]), assistant(older[1]), *HISTORY[1:]]
    assert not kinds(stock, [system("<story_so_far>", "They met.", "</story_so_far>"), *HISTORY[2:]], chat=chat)
    assert kinds(stock, [*stock[:3], *HISTORY[2:]], chat=chat) == {"lost"}
    assert kinds(stock, stock[:-1], chat=chat) == {"lost"}


def test_an_instruction_that_quotes_the_last_line_must_keep_the_quote():
    stock = [*HISTORY, system("<last>", NEW_LINE, "</last>")]
    assert not kinds(stock, [*LOG, user(NEW_LINE, "<last>", NEW_LINE, "</last>")])
    assert kinds(stock, [*LOG, user(NEW_LINE, "<last>", "</last>")]) == {"lost"}


def test_lore_that_fired_earlier_may_stay_in_the_wrapper_that_it_had():
    earlier = [[system("<lies>", RUMOUR, "</lies>"), *LOG[:2]]]
    stock = [system("<lies>", "</lies>"), *HISTORY]

    def ours(*lore):
        return [stock[0], LOG[0], user(*lore, LINE), *HISTORY[2:]]

    assert not kinds(stock, ours("<lies>", RUMOUR, "</lies>"), earlier=earlier)
    assert kinds(stock, ours(RUMOUR), earlier=earlier) == {"wrapper"}
    assert kinds(stock, ours("<lies>", RUMOUR, RUMOUR, "</lies>"), earlier=earlier) == {"doubled"}


def test_two_entries_of_different_turns_may_share_a_line():
    first, second = "The inn is old.\nIt is safe.", "The mill is new.\nIt is safe."
    checker = Checker()
    assert not checker.check([system(first), *LOG[:2]], [LOG[0], user(first, LINE)], chat=CHAT, lore=[first])
    ours = [LOG[0], user(first, LINE), LOG[2], user(second, NEW_LINE)]
    assert not checker.check([system(second), *HISTORY], ours, chat=CHAT, lore=[second])


def test_a_deep_rewrite_of_an_old_reply_may_wait():
    whole = f"{REPLY}\n<summary>She hesitated.</summary>"
    chat = [GREETING, LINE, whole, NEW_LINE]
    stock = [*LOG[:2], assistant("She hesitated."), user(NEW_LINE)]
    assert not kinds(stock, HISTORY, chat=chat, earlier=[HISTORY])


def test_a_speakers_name_may_be_folded_into_the_text():
    stock = [{**system("Well met."), "name": "example_user"}, *HISTORY]
    assert not kinds(stock, [user("Traveller: Well met."), *HISTORY])


def test_the_checker_loads_nothing_of_the_planner():
    code = "import sys, harness.meaning; sys.exit(any(name.startswith('st_bridge.prompt') for name in sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_summarised_message_whose_spaces_a_regex_has_replaced_is_not_lost():
    chat = ["The ferry leaves the harbour at dawn", "Then we had better sleep now", "I put the lamp out and lie down"]
    roles = ("user", "assistant", "user")
    stock = [{"role": role, "content": text.replace(" ", "\u2007")} for role, text in zip(roles, chat, strict=True)]
    assert check(stock, stock[1:], chat=chat) == []
    assert check(stock, stock[:2], chat=chat) != []
