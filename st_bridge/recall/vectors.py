"""Keeps each passage's vector in SQLite, by model. numpy is needed only once there are vectors."""

import json
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from sqlite_utils import Database

from st_bridge.recall.passages import Piece
from st_bridge.recall.query import Vector
from st_bridge.recall.shelf import Reach
from st_bridge.recall.words import fold, terms
from st_bridge.story import Line

if TYPE_CHECKING:
    from st_bridge.recall.meaning import Likeness, Space

BATCH = 32  # texts in one call; the player's line may have to wait for one batch
_SPACES = 3  # held in memory

Batch = list[tuple[int, list[str]]]  # keys, each with its passages


class Vectors:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._spaces: OrderedDict[tuple[int, str], Space] = OrderedDict()

    def embedded(self, keys: Sequence[int], model: str) -> set[int]:
        found = "SELECT message FROM json_each(?) CROSS JOIN recall_vectors ON message = value AND model = ?"
        return {key for (key,) in self._db.execute(found, [json.dumps(keys), model])}

    def batches(
        self, story: Sequence[Line], model: str, pieces: Callable[[int], list[Piece] | None]
    ) -> Iterator[Batch]:
        """What is indexed but has no vectors yet, oldest first."""
        done = self.embedded([line.key for line in story], model)
        batch: Batch = []
        for line in story:
            # Asked again, since another job may be embedding the same story.
            if line.key in done or self._stored(line.key, model) is not None or (found := pieces(line.key)) is None:
                continue
            if batch and sum(len(texts) or 1 for _, texts in batch) + len(found) > BATCH:
                yield batch
                batch = []
            batch.append((line.key, [line.text[piece.start : piece.end] for piece in found]))
        if batch:
            yield batch

    def store(self, model: str, batch: Batch, rows: Sequence[Sequence[float]]) -> None:
        from st_bridge.recall.meaning import packed

        at = 0
        with self._db.atomic():
            for key, texts in batch:
                blob = b"".join(map(packed, rows[at : at + len(texts)]))
                self._db.conn.execute("INSERT OR IGNORE INTO recall_vectors VALUES (?, ?, ?)", [key, model, blob])
                at += len(texts)

    def likeness(self, reach: Reach, vector: Vector, names: Collection[str]) -> "Likeness | None":
        """How like the query each passage is. None while too little is embedded to tell."""
        from st_bridge.recall.meaning import Space

        keys, width = reach.shelf.keys[: reach.messages], len(vector.rows[0])
        space = self._spaces.pop((keys[0], vector.model), None)
        if space is None or space.width != width:
            space = Space(width)
        self._spaces[keys[0], vector.model] = space
        if len(self._spaces) > _SPACES:
            self._spaces.popitem(last=False)
        space.follow(keys, reach.shelf.firsts, lambda key: self._stored(key, vector.model))
        mentions = [reach.holders(term) for name in sorted(names) for term in terms(fold(name))[-1:]]
        return space.likeness(vector.rows, reach.size, mentions)

    def forget(self, keys: Collection[int]) -> None:
        self._db.conn.executemany("DELETE FROM recall_vectors WHERE message = ?", [(key,) for key in keys])
        self._spaces.clear()

    def _stored(self, key: int, model: str) -> bytes | None:
        found = self._db.conn.execute(
            "SELECT vectors FROM recall_vectors WHERE message = ? AND model = ?", [key, model]
        )
        return next((blob for (blob,) in found.fetchall()), None)
