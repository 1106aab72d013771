from dataclasses import dataclass
from typing import Literal

from st_bridge.providers import Thinking
from st_bridge.settings import Settings
from st_bridge.turn import Turn


@dataclass(frozen=True)
class Route:
    name: Literal["deep", "fast", "off"]
    model: str
    thinking: Thinking


def choose_route(turn: Turn, settings: Settings) -> Route:
    call = turn.call
    wanted = settings.route if turn.force_thinking is None else "deep" if turn.force_thinking else "fast"
    if wanted == "off" or not call.can_switch_thinking:
        return Route("off", call.model, call.thinking)
    return Route(wanted, call.model, turn.effort if wanted == "deep" else "off")
