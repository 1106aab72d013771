"""Indexes and embeds each chat in the background, and notes why that fails."""

from collections.abc import Callable, Coroutine
from typing import Any

from st_bridge.errors import BridgeError
from st_bridge.ledger.meter import Account
from st_bridge.memory.meaning import Meaning
from st_bridge.memory.past import StoryPast
from st_bridge.recall import Embedder, Recaller
from st_bridge.turn import Turn

Start = Callable[[Coroutine[Any, Any, None]], object]


class Indexer:
    def __init__(self, recaller: Recaller, meaning: Meaning, start: Start) -> None:
        self._recaller, self._meaning, self._start = recaller, meaning, start
        self._indexing: set[tuple[str, str]] = set()
        self.problems: dict[tuple[str, str], str] = {}  # why a chat's semantic recall is not working

    def start(self, turn: Turn, past: StoryPast, account: Account) -> None:
        key = (turn.user, turn.chat)
        if key in self._indexing or not past.settings.recall_tokens:
            return
        try:
            embedder = self._meaning.embedder(past.settings, turn.call.endpoint, account)
        except BridgeError as error:
            embedder, self.problems[key] = None, error.message
        self._indexing.add(key)
        self._start(self._index(key, past, embedder))

    async def _index(self, key: tuple[str, str], past: StoryPast, embedder: Embedder | None) -> None:
        try:
            await self._recaller.index(past.story)
            if embedder:
                await self._recaller.embed(past.story, embedder)
                self.problems.pop(key, None)
        except BridgeError as error:
            self.problems[key] = error.message
        finally:
            self._indexing.discard(key)
