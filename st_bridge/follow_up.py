"""What a turn leaves behind once the provider has taken it: its lane, any miss explained, and memory work."""

from dataclasses import replace
from itertools import accumulate

from st_bridge.context.diagnosis import diagnose
from st_bridge.context.lanes import Lanes
from st_bridge.context.misses import Miss
from st_bridge.context.plan import Plan
from st_bridge.context.stock import StockPrompts, estimate_stock
from st_bridge.ledger import Rate
from st_bridge.ledger.meter import Account
from st_bridge.ledger.money import spell
from st_bridge.ledger.notes import note_turn
from st_bridge.memory import Job, StoryPast
from st_bridge.prose import mend, shorten
from st_bridge.providers import Call, Reply, Usage, fault_in
from st_bridge.recall.cues import read_cues
from st_bridge.routing.score import WINDOW, Said, score_scene
from st_bridge.services import Services
from st_bridge.side_calls import cheap_call
from st_bridge.story import Chat, LastReply
from st_bridge.turn import Notice, Turn
from st_bridge.words import tr

SETTING_CHARACTERS = 1_200


def rate_for(services: Services, call: Call, currency: str) -> Rate | None:
    ledger = services.ledger
    return ledger.prices.rate(call.endpoint.profile.name, call.served_model, ledger.now(), currency)


def record_lane(
    services: Services, turn: Turn, plan: Plan, call: Call, reply: Reply, currency: str, *, edited: bool
) -> None:
    """Explain any hits that the lane promised and the bill lacks, then note what the lane holds now."""
    now, usage = services.ledger.now(), reply.usage
    lanes = services.states.load(turn.user, turn.chat, Lanes)
    lane = lanes.of(turn.card, call)
    if turn.is_aside and (lane or not turn.labelled):
        return  # the provider keeps both prompts, and the story's is the one that will be continued
    billed = (usage.hit_tokens or 0) + usage.miss_tokens if usage else plan.tokens
    if lane and usage and usage.hit_tokens is not None:
        # A chat that was cut back cannot hit more than it now holds.
        lane = lane.model_copy(update={"promised": min(lane.promised, billed - plan.tokens_in("tail"))})
        if cause := diagnose(lane, plan, call, usage.hit_tokens, now, edited=edited):
            lost, rate = lane.promised - usage.hit_tokens, rate_for(services, call, currency)
            miss = Miss(
                time=now,
                turn=turn.id,
                predicted_hits=lane.promised,
                billed_hits=usage.hit_tokens,
                code=cause.code,
                cause=cause.text,
                fix=cause.fix,
                cost=rate.cost(0, lost, 0) - rate.cost(lost, 0, 0) if rate else None,
                currency=currency,
            )
            services.misses.explain(turn, miss, lane, plan.pieces)
    lanes = lanes.after(turn.card, call, plan.pieces, billed, now)
    services.states.save(turn.user, turn.chat, lanes)
    services.misses.keep_texts(turn, lanes, plan.pieces)


def note_saving(services: Services, turn: Turn, chat: Chat, plan: Plan, reply: Reply) -> None:
    """Put beside the turn's bill what it would have been without the bridge."""
    usage, now = reply.usage or Usage(0, plan.tokens, 0), services.ledger.now()
    prompts = services.states.load(turn.user, turn.chat, StockPrompts)
    stock, prompt = estimate_stock(turn, chat, plan, usage, prompts.prompts.get(turn.card), services.counter, now)
    note_turn(services.ledger, turn, stock, compressed=plan.event == "turned" and not turn.is_aside)
    if not turn.is_aside:
        services.states.save(turn.user, turn.chat, prompts.after(turn.card, prompt))


