"""Which model makes the bridge's own calls, such as summaries."""

from st_bridge.providers import Call
from st_bridge.settings import Settings
from st_bridge.turn import Turn


def cheap_call(turn: Turn, settings: Settings) -> Call | None:
    """A call to the cheap model, with thinking off and no messages yet. With none, local extracts stand in."""
    endpoint = turn.deepseek if settings.cheap_provider == "deepseek" else turn.call.endpoint
    if not settings.side_calls or endpoint is None:
        return None
    model = settings.cheap_model or endpoint.profile.cheap_model
    if model and endpoint is turn.call.endpoint and endpoint.profile.canonical(model) == turn.call.served_model:
        model = turn.call.model  # a reseller knows it by the name that the player uses
    return Call(endpoint, model) if model else None
