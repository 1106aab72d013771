"""Each way of installing the last commit, followed by a turn. Slow, so only `python tasks.py test-install` runs it."""

import os
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from harness import Tavern, open_tavern
from harness.process import PROJECT

BIN = "Scripts" if os.name == "nt" else "bin"
REPLY = "The lamp is lit."
PATIENCE_MS = 30_000


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def clone_to(folder):
    run("git", "clone", PROJECT, folder, cwd=folder.parent)
    return folder


def wheel(folder):
    # By way of the source distribution, so that it is checked too.
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", clone_to(folder / "source"), cwd=folder)
    return next((folder / "dist").glob("*.whl"))


def git_url(_folder):
    return f"git+{PROJECT.as_uri()}"


def assert_a_turn_shows_thought_and_cost(browser, tavern, provider):
    provider.reset()
    provider.say(content=REPLY, reasoning="She would check the lamp before she answers.")
    page = open_tavern(browser, tavern)
    page.evaluate(
        "async () => { await SillyTavern.getContext().executeSlashCommandsWithOptions('/bridge-route deep') }"
    )
    page.fill("#send_textarea", "Is the lamp lit?")
    page.click("#send_but")

    reply = page.locator("#chat .mes").last
    expect(reply.locator(".mes_text")).to_have_text(REPLY, timeout=PATIENCE_MS)
    expect(reply.locator("[data-bridge=thought]")).to_be_visible(timeout=PATIENCE_MS)
    page.click("[data-bridge=cost-tab]")
    some_money = re.compile(r"[$¥]\s?0\.0*[1-9]")
    expect(page.locator("[data-bridge=cost-panel]")).to_contain_text(some_money, timeout=PATIENCE_MS)
    page.close()
    assert [row["output_tokens"] for row in tavern.ledger()] == [row["output_tokens"] for row in provider.bill()]


@pytest.mark.parametrize("source", [wheel, git_url])
def test_a_package_installs_plays_and_uninstalls(source, browser, provider, st_version, tmp_path):
    venv = tmp_path / "环境 with spaces"
    run(sys.executable, "-m", "venv", venv, cwd=tmp_path)
    run(venv / BIN / "python", "-m", "pip", "install", source(tmp_path), cwd=tmp_path)

    with Tavern(provider.url, st_version) as tavern:
        config = (tavern.root / "config.yaml").read_bytes()
        run(venv / BIN / "st-bridge", "install", tavern.root, "--yes", cwd=tmp_path)
        tavern.start()
        assert_a_turn_shows_thought_and_cost(browser, tavern, provider)
        tavern.stop()

        assert str(tavern.bridge_home) in run(venv / BIN / "st-bridge", "uninstall", tavern.root, cwd=tmp_path)
        assert (tavern.root / "config.yaml").read_bytes() == config
        assert not list(tavern.root.glob("p*/**/st-bridge"))
        assert len(tavern.ledger()) == 1


def test_a_clone_builds_its_environment_plays_and_follows_a_pull(browser, provider, st_version):
    with Tavern(provider.url, st_version, config={"enableServerPlugins": True}) as tavern:
        clone = clone_to(tavern.root / "plugins" / "ST Bridge-main")
        tavern.start(wait_for_sidecar=False)
        tavern.wait_for_sidecar(timeout=600)
        assert "Installing Python packages" in tavern.log()
        assert run("git", "status", "--porcelain", cwd=clone) == ""
        assert_a_turn_shows_thought_and_cost(browser, tavern, provider)
        tavern.stop()

        with (clone / "st_bridge" / "__init__.py").open("a", encoding="utf-8") as code:
            code.write('import sys; print("new code", file=sys.stderr)\n')
        tavern.start()
        assert "new code" in tavern.log()
        assert "Installing" not in tavern.log()
        tavern.stop()

        project = clone / "pyproject.toml"
        impossible = project.read_bytes().replace(b"\ndependencies = [", b'\ndependencies = [\n    "click<1",')
        project.write_bytes(impossible)
        tavern.start(wait_for_sidecar=False)
        tavern.wait_for_sidecar("down", timeout=600)
        assert re.search(r"could not be installed \(.*conflict", tavern.client().status()["detail"])


def test_a_clone_on_a_machine_without_python_says_so(provider, st_version, tmp_path):
    with Tavern(provider.url, st_version, config={"enableServerPlugins": True}) as tavern:
        clone_to(tavern.root / "plugins" / "st-bridge")
        tavern.env["PATH"] = str(tmp_path)
        tavern.start(wait_for_sidecar=False)
        tavern.wait_for_sidecar("down")

        assert "Python 3.11 or newer was not found" in tavern.client().status()["detail"]


def test_the_page_gives_the_steps_when_plugins_are_off(browser, provider, st_version):
    with Tavern(provider.url, st_version) as tavern:
        stock = (tavern.root / "config.yaml").read_bytes()
        tavern.install()
        (tavern.root / "config.yaml").write_bytes(stock)
        tavern.start(wait_for_sidecar=False)
        page = open_tavern(browser, tavern)

        expect(page.locator(".toast-error", has_text="enableServerPlugins: true")).to_have_count(1)
        page.close()
