"""Decides when a turn calls for scene cards and indexing, and prepares the job for the scene worker."""

from dataclasses import replace
from datetime import datetime
from itertools import accumulate

from st_bridge.billing.meter import Payer
from st_bridge.billing.prices import format_money
from st_bridge.chat.open_chat import OpenChat
from st_bridge.i18n import tr
from st_bridge.memory import MemoryRoom, SceneJob, StorySummaries
from st_bridge.memory.chat_memory import wanted_tokens
from st_bridge.memory.scene_worker import cards_cost
from st_bridge.pipeline.cache_terms import CacheTerms
from st_bridge.prompt.caching import Caching
from st_bridge.prompt.lanes import Lanes
from st_bridge.prompt.plan import Plan, tokens_of
from st_bridge.prompt.static_sections import USUAL_EXCHANGE_TOKENS
from st_bridge.providers import Call
from st_bridge.providers.side_calls import scene_call
from st_bridge.settings import Settings
from st_bridge.text import fingerprint, shorten
from st_bridge.turn import Notice, Turn

SETTING_CHARACTERS = 1_200
MAX_LEAD_TOKENS = 32_000
OFFERED_TURNS = 100
LEAD_EXCHANGES = 3
USUALLY = 0.5


def room_for_memory(plan: Plan) -> MemoryRoom:
    chapter, summary, free = plan.chapter, plan.chapter.text or "", (plan.budget or 0) - plan.tokens
    stamp = fingerprint(chapter.digest, summary + chapter.edition)
    return MemoryRoom(chapter.boundary, stamp, summary, plan.reserved, free)


def room_for_notes(settings: Settings) -> MemoryRoom:
    """Give the room for the player's notes in a prompt that is otherwise sent as it came."""
    return MemoryRoom(0, "", "", settings.memory_tokens, wanted_tokens(settings))


def start_memory_work(
    chat: OpenChat, turn: Turn, summaries: StorySummaries, plan: Plan, job: SceneJob | None, payer: Payer
) -> None:
    if job:
        chat.scenes.follow(job, changed_past=bool(plan.event))
    if _is_long(turn, plan):
        chat.memory.start_indexing(summaries, turn.call.endpoint, payer)


def _is_long(turn: Turn, plan: Plan) -> bool:
    """Whether the first chapter is in sight. Memory work begins only then, so a short chat pays for none."""
    if turn.is_aside or plan.budget is None:
        return False
    return plan.chapter.boundary > 0 or plan.budget - plan.tokens <= min(plan.budget / 2, MAX_LEAD_TOKENS)


def _may_wait(turn: Turn, plan: Plan, writer: Call, caching: Caching) -> bool:
    """Whether cards wait until the window is all but full.

    Where the cache seldom lasts, writing them early saves nothing, and no saving pays for those that are never needed.
    """
    call = turn.call
    is_own = writer.endpoint is call.endpoint and writer.served_model == call.served_model
    if plan.chapter.boundary or not is_own or caching.survival >= USUALLY:
        return False
    newest = [each for each in plan.blocks if each.block.message_id][-2 * LEAD_EXCHANGES :]
    return (plan.budget or 0) - plan.tokens > tokens_of(newest)


def scene_job(
    chat: OpenChat, turn: Turn, summaries: StorySummaries, plan: Plan, payer: Payer, caching: Caching
) -> SceneJob | None:
    cheap = scene_call(turn.call, turn.deepseek, summaries.settings, turn.summary_profile)
    if cheap is None or not summaries.settings.scene_messages or not _is_long(turn, plan):
        return None
    if _may_wait(turn, plan, cheap, caching):
        return None
    head = [piece.block for piece in plan.blocks if piece.zone == "head"]
    setting = "\n".join(block.text for block in [block for block in head if block.part == "card"] or head)
    chapter, notebook = plan.chapter, chat.memory.notebook
    notes = notebook.model_copy(update={"entries": notebook.entries[:], "cast": dict(notebook.cast)})
    setting = shorten(setting, SETTING_CHARACTERS)
    # A conditional entry may be one speaker's secret, and a scene's card is read by the whole group.
    logged = plan.layout.view_of(turn.card).lore
    plain = {each.title: each.text for each in turn.sources.lore if not each.conditional}
    lore = {each.title: each.text for each in logged} | plain
    return SceneJob(
        summaries, payer, cheap, plan.room, chapter.boundary, chapter.merged, setting, notes, lore, turn.connection
    )


