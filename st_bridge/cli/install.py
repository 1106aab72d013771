"""`st-bridge install` and `st-bridge uninstall`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from st_bridge.cli.st_config import SETTING
from st_bridge.cli.st_folder import StFolder
from st_bridge.errors import BridgeError

st_dir_argument = click.argument("st_dir", type=click.Path(exists=True, file_okay=False, path_type=Path))


@click.command()
@st_dir_argument
@click.option("--yes", "-y", is_flag=True, help=f"Turn {SETTING} on without asking.")
def install(st_dir: Path, yes: bool) -> None:
    """Add the plugin to the SillyTavern in ST_DIR, tied to this Python."""
    with _explaining_file_errors():
        folder = StFolder(st_dir)
        folder.check_room()
        config = folder.config
        question = f"Set {SETTING}: true in {config.path}? SillyTavern will then run everything in its plugins folder."
        enable = not config.plugins_enabled and (yes or click.confirm(question, default=True))

        earlier = folder.record()
        folder.write(earlier.undo if earlier else None)
        if enable:
            folder.write(config.enable_plugins())
            click.echo(f"Turned {SETTING} on in {config.path}.")
        click.echo(f"Installed ST Bridge in {folder.stub}, using {sys.executable}.")
        if config.plugins_enabled:
            click.echo("Restart SillyTavern to load it.")
        else:
            click.echo(f"It will not load until you set {SETTING}: true in {config.path} and restart SillyTavern.")


@click.command()
@st_dir_argument
def uninstall(st_dir: Path) -> None:
    """Take the plugin out of the SillyTavern in ST_DIR. Your data is kept."""
    with _explaining_file_errors():
        folder = StFolder(st_dir)
        home = os.environ.get("ST_BRIDGE_HOME") or folder.config.data_root / "_st-bridge"
        record = folder.record()
        if record and record.undo and folder.config.restore(record.undo):
            click.echo(f"Put {SETTING} back as it was.")
            if others := folder.other_plugins():
                click.echo(f"Turn it on again in {folder.config.path} if you still use {', '.join(others)}.")

        removed = folder.remove()
        if clones := [*folder.clones(), *folder.pasted()]:
            for clone in clones:
                click.echo(f"{clone} was not made by st-bridge install, so it stays: delete it yourself to finish.")
        elif removed:
            click.echo("Removed ST Bridge. Restart SillyTavern to finish.")
        else:
            click.echo(f"ST Bridge is not installed in {folder.path}.")
        click.echo(f"Your ledger and archived chats, if any, are kept in {home}.")


@contextmanager
def _explaining_file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BridgeError(
            "st_folder",
            f"Could not use {error.filename} ({error.strerror}): run this as the user who owns SillyTavern's folder.",
        ) from error
