"""The parts of the benchmark of published set-ups that need no browser."""

import json

import pytest

from bench.prose import Prose
from bench.setups.figures import find_faults, measure
from bench.setups.folder import find_setups, read_setup
from bench.setups.recording import BRIDGE, Recording, Turn, load, save
from bench.setups.story import fill_template, is_mostly_in, write_story
from bench.stage import Charge, exact_counter
from harness.process import HarnessError


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")


def story_of(past, turns):
    prose = Prose("en", exact_counter())
    return write_story(prose, ["mayor"], "<clock>{{clock}}</clock>", past, turns)


def test_files_are_recognised_by_content(tmp_path):
    files = {
        "a.json": {"prompts": [], "prompt_order": []},
        "b.json": {"spec": "chara_card_v2", "data": {"name": "Anna", "first_mes": "Hello."}},
        "deep/c.json": {"entries": {}},
        "d.json": [{"scriptName": "Tidy", "findRegex": "/a/"}],
        "e.json": {"name": "Variables", "content": "let a;", "enabled": False},
        "f.js": "let b;",
        "Extension/manifest.json": {},
        "Extension/index.js": "let c;",
        "notes.md": "Not for playing.",
    }
    write(tmp_path / "one", files)
    write(tmp_path, {"cdn/example.org/a.js": "", "_old/a.json": {}})
    [folder] = find_setups(tmp_path)
    setup = read_setup(folder)
    assert (len(setup.presets), len(setup.regex_scripts), list(setup.lorebooks)) == (1, 1, ["c"])
    assert [path.name for path in (*setup.cards, *setup.extensions, *setup.ignored)] == [
        "b.json",
        "Extension",
        "notes.md",
    ]
    assert [(script["name"], script["enabled"]) for script in setup.helper_scripts] == [
        ("Variables", True),
        ("f", True),
    ]
    before = setup.digest()
    write(folder, {"Extension/index.js": "let d;"})
    assert read_setup(folder).digest() != before


def test_a_misspelt_option_is_refused(tmp_path):
    write(tmp_path, {"setup.toml": "contxt = 32768"})
    with pytest.raises(HarnessError, match="contxt"):
        read_setup(tmp_path)


def test_a_template_changes_with_the_reply():
    template = "{{number}} {{clock}} {{cycle 2:a|b}} {{user}} {{excerpt 2}}"
    assert fill_template(template, 3, '"Go," she said.') == "3 01:00 b {{user}} Go she"


def test_a_short_story_is_the_start_of_a_longer_one():
    short, long = story_of(2, 3), story_of(2, 6)
    assert (short.past, short.turns) == (long.past, long.turns[:3])


def test_figures_and_faults_come_from_a_kept_recording(tmp_path):
    story = story_of(6, 4)
    exchanges = [*story.past, *story.turns]
    recording = Recording(BRIDGE, "digest", "1.19.0", 32768, "Hello.", story.past, ledger=[{}] * 5)
    for at, start in enumerate([0, 0, 0, 6], len(story.past)):
        chat = [
            {"role": role, "content": text}
            for each in exchanges[: at + 1]
            for role, text in (("user", each.line), ("assistant", each.reply))
        ][:-1]
        built = [{"role": "system", "content": "Narrate."}, *chat]
        sent = chat[2 * start :] if start else built
        charges = [Charge(3000, 1000, 0), Charge(0, 1000, 0)]
        recording.turns.append(Turn(exchanges[at], {"messages": sent}, [], charges, built, [], [], [], 1.0))
    save(recording, {}, tmp_path)

    figures = measure(load(tmp_path, BRIDGE))
    assert figures.cost == pytest.approx(1000 * float(Charge(3000, 2000, 0).cost))
    assert (figures.hits, figures.replies_kept, figures.fewest_replies_kept) == (0.6, 5.5, 3)
    assert (figures.chapters, figures.side_calls, figures.calls - figures.ledger_rows) == (1, 4, 3)
    assert {turn: [fault.text for fault in found] for turn, found in find_faults(recording).items()} == {
        4: ["Narrate."]
    }


def test_a_reply_is_known_after_a_regex_has_reworded_a_phrase_of_it():
    first, second = (each.prose for each in story_of(0, 2).turns)
    words = first.split()
    assert is_mostly_in(first, " ".join([*words[:50], "quite other words", *words[53:]]))
    assert not is_mostly_in(first, first[: len(first) // 2]) and not is_mostly_in(first, second[:200])