def with_cached_prefix(
    job: SceneJob, lanes: Lanes, turn: Turn, plan: Plan, sent: Call, warm_before: int, now: datetime
) -> SceneJob:
    """Let scene calls reuse the chat's cached prompt, where the cheap model's lane holds it.

    `warm_before` is the number of its blocks that were cached before this turn.
    """
    if job.cheap.endpoint is not sent.endpoint or job.cheap.served_model != sent.served_model or turn.is_squashed:
        return job
    link = sent.endpoint.tavern
    # Claude's budget for thinking follows from a call's limit, and another budget voids its cache.
    if link and sent.cache_rule.long_minutes and link.fields.get("reasoning_effort") not in (None, "auto"):
        return job
    tools = {name: sent.options[name] for name in ("tools", "tool_choice") if sent.options.get(name)}
    cached_prefix_call = replace(sent, thinking="off", stream=False, options=tools)
    totals = accumulate(piece.tokens for piece in plan.blocks)
    ends = {
        piece.block.message_id: (count, tokens)
        for count, (piece, tokens) in enumerate(zip(plan.blocks, totals, strict=True), 1)
        if piece.zone == "log" and piece.block.message_id
    }
    warm = lanes.warm_tokens(turn.card, cached_prefix_call, plan.blocks, now)
    counts = [warm_before, *sent.cache_hints.marks] if sent.cache_hints else []
    marks = {count: tokens_of(plan.blocks[:count]) for count in counts} if sent.cache_rule.mark else None
    return replace(job, cached_prefix_call=cached_prefix_call, warm_tokens=warm, marks=marks, ends=ends)


def summary_offer(turn: Turn, settings: Settings, plan: Plan, job: SceneJob | None, terms: CacheTerms) -> list[Notice]:
    """Offer summaries where a chat needs them and no model is set to write them."""
    is_open = settings.summaries == "ask" and settings.side_calls and settings.scene_messages
    if job or not (is_open and turn.connection and _is_long(turn, plan)):
        return []
    need = tr(
        "This chat is long enough to need summaries of its old scenes. Until a model writes them, excerpts are used."
    )
    rate, currency = terms.known_rate(turn.call)
    if rate is None:
        price = tr("The price of {model} is not known.", model=turn.call.model) if turn.call.model else ""
    else:
        # The scenes that are still in the prompt get their cards after the next turn.
        recent, length = [each for each in plan.blocks if each.block.message_id], settings.scene_messages
        first = cards_cost(rate, tokens_of(recent), len(recent) // length or 1)
        later = cards_cost(rate, OFFERED_TURNS * USUAL_EXCHANGE_TOKENS, 2 * OFFERED_TURNS // length or 1)
        price = tr(
            "On {model} they cost about {first} now, then {price} in {turns} turns, or less with the chat's cache.",
            model=turn.call.model,
            first=format_money(first, currency),
            price=format_money(later, currency),
            turns=OFFERED_TURNS,
        )
    return [Notice("summaries", f"{need} {price}".strip(), turn.connection)]


def catch_up_notices(chat: OpenChat, job: SceneJob | None, plan: Plan) -> list[Notice]:
    if job is None or job.summaries.settings.catch_up != "ask":
        return []
    # Summaries are accepted after the chapter has turned, and the next one may be a hundred turns away.
    is_just_accepted = chat.scenes.job is None and job.summaries.settings.summaries != "ask"
    if not (plan.event or is_just_accepted):
        return []
    backlog = chat.scenes.backlog(job)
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
            price=format_money(backlog.cost, job.payer.currency),
        )
    return [Notice("catch_up", text)]
