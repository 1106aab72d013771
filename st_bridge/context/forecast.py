"""What a long stretch of this story would cost under other settings."""

from dataclasses import dataclass
from decimal import Decimal

from st_bridge.context.chapters import KEPT
from st_bridge.context.plan import Plan
from st_bridge.ledger import Rate
from st_bridge.ledger.rows import Money

TURNS = 100
USUAL_MESSAGE_TOKENS = 255  # until the chat has shown its own


@dataclass(frozen=True)
class Forecast:
    cost: Money  # of `TURNS` turns, without thinking and side calls
    turns_between: int  # from one compression to the next
    fewest_messages: int  # still sent word for word just after one


def forecast(plan: Plan, rate: Rate, compression: str, scale: int = 1) -> Forecast:
    """`scale` multiplies the budget. It takes the history to be full, as it is from the first chapter on."""
    assert plan.budget is not None
    sizes = [piece.tokens for piece in plan.pieces if piece.zone == "log" and piece.block.message_id]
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
