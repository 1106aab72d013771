"""One turn, from top to bottom. SillyTavern and the gateway are two doors into this."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace

from st_bridge.context.sizes import prompt_tokens
from st_bridge.errors import BridgeError
from st_bridge.ledger.meter import Account
from st_bridge.providers import Chunk, Reply, fault_in
from st_bridge.routing import Route, choose_route
from st_bridge.services import Services
from st_bridge.thoughts import extract, without_past_reasoning
from st_bridge.turn import Notice, Turn


@dataclass(frozen=True)
class Opening:
    """What was decided before the call."""

    route: Route
    notices: list[Notice]


@dataclass(frozen=True)
class Thought:
    """The model has finished thinking."""

    extract: str


Event = Opening | Chunk | Thought


async def play(services: Services, turn: Turn) -> AsyncGenerator[Event]:
    """Yield the turn as it happens. A `BridgeError` may come at any point; what was yielded before it stands."""
    settings = services.settings.get(turn.user, turn.card, turn.chat)
    account = Account(turn.user, turn.chat, turn.card, turn.id, settings.currency)

    route = choose_route(turn, settings)

    messages = [block.message for block in without_past_reasoning(turn.blocks, turn.call.shaping.thought_marks)]
    call = replace(turn.call, model=route.model, thinking=route.thinking, messages=messages)
    yield Opening(route, [])

    reply = Reply()
    chunks = services.meter.stream(call, account, turn.kind, prompt_tokens(messages, services.counter), reply)
    async with aclosing(chunks), aclosing(_with_thought(chunks, reply)) as events:
        async for event in events:
            yield event

    if fault := fault_in(reply):
        raise fault


async def _with_thought(chunks: AsyncGenerator[Chunk], reply: Reply) -> AsyncGenerator[Event]:
    """Add the thought's extract where the reasoning ends, however it ends."""
    thinking, failure = False, None
    try:
        async for chunk in chunks:
            thinking = thinking or bool(chunk.reasoning)
            if thinking and chunk.content:
                thinking = False
                yield Thought(extract(reply.reasoning))
            yield chunk
    except BridgeError as error:
        failure = error
    if thinking:
        yield Thought(extract(reply.reasoning))
    if failure:
        raise failure
