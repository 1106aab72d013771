"""The long-lived parts that every turn shares, and their lifetime."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

from st_bridge.config import Config
from st_bridge.context.images import Images
from st_bridge.context.misses import Misses
from st_bridge.context.report import LastPrompts
from st_bridge.context.tokens import TokenCounter
from st_bridge.context.vocabulary import provide_vocabulary
from st_bridge.ledger import Ledger, PriceList
from st_bridge.ledger.meter import Meter
from st_bridge.memory import SceneWriter, Summaries
from st_bridge.providers import Client, profile_named
from st_bridge.settings import SettingsStore
from st_bridge.store import ChatStates, open_database
from st_bridge.story import Archive
from st_bridge.thoughts import Summariser

log = logging.getLogger(__name__)


class Services:
    """Make it inside the event loop that will use it. With no `counter`, the vocabulary loads in the background."""

    def __init__(self, config: Config, counter: TokenCounter | None = None, client: Client | None = None) -> None:
        self.config = config
        self.profile = profile_named(config.provider)
        prices = PriceList.load(config.home)
        self.db = open_database(config.database_path)
        self.counter = counter or TokenCounter()
        self.settings = SettingsStore(self.db)
        self.archive = Archive(self.db)
        self.ledger = Ledger(self.db, prices)
        self._client = client or Client()
        self.meter = Meter(self._client, self.ledger, self.counter)
        self.states = ChatStates(self.db)
        self.summaries = Summaries(self.db)
        self.scenes = SceneWriter(self.summaries, self.meter, self.ledger, self.counter, self.in_background)
        self.images = Images(self.db, self.meter)
        self.thoughts = Summariser(self.db, self.meter, self.ledger, self.counter, self.in_background)
        self.misses = Misses(self.db)
        self.last_prompts = LastPrompts()
        self._tasks: set[asyncio.Task[None]] = set()
        if counter is None:
            self.in_background(provide_vocabulary(self.counter, config))

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)

    async def idle(self) -> None:
        """Wait until all background work is done."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.idle()
        await self._client.close()
        self.db.close()

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("Background work failed.", exc_info=error)
