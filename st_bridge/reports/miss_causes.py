"""Says why a turn hit the cache less than predicted, in the player's words."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from st_bridge.i18n import tr
from st_bridge.prompt.lanes import Lane, shared_pieces, tools_hash
from st_bridge.prompt.plan import CACHED, MEMORY, Plan, listed
from st_bridge.providers import Call

# DeepSeek caches in blocks of 128 tokens and withholds the last, so this much is never a miss worth naming.
TOLERANCE_TOKENS = 400
LONG_PAUSE = timedelta(hours=3)


@dataclass(frozen=True)
class MissCause:
    code: str
    text: str
    fix: str = field(default_factory=lambda: tr("Nothing to fix: it is paid once."))


def diagnose(
    lane: Lane, plan: Plan, call: Call, hits: int, now: datetime, *, edited: bool, displaced: bool = False
) -> MissCause | None:
    """Name the cause of a miss, if any.

    `edited` says whether the player has changed the preset, card or a script, and `displaced` whether a call for a
    summary has taken the prompt's place at a server that keeps only one.
    """
    if hits >= lane.promised - TOLERANCE_TOKENS:
        return None
    if lane.has_expired(call, now) and (lane.lifetime or LONG_PAUSE) < LONG_PAUSE:
        minutes = round((now - lane.time) / timedelta(minutes=1))
        text = tr("The cache had expired after a pause of {minutes:,} minutes.", minutes=minutes)
        return MissCause("expired", text, tr("Nothing to do: this provider keeps a prompt only for a short while."))
    if lane.tools != tools_hash(call):
        return MissCause(
            "tools",
            tr("The tools or the reply format changed."),
            tr("Keep function calling on or off for a whole chat."),
        )
    shared = shared_pieces(lane, plan.blocks)
    identical = sum(piece.tokens for piece in plan.blocks[:shared])
    is_whole = shared == len(lane.pieces) or lane.pieces[shared].zone == "tail"
    if is_whole and displaced:
        return MissCause(
            "side_call",
            tr("A summary was written in between, and this server keeps only one prompt."),
            tr("Have another connection write the summaries to avoid this."),
        )
    if is_whole or (hits < identical / 2 - TOLERANCE_TOKENS and not plan.event and now - lane.time > LONG_PAUSE):
        # DeepSeek promises a hit only up to where two prompts have parted, so a healthy cache may lag by a turn.
        is_lagging = hits >= lane.settled - TOLERANCE_TOKENS and now - lane.time <= LONG_PAUSE
        return None if is_lagging else _provider_cause(now - lane.time, call)
    if plan.budget is None:
        where = lane.pieces[shared].title or tr("the history")
        return MissCause(
            "unarranged",
            tr("The prompt was sent as it came, and differed from the last one at {where}.", where=where),
            tr("Turn on “Keep the cache” for this card, and turn off any script that rewrites the whole chat."),
        )
    if plan.has_slid and not plan.event and lane.pieces[shared].zone == "log":
        return MissCause(
            "taken_out",
            tr("Another extension took the oldest messages out, so the rest of the chat was read again."),
            tr(
                "Let ST Bridge take over the memory in its drawer, or have that extension take messages out less often."
            ),
        )
    return _first_difference(lane, plan, shared, edited=edited)


def _provider_cause(pause: timedelta, call: Call) -> MissCause:
    if pause > LONG_PAUSE:
        return MissCause(
            "expired",
            tr("The cache had expired after a pause of {hours} hours.", hours=round(pause / timedelta(hours=1))),
        )
    text = tr("The provider did not use its cache, though the prompt began as before.")
    if call.endpoint.is_as_on_stock:
        return MissCause("provider", text, tr("Nothing to do: this provider does not promise a hit."))
    return MissCause(
        "provider",
        text,
        tr(
            "If this keeps happening behind a proxy or reseller, it may spread calls over accounts:"
            " use DeepSeek directly."
        ),
    )


def _first_difference(lane: Lane, plan: Plan, shared: int, *, edited: bool) -> MissCause:
    old = lane.pieces[shared]
    new = plan.blocks[min(shared, len(plan.blocks) - 1)]
    if "head" in (old.zone, new.zone):
        # A block that is still there has only been pushed along by a new one.
        is_gone = old.zone == "head" and all(piece.hash != old.hash for piece in plan.blocks)
        title = (old.title if is_gone or new.zone != "head" else new.block.title) or new.block.title or old.title
        title = title or tr("the start of the prompt")
        if edited:
            return MissCause("edited", tr("You changed {title}.", title=title))
        if plan.reasons.restless or plan.event != "turned":
            return _head_cause(plan, title)
    if not plan.event and (old.label == MEMORY or (new.zone, new.block.label) == ("story", MEMORY)):
        text = tr("The memory block was written again: the memory, the card, a setting or its room had changed.")
        return MissCause("memory", text)
    if plan.event == "rebuilt":
        return MissCause("rebuilt", tr("A message that was already summarised changed, so the summary was made again."))
    if plan.event == "widened":
        return MissCause("widened", tr("The summary has more room than it had, so it was made again, longer."))
    if plan.event == "turned" or "story" in (old.zone, new.zone):
        if plan.event == "turned":
            text = tr("The history was compressed, as planned.")
        else:
            text = tr("This route or speaker had not yet read the present summary.")
        return MissCause("chapter", text, tr("Compress the history less often to pay this less often."))
    if old.label == CACHED or new.block.label == CACHED:
        title = old.title if old.label == CACHED else new.block.title
        if any(piece.hash == old.hash for piece in plan.blocks):
            text = tr("Cached text was moved back to its depth, as planned: {title}.", title=title)
            return MissCause("depth", text, tr("Nothing to fix: it is paid every few turns, in place of every turn."))
        text = tr("Something in {title} changed, so it was cached again.", title=title)
        return MissCause("depth_changed", text, tr("Nothing to do: the part that changed is now sent near the end."))
    if old.label.startswith("lore:"):
        return MissCause(
            "lore", tr("The text or the place of {title} changed, or it was switched off.", title=old.title)
        )
    depth = sum(bool(piece.block.message_id) for piece in plan.blocks[shared + 1 :])
    return MissCause(
        "message",
        tr("The message {depth} from the end was edited, deleted, hidden or rewritten by a regex.", depth=depth),
        tr("If it happens on every turn, a regex with a depth limit is the cause: raise that depth above 6."),
    )


def _head_cause(plan: Plan, title: str) -> MissCause:
    restless = plan.reasons.restless
    if plan.reasons.has_moved_lore and not restless:
        text = tr("Keyword lore was moved into the chat, now that the cache has outlasted a pause of yours.")
        return MissCause("lore_moved", text)
    if unmovable := [each for each in plan.reasons.unmovable if each in restless]:
        return MissCause(
            "unmovable",
            tr("Something in {title} keeps changing, and it has to stay where it is.", title=listed(unmovable)),
            tr("Give the changing part an entry of its own, or set this one to move in the inspector."),
        )
    if not restless and any(notice.code == "lore_shed" for notice in plan.reasons.notices):
        return MissCause("shed", tr("Constant lore was left out, to keep to the budget."), tr("Raise the budget."))
    return MissCause(
        "changing",
        tr(
            "Something in {title} changed by itself, such as a clock, a dice roll or a variable.",
            title=listed(restless) or title,
        ),
        tr("Nothing to do: what changes a second time is sent near the end from then on."),
    )
