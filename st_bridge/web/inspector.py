"""The prompt inspector, and the state of a chat's summaries."""

from dataclasses import asdict, replace
from typing import Any

from aiohttp import web

from st_bridge.billing import Ledger
from st_bridge.prompt.chapters import KEPT
from st_bridge.reports.advice import forecast
from st_bridge.reports.fixes import Fixes
from st_bridge.reports.inspector import LastPrompt, describe
from st_bridge.reports.offers import find_offers
from st_bridge.web.requests import SERVICES, Place, read_body, tavern_user

routes = web.RouteTableDef()


@routes.post("/st/inspect")
async def inspect(request: web.Request) -> web.Response:
    services, user = request.app[SERVICES], tavern_user(request)
    place = await read_body(request, Place)
    last = (await services.chats.get(user, place.chat)).last_prompt
    prompt = describe(last, services.settings.get(user, place.card)) if last else None
    misses = [miss.model_dump(mode="json") for miss in services.misses.latest(user, place.chat)]
    return web.json_response({"prompt": prompt, "misses": misses, "exact_counts": services.counter.exact})


@routes.post("/st/history")
async def history(request: web.Request) -> web.Response:
    """Return the summaries' progress and the cost of each way of compressing.

    Work that the player has just allowed starts here, without waiting for a turn.
    """
    services, user = request.app[SERVICES], tavern_user(request)
    place = await read_body(request, Place)
    settings = services.settings.get(user, place.card, place.chat)
    chat = await services.chats.get(user, place.chat)
    job = chat.scenes.job
    if job and settings.side_calls and job.summaries.settings.catch_up != settings.catch_up:
        chat.scenes.follow(replace(job, summaries=replace(job.summaries, settings=settings)), changed_past=True)
    summaries = chat.scenes.status()
    forecasts = _forecasts(services.ledger, user, chat.last_prompt, settings.currency)
    return web.json_response({"summaries": summaries, "forecasts": forecasts, "currency": settings.currency})


def _forecasts(ledger: Ledger, user: str, last: LastPrompt | None, currency: str) -> dict[str, Any] | None:
    rate = last and ledger.rate_now(user, last.provider, last.model, currency)
    if not (last and rate and last.plan.budget):
        return None
    forecasts = {name: forecast(last.plan, rate, name) for name in KEPT}
    return {name: {**asdict(each), "cost": float(each.cost)} for name, each in forecasts.items()}


@routes.post("/st/offers")
async def offers(request: web.Request) -> web.Response:
    """Give the savings in the open chat that would change its prompt, and so are the player's to choose."""
    services, user = request.app[SERVICES], tavern_user(request)
    last = (await services.chats.get(user, (await read_body(request, Place)).chat)).last_prompt
    currency = services.settings.get(user).currency
    if not (last and (rate := services.ledger.rate_now(user, last.provider, last.model, currency))):
        return web.json_response({"offers": []})
    card, fixes = last.plan.speaker, Fixes(services.db, user)
    shown = [
        {"text": offer.text if offer else "", "fix": fix.model_dump()}
        for reason, offer in find_offers(last.plan, services.settings.get(user, card), rate).items()
        if (fix := fixes.offer(card, reason)) and (offer or fix.applied)
    ]
    return web.json_response({"offers": shown})
