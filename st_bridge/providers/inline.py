"""Tells a thought that a model wrote at the start of its reply, between marks, from the reply. Pure."""

from typing import Literal

MOST_HELD_BLANKS = 1_000


class InlineThought:
    """Takes a reply in pieces, and gives the same result wherever they are cut. Marks later on are the story's."""

    def __init__(self, marks: tuple[str, str], *, is_open: bool = False) -> None:
        self._opening, self._closing = marks
        self._state: Literal["before", "thought", "reply"] = "before"
        self._is_open = is_open
        self._held = ""
        self._trims = False  # blank lines after a mark belong to it

    def expect_no_thought(self) -> None:
        """The server parts the thought from the reply itself, so the reply does not start inside it."""
        self._is_open = False

    def feed(self, piece: str) -> tuple[str, str]:
        """The thought and the reply in this piece. What may be the start of a mark waits for the next."""
        text, self._held, thought = self._held + piece, "", ""
        while text and self._state != "reply":
            if self._trims:
                text = text.lstrip()
                self._trims = not text
            elif self._state == "before":
                text = self._open(text)
            else:
                said, closed, text = text.partition(self._closing)
                if closed:
                    self._state, self._trims, self._is_open = "before", True, False
                else:
                    cut = len(said) - _overlap(said, self._closing)
                    said, self._held = said[:cut], said[cut:]
                thought += said
        return thought, text

    def flush(self) -> tuple[str, str]:
        """At the end. A thought that was never closed stays a thought."""
        held, self._held = self._held, ""
        return (held, "") if self._state == "thought" or self._is_open else ("", held)

    def _open(self, text: str) -> str:
        start = text.lstrip()
        may_open = len(text) - len(start) <= MOST_HELD_BLANKS
        if may_open and start.startswith(self._opening):
            self._state, self._trims = "thought", True
            return start[len(self._opening) :]
        if may_open and self._opening.startswith(start):
            self._held = text
            return ""
        self._state, self._trims = ("thought", True) if self._is_open else ("reply", False)
        return text


def _overlap(text: str, mark: str) -> int:
    """How much of the mark's start the text ends with."""
    return next((size for size in range(len(mark) - 1, 0, -1) if text.endswith(mark[:size])), 0)
