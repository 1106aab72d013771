"""Prices the savings that would change what a prompt says, and so are the player's to choose."""

from decimal import Decimal
from typing import NamedTuple

from st_bridge.billing import Rate
from st_bridge.billing.prices import format_money
from st_bridge.i18n import tr
from st_bridge.prompt.anchors import MAX_DRIFT
from st_bridge.prompt.layout import SpeakerLayout
from st_bridge.prompt.plan import CACHED, Plan
from st_bridge.reports.advice import TURNS, USUAL_MESSAGE_TOKENS, forecast
from st_bridge.settings import Settings
from st_bridge.turn import Notice

REASONS = ("post_history", "depth_lore")  # These are the codes of the offers' fixes.
MIN_SPARED_TOKENS = 200  # An offer must spare so many missed tokens on an average turn.
# The player is told of an offer that saves this share of the bill, once so many turns have shown what is steady.
NOTICE_SHARE, NOTICE_TURNS = Decimal("0.3"), 8


class Offer(NamedTuple):
    text: str
    saving: Decimal  # This is for `TURNS` turns.


def find_offers(plan: Plan, rate: Rate, currency: str) -> dict[str, Offer]:
    """Give each offer that is worth making, by the code of its fix."""
    found = (_post_history(plan, rate, currency), _depth_lore(plan, rate, currency))
    return {reason: offer for reason, offer in zip(REASONS, found, strict=True) if offer}


def offer_notices(plan: Plan, settings: Settings, rate: Rate | None) -> list[Notice]:
    """Point to the large offers, since few players would find them in the cost panel by themselves."""
    if not (rate and plan.budget) or _speaker_layout(plan).turns < NOTICE_TURNS:
        return []
    return [
        Notice("offer", tr("{offer} You can choose that under Costs, Misses.", offer=offer.text), reason)
        for reason, offer in find_offers(plan, rate, settings.currency).items()
        if offer.saving >= NOTICE_SHARE * forecast(plan, rate, settings.compression).cost
    ]


def _post_history(plan: Plan, rate: Rate, currency: str) -> Offer | None:
    turns_between = MAX_DRIFT // 2 + 1
    # Each move has the messages since the last one read again, unless text at a depth already causes that.
    again = 0 if any(each.block.label == CACHED for each in plan.blocks) else 2 * USUAL_MESSAGE_TOKENS
    spared = plan.steady_closing * (turns_between - 1) // turns_between - again
    if spared < MIN_SPARED_TOKENS:
        return None
    saving = _saving(rate, misses=spared, hits=spared)
    text = tr(
        "About {tokens:,} tokens of instructions after the chat are the same on every turn, and billed in full each"
        " time. Cached, they would cost about {price} less in {turns} turns. They would then stand up to {drift}"
        " messages before the end, where a model may follow them less closely.",
        tokens=round(plan.steady_closing, -2),
        price=format_money(saving, currency),
        turns=TURNS,
        drift=MAX_DRIFT + 1,
    )
    return Offer(text, saving)


def _depth_lore(plan: Plan, rate: Rate, currency: str) -> Offer | None:
    lore = _speaker_layout(plan).depth_lore
    saving = _saving(rate, misses=lore.repeated, hits=sum(lore.tokens.values()))
    if not saving or saving < _saving(rate, misses=MIN_SPARED_TOKENS, hits=MIN_SPARED_TOKENS):
        return None
    text = tr(
        "On an average turn, about {tokens:,} tokens of keyword lore among the messages are billed in full though"
        " they were sent before. Cached, they would cost about {price} less in {turns} turns. Each entry would then"
        " stay where it first fired, also after its keyword has passed, which suits facts better than instructions.",
        tokens=round(lore.repeated, -2),
        price=format_money(saving, currency),
        turns=TURNS,
    )
    return Offer(text, saving)


def _saving(rate: Rate, *, misses: int, hits: int) -> Decimal:
    """Give what it saves in `TURNS` turns if each has so many fewer `misses`, and so many more `hits`."""
    return rate.cost(0, TURNS * misses, 0) - rate.cost(TURNS * hits, 0, 0)


def _speaker_layout(plan: Plan) -> SpeakerLayout:
    return plan.layout.views.get(plan.speaker, SpeakerLayout())
