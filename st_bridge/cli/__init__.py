"""The `st-bridge` command."""

from typing import Any

import click

from st_bridge import __version__
from st_bridge.cli import backup, doctor, files, library
from st_bridge.cli.caps import caps
from st_bridge.cli.install import install, uninstall
from st_bridge.cli.ledger import ledger
from st_bridge.cli.output import plain
from st_bridge.cli.recall import recall
from st_bridge.cli.serve import serve
from st_bridge.cli.studio import studio
from st_bridge.errors import BridgeError


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BridgeError as error:
            raise click.ClickException(plain(error.message)) from error


@click.group(cls=Commands)
@click.version_option(__version__, prog_name="st-bridge")
def main() -> None:
    """Cheaper long stories in SillyTavern, with their thoughts and their cost in view."""


for command in (install, uninstall, serve, studio, ledger, caps, recall):
    main.add_command(command)
for command in (*files.commands, *library.commands, *doctor.commands, *backup.commands):
    main.add_command(command)
