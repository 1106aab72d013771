"""The options that several commands share."""

import os
from pathlib import Path

import click

from st_bridge.cli.st_config import StConfig
from st_bridge.config import Config
from st_bridge.turn import GATEWAY_USER

PLUGIN_FOLDER = "_st-bridge"  # in SillyTavern's data folder


def config_for(given: Path | None) -> Config:
    """`given` is a data folder of ours, or else SillyTavern's folder or its data folder, for the plugin's."""
    if given is None:
        return Config()
    given = given.expanduser()
    if (given / "server.js").is_file():
        # The plugin reads the variable in SillyTavern's folder, so a relative one starts there.
        given /= os.environ.get("ST_BRIDGE_HOME") or StConfig(given.absolute()).data_root / PLUGIN_FOLDER
    elif (given / PLUGIN_FOLDER).is_dir():
        given /= PLUGIN_FOLDER
    return Config(home=given)


home_option = click.option(
    "--home",
    "config",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    callback=lambda context, option, home: config_for(home),
    help="The data folder, or SillyTavern's folder for the plugin's data.",
)
user_option = click.option(
    "--user",
    default=GATEWAY_USER,
    metavar="HANDLE",
    help="A SillyTavern user, such as default-user, and not the gateway.",
)
