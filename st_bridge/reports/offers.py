"""Prices the savings that would change what a prompt says, and so are the player's to choose."""

from decimal import Decimal
from typing import NamedTuple

from st_bridge.billing import Rate
from st_bridge.billing.prices import format_money
from st_bridge.i18n import tr
from st_bridge.prompt.anchors import MAX_DRIFT
from st_bridge.prompt.plan import CACHED, Plan
from st_bridge.reports.advice import TURNS, USUAL_MESSAGE_TOKENS, forecast
from st_bridge.settings import Settings
from st_bridge.turn import Notice

MIN_SPARED_TOKENS = 200  # An offer must spare so many missed tokens on an average turn.
# The player is told of an offer that saves this share of the bill, once so many turns have shown what is steady.
NOTICE_SHARE, NOTICE_TURNS = Decimal("0.3"), 8


class Offer(NamedTuple):
    text: str
    saving: Decimal  # This is for `TURNS` turns.


def find_offers(plan: Plan, settings: Settings, rate: Rate) -> dict[str, Offer | None]:
    """Give each offer by the code of its fix. It is None if it has been taken, or would save too little."""
    return {
        "post_history": None if settings.cache_post_history else _post_history(plan, rate, settings.currency),
        "depth_lore": None if settings.cache_depth_lore else _depth_lore(plan, rate, settings.currency),
    }


def offer_notices(plan: Plan, settings: Settings, rate: Rate | None) -> list[Notice]:
    """Point to the large offers, since few players would find them in the cost panel by themselves."""
    if not (rate and plan.budget) or plan.layout.view_of(plan.speaker).turns < NOTICE_TURNS:
        return []
    notices = []
    for reason, offer in find_offers(plan, settings, rate).items():
        if offer and offer.saving >= NOTICE_SHARE * forecast(plan, rate, settings.compression).cost:
            text = tr(
                "This card could cost much less. {offer} To choose, press the coins in the top bar, then Misses.",
                offer=offer.text,
            )
            notices.append(Notice("offer", text, reason))
    return notices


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
    lore = plan.layout.view_of(plan.speaker).depth_lore
    saving = _saving(rate, misses=lore.repeated, hits=sum(lore.sizes.values()))
    if not saving or saving < _saving(rate, misses=MIN_SPARED_TOKENS, hits=MIN_SPARED_TOKENS):
        return None
    text = tr(
        "On an average turn, about {tokens:,} tokens of keyword lore among the messages are billed in full though"
        " they were sent before. Cached, they would cost about {price} less in {turns} turns. Each entry would then"
        " stay where it first fired, even after its keyword has passed. That suits facts better than instructions, and"
        " leaves the chat less room.",
        tokens=round(lore.repeated, -2),
        price=format_money(saving, currency),
        turns=TURNS,
    )
    return Offer(text, saving)


def _saving(rate: Rate, *, misses: int, hits: int) -> Decimal:
    """Give what it saves in `TURNS` turns if each has so many fewer `misses`, and so many more `hits`."""
    return rate.cost(0, TURNS * misses, 0) - rate.cost(TURNS * hits, 0, 0)
