"""Which model makes the bridge's own calls, such as summaries."""

from st_bridge.providers import Call, Endpoint
from st_bridge.settings import Settings


def cheap_call(chat: Call | None, deepseek: Endpoint | None, settings: Settings) -> Call | None:
    """A call to the cheap model, with thinking off and no messages yet. With none, local extracts stand in.
    `chat` is the story's own call, and `deepseek` the player's account there."""
    endpoint = deepseek if settings.cheap_provider == "deepseek" else chat.endpoint if chat else None
    if not settings.side_calls or endpoint is None:
        return None
    if chat and (endpoint.url, endpoint.key) == (chat.endpoint.url, chat.endpoint.key):
        endpoint = chat.endpoint
    model = settings.cheap_model or endpoint.profile.cheap_model
    if model and chat and endpoint is chat.endpoint and endpoint.profile.canonical(model) == chat.served_model:
        model = chat.model  # a reseller knows it by the name that the player uses
    return Call(endpoint, model) if model else None
