"""Notices that need a price, and the rule that a notice is shown once."""

from st_bridge.context.forecast import TURNS, forecast
from st_bridge.context.layout import Layout
from st_bridge.context.plan import Plan
from st_bridge.context.repeats import repeated_in_card
from st_bridge.ledger import Rate
from st_bridge.ledger.money import spell
from st_bridge.prose import shorten
from st_bridge.providers import Counter
from st_bridge.settings import Settings
from st_bridge.turn import Notice
from st_bridge.words import tr

LEAST_REPEATED_TOKENS = 30
MOST_TOLD = 200


def advise(plan: Plan, settings: Settings, rate: Rate | None, counter: Counter, *, new_head: bool) -> list[Notice]:
    """`new_head` says whether the card may have changed since it was last looked at."""
    notices = []
    if plan.outgrown and plan.budget:
        text = tr(
            "This chat has outgrown {budget:,} tokens, so its oldest messages are now sent as a summary.",
            budget=plan.budget,
        )
        if rate:
            text = _with_prices(text, plan, settings, rate)
        notices.append(Notice("first_chapter", text))
    if new_head and settings.no_repeats:
        repeated = repeated_in_card([piece.block for piece in plan.pieces])
        if (tokens := sum(map(counter.count, repeated))) >= LEAST_REPEATED_TOKENS:
            waste = tr("{tokens:,} tokens", tokens=tokens)
            if rate:
                price = spell(rate.cost(tokens, 0, 0), settings.currency)
                waste = tr("{tokens:,} tokens and about {price}", tokens=tokens, price=price)
            text = tr(
                "This card repeats itself, as in “{sample}”, which takes {waste} a turn."
                " A card is never cut: delete the copies in its editor.",
                sample=shorten(repeated[0], 60),
                waste=waste,
            )
            notices.append(Notice("card_repeats", text))
    return notices


def _with_prices(news: str, plan: Plan, settings: Settings, rate: Rate) -> str:
    assert plan.budget is not None
    costs = (forecast(plan, rate, settings.compression, scale).cost for scale in (1, 2))
    now, doubled = (spell(cost, settings.currency) for cost in costs)
    values = {"news": news, "turns": TURNS, "now": now, "larger": 2 * plan.budget}
    if now == doubled:
        return tr("{news} {turns} turns now cost about {now}, and much the same with a budget of {larger:,}.", **values)
    values["doubled"] = doubled
    return tr("{news} {turns} turns now cost about {now}; with a budget of {larger:,}, about {doubled}.", **values)


def untold(notices: list[Notice], layout: Layout) -> tuple[list[Notice], Layout]:
    """The notices that this chat has not shown yet, and the layout that remembers them."""
    fresh = {key: notice for notice in notices if (key := f"{notice.code}:{notice.subject}") not in layout.told}
    return list(fresh.values()), layout.model_copy(update={"told": (*layout.told, *fresh)[-MOST_TOLD:]})
