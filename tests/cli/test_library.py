import json

import pytest
from click.testing import CliRunner

from st_bridge.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mira.json").write_text(json.dumps({"name": "Mira", "description": "{{mood}}", "first_mes": "Hi"}))
    (tmp_path / "world.json").write_text(json.dumps({"entries": {"0": {"key": ["sea"], "content": "Salt."}}}))
    (tmp_path / "pace").mkdir()
    (tmp_path / "pace" / "SKILL.md").write_text("Go slowly.")

    def invoke(line, code=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return invoke


def test_a_preset_is_made_from_files_listed_exported_and_removed(run, tmp_path):
    made = run("preset new Inn --card mira.json --lorebook world.json --skill pace --player Ann --tools skill,roll")
    assert "bard-inn" in made and "{{mood}}" in made
    (row,) = json.loads(run("preset list --json"))
    assert (row["model"], row["character"], len(row["warnings"])) == ("bard-inn", "Mira", 1)
    assert "--force" in run("preset new inn --card mira", 1)

    run("preset export inn out")
    assert sorted(path.name for path in tmp_path.glob("out/bard-inn/skills/*")) == ["bard-inn-lore", "pace"]
    assert "--force" in run("preset export inn out", 1)
    run("preset new inn --card Mira --force")
    run("preset export inn out --force")
    assert [path.name for path in tmp_path.glob("out/*")] == ["bard-inn"] and not list(tmp_path.glob("out/*/skills"))
    run("preset remove inn")
    assert "no presets" in run("preset list")


def test_an_export_never_replaces_a_folder_that_is_not_one(run, tmp_path):
    run("preset new inn --card mira.json")
    (tmp_path / "bard-inn").mkdir()
    assert "is no export" in run("preset export inn --force", 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--card nobody", "nobody"),
        ("--card gone.png", "cannot be read"),
        ("--card world.json", "is a lorebook, not a card"),
        ("--card mira.json --budget 5", "budget"),
        ("--card mira.json --sections lore,jokes", "sections"),
        ("--card mira.json --skill gone", "gone"),
    ],
)
def test_a_mistake_makes_no_preset(run, options, cause):
    assert cause in run(f"preset new inn {options}", 1)
    assert run("preset list --json") == "[]\n"


def test_a_bad_skill_does_not_stop_the_rest_and_each_user_has_their_own(run):
    output = run("skill add gone.md pace --user ann", 1)
    assert "gone.md" in output and "Added pace" in output
    assert (run("skill list --user ann"), run("skill list --json")) == ("pace  Go slowly.\n", "[]\n")
    run("skill remove pace --user ann")
    assert "no skills" in run("skill list --user ann")


def test_a_card_cannot_steer_the_terminal(run, tmp_path):
    steering = "\x1b]0;title\x07"
    book = {"entries": [{"keys": [f"/({steering}/"], "content": "Salt.", "enabled": True}]}
    card = {"name": f"Mira{steering}", "first_mes": "Hi", "character_book": book}
    (tmp_path / "mira.json").write_text(json.dumps(card))
    for line in ("preset new inn --card mira.json", "preset list"):
        said = run(line)
        assert "0;title" in said and not {"\x1b", "\x07"} & set(said)


def test_sillytaverns_folders_stand_for_the_plugins_library(run, tmp_path, monkeypatch):
    monkeypatch.delenv("ST_BRIDGE_HOME")
    (tmp_path / "ST").mkdir()
    (tmp_path / "ST" / "server.js").touch()
    run("skill add pace --user ann --home ST")
    for home in ("ST", "ST/data", "ST/data/_st-bridge"):
        assert "Go slowly." in run(f"skill list --user ann --home {home}")
