"""The sandbox provider in a thread, with a mock model that tells the story's calls from all others."""

import asyncio
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aiohttp import web

from bench.setups.story import Exchange, fill_template, is_mostly_in
from bench.stage import Charge, exact_counter
from harness.meaning import text_of
from st_bridge.sandbox import Sandbox
from st_bridge.sandbox.request import parse
from st_bridge.sandbox.script import Script, write, write_notes


class MockModel:
    url: str

    def __init__(self, side_reply: str) -> None:
        self.sandbox = Sandbox(exact_counter(), writer=self._answer, keep_requests=False)
        self.story_request: dict[str, Any] | None = None
        self.side_requests: list[dict[str, Any]] = []
        self.calls = 0
        self._side_reply = side_reply
        self._expected: Exchange | None = None

    def expect(self, exchange: Exchange) -> None:
        """The next call that holds this exchange's line gets its reply, unless it asks for the bridge's notes."""
        self._expected = exchange

    @property
    def idle(self) -> bool:
        return self.calls == len(self.sandbox.bill)

    def take_charges(self) -> list[Charge]:
        """Starts a new bill, and keeps the cache. No call may be running."""
        rows = [self.sandbox.bill.pop(0) for _ in range(len(self.sandbox.bill))]
        self.calls -= len(rows)
        return [Charge(row.hit_tokens, row.miss_tokens, row.output_tokens) for row in rows]

    def _answer(self, body: dict[str, Any]) -> Script:
        self.calls += 1
        chat = parse(body)
        notes = write_notes(chat)
        text = "\n".join(text_of(message) for message in body["messages"])
        if not notes and (exchange := self._expected) and is_mostly_in(exchange.line, text):
            self._expected, self.story_request = None, body
            return Script(exchange.reply)
        self.side_requests.append(body)
        if notes:
            return notes
        # The answer depends on the request alone, so an extension gets the same one on both sides.
        number = zlib.crc32(text.encode()) % 1000
        made_up = write(chat, number)
        return Script(fill_template(self._side_reply, number, made_up.content)) if self._side_reply else made_up


@contextmanager
def serve_model(side_reply: str) -> Iterator[MockModel]:
    model = MockModel(side_reply)
    runner = web.AppRunner(model.sandbox.app(), access_log=None)

    async def start() -> None:
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()

    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(start(), loop).result()
        model.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        yield model
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
