"""`st-bridge studio`: the memory studio in a browser, with no SillyTavern."""

import secrets

import click
from pydantic import SecretStr

from st_bridge.cli.options import home_option
from st_bridge.cli.serve import run_sidecar
from st_bridge.config import Config
from st_bridge.errors import BridgeError
from st_bridge.web.studio_page import PATH


@click.command()
@home_option
@click.option("--port", default=0, type=click.IntRange(0, 65535), help="A free one by default.")
def studio(config: Config, port: int) -> None:
    """Open the memory studio as a page of its own. It can run beside the sidecar."""
    # The address holds the token and stays in the browser's history, so this one lasts only as long as the command.
    token = secrets.token_urlsafe(24)
    config = config.model_copy(update={"token": SecretStr(token)})
    if not config.database_path.exists():
        text = f"{config.home} holds no stories; for the plugin's, add --home and SillyTavern's data/_st-bridge folder."
        raise BridgeError("no_database", text)
    run_sidecar(
        config, "127.0.0.1", port, lambda url: f"Open {url}{PATH}?token={token}\nPress Ctrl+C to stop.", role="studio"
    )
