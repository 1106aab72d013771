"""The totals in the cost panel."""

from datetime import datetime, timedelta, timezone
from decimal import Decimal

from pydantic import BaseModel

from st_bridge.ledger.rows import Ledger, Money, time_text

# The calls that make a turn, as against side calls made on its behalf.
TURN_PURPOSES = ("send", "swipe", "regenerate", "continue", "impersonate", "quiet", "gateway")

_NEWEST_TURN = f"""
    SELECT id, turn FROM ledger
    WHERE user = ? AND chat = ? AND purpose IN ({", ".join("?" * len(TURN_PURPOSES))})
    ORDER BY time DESC, id DESC LIMIT 1"""

# SQLite would add costs as floats, so they come back as one text, to be added as decimals.
_SUMS = """
    SELECT count(*) AS calls,
        coalesce(sum(hit_tokens), 0) AS hit_tokens,
        coalesce(sum(miss_tokens), 0) AS miss_tokens,
        coalesce(sum(output_tokens), 0) AS output_tokens,
        coalesce(sum(reasoning_tokens), 0) AS reasoning_tokens,
        coalesce(max(estimated), 0) AS estimated,
        1.0 * sum(hit_tokens) / sum(hit_tokens + miss_tokens) FILTER (WHERE NOT estimated) AS hit_rate,
        count(*) FILTER (WHERE outcome != 'refused') AS billed,
        count(*) FILTER (WHERE currency != :currency) AS in_other_currency,
        group_concat(cost, ' ') FILTER (WHERE currency = :currency AND outcome != 'refused') AS costs
    FROM ledger WHERE {where}"""

_IN_OTHER_CURRENCY = """
    SELECT provider, model, min(time), count(*), sum(hit_tokens), sum(miss_tokens), sum(output_tokens)
    FROM ledger WHERE {where} AND currency != :currency AND outcome != 'refused'
    GROUP BY strftime('%s', time) / :step, provider, model"""


class Totals(BaseModel):
    calls: int
    hit_tokens: int
    miss_tokens: int
    output_tokens: int
    reasoning_tokens: int
    hit_rate: float | None
    """From 0 to 1, over the calls whose provider counted its cache hits."""
    cost: Money | None
    """Of the calls that have a price. None when there were calls to pay for and none of them has one."""
    estimated: bool
    unpriced: int


class Overview(BaseModel):
    currency: str
    last_turn: Totals
    chat: Totals
    today: Totals


def overview(ledger: Ledger, user: str, chat: str, currency: str, utc_offset_minutes: int) -> Overview:
    """One user's totals. `utc_offset_minutes` is how far east of UTC the player's clock is."""
    currency = currency.upper()
    local = ledger.now().astimezone(timezone(timedelta(minutes=utc_offset_minutes)))
    midnight = local.replace(hour=0, minute=0, second=0, microsecond=0)
    row_id, turn = ledger.db.execute(_NEWEST_TURN, (user, chat, *TURN_PURPOSES)).fetchone() or (None, None)
    values = {
        "user": user,
        "chat": chat,
        "turn": turn,
        "id": row_id,
        "currency": currency,
        "start": time_text(midnight),
        "end": time_text(midnight + timedelta(days=1)),
        "step": ledger.prices.step_seconds,
    }

    def totals(where: str) -> Totals:
        return _totals(ledger, f"user = :user AND {where}", values, currency)

    return Overview(
        currency=currency,
        # The plus makes SQLite use the turn's index, not the chat's. A call with no turn id is a turn by itself.
        last_turn=totals("turn = :turn AND +chat = :chat" if turn else "id = :id"),
        chat=totals("chat = :chat"),
        today=totals("time >= :start AND time < :end"),
    )


def _totals(ledger: Ledger, where: str, values: dict[str, object], currency: str) -> Totals:
    [sums] = ledger.db.query(_SUMS.format(where=where), values)
    costs = (sums["costs"] or "").split()
    cost, priced = sum(map(Decimal, costs), Decimal(0)), len(costs)
    if sums["in_other_currency"]:
        # The two lists are not one exchange rate apart, so these calls are priced again from their tokens.
        groups = ledger.db.execute(_IN_OTHER_CURRENCY.format(where=where), values)
        for provider, model, time, calls, *tokens in groups:
            if rate := ledger.prices.rate(provider, model, datetime.fromisoformat(time), currency):
                cost += rate.cost(*tokens)
                priced += calls
    unpriced = sums["billed"] - priced
    return Totals.model_validate(sums | {"cost": None if unpriced and not priced else cost, "unpriced": unpriced})
