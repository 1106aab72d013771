"""The only way to call a model: each attempt is a ledger row, written before it and settled after it."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

import stamina

from st_bridge.errors import BridgeError
from st_bridge.ledger.rows import Entry, Ledger
from st_bridge.providers import Call, Chunk, Client, Counter, NotRunError, Reply, ReplyLimit, Request, build_request

RETRIES = 3
# DeepSeek sends usage only at the end, so a reply that passes the player's limit is read on, unseen, for this long.
MOST_OVERRUN_TOKENS = 2_000

stamina.instrumentation.set_on_retry_hooks([])  # the ledger already shows each attempt


@dataclass(frozen=True)
class Account:
    """Whom a call is booked to."""

    user: str
    chat: str = ""
    card: str = ""
    turn: str = ""
    currency: str = "USD"

    def entry(self, call: Call, purpose: str) -> Entry:
        thinking = call.thinking if call.can_switch_thinking else ""
        provider = call.endpoint.profile.name
        return Entry(
            self.user, self.chat, self.card, self.turn, purpose, provider, call.served_model, thinking, self.currency
        )


class Meter:
    def __init__(self, client: Client, ledger: Ledger, counter: Counter) -> None:
        self._client = client
        self._ledger = ledger
        self._counter = counter

    async def ask(self, call: Call, account: Account, purpose: str, prompt_tokens: int) -> Reply:
        """Make a call whose answer nobody watches."""
        reply = Reply()
        async for _ in self.stream(call, account, purpose, prompt_tokens, reply):
            pass
        return reply

    async def stream(
        self, call: Call, account: Account, purpose: str, prompt_tokens: int, reply: Reply
    ) -> AsyncGenerator[Chunk]:
        """Yield the answer and gather it in `reply`. Only a call that did not run is tried again."""
        entry = account.entry(call, purpose)
        request = build_request(call, prompt_tokens)
        beta = request.prefilled

        def worth_retrying(error: BaseException) -> bool:
            nonlocal beta
            if isinstance(error, NotRunError) and beta and error.http_status == 404:
                beta = False  # a proxy that serves prefix completion at its plain address
                return True
            return isinstance(error, NotRunError) and error.may_pass

        retries = stamina.retry_context(worth_retrying, attempts=RETRIES + 1, timeout=None, wait_initial=0.5)
        async for attempt in retries:
            with attempt:
                row = self._ledger.begin(entry, prompt_tokens)
                async with aclosing(self._attempt(call, request, row, reply, beta=beta)) as chunks:
                    async for chunk in chunks:
                        yield chunk

    async def _attempt(
        self, call: Call, request: Request, row: int, reply: Reply, *, beta: bool
    ) -> AsyncGenerator[Chunk]:
        limit = ReplyLimit(call.reply_limit, self._counter) if call.thinks and call.reply_limit else None
        began = time.monotonic()
        outcome = "stopped"  # unless something else is learnt: the reader went away
        try:
            url = request.url(call.endpoint.url, beta=beta)
            async with aclosing(self._client.send(call.endpoint, url, request.body)) as chunks:
                async for chunk in chunks:
                    if limit:
                        limit.apply(chunk)
                    if reply.first_token_ms is None and (chunk.content or chunk.reasoning):
                        reply.first_token_ms = round((time.monotonic() - began) * 1000)
                    reply.add(chunk)
                    yield chunk
                    if limit and limit.overrun > MOST_OVERRUN_TOKENS and not reply.usage:
                        reply.finish_reason = "length"
                        return
            outcome = "done"
        except NotRunError as error:
            outcome = "refused"
            self._ledger.refuse(row, error.http_status)
            raise
        except BridgeError:
            outcome = "cut"
            raise
        finally:
            if outcome != "refused":
                self._settle(row, reply, outcome, unseen_tokens=limit.overrun if limit else 0)

    def _settle(self, row: int, reply: Reply, outcome: str, unseen_tokens: int) -> None:
        if reply.usage:
            self._ledger.complete(row, reply.usage, reply.model, reply.first_token_ms)
        else:
            reasoning = self._counter.count(reply.reasoning)
            output = reasoning + self._counter.count(reply.content) + unseen_tokens
            self._ledger.estimate(row, outcome, output, reasoning, reply.first_token_ms)
