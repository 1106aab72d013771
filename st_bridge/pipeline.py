"""One turn, from top to bottom. SillyTavern and the gateway are two doors into this."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from st_bridge import follow_up
from st_bridge.context.advice import advise, untold
from st_bridge.context.lanes import Lanes
from st_bridge.context.layout import Layout, View
from st_bridge.context.plan import Plan
from st_bridge.context.planner import Given, plan_prompt
from st_bridge.context.report import LastPrompt
from st_bridge.errors import BridgeError
from st_bridge.ledger.meter import Account
from st_bridge.memory import StoryPast
from st_bridge.providers import Call, Chunk, Reply, fault_in
from st_bridge.routing import Calibration, Decision, LastRoute, Price, Route, Situation, decide
from st_bridge.services import Services
from st_bridge.settings import Settings
from st_bridge.side_calls import cheap_call
from st_bridge.story import Line
from st_bridge.thoughts import Ask, Thought, without_past_reasoning
from st_bridge.turn import Notice, Turn


@dataclass(frozen=True)
class Opening:
    """What was decided before the call."""

    route: Route
    notices: list[Notice]
    budget: int | None


Event = Opening | Chunk | Thought


async def play(services: Services, turn: Turn) -> AsyncGenerator[Event]:
    """Yield the turn as it happens. A `BridgeError` may come at any point; what was yielded before it stands."""
    user, states, counter = turn.user, services.states, services.counter
    settings = services.settings.get(user, turn.card, turn.chat).model_copy(update=turn.overrides)
    account = Account(user, turn.chat, turn.card, turn.id, settings.currency)
    cheap = cheap_call(turn.call, turn.deepseek, settings)

    # The story, as the door has just reconciled it.
    chat = services.archive.chat(user, turn.chat)
    past = StoryPast(chat.story, services.summaries, settings, counter)
    turn = replace(turn, blocks=without_past_reasoning(turn.blocks, turn.call.shaping.thought_marks))

    # Plan the prompt.
    before = states.load(user, chat.id, Layout)
    view = before.views.get(turn.card, View())
    edited = view.version != turn.sources.version
    plan = plan_prompt(Given(turn, chat.story, before, settings, past, counter))

    # Route it, knowing what each lane has cached.
    price = _pricing(services, turn, plan, settings)
    decision = _route(services, turn, settings, chat.story, plan, price)
    call = replace(turn.call, model=decision.route.model, thinking=decision.route.thinking, messages=plan.messages)
    call = replace(call, messages=await services.images.prepare(call, cheap, account))

    # Say what was done to it. A page shows each notice once; a gateway client gets them with every reply.
    job = follow_up.scene_job(turn, past, plan, account)
    notices = plan.reasons.notices + advise(
        plan, settings, price(call).rate, counter, new_head=edited or not view.turns
    )
    notices += follow_up.catch_up_notices(services, job, plan)
    fresh, layout = untold(notices, plan.layout)
    yield Opening(decision.route, notices if turn.kind == "gateway" else [] if turn.is_aside else fresh, plan.budget)

    # Send it, and relay the reply. The plan counts as sent from the first chunk on, however the reply ends.
    reply, taken = Reply(), False
    thinking = Ask("", account, settings, cheap, chat.players_line)
    chunks = services.meter.stream(call, account, turn.kind, plan.tokens - plan.overhead, reply)
    try:
        async with aclosing(chunks), aclosing(_with_thought(services, chunks, reply, thinking)) as events:
            async for event in events:
                if not taken and chat.id and not turn.is_aside:
                    states.save(user, chat.id, layout)
                    states.save(user, chat.id, decision.last)
                    states.save(user, _card_record(turn), decision.calibration)
                    services.last_prompts.put(
                        user, chat.id, LastPrompt.of(plan, notices, call, price(call).warm_tokens)
                    )
                taken = True
                yield event
    finally:
        # Follow up.
        if taken and chat.id:
            follow_up.record_lane(services, turn, plan, call, reply, settings.currency, edited=edited)
        if taken and job:
            services.scenes.follow(follow_up.with_ride(services, job, turn, plan, call), changed_past=bool(plan.event))

    if fault := fault_in(reply):
        raise fault


def _pricing(services: Services, turn: Turn, plan: Plan, settings: Settings) -> Callable[[Call], Price]:
    lanes, now = services.states.load(turn.user, turn.chat, Lanes), services.ledger.now()

    def price(call: Call) -> Price:
        warm = lanes.warm_tokens(turn.card, call, plan.pieces, now)
        return Price(warm, plan.tokens - warm, follow_up.rate_for(services, call, settings.currency))

    return price


def _route(
    services: Services,
    turn: Turn,
    settings: Settings,
    story: Sequence[Line],
    plan: Plan,
    price: Callable[[Call], Price],
) -> Decision:
    last = services.states.load(turn.user, turn.chat, LastRoute)
    calibration = services.states.load(turn.user, _card_record(turn), Calibration)
    return decide(
        Situation(turn, settings, story, replace(turn.call, messages=plan.messages), price, last, calibration)
    )


def _card_record(turn: Turn) -> str:
    """Stands where a chat's id would, for state that all chats of a card share."""
    return f"card:{turn.card}"


async def _with_thought(
    services: Services, chunks: AsyncGenerator[Chunk], reply: Reply, ask: Ask
) -> AsyncGenerator[Event]:
    """Add what can be shown of the thought where the reasoning ends, however it ends. A summary is asked for apart."""

    def thought() -> Thought:
        finished = replace(ask, reasoning=reply.reasoning)
        services.thoughts.note(finished, ask.account.turn, reply_id)
        return services.thoughts.without_call(finished)

    thinking, reply_id, failure = False, "", None
    try:
        async for chunk in chunks:
            reply_id = str(chunk.data.get("id") or ask.account.turn)
            thinking = thinking or bool(chunk.reasoning)
            if thinking and chunk.content:
                thinking = False
                yield thought()
            yield chunk
    except BridgeError as error:
        failure = error
    if thinking:
        yield thought()
    if failure:
        raise failure
