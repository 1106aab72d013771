"""What was written into a chat's memory on purpose: by the player, or by the model through a tool."""

import secrets
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError
from sqlite_utils import Database

from st_bridge.errors import BridgeError
from st_bridge.story import Line

Kind = Literal["note", "fact", "persona", "pin", "anchor"]
MOST_ENTRIES = 5_000
SAME_REPLY = 0.9  # front ends trim and tidy a reply before they keep it
REPLY_CHARACTERS = 600


class Entry(BaseModel):
    id: str = Field(default_factory=lambda: secrets.token_hex(6))
    kind: Kind
    who: Annotated[str, Field(max_length=500)] = ""  # the speaker's card, in a group
    subject: Annotated[str, Field(max_length=200)] = ""  # a fact's subject, a persona's field, or a pinned message's id
    text: Annotated[str, Field(max_length=4_000)] = ""
    # Where the story stood: a branch from before that message does not inherit it.
    after: str = ""
    position: int = 0
    # Only for what the model wrote, which belongs to the reply that it wrote next: how that reply began, and then,
    # once the player has kept it, its key.
    reply: str | None = None
    reply_key: int | None = None

    @property
    def by_model(self) -> bool:
        return self.reply is not None


class Seed(BaseModel):
    """What a card says of its character."""

    name: str = ""
    values: dict[str, str] = {}
    has_anchor: bool = False
    version: str = ""  # of the card that it was read from


class Notebook(BaseModel):
    revision: int = 0  # rises with each of the player's changes, which then apply from the next turn
    entries: list[Entry] = []
    verdicts: dict[str, bool] = {}  # on proposed changes: approved or refused
    cast: dict[str, Seed] = {}

    def write(self, entry: Entry, story: Sequence[Line]) -> Entry:
        if len(self.entries) >= MOST_ENTRIES:
            raise BridgeError("memory_full", f"This chat's memory holds {MOST_ENTRIES:,} notes; delete some first.")
        entry = entry.model_copy(update={"after": story[-1].id if story else "", "position": len(story)})
        self.entries.append(entry)
        self.revision += not entry.by_model
        return entry

    def erase(self, ids: set[str]) -> None:
        self.entries = [entry for entry in self.entries if entry.id not in ids]
        self.revision += 1

    def judge(self, change: str, approved: bool | None) -> None:
        self.verdicts.pop(change, None)
        if approved is not None:
            self.verdicts[change] = approved
        self.revision += 1

    def standing(self, story: Sequence[Line]) -> list[Entry]:
        """The player's entries, and those of the model whose reply is still in the story, unchanged."""
        keys = {line.key for line in story} if any(entry.by_model for entry in self.entries) else set()
        return [entry for entry in self.entries if not entry.by_model or entry.reply_key in keys]

    def bind(self, story: Sequence[Line]) -> bool:
        """Tie each of the model's entries to its reply, once that is in the story. Says whether any was."""
        loose = [entry for entry in self.entries if entry.reply and entry.reply_key is None]
        positions = {line.id: at for at, line in enumerate(story)} if loose else {}
        bound = False
        for entry in loose:
            at = positions.get(entry.after, len(story))
            # A continued reply is the message itself, and any other is the one after it.
            for line in story[at : at + 2]:
                if line.role == "assistant" and _holds(line.text, entry.reply or ""):
                    entry.reply_key, bound = line.key, True
        return bound

    def for_branch(self, story: Sequence[Line]) -> "Notebook":
        ids = {"", *(line.id for line in story)}
        kept = [entry for entry in self.entries if entry.after in ids]
        # With nothing left behind the block stays as it is, and so does the parent's cache.
        return self.model_copy(update={"entries": kept, "revision": self.revision + (kept != self.entries)}, deep=True)


def reply_mark(text: str) -> str:
    return _letters(text)[:REPLY_CHARACTERS]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _holds(text: str, mark: str) -> bool:
    letters = _letters(text)
    return mark in letters or SequenceMatcher(None, letters[: len(mark)], mark, autojunk=False).ratio() >= SAME_REPLY


class Notebooks:
    def __init__(self, db: Database) -> None:
        self._db = db

    def load(self, user: str, chat: str) -> Notebook:
        row = self._db.execute("SELECT value FROM notebooks WHERE user = ? AND chat = ?", [user, chat]).fetchone()
        try:
            return Notebook.model_validate_json(row[0]) if row else Notebook()
        except ValidationError as error:
            text = (
                "This chat's notes were written by a newer ST Bridge, or are damaged; update it, or reset the memory."
            )
            raise BridgeError("bad_notebook", text, 500) from error

    def save(self, user: str, chat: str, notebook: Notebook) -> None:
        self._db.execute("INSERT OR REPLACE INTO notebooks VALUES (?, ?, ?)", [user, chat, notebook.model_dump_json()])
