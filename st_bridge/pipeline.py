"""One turn, from top to bottom. SillyTavern and the gateway are two doors into this."""

import logging
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, replace

from st_bridge import follow_up, tool_rounds
from st_bridge.context.advice import advise, untold
from st_bridge.context.lanes import Lanes
from st_bridge.context.layout import Layout, View
from st_bridge.context.plan import Plan
from st_bridge.context.planner import Given, plan_prompt
from st_bridge.context.report import LastPrompt
from st_bridge.context.size_limit import check_size
from st_bridge.errors import BridgeError
from st_bridge.ledger.meter import Account
from st_bridge.memory import Recollection, Room, StoryPast
from st_bridge.memory.recollection import hidden_notices, speaker_of, wanted_tokens
from st_bridge.presets.binding import with_bindings
from st_bridge.prose import fingerprint
from st_bridge.providers import Call, Chunk, Reply, fault_in
from st_bridge.routing import Calibration, Decision, LastRoute, Price, Route, Situation, decide
from st_bridge.services import Services
from st_bridge.side_calls import cheap_call
from st_bridge.store import StoreError
from st_bridge.story import Chat
from st_bridge.thoughts import Ask, Thought, without_past_reasoning
from st_bridge.tools import Toolbox
from st_bridge.turn import Notice, Turn
from st_bridge.words import tr

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Opening:
    """What was decided before the call."""

    route: Route
    notices: list[Notice]
    budget: int | None
    recalled: int  # passages


Event = Opening | Chunk | Thought


async def play(services: Services, turn: Turn) -> AsyncGenerator[Event]:
    """Yield the turn as it happens. A `BridgeError` may come at any point; what was yielded before it stands."""
    # The story, as the door has just reconciled it.
    chat = services.archive.chat(turn.user, turn.chat)
    settings = services.settings.get(turn.user, turn.card, turn.chat).model_copy(update=turn.overrides)
    spent = await services.meter.caps.admit(turn, settings)
    settings = spent.limited(settings)
    past = services.past(chat, settings)
    account = Account(turn.user, turn.chat, turn.card, turn.id, settings.currency)
    cheap = cheap_call(turn.call, turn.deepseek, settings)
    turn = await with_bindings(turn, settings, services.config.home)
    has_tools = tool_rounds.are_offered(turn, settings)
    turn = replace(
        turn,
        blocks=without_past_reasoning(turn.blocks, turn.call.shaping.thought_marks),
        call=tool_rounds.within_list(tool_rounds.with_tools(turn.call) if has_tools else turn.call, settings),
    )

    # Plan the prompt, and fill the room that it leaves for memory.
    before = services.states.load(turn.user, turn.chat, Layout)
    view = before.views.get(turn.card, View())
    edited = view.version != turn.sources.version
    plan, memory = await _plan(services, turn, chat, past, before, account)

    # Route it, knowing what each lane has cached.
    price = _pricing(services, turn, plan, settings.currency)
    decision = _route(services, turn, past, plan, price)
    call = replace(turn.call, model=decision.route.model, thinking=decision.route.thinking, messages=plan.messages)
    call = replace(call, messages=await services.images.prepare(call, cheap, account))

    # Say what was done to it. A page shows each notice once; a gateway client gets them with every reply.
    job = follow_up.scene_job(services, turn, past, plan, account)
    notices = [
        *(Notice("repaired", text) for text in [services.repairs.untold(turn.user)] if text),
        *turn.notices,
        *plan.reasons.notices,
        *memory.notices,
        *advise(plan, settings, price(call).rate, services.counter, new_head=edited or not view.turns),
        *follow_up.catch_up_notices(services, job, plan),
        *hidden_notices(chat.hidden_messages, settings),
        *spent.notices,
    ]
    fresh, layout = untold(notices, plan.layout)
    shown = notices if turn.kind == "gateway" else [] if turn.is_aside else fresh
    yield Opening(decision.route, shown, plan.budget, len(memory.held.found))

    def keep_plan() -> None:
        # The player or the model may have asked to compact since the plan was made.
        is_asked = services.states.load(turn.user, turn.chat, Layout).turn_now and not before.turn_now
        for chat_id, state in (
            (turn.chat, layout.model_copy(update={"turn_now": True}) if is_asked else layout),
            (turn.chat, decision.last),
            (_card_record(turn), decision.calibration),
        ):
            services.states.save(turn.user, chat_id, state)
        services.memory.keep(turn, memory.held)
        services.repairs.mark_told(turn.user)
        services.last_prompts.put(turn.user, turn.chat, LastPrompt.of(plan, notices, call, price(call).warm_tokens))

    def send(call: Call, reply: Reply) -> AsyncGenerator[Chunk]:
        return services.meter.stream(call, account, turn.kind, plan.tokens - plan.overhead, reply)

    # Send it, and relay the reply. The plan counts as sent from the first chunk on, however the reply ends.
    reply, taken = Reply(), False
    chunks = tool_rounds.converse(send, call, _toolbox(services, turn), reply) if has_tools else send(call, reply)
    thinking = Ask("", account, settings, cheap, chat.players_line)
    try:
        async with aclosing(chunks), aclosing(_with_thought(services, chunks, reply, thinking)) as events:
            async for event in events:
                is_first, taken = not taken, True
                try:
                    yield event
                finally:
                    if is_first and turn.chat and not turn.is_aside:
                        with _sparing_the_reply("keep its plan"), services.db.atomic():
                            keep_plan()
    finally:
        # Follow up.
        if taken and turn.chat:
            with _sparing_the_reply("note what is cached"):
                follow_up.record_lane(services, turn, plan, call, reply, settings.currency, edited=edited)
            with _sparing_the_reply("estimate its saving"):
                follow_up.note_saving(services, turn, chat, plan, reply)
            with _sparing_the_reply("hold its reply"):
                follow_up.hold_reply(services, turn, past, reply)
            with _sparing_the_reply("start its memory work"):
                follow_up.start_memory_work(services, turn, past, plan, call, job, account)
            services.in_background(follow_up.read_ahead(services, past, reply))

    if fault := fault_in(reply):
        raise fault


