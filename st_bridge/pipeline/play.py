"""Plays one turn: admit, plan, recall, route, call and commit. Every adapter's `Turn` comes through here."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path

from cachetools import cached

from st_bridge.billing.meter import Meter, Payer
from st_bridge.characters.presets.binding import with_bindings
from st_bridge.chat.open_chat import OpenChat, OpenChats
from st_bridge.chat.tools import Toolbox
from st_bridge.errors import BridgeError
from st_bridge.memory import StorySummaries, TurnMemory
from st_bridge.memory.chat_memory import speaker_of, wanted_tokens
from st_bridge.pipeline import memory_work, tool_rounds
from st_bridge.pipeline.cache_results import CacheResults
from st_bridge.pipeline.cache_terms import CacheTerms
from st_bridge.pipeline.commit import PlannedTurn, TurnRecorder
from st_bridge.pipeline.guard import Guard
from st_bridge.pipeline.images import Images
from st_bridge.pipeline.other_memory import follow_other_memory, injected_text, other_memory_notices
from st_bridge.prompt.budget import check_size
from st_bridge.prompt.lanes import Lanes
from st_bridge.prompt.layout import Layout
from st_bridge.prompt.log import strip_new_reasoning
from st_bridge.prompt.plan import Plan
from st_bridge.prompt.planner import PlanInput, plan_prompt
from st_bridge.providers import ApiMessage, BrokenOffError, Call, Chunk, Reply, fault_in
from st_bridge.providers.side_calls import cheap_call
from st_bridge.providers.tokens import TokenCounter
from st_bridge.reasoning.display import Thought
from st_bridge.reasoning.summariser import ThoughtRequest, ThoughtSummariser
from st_bridge.reports.advice import advise, unseen_notices
from st_bridge.reports.offers import offer_notices
from st_bridge.routing import Calibration, Decision, LastRoute, Price, Route, Situation, decide
from st_bridge.settings import Settings, SettingsStore
from st_bridge.store import RepairNews, Store, UserStates
from st_bridge.turn import Notice, Turn


@dataclass(frozen=True)
class Opening:
    """What was decided before the call."""

    route: Route
    notices: list[Notice]
    budget: int | None
    recalled: int  # The number of recalled passages.
    rearranged: bool  # Whether the messages differ from the client's own.


TurnEvent = Opening | Chunk | Thought


class Pipeline:
    def __init__(
        self,
        db: Store,
        chats: OpenChats,
        meter: Meter,
        counter: TokenCounter,
        thoughts: ThoughtSummariser,
        repairs: RepairNews,
        home: Path,
    ) -> None:
        self._chats, self._meter, self._thoughts, self._repairs, self._home = chats, meter, thoughts, repairs, home
        self._counter, self._settings, self._user_states = counter, SettingsStore(db), UserStates(db)
        self._images, self._recorder = Images(db, meter), TurnRecorder(db, meter, repairs)

    async def play(self, turn: Turn) -> AsyncGenerator[TurnEvent]:
        """Yield the turn as it happens. A `BridgeError` may come at any point; what was yielded before it stands."""
        settings = self._settings_of(turn)
        caps = await self._meter.caps.admit(turn, settings)
        settings = caps.limited(settings)
        turn = await with_bindings(turn, settings, self._home)
        async with self._chats.locked(turn.user, turn.chat) as chat:
            planned = await self._plan(chat, turn, settings, caps.notices)
        turn, plan = planned.turn, planned.plan
        cheap = cheap_call(turn.call, turn.deepseek, settings, turn.summary_profile)
        messages = await self._images.prepare(planned.call, cheap, planned.payer)
        planned = replace(planned, call=replace(planned.call, messages=messages))

        # A cap that cannot count the call says so on every turn, since money is at stake.
        notices = [*self._meter.caps.uncounted(turn, planned.call, caps), *planned.shown_notices]
        rearranged = len(plan.messages) != len(turn.blocks) or plan.messages != [each.message for each in turn.blocks]
        yield Opening(planned.decision.route, notices, plan.budget, len(planned.memory.snapshot.found), rearranged)
        async with aclosing(self._call(planned, cheap)) as events:
            async for event in events:
                yield event

    async def arrange(self, turn: Turn) -> Plan:
        """Plan a turn for a script that must see its messages before they are sent. Nothing is stored."""
        settings = self._settings_of(turn)
        turn = await with_bindings(turn, settings, self._home)
        async with self._chats.locked(turn.user, turn.chat) as chat:
            return (await self._plan(chat, turn, settings, ())).plan

    def _settings_of(self, turn: Turn) -> Settings:
        return self._settings.get(turn.user, turn.card, turn.chat, turn.connection).model_copy(update=turn.overrides)

    async def _plan(self, chat: OpenChat, turn: Turn, settings: Settings, cap_notices: Sequence[Notice]) -> PlannedTurn:
        """Lay out the prompt, add the memory, and choose the route."""
        payer = Payer(turn.user, turn.chat, turn.card, turn.id, settings.currency)
        has_tools = tool_rounds.are_offered(turn, settings)
        call = tool_rounds.within_list(tool_rounds.with_tools(turn.call) if has_tools else turn.call, settings)
        turn = replace(turn, call=CacheResults(self._meter.ledger, turn.user).applied_to(call))
        follow_other_memory(chat, turn, settings)
        summaries = chat.story_summaries(settings, injected_text(turn))
        layout, guard = chat.states.load(Layout), chat.states.load(Guard)
        terms = CacheTerms(self._meter.ledger, turn, chat.states.load(Lanes), settings.currency)
        chat.memory.follow_story(turn, chat.messages, summaries.story)

        turn, plan = await self._lay_out(chat, turn, summaries, layout, terms)
        is_guarded = guard.is_tripped and plan.budget is None and turn.labelled
        plan, memory = await self._add_memory(chat, turn, summaries, plan, payer, is_guarded=is_guarded)
        decision, call = self._route(chat, turn, summaries, plan, terms)

        speaker, expected = layout.view_of(turn.card), terms.price(call, plan)
        is_edited = speaker.version != turn.sources.version
        is_new_head = is_edited or not speaker.turns
        caching, rate = terms.caching(call), terms.rate(turn.call)
        job = memory_work.scene_job(chat, turn, summaries, plan, payer, caching)
        advised_rate = rate and terms.planning_rate() if call.endpoint.tavern else expected.rate
        repaired = self._repairs.pending_message(turn.user)
        notices = [
            *([Notice("repaired", repaired)] if repaired else []),
            *turn.notices,
            *plan.reasons.notices,
            *memory.notices,
            *guard.notices(),
            *decision.notices,
            *advise(plan, settings, advised_rate, self._counter, turn.context_limit, new_head=is_new_head),
            *offer_notices(plan, settings, advised_rate if turn.client == "sillytavern" else None),
            *memory_work.catch_up_notices(chat, job, plan),
            *memory_work.summary_offer(turn, settings, plan, job, terms),
            *other_memory_notices(chat, settings),
            *cap_notices,
        ]
        # A page shows each notice once, while a gateway client gets them with every reply.
        new_notices, next_layout = unseen_notices(notices, plan.layout)
        return PlannedTurn(
            turn=turn,
            chat=chat,
            messages=chat.messages,
            summaries=summaries,
            payer=payer,
            plan=replace(plan, layout=next_layout),
            memory=memory,
            decision=decision,
            call=call,
            has_tools=has_tools,
            caching=caching,
            warm_blocks=terms.warm_blocks(call, plan),
            predicted_hits=expected.warm_tokens,
            notices=notices,
            shown_notices=notices if turn.client == "gateway" else [] if turn.is_aside else new_notices,
            scene_job=job,
            is_edited=is_edited,
            was_asked_to_compact=layout.turn_now,
            is_guarded=is_guarded,
        )

    async def _lay_out(
        self, chat: OpenChat, turn: Turn, summaries: StorySummaries, layout: Layout, terms: CacheTerms
    ) -> tuple[Turn, Plan]:
        # Token counts change once, when the vocabulary has loaded.
        last, is_exact, settings = chat.last_prompt, self._counter.exact, summaries.settings
        inputs = PlanInput(
            turn,
            summaries.story,
            layout,
            settings,
            summaries,
            self._counter,
            memory_tokens=wanted_tokens(settings),
            has_notes=chat.memory.notebook.has_notes,
            rendered=last.plan.rendered if last and last.plan.is_counted_exactly == is_exact else {},
            rate=terms.planning_rate(),
            outlook=terms.outlook(),
        )
        # The planner is pure, and may take seconds on a huge prompt, so it runs beside the event loop.
        turn, plan = await asyncio.to_thread(_plan_prompt, inputs)
        return turn, replace(plan, is_counted_exactly=is_exact)

    async def _add_memory(
        self, chat: OpenChat, turn: Turn, summaries: StorySummaries, plan: Plan, payer: Payer, *, is_guarded: bool
    ) -> tuple[Plan, TurnMemory]:
        if plan.budget is not None:
            memory = await chat.memory.for_turn(turn, summaries, memory_work.room_for_memory(plan), payer)
            plan = plan if memory.summary is None else plan.with_summary(memory.summary, self._counter)
            return plan.with_memory(memory.block, memory.tail, self._counter), memory
        if is_guarded and chat.memory.notebook.has_notes:
            # What the player wrote stays in view, above the chat, where it is cached.
            memory = await chat.memory.for_turn(turn, summaries, memory_work.room_for_notes(summaries.settings), payer)
            notes = "\n".join([memory.block, *(text for _, text in memory.tail)]).strip()
            return plan.with_memory(notes, (), self._counter), memory
        return plan, TurnMemory()

    def _route(
        self, chat: OpenChat, turn: Turn, summaries: StorySummaries, plan: Plan, terms: CacheTerms
    ) -> tuple[Decision, Call]:
        """Choose the model and its thinking, and give the call as it is to be sent."""

        @cached({}, key=lambda call: (call.model, call.thinking, call.leaves_thinking))
        def price(call: Call) -> Price:
            return terms.price(call, plan)

        call = replace(turn.call, messages=_messages_to_send(turn, plan))
        last, calibration = chat.states.load(LastRoute), self._user_states.load(turn.user, Calibration, turn.card)
        decision = decide(Situation(turn, summaries.settings, summaries.story, call, price, last, calibration))
        call = replace(call, model=decision.route.model, thinking=decision.route.thinking)
        if call.endpoint.tavern and decision.route.name == "off":
            call = replace(call, leaves_thinking=True)
        return decision, terms.with_hints(call, plan)

    async def _call(self, planned: PlannedTurn, cheap: Call | None) -> AsyncGenerator[TurnEvent]:
        """Send the prompt and relay the reply. The turn is stored once the provider has taken it, however it ends."""
        turn, chat, plan, settings = planned.turn, planned.chat, planned.plan, planned.summaries.settings

        def send(call: Call, reply: Reply) -> AsyncGenerator[Chunk]:
            return self._meter.stream(call, planned.payer, turn.purpose, plan.tokens - plan.overhead, reply)

        reply, is_taken = Reply(), False
        if planned.has_tools:
            toolbox = Toolbox(chat, settings, speaker_of(turn), held=[], may_write=not turn.is_aside)
            chunks = tool_rounds.converse(send, planned.call, toolbox, reply)
        else:
            chunks = send(planned.call, reply)
        thought = ThoughtRequest("", planned.payer, settings, cheap, chat.closed, planned.messages.players_line)
        try:
            async with aclosing(chunks), aclosing(_with_thought(self._thoughts, chunks, reply, thought)) as events:
                async for event in events:
                    is_first, is_taken = not is_taken, True
                    try:
                        yield event
                    finally:
                        if is_first:
                            self._recorder.record_plan(planned)
            # On SillyTavern's own sources a reply may hold what we do not read, such as a picture.
            if (fault := fault_in(reply)) and not (turn.call.endpoint.is_as_on_stock and fault.code == "empty"):
                raise fault
        except BrokenOffError as error:
            if turn.is_aside or not reply.content.strip():
                raise BrokenOffError(error.code, error.without_reply) from None
            raise
        finally:
            if is_taken:
                self._recorder.record_reply(planned, reply)


def _messages_to_send(turn: Turn, plan: Plan) -> Sequence[ApiMessage]:
    link = turn.call.endpoint.tavern
    # A reverse proxy may lead to any model, and some move every system message to the top.
    keeps_roles = link and (link.template or (turn.call.profile.takes_late_system and not turn.call.endpoint.url))
    return turn.squashed or (plan.written_messages if keeps_roles else plan.messages)


def _plan_prompt(inputs: PlanInput) -> tuple[Turn, Plan]:
    """Give the turn without its past reasoning, and its plan."""
    check_size(inputs.turn, inputs.settings)
    turn = replace(inputs.turn, blocks=strip_new_reasoning(inputs.turn, inputs.rendered))
    return turn, plan_prompt(replace(inputs, turn=turn))


async def _with_thought(
    summariser: ThoughtSummariser, chunks: AsyncGenerator[Chunk], reply: Reply, request: ThoughtRequest
) -> AsyncGenerator[TurnEvent]:
    """Add what can be shown of the thought where the reasoning ends, however it ends. A summary is asked for apart."""

    def thought() -> Thought:
        finished = replace(request, reasoning=reply.reasoning)
        summariser.note(finished, request.payer.turn, reply_id)
        return summariser.without_call(finished)

    thinking, reply_id, failure = False, "", None
    try:
        async for chunk in chunks:
            reply_id = str(chunk.data.get("id") or request.payer.turn)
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
