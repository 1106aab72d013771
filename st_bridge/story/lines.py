"""A message as a front end lists it and as the archive holds it, and a chat of such messages."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal

from pydantic import BaseModel, Field

Role = Literal["user", "assistant", "narrator", "tool"]
Name = Annotated[str, Field(max_length=1000)]


class Listed(BaseModel):
    """A message as a front end lists it. The text may be left out if the archive might have it already."""

    id: Annotated[str, Field(min_length=1, max_length=100)]
    hash: Annotated[str, Field(min_length=1, max_length=100)]
    hidden: bool = False
    role: Role = "user"
    name: Name = ""
    speaker: Name = ""
    date: Name = ""
    text: str | None = None


@dataclass(frozen=True, slots=True)
class Line:
    """An original, as one chat holds it. `key` stands for this very text of this very message, in any chat."""

    key: int
    id: str
    hash: str
    role: Role
    name: str
    speaker: str
    date: str
    text: str
    hidden: bool = False


@dataclass(frozen=True)
class Chat:
    user: str
    id: str
    revision: str = ""
    lines: Sequence[Line] = field(default=(), repr=False)
    characters: int = 0
    # The story that this chat continues. Its lines are hidden ones: remembered, but never in the log.
    prologue: Sequence[Line] = field(default=(), repr=False)

    @cached_property
    def story(self) -> list[Line]:
        """The messages that are remembered, unless the player wants hidden ones remembered too."""
        return [*self.prologue, *(line for line in self.lines if not line.hidden)]

    @cached_property
    def story_with_hidden(self) -> list[Line]:
        return [*self.prologue, *self.lines]

    @property
    def hidden_messages(self) -> int:
        return len(self.prologue) + len(self.lines) - len(self.story)

    @cached_property
    def numbers(self) -> dict[int, int]:
        """Each line's place in the chat, by its key. The prologue counts up to -1."""
        return {line.key: at for at, line in enumerate(self.story_with_hidden, -len(self.prologue))}

    @property
    def players_line(self) -> str:
        """The newest thing that the player wrote."""
        return next((line.text for line in reversed(self.story) if line.role == "user"), "")