@contextmanager
def _sparing_the_reply(task: str) -> Iterator[None]:
    """The reply is paid for by now. Lost bookkeeping costs at most a cache miss."""
    try:
        yield
    except StoreError as error:
        log.warning("A turn could not %s. %s", task, error.message)
    except Exception:
        log.exception("A turn could not %s.", task)


async def _plan(
    services: Services, turn: Turn, chat: Chat, past: StoryPast, layout: Layout, account: Account
) -> tuple[Plan, Recollection]:
    check_size(turn, past.settings)
    notebook = services.memory.open_notebook(turn, chat, past)
    wanted, has_notes = wanted_tokens(past.settings), notebook.has_notes
    plan = plan_prompt(Given(turn, past.story, layout, past.settings, past, services.counter, wanted, has_notes))
    if plan.budget is None:
        return plan, Recollection()
    chapter, summary = plan.chapter, plan.chapter.text or ""
    room = Room(
        chapter.boundary, fingerprint(chapter.digest, summary), summary, plan.reserved, plan.budget - plan.tokens
    )
    try:
        memory = await services.memory.recollect(turn, past, notebook, room, account)
    except Exception:
        log.exception("A turn was sent without its memory.")
        text = tr("The memory could not be read, so this reply was written without it. ST Bridge's log has the cause.")
        return plan, Recollection(notices=[Notice("memory_failed", text)])
    return plan.with_memory(memory.block, memory.tail, services.counter), memory


def _pricing(services: Services, turn: Turn, plan: Plan, currency: str) -> Callable[[Call], Price]:
    lanes, now = services.states.load(turn.user, turn.chat, Lanes), services.ledger.now()

    def price(call: Call) -> Price:
        warm = lanes.warm_tokens(turn.card, call, plan.pieces, now)
        return Price(warm, plan.tokens - warm, follow_up.rate_for(services, call, currency))

    return price


def _route(services: Services, turn: Turn, past: StoryPast, plan: Plan, price: Callable[[Call], Price]) -> Decision:
    last = services.states.load(turn.user, turn.chat, LastRoute)
    calibration = services.states.load(turn.user, _card_record(turn), Calibration)
    call = replace(turn.call, messages=plan.messages)
    return decide(Situation(turn, past.settings, past.story, call, price, last, calibration))


def _card_record(turn: Turn) -> str:
    """Stands where a chat's id would, for state that all chats of a card share."""
    return f"card:{turn.card}"


def _toolbox(services: Services, turn: Turn) -> Toolbox:
    return Toolbox(services, turn.user, turn.chat, turn.card, speaker_of(turn), held=[], may_write=not turn.is_aside)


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
