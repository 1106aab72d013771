import json
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from st_bridge.cli import main

DEFAULTS = b"# Where the data is\ndataRoot: ./data\nenableServerPlugins: false\n"
LOADER = "public/scripts/extensions/third-party/st-bridge"


@pytest.fixture
def st(tmp_path):
    root = tmp_path / "酒馆 Silly Tavern"
    files = {"server.js": b"", "src/plugin-loader.js": b"", "default/config.yaml": DEFAULTS, "config.yaml": DEFAULTS}
    for name, content in files.items():
        put(root / name, content)
    return root


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def bridge(*arguments, answer=None):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], input=answer)


def files_in(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_install_ties_the_plugin_to_this_python(st):
    assert bridge("install", st, "--yes").exit_code == 0

    record = json.loads((st / "plugins/st-bridge/install.json").read_bytes())
    assert record["python"] == sys.executable
    assert Path(record["plugin"]).is_file()
    assert (st / "plugins/st-bridge/index.cjs").is_file()
    assert (st / LOADER / "manifest.json").is_file()
    assert not any(path.is_symlink() for path in st.rglob("*"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a: 1\nenableServerPlugins:   false  # why\nb:   [x]\n", "a: 1\nenableServerPlugins: true  # why\nb:   [x]\n"),
        ("\ufeff# 注释 🙂\r\nenableServerPlugins: false\r\n", "\ufeff# 注释 🙂\r\nenableServerPlugins: true\r\n"),
        ("\ufeffenableServerPlugins: 'false'", "\ufeffenableServerPlugins: true"),
        ("enableServerPlugins:\nport: 1\n", "enableServerPlugins: true\nport: 1\n"),
        ("enableServerPlugins: # why\nport: 1\n", "enableServerPlugins: true # why\nport: 1\n"),
        ("# enableServerPlugins: false\r\n", "# enableServerPlugins: false\r\nenableServerPlugins: true\r\n"),
        ("enableServerPluginsAutoUpdate: false", "enableServerPluginsAutoUpdate: false\nenableServerPlugins: true"),
        ("a:\n  enableServerPlugins: false\n", "a:\n  enableServerPlugins: false\nenableServerPlugins: true\n"),
        ("{port: 1, enableServerPlugins: false}", "{port: 1, enableServerPlugins: true}"),
        ("", "enableServerPlugins: true\n"),
        ("enableServerPlugins: True\n", "enableServerPlugins: True\n"),
    ],
)
def test_only_the_one_setting_changes_and_uninstall_puts_everything_back(st, before, after):
    put(st / "config.yaml", before.encode())
    found = files_in(st)

    for _ in range(2):
        assert bridge("install", st, "--yes").exit_code == 0
        assert (st / "config.yaml").read_bytes() == after.encode()

    assert bridge("uninstall", st).exit_code == 0
    assert files_in(st) == found
    assert not (st / "plugins/st-bridge").exists()
    assert not (st / LOADER).exists()


def test_a_sillytavern_that_has_never_started_gets_its_default_config(st):
    (st / "config.yaml").unlink()

    bridge("install", st, "--yes")
    assert (st / "config.yaml").read_bytes() == DEFAULTS.replace(b"false", b"true")

    bridge("uninstall", st)
    assert not (st / "config.yaml").exists()


def test_uninstall_keeps_later_edits_to_the_config(st):
    (st / "config.yaml").unlink()
    bridge("install", st, "--yes")
    put(st / "config.yaml", (st / "config.yaml").read_bytes() + b"port: 9000\n")

    bridge("uninstall", st)

    assert (st / "config.yaml").read_bytes() == DEFAULTS + b"port: 9000\n"


def test_install_asks_before_changing_the_config(st):
    declined = bridge("install", st, answer="n\n")
    assert (st / "config.yaml").read_bytes() == DEFAULTS
    assert "will not load until you set enableServerPlugins: true" in declined.output

    bridge("install", st, answer="y\n")
    assert b"enableServerPlugins: true" in (st / "config.yaml").read_bytes()


def test_nothing_changes_when_nobody_answers(st):
    found = files_in(st)

    assert bridge("install", st, answer="").exit_code == 1
    assert files_in(st) == found


def test_uninstall_keeps_the_data_and_says_where(st, monkeypatch):
    monkeypatch.delenv("ST_BRIDGE_HOME")
    put(st / "config.yaml", b"dataRoot: ./stories\n")
    put(st / "stories/_st-bridge/bridge.db", b"a ledger")
    bridge("install", st, "--yes")

    result = bridge("uninstall", st)

    assert str(st / "stories" / "_st-bridge") in result.output
    assert (st / "stories/_st-bridge/bridge.db").read_bytes() == b"a ledger"


def test_uninstall_names_the_plugins_that_it_turns_off(st):
    bridge("install", st, "--yes")
    put(st / "plugins/weather/index.js", b"")

    assert "if you still use weather" in bridge("uninstall", st).output


@pytest.mark.parametrize("folder", ["st-bridge", "st-bridge-main"])
def test_a_clone_is_neither_replaced_nor_deleted(st, folder):
    put(st / "plugins" / folder / "package.json", b'{"name": "st-bridge"}')
    found = files_in(st)

    refused = bridge("install", st, "--yes")
    assert refused.exit_code == 1
    assert "already holds ST Bridge" in refused.output
    assert "delete it yourself" in bridge("uninstall", st).output
    assert files_in(st) == found


@pytest.mark.parametrize("folder", ["plugins/st-bridge", LOADER])
def test_someone_elses_folder_of_the_same_name_is_left_alone(st, folder):
    put(st / folder / "index.js", b"theirs")
    found = files_in(st)

    assert "was not made by st-bridge install" in bridge("install", st, "--yes").output
    assert "is not installed" in bridge("uninstall", st).output
    assert files_in(st) == found


@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_a_folder_that_is_not_sillytavern_is_named(st, command):
    result = bridge(command, st / "src")

    assert result.exit_code == 1
    assert "is not a SillyTavern folder: give the one that holds server.js" in result.output


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"port: 1\nlisten: [\n", "not valid YAML near line 3"),
        ("# 注释\n".encode("gbk"), "not UTF-8"),
        (b"- a list\n", "does not hold settings"),
        (b"{port: 1}\n", "set enableServerPlugins by hand"),
    ],
)
def test_a_config_that_cannot_be_edited_is_explained_and_untouched(st, content, complaint):
    put(st / "config.yaml", content)

    result = bridge("install", st, "--yes")

    assert result.exit_code == 1
    assert complaint in result.output
    assert (st / "config.yaml").read_bytes() == content


@pytest.mark.parametrize("place", [LOADER, "data/default-user/extensions/ST-Bridge"])
def test_a_copy_from_the_extension_installer_is_left_whole_and_named(st, place):
    for name in ("package.json", "manifest.json"):
        put(st / place / name, (Path(__file__).parents[2] / name).read_bytes())
    found, copy = files_in(st), files_in(st / place)

    assert bridge("install", st, "--yes").exit_code == 0
    assert files_in(st / place) == copy
    assert f"{st / place} was not made by st-bridge install" in bridge("uninstall", st).output
    assert files_in(st) == found


def test_the_repository_and_the_loader_are_the_same_extension_to_sillytavern():
    root = Path(__file__).parents[2]
    pasted, loader = (
        json.loads((root / each / "manifest.json").read_bytes()) for each in ("", "st_extension/server/loader")
    )

    assert root / pasted["js"] == root / "st_extension/server/loader" / loader["js"]
    assert pasted | {"js": "", "auto_update": None} == loader | {"js": "", "auto_update": None}
