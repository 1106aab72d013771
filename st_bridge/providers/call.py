"""One request to a model, before any provider's spelling is applied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from st_bridge.providers.profiles import Endpoint, Thinking

Message = dict[str, Any]
"""A chat message in OpenAI's shape."""

EFFORTS: Mapping[str, Thinking] = {
    "none": "off",
    "min": "low",
    "minimal": "low",
    "low": "low",
    "ultra": "max",
    "max": "max",
}


def effort_level(effort: object) -> Thinking:
    """DeepSeek's level for any front end's effort. Whatever it has no level for, `auto` included, is its default."""
    return EFFORTS.get(str(effort).lower(), "high") if effort else "high"


@dataclass(frozen=True)
class Shaping:
    """How the front end wants messages joined, and the names that this needs."""

    mode: str = ""  # one of SillyTavern's prompt post-processing types
    squash_system: bool = False
    character: str = ""
    player: str = ""
    group: tuple[str, ...] = ()
    thought_marks: tuple[str, str] = ("<think>", "</think>")
    unsquashed: frozenset[str] = frozenset()  # the texts of system messages that squashing leaves apart


@dataclass(frozen=True)
class Call:
    endpoint: Endpoint
    model: str
    messages: Sequence[Message] = ()
    thinking: Thinking = "off"
    reply_limit: int | None = None
    stream: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)  # sampling, stops, tools, response format
    shaping: Shaping = Shaping()

    @property
    def served_model(self) -> str:
        """The model that will answer, under its current name."""
        return self.endpoint.profile.canonical(self.model)

    @property
    def can_switch_thinking(self) -> bool:
        return self.endpoint.profile.deepseek_rules

    @property
    def sees_images(self) -> bool:
        return self.served_model not in self.endpoint.profile.blind_models

    @property
    def thinks(self) -> bool:
        return self.can_switch_thinking and self.thinking != "off"


def text_of(content: object) -> str:
    """The text of a message's content, which is a string, a list of parts or nothing."""
    if isinstance(content, list):
        return "\n\n".join(str(part.get("text", "")) for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else ""
