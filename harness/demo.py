"""`python tasks.py demo`: a SillyTavern to play in until Ctrl+C."""

import os
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import click

from harness.card import write_chinese_card
from harness.process import HarnessError
from harness.provider import Provider
from harness.tavern import Tavern


@click.command()
@click.option("--live", is_flag=True, help="Talk to the real DeepSeek, which costs money.")
def main(live: bool) -> None:
    # Closing the terminal should clean up as Ctrl+C does.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        with ExitStack() as stack:
            _play(stack, live)
    except KeyboardInterrupt:
        click.echo("The demo has ended.")
    except HarnessError as error:
        raise click.ClickException(str(error)) from error


def _play(stack: ExitStack, live: bool) -> None:
    key = os.environ.get("DEEPSEEK_API_KEY", "").strip()
    if live:
        tavern = Tavern(None, keys={"deepseek": key} if key else {}, offline=False)
    else:
        # Slow enough to watch the thoughts arrive.
        provider = stack.enter_context(Provider(chunk_delay=0.03, offline=False))
        tavern = Tavern(provider.url, offline=False)
        tavern.env["ST_BRIDGE_DEMO"] = "1"
    for name in ("ST_BRIDGE_TOKENIZER", "ST_BRIDGE_UPSTREAM"):
        if name in os.environ:
            tavern.env.setdefault(name, os.environ[name])

    stack.enter_context(tavern)
    click.echo(f"Starting SillyTavern {tavern.version} with ST Bridge...")
    write_chinese_card(tavern.user_folder)
    tavern.install()
    tavern.start()
    click.echo(f"\nOpen {tavern.url}\n")
    if not live:
        click.echo("Replies and costs are simulated: no key is used and nothing is paid.")
    elif key:
        click.echo("Replies come from DeepSeek and are paid with the key in DEEPSEEK_API_KEY.")
    else:
        click.echo("Enter your DeepSeek key under API Connections (the plug icon) and press Connect.")
    click.echo(f"To try the commands: {Path(sys.executable).with_name('st-bridge')} doctor {tavern.root}")
    if not live:
        click.echo(f"To try the gateway, serve it with ST_BRIDGE_UPSTREAM={provider.url} and any DEEPSEEK_API_KEY.")
    click.echo("Ctrl+C ends the demo and deletes its chats and settings.")

    while tavern.running:
        time.sleep(0.5)
    raise HarnessError(f"SillyTavern stopped. Its last output:\n{tavern.log()[-3000:]}")


if __name__ == "__main__":
    main()
