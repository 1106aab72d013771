"""One turn, from top to bottom. SillyTavern and the gateway are two doors into this."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace

from st_bridge import follow_up
from st_bridge.context.advice import advise, untold
from st_bridge.context.lanes import Lanes
from st_bridge.context.layout import Layout, View
from st_bridge.context.planner import Given, plan_prompt
from st_bridge.context.report import LastPrompt
from st_bridge.errors import BridgeError
from st_bridge.ledger.meter import Account
from st_bridge.memory import StoryPast
from st_bridge.providers import Chunk, Reply, fault_in
from st_bridge.routing import Route, choose_route
from st_bridge.services import Services
from st_bridge.side_calls import cheap_call
from st_bridge.thoughts import extract, without_past_reasoning
from st_bridge.turn import Notice, Turn


@dataclass(frozen=True)
class Opening:
    """What was decided before the call."""

    route: Route
    notices: list[Notice]
    budget: int | None


@dataclass(frozen=True)
class Thought:
    """The model has finished thinking."""

    extract: str


Event = Opening | Chunk | Thought


async def play(services: Services, turn: Turn) -> AsyncGenerator[Event]:
    """Yield the turn as it happens. A `BridgeError` may come at any point; what was yielded before it stands."""
    user, chat, counter = turn.user, turn.chat, services.counter
    settings = services.settings.get(user, turn.card, chat).model_copy(update=turn.overrides)
    account = Account(user, chat, turn.card, turn.id, settings.currency)

    # The story, as the door has just reconciled it.
    story = services.archive.chat(user, chat).story
    past = StoryPast(story, services.summaries, settings, counter)
    turn = replace(turn, blocks=without_past_reasoning(turn.blocks, turn.call.shaping.thought_marks))

    # Plan the prompt.
    before = services.states.load(user, chat, Layout)
    view = before.views.get(turn.card, View())
    edited = view.version != turn.sources.version
    plan = plan_prompt(Given(turn, story, before, settings, past, counter))

    # Route it.
    route = choose_route(turn, settings)
    call = replace(turn.call, model=route.model, thinking=route.thinking, messages=plan.messages)
    call = replace(call, messages=await services.images.prepare(call, cheap_call(turn, settings), account))

    # Say what was done to it. A page shows each notice once; a gateway client gets them with every reply.
    job = follow_up.scene_job(turn, past, plan, account)
    rate = follow_up.rate_for(services, call, settings.currency)
    notices = plan.reasons.notices + advise(plan, settings, rate, counter, new_head=edited or not view.turns)
    notices += follow_up.catch_up_notices(services, job, plan)
    fresh, layout = untold(notices, plan.layout)
    predicted = services.states.load(user, chat, Lanes).warm_tokens(turn.card, call, plan.pieces, services.ledger.now())
    yield Opening(route, notices if turn.kind == "gateway" else [] if turn.is_aside else fresh, plan.budget)

    # Send it, and relay the reply. The plan counts as sent from the first chunk on, however the reply ends.
    reply, taken = Reply(), False
    chunks = services.meter.stream(call, account, turn.kind, plan.tokens, reply)
    try:
        async with aclosing(chunks), aclosing(_with_thought(chunks, reply)) as events:
            async for event in events:
                if not taken and chat and not turn.is_aside:
                    services.states.save(user, chat, layout)
                    services.last_prompts.put(user, chat, LastPrompt.of(plan, notices, call, predicted))
                taken = True
                yield event
    finally:
        # Follow up.
        if taken and chat:
            follow_up.record_lane(services, turn, plan, call, reply, settings.currency, edited=edited)
        if taken and job:
            services.scenes.follow(follow_up.with_ride(services, job, turn, plan, call), changed_past=bool(plan.event))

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
