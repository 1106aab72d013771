"""Stored scene cards and overviews. They belong to messages, not to a chat, so a branch inherits them for free."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel
from sqlite_utils import Database

from st_bridge.memory.borrowed import still_told
from st_bridge.prose import fingerprint
from st_bridge.story import Line, span_digest

Kind = Literal["scene", "overview"]


class Quote(BaseModel):
    message: int  # the key of the message that says it, word for word
    name: str
    text: str


class Fact(BaseModel):
    subject: str
    value: str
    quote: Quote


class Change(BaseModel):
    """A proposal for one field of a speaker's persona."""

    who: str  # the speaker's card, in a group
    field: str
    value: str
    over: bool = False  # it no longer holds: a promise was kept, or a conflict settled
    quote: Quote

    @property
    def id(self) -> str:
        return fingerprint(self.who, self.field, self.value, self.quote.text)


class Card(BaseModel):
    """With no summary, it records that the model was asked and could not write one."""

    headline: str = ""
    summary: str = ""
    quotes: list[Quote] = []
    facts: list[Fact] = []
    changes: list[Change] = []
    borrowed: dict[str, int] = {}  # words that it took from before its scene, and the keys of their messages

    @property
    def own_words(self) -> str:
        """All that the model worded itself, as opposed to quoting it."""
        facts = [text for fact in self.facts for text in (fact.subject, fact.value)]
        return "\n".join([self.headline, self.summary, *facts, *(change.value for change in self.changes)])


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    card: Card | None = None


class Summaries:
    def __init__(self, db: Database) -> None:
        self._db = db

    def save(self, kind: Kind, lines: Sequence[Line], card: Card, edition: str = "") -> None:
        """`edition` keeps an overview that was made from a player's own words to the chats that have those words."""
        values = [lines[0].key, len(lines), span_digest(lines) + edition, kind, card.model_dump_json()]
        keys = json.dumps([line.key for line in lines])
        self._db.execute("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?, ?, ?, ?)", [*values, keys])

    def forget(self, keys: Sequence[int]) -> None:
        """Remove whatever was made from any of these messages."""
        self._db.execute(
            "DELETE FROM summaries WHERE EXISTS"
            " (SELECT 1 FROM json_each(summaries.messages) WHERE value IN (SELECT value FROM json_each(?)))",
            [json.dumps(keys)],
        )

    def scenes(self, story: Sequence[Line], start: int, end: int) -> dict[int, Span]:
        """By its first position, the longest card that stands there, wholly inside the range."""
        positions = {story[at].key: at for at in range(start, end)}
        rows = self._db.execute(
            "SELECT first, length, digest, card FROM summaries"
            " WHERE first IN (SELECT value FROM json_each(?)) AND kind = 'scene' ORDER BY length",
            [json.dumps(list(positions))],
        )
        keys, spans = {line.key for line in story}, {}
        for first, length, digest, stored in rows:
            if (at := positions[first]) + length <= end and span_digest(story[at : at + length]) == digest:
                card = Card.model_validate_json(stored)
                if still_told(card.borrowed, story, keys, at + length):
                    spans[at] = Span(at, at + length, card)
        return spans

    def overview(self, story: Sequence[Line], end: int, edition: Callable[[int], str]) -> Span | None:
        """The longest overview of the story's start that still stands, and ends by `end`."""
        rows = self._db.execute(
            "SELECT length, digest, card FROM summaries WHERE first = ? AND kind = 'overview' AND length <= ?"
            " ORDER BY length DESC",
            [story[0].key, end],
        )
        for length, digest, card in rows:
            if span_digest(story[:length]) + edition(length) == digest:
                return Span(0, length, Card.model_validate_json(card))
        return None
