"""When a turn calls for scene cards and indexing, what the scene writer is given, and what catching up costs."""

from dataclasses import replace
from itertools import accumulate

from st_bridge.context.lanes import Lanes
from st_bridge.context.layout import View
from st_bridge.context.plan import Plan
from st_bridge.ledger.meter import Account
from st_bridge.ledger.money import spell
from st_bridge.memory import Job, StoryPast
from st_bridge.prose import shorten
from st_bridge.providers import Call
from st_bridge.services import Services
from st_bridge.side_calls import cheap_call
from st_bridge.turn import Notice, Turn
from st_bridge.words import tr

SETTING_CHARACTERS = 1_200


def start_memory_work(
    services: Services, turn: Turn, past: StoryPast, plan: Plan, sent: Call, job: Job | None, account: Account
) -> None:
    if job:
        services.scenes.follow(_with_ride(services, job, turn, plan, sent), changed_past=bool(plan.event))
    if _is_long(turn, plan):
        services.memory.indexer.start(turn, past, account)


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
    setting = shorten(setting, SETTING_CHARACTERS)
    # A conditional entry may be one speaker's secret, and a scene's card is read by the whole group.
    logged = plan.layout.views.get(turn.card, View()).lore
    plain = {each.title: each.text for each in turn.sources.lore if not each.conditional}
    lore = {each.title: each.text for each in logged} | plain
    return Job(past, account, cheap, plan.room, chapter.boundary, chapter.merged, setting, notes, lore)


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