def hold_reply(services: Services, turn: Turn, past: StoryPast, reply: Reply) -> None:
    """Only a whole reply: what a client kept of a stopped or failed one cannot be known."""
    if turn.kind == "gateway" and past.story and reply.finish_reason and not (reply.calls_tools or fault_in(reply)):
        prefill = "".join(block.text for block in turn.blocks if block.part == "prefill")
        held = LastReply(after=past.story[-1].id, text=mend(prefill + reply.content))
        services.states.save(turn.user, turn.chat, held)


def start_memory_work(
    services: Services, turn: Turn, past: StoryPast, plan: Plan, sent: Call, job: Job | None, account: Account
) -> None:
    if job:
        services.scenes.follow(_with_ride(services, job, turn, plan, sent), changed_past=bool(plan.event))
    if _is_long(turn, plan):
        services.memory.indexer.start(turn, past, account)


async def read_ahead(services: Services, past: StoryPast, reply: Reply) -> None:
    """While the player reads the reply, so do the counter, the router and recall. They remember what they have read,
    which the next turn then need not wait for."""
    text, recent = mend(reply.content).strip(), past.story[-WINDOW:]
    services.counter.count(text)
    score_scene([Said("assistant", "", text), Said("user", "", "")])
    read_cues("", [*(line.text for line in recent[-1:]), text], list({line.name for line in recent}))


def _is_long(turn: Turn, plan: Plan) -> bool:
    """Memory work begins only when the prompt has filled half its budget, so a short chat pays for none."""
    return (
        not turn.is_aside and plan.budget is not None and (plan.chapter.boundary > 0 or plan.tokens * 2 >= plan.budget)
    )


def scene_job(services: Services, turn: Turn, past: StoryPast, plan: Plan, account: Account) -> Job | None:
    cheap = cheap_call(turn.call, turn.deepseek, past.settings)
    if cheap is None or not past.settings.scene_messages or not _is_long(turn, plan):
        return None
    head = [piece.block for piece in plan.pieces if piece.zone == "head"]
    setting = "\n".join(block.text for block in [block for block in head if block.part == "card"] or head)
    chapter, notes = plan.chapter, services.memory.notebooks.load(turn.user, turn.chat).entries
    return Job(
        past, account, cheap, plan.room, chapter.boundary, chapter.merged, shorten(setting, SETTING_CHARACTERS), notes
    )


def _with_ride(services: Services, job: Job, turn: Turn, plan: Plan, sent: Call) -> Job:
    """Let scene calls reuse the chat's cached prompt, where the cheap model's lane holds it."""
    if job.cheap.endpoint is not sent.endpoint or job.cheap.served_model != sent.served_model:
        return job
    tools = {name: sent.options[name] for name in ("tools", "tool_choice") if sent.options.get(name)}
    ride = replace(sent, thinking="off", stream=False, options=tools)
    lanes = services.states.load(turn.user, turn.chat, Lanes)
    totals = accumulate(piece.tokens for piece in plan.pieces)
    ends = {
        piece.block.message_id: (count, tokens)
        for count, (piece, tokens) in enumerate(zip(plan.pieces, totals, strict=True), 1)
        if piece.zone == "log" and piece.block.message_id
    }
    warm = lanes.warm_tokens(turn.card, ride, plan.pieces, services.ledger.now())
    return replace(job, ride=ride, warm_tokens=warm, ends=ends)


def catch_up_notices(services: Services, job: Job | None, plan: Plan) -> list[Notice]:
    if job is None or not plan.event or job.past.settings.catch_up != "ask":
        return []
    backlog = services.scenes.backlog(job)
    if not backlog.needs_consent:
        return []
    messages = sum(span.end - span.start for span in backlog.spans)
    if backlog.cost is None:
        text = tr(
            "{count:,} older messages are only roughly summarised. A model can do it well, once, for an unknown price.",
            count=messages,
        )
    else:
        text = tr(
            "{count:,} older messages are only roughly summarised. A model can do it well, once, for about {price}.",
            count=messages,
            price=spell(backlog.cost, job.account.currency),
        )
    return [Notice("catch_up", text)]
