"""The one shape that SillyTavern's requests and the gateway's are both turned into."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from st_bridge.providers import Call, Message, text_of

Kind = Literal["send", "swipe", "regenerate", "continue", "impersonate", "quiet", "gateway"]
Part = Literal["preset", "card", "lore", "history", "injection", "prefill", "unknown"]


@dataclass(frozen=True)
class Block:
    """One message of a prompt, and where it came from."""

    message: Message
    part: Part = "unknown"
    label: str = ""  # the front end's own id for it
    title: str = ""  # the same in the player's words
    message_id: str = ""  # for a message of the chat
    thought: str = ""  # past reasoning that the front end wrote into the text

    @property
    def role(self) -> str:
        return str(self.message["role"])

    @property
    def text(self) -> str:
        return text_of(self.message.get("content"))

    def with_text(self, text: str) -> Self:
        content = self.message.get("content")
        if isinstance(content, list):
            media = [part for part in content if part.get("type") != "text"]
            return replace(self, message={**self.message, "content": [{"type": "text", "text": text}, *media]})
        return replace(self, message={**self.message, "content": text})


@dataclass(frozen=True)
class Notice:
    """Something that the player should know about this turn."""

    code: str
    text: str


@dataclass(frozen=True)
class Turn:
    id: str
    kind: Kind
    user: str
    chat: str
    card: str
    blocks: Sequence[Block]
    call: Call  # as the front end asked for it, less its messages
    effort: Literal["low", "high", "max"] = "high"  # how hard to think, should the route think
    labelled: bool = False
    force_thinking: bool | None = None
