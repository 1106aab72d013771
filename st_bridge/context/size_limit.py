"""Refuses a prompt that no model could read, before minutes go into counting it."""

from st_bridge.errors import BridgeError
from st_bridge.settings import Settings
from st_bridge.turn import Turn
from st_bridge.words import tr

MOST_CHARACTERS = 8_000_000  # about twice the largest context


def check_size(turn: Turn, settings: Settings) -> None:
    """History that may be summarised does not count, since it is read only as far back as could fit."""
    is_whole = not (turn.labelled and settings.rearrange)
    if sum(len(block.text) for block in turn.blocks if is_whole or block.part != "history") > MOST_CHARACTERS:
        text = tr(
            "The prompt is over {count:,} characters, more than any model reads; shorten it.", count=MOST_CHARACTERS
        )
        raise BridgeError("too_large", text, 413)
