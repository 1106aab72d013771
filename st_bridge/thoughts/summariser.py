"""Has the cheap model summarise a thought: once, within caps, and never so that a reply waits for it."""

import asyncio
from collections import Counter as Tally
from collections import OrderedDict
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from sqlite_utils import Database

from st_bridge.errors import BridgeError
from st_bridge.ledger import Ledger
from st_bridge.ledger.meter import Account, Meter
from st_bridge.prose import fingerprint, mend
from st_bridge.providers import Call, Counter, fault_in
from st_bridge.settings import Settings, SettingsStore
from st_bridge.side_calls import capped
from st_bridge.thoughts.display import Thought, clip_summary, finished_part, show_locally, summary_request
from st_bridge.words import phrase, say, tr

PURPOSE = "thought"
WORDING = "1"  # part of the cache's key: change it with the request's wording
MOST_RECENT = 200
SWITCHED_OFF = phrase("Summary calls are switched off.")


@dataclass(frozen=True)
class Ask:
    reasoning: str
    account: Account
    settings: Settings
    cheap: Call | None
    chat_line: str = ""  # shows the chat's language
    why_no_model: str = ""


class Summariser:
    def __init__(
        self,
        db: Database,
        meter: Meter,
        ledger: Ledger,
        counter: Counter,
        start: Callable[[Coroutine[Any, Any, None]], object],
    ) -> None:
        self._db, self._meter, self._ledger, self._counter, self._start = db, meter, ledger, counter, start
        self._pending: dict[tuple[str, str], asyncio.Future[str]] = {}
        self._wanted: dict[tuple[str, str], Ask] = {}  # those of them whose chat has not been forgotten since
        self._running: Tally[str] = Tally()
        self._turnstile = asyncio.Condition()
        self._recent: OrderedDict[tuple[str, str], Ask] = OrderedDict()

    def note(self, ask: Ask, *names: str) -> None:
        """Keep a reply's thought for a while, so that a client can ask for its summary by the reply's id."""
        for name in names:
            self._recent[ask.account.user, name] = ask
        while len(self._recent) > MOST_RECENT:
            self._recent.popitem(last=False)

    def forget(self, user: str, chat: str) -> None:
        """A summary that is on its way is not kept either, or it would outlast the erasing of its chat."""
        for asks in (self._recent, self._wanted):
            for key, ask in list(asks.items()):
                if (ask.account.user, ask.account.chat) == (user, chat):
                    del asks[key]

    def noted(self, user: str, name: str) -> Ask | None:
        return self._recent.get((user, name))

    def without_call(self, ask: Ask) -> Thought:
        local = show_locally(_mended(ask.reasoning), ask.settings)
        if not local.can_summarise:
            return local
        query = "SELECT summary FROM thought_summaries WHERE user = ? AND digest = ?"
        if row := self._db.execute(query, _key(ask)).fetchone():
            return Thought(clip_summary(row[0], ask.settings), "summary")
        if not _may_call(ask.settings):
            return replace(local, why=say(SWITCHED_OFF), can_summarise=False)
        if ask.cheap is None:
            why = ask.why_no_model or tr("No cheap model is set for this connection.")
            return replace(local, why=why, can_summarise=False)
        return local

    async def summarise(self, ask: Ask) -> Thought:
        """The summary, or else the extract and the reason. No failure is remembered, so it resumes by itself."""
        known = self.without_call(ask)
        if not known.can_summarise:
            return known
        key = _key(ask)
        if key not in self._pending:
            self._pending[key] = asyncio.get_running_loop().create_future()
            self._wanted[key] = ask
            self._start(self._write(ask))
        # A reader who leaves must not waste a call that is paid for, nor take it from others who wait for it.
        problem = await asyncio.shield(self._pending[key])
        return replace(known, why=problem) if problem else self.without_call(ask)

    async def _write(self, ask: Ask) -> None:
        key, problem = _key(ask), tr("The summary could not be made.")
        try:
            await self._take_turn(ask)
            try:
                summary = await self._call(ask)
            finally:
                await self._leave(ask)
            if key in self._wanted:
                row = [*key, summary, ask.account.chat]
                self._db.execute("INSERT OR REPLACE INTO thought_summaries VALUES (?, ?, ?, ?)", row)
                problem = ""
        except BridgeError as error:
            problem = error.message
        except TimeoutError:
            problem = tr("The summary took more than {seconds:g} seconds.", seconds=ask.settings.thought_seconds)
        finally:
            self._wanted.pop(key, None)
            self._pending.pop(key).set_result(problem)

    async def _take_turn(self, ask: Ask) -> None:
        user, settings = ask.account.user, ask.settings
        try:
            async with asyncio.timeout(2 * settings.thought_seconds), self._turnstile:
                await self._turnstile.wait_for(lambda: self._running[user] < settings.thought_at_once)
                self._running[user] += 1
        except TimeoutError:
            raise BridgeError("queued", tr("Too many other summaries were waiting.")) from None

    async def _leave(self, ask: Ask) -> None:
        self._running[ask.account.user] -= 1
        async with self._turnstile:
            self._turnstile.notify_all()

    async def _call(self, ask: Ask) -> str:
        assert ask.cheap
        if not _may_call(SettingsStore(self._db).get(ask.account.user)):  # switched off while this one waited
            raise BridgeError("switched_off", say(SWITCHED_OFF))
        self._check_caps(ask)  # nothing is awaited between this and the call's ledger row
        request = summary_request(_mended(ask.reasoning), ask.chat_line, ask.settings)
        call = capped(replace(ask.cheap, messages=[{"role": "user", "content": request}]), ask.settings.thought_tokens)
        async with asyncio.timeout(ask.settings.thought_seconds):
            reply = await self._meter.ask(call, ask.account, PURPOSE, self._counter.count(request))
        summary = finished_part(_mended(reply.content), cut_off=reply.finish_reason == "length")
        if fault_in(reply) or not summary:
            raise BridgeError("no_summary", tr("The cheap model wrote no summary."))
        return summary

    def _check_caps(self, ask: Ask) -> None:
        """Counted from the ledger, so that a restart does not reset them."""
        settings, account = ask.settings, ask.account
        for cap, span, chat, words in (
            (settings.thought_cap_minutes, timedelta(minutes=10), None, phrase("in ten minutes")),
            (settings.thought_cap_chat, timedelta(hours=24), account.chat, phrase("a day for one chat")),
            (settings.thought_cap_day, timedelta(hours=24), None, phrase("a day")),
        ):
            if self._ledger.calls_since(account.user, PURPOSE, self._ledger.now() - span, chat) >= cap:
                text = tr(
                    "The cap on summaries ({cap} {period}) was reached; they resume by themselves.",
                    cap=cap,
                    period=say(words),
                )
                raise BridgeError("capped", text)


def _may_call(settings: Settings) -> bool:
    return settings.side_calls and settings.thought_calls


def _mended(text: str) -> str:
    """The page joins the halves of an emoji, and the same text must have the same key."""
    return mend(text).strip()


def _key(ask: Ask) -> tuple[str, str]:
    return ask.account.user, fingerprint(WORDING, _mended(ask.reasoning))
