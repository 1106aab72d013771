"""`st-bridge backup` and `st-bridge restore`."""

import os
from pathlib import Path

import click

from st_bridge.cli.st_config import StConfig
from st_bridge.config import Config
from st_bridge.store.backup import restore_backup, write_backup
from st_bridge.store.folder import BACKUPS, stamp, unused
from st_bridge.words import tr

home_option = click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    help="The data folder, or SillyTavern's folder for the plugin's data.",
)


def data_folder(given: Path | None) -> Path:
    if given and (given / "server.js").is_file():
        # The plugin reads the variable in SillyTavern's folder, so a relative one starts there.
        return given / (os.environ.get("ST_BRIDGE_HOME") or StConfig(given.absolute()).data_root / "_st-bridge")
    return given or Config().home


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@home_option
def backup(file: Path | None, home: Path | None) -> None:
    """Save memory, settings, the ledger and the library in one zip. The sidecar may keep running.

    FILE may be a folder. By default it goes into the data folder's own backups folder.
    """
    home = data_folder(home)
    if file is None or file.is_dir():
        file = unused(file or home / BACKUPS, f"st-bridge-{stamp()}", ".zip")
    write_backup(home, file)
    click.echo(tr("Saved {home} in {file}; it holds your stories, but no key or token.", home=home, file=file))


@click.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@home_option
def restore(file: Path, home: Path | None) -> None:
    """Put a backup in place of the present data, which is set aside. Close SillyTavern first."""
    home = data_folder(home)
    kept = restore_backup(file, home)
    click.echo(tr("Restored {file} into {home}.", file=file, home=home))
    if kept:
        click.echo(tr("What was there before is kept in {folder}; restore that folder to undo this.", folder=kept))


commands: list[click.Command] = [backup, restore]
