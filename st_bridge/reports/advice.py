"""Forecasts what a story will cost under other settings, and words the notices that need a price."""

from dataclasses import dataclass
from decimal import Decimal

from st_bridge.billing import Rate
from st_bridge.billing.ledger import Money
from st_bridge.billing.prices import format_money
from st_bridge.i18n import tr
from st_bridge.prompt.chapters import KEPT
from st_bridge.prompt.layout import Layout
from st_bridge.prompt.plan import Plan
from st_bridge.prompt.repeats import repeated_in_card
from st_bridge.providers import CountsTokens
from st_bridge.settings import Settings
from st_bridge.text import shorten
from st_bridge.turn import Notice

MIN_REPEATED_TOKENS = 30
MAX_SHOWN_NOTICES = 200
TURNS = 100
USUAL_MESSAGE_TOKENS = 255  # This is assumed until the chat has enough messages to measure.


@dataclass(frozen=True)
class Forecast:
    cost: Money  # This is for `TURNS` turns, without thinking and side calls.
    turns_between: int  # This many pass from one compression to the next.
    fewest_messages: int  # This many are still sent word for word just after a compression.


def advise(
    plan: Plan, settings: Settings, rate: Rate | None, counter: CountsTokens, context: int | None, *, new_head: bool
) -> list[Notice]:
    """Return a plan's advice notices. `new_head` says whether the card may have changed since it was checked."""
    notices = []
    if plan.outgrown and plan.budget:
        text = tr(
            "This chat has outgrown {budget:,} tokens, so its oldest messages are now sent as a summary.",
            budget=plan.budget,
        )
        if rate:
            text = _with_prices(text, plan, settings, rate, context)
        notices.append(Notice("first_chapter", text))
    if new_head and settings.no_repeats:
        repeated = repeated_in_card([piece.block for piece in plan.blocks])
        if (tokens := sum(map(counter.count, repeated))) >= MIN_REPEATED_TOKENS:
            waste = tr("{tokens:,} tokens", tokens=tokens)
            if rate:
                price = format_money(rate.cost(tokens, 0, 0), settings.currency)
                waste = tr("{tokens:,} tokens and about {price}", tokens=tokens, price=price)
            text = tr(
                "This card repeats itself, as in “{sample}”, which takes {waste} a turn."
                " A card is never cut: delete the copies in its editor.",
                sample=shorten(repeated[0], 60),
                waste=waste,
            )
            notices.append(Notice("card_repeats", text))
    return notices


def _with_prices(news: str, plan: Plan, settings: Settings, rate: Rate, context: int | None) -> str:
    """Add the price of some turns, and that with twice the budget if the front end's context has room for it."""
    assert plan.budget is not None
    costs = (forecast(plan, rate, settings.compression, scale).cost for scale in (1, 2))
    now, doubled = (format_money(cost, settings.currency) for cost in costs)
    values = {"news": news, "turns": TURNS, "now": now, "larger": 2 * plan.budget}
    if context and 2 * plan.budget > context:
        return tr("{news} {turns} turns now cost about {now}.", **values)
    if now == doubled:
        return tr("{news} {turns} turns now cost about {now}, and much the same with a budget of {larger:,}.", **values)
    values["doubled"] = doubled
    return tr("{news} {turns} turns now cost about {now}; with a budget of {larger:,}, about {doubled}.", **values)


def unseen_notices(notices: list[Notice], layout: Layout) -> tuple[list[Notice], Layout]:
    """Return the notices that this chat has not shown yet, and the layout that remembers them."""
    fresh = {key: notice for notice in notices if (key := f"{notice.code}:{notice.subject}") not in layout.told}
    return list(fresh.values()), layout.model_copy(update={"told": (*layout.told, *fresh)[-MAX_SHOWN_NOTICES:]})


def forecast(plan: Plan, rate: Rate, compression: str, scale: int = 1) -> Forecast:
    """Forecast the cost with the budget times `scale`. The history is taken to be full, as after a compression."""
    assert plan.budget is not None
    sizes = [piece.tokens for piece in plan.blocks if piece.zone == "log" and piece.block.message_id]
    exchange = 2 * (max(sum(sizes) // len(sizes), 1) if len(sizes) > 3 else USUAL_MESSAGE_TOKENS)
    head, tail = plan.tokens_in("head"), plan.tokens_in("tail")
    free = max(plan.budget - head - tail, 1)
    story = max(plan.budget * scale - head - tail, 1)
    room = story * min(plan.room / free, 1)
    kept = room * KEPT[compression]
    turns_between = max((room - kept) / exchange, 1)
    hits = head + story - (room - kept) / 2
    misses = exchange + tail + (story - room + kept) / turns_between
    cost: Decimal = rate.cost(round(hits * TURNS), round(misses * TURNS), round(exchange * 0.85 * TURNS))
    return Forecast(cost, round(turns_between), round(2 * kept / exchange))
