"""Keeps each original's passages in SQLite, and the shelves of the stories in use in memory."""

import json
from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence

from sqlite_utils import Database

from st_bridge.recall.passages import Piece, pieces
from st_bridge.recall.shelf import Shelf, shared_start
from st_bridge.store.migrations import migrations
from st_bridge.story import Line

SLICE_CHARACTERS = 6_000  # a few milliseconds of work
REMAINDER_CHARACTERS = 100_000  # what a query will index by itself
SHELVED_TERMS = 3_000_000  # held in memory, beside the story in use
_LINE_OVERHEAD = 60  # a message's fixed cost, in characters


def scratch_database() -> Database:
    """A database in memory, for a story that is in no archive."""
    db = Database(memory=True, execute_plugins=False)
    migrations.apply(db)
    return db


class Index:
    def __init__(self, db: Database) -> None:
        self._db = db
        # By the key of the first message, so that a branch takes over its parent's shelf up to the fork.
        self._shelves: OrderedDict[int, Shelf] = OrderedDict()

    def shelf(self, story: Sequence[Line]) -> Shelf:
        """A shelf that starts with the story, or holds only the start of it if too much is not indexed yet."""
        for _ in self.fill(story, REMAINDER_CHARACTERS):
            pass
        return self._shelf_for(story)

    def fill(self, story: Sequence[Line], allowance: float) -> Iterator[None]:
        """Shelve the story a slice at a time, indexing at most `allowance` characters that are new."""
        keys = [line.key for line in story]
        shelf, expected, standing = None, (0, [0]), 0
        while True:
            # Between slices another branch of the story may have used the shelf.
            if shelf is not (shelf := self._shelf_for(story)) or expected != (len(shelf.keys), shelf.keys[-1:]):
                standing = shared_start(shelf.keys, keys)
            if standing == len(keys):
                return
            if len(shelf.keys) > 2 * standing:
                self._shelves[keys[0]] = Shelf()  # quicker than taking most of it off
            elif len(shelf.keys) > standing:
                for line in _slice(shelf.lines[: standing - 1 : -1][:100]):
                    shelf.pop(self.stored(line.key) or [])
            else:
                lines = _slice(story[standing : standing + 100])
                allowance = self._shelve(shelf, lines, allowance)
                if len(shelf.keys) < standing + len(lines):
                    return
                standing = len(shelf.keys)
            expected = (len(shelf.keys), shelf.keys[-1:])
            yield

    def indexed(self, keys: Sequence[int]) -> int:
        found = "SELECT count(*) FROM json_each(?) JOIN recall_passages ON message = value"
        return int(self._db.execute(found, [json.dumps(keys)]).fetchone()[0])

    def forget(self, keys: Collection[int]) -> None:
        self._db.conn.executemany("DELETE FROM recall_passages WHERE message = ?", [(key,) for key in keys])
        # A shelf's vocabulary outlives the lines that were taken off it, so none is kept.
        self._shelves.clear()

    def _shelf_for(self, story: Sequence[Line]) -> Shelf:
        if not story:
            return Shelf()
        shelf = self._shelves.pop(story[0].key, None) or Shelf()
        while sum(held.totals[-1] + 10_000 for held in self._shelves.values()) > SHELVED_TERMS:
            self._shelves.popitem(last=False)
        self._shelves[story[0].key] = shelf
        return shelf

    def _shelve(self, shelf: Shelf, lines: Sequence[Line], allowance: float) -> float:
        """Returns what is left of the allowance. Rows are written first: a shelf never holds what is not stored."""
        ready, rows = [], []
        for line in lines:
            found = self.stored(line.key)
            if found is None:
                if len(line.text) > allowance:
                    break
                allowance -= len(line.text) + _LINE_OVERHEAD
                # A tool's result is not story, and may quote text that has since left it.
                found = [] if line.role == "tool" else pieces(line.text)
                rows.append((line.key, json.dumps(found, ensure_ascii=False, separators=(",", ":"))))
            ready.append((line, found))
        if rows:
            with self._db.atomic():
                self._db.conn.executemany("INSERT OR IGNORE INTO recall_passages VALUES (?, ?)", rows)
        for line, found in ready:
            shelf.add(line, found)
        return allowance

    def stored(self, key: int) -> list[Piece] | None:
        row = self._db.conn.execute("SELECT passages FROM recall_passages WHERE message = ?", [key]).fetchone()
        return [Piece(*piece) for piece in json.loads(row[0])] if row else None


def _slice(lines: Sequence[Line]) -> Sequence[Line]:
    size = 0
    for count, line in enumerate(lines, 1):
        size += len(line.text) + _LINE_OVERHEAD
        if size >= SLICE_CHARACTERS:
            return lines[:count]
    return lines
