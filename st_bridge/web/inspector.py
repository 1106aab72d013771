"""The prompt inspector, and the state of a chat's summaries."""

from dataclasses import asdict, replace
from typing import Any

from aiohttp import web

from st_bridge.context.chapters import KEPT
from st_bridge.context.forecast import forecast
from st_bridge.context.report import describe
from st_bridge.services import Services
from st_bridge.web.requests import SERVICES, Place, read_body, tavern_user

routes = web.RouteTableDef()


@routes.post("/st/inspect")
async def inspect(request: web.Request) -> web.Response:
    services, user = request.app[SERVICES], tavern_user(request)
    place = await read_body(request, Place)
    last = services.last_prompts.get(user, place.chat)
    prompt = describe(last, services.settings.get(user, place.card).shares) if last else None
    misses = [miss.model_dump(mode="json") for miss in services.misses.latest(user, place.chat)]
    return web.json_response({"prompt": prompt, "misses": misses, "exact_counts": services.counter.exact})


@routes.post("/st/history")
async def history(request: web.Request) -> web.Response:
    """How far the summaries have got, and what each way of compressing would cost. Work that the player has just
    allowed starts here, without waiting for a turn."""
    services, user = request.app[SERVICES], tavern_user(request)
    place = await read_body(request, Place)
    settings = services.settings.get(user, place.card, place.chat)
    job = services.scenes.last_job(user, place.chat)
    if job and settings.side_calls and job.past.settings.catch_up != settings.catch_up:
        services.scenes.follow(replace(job, past=replace(job.past, settings=settings)), changed_past=True)
    summaries = services.scenes.status(user, place.chat)
    forecasts = _forecasts(services, user, place, settings.currency)
    return web.json_response({"summaries": summaries, "forecasts": forecasts, "currency": settings.currency})


def _forecasts(services: Services, user: str, place: Place, currency: str) -> dict[str, Any] | None:
    last = services.last_prompts.get(user, place.chat)
    rate = last and services.ledger.rate_now(user, last.provider, last.model, currency)
    if not (last and rate and last.plan.budget):
        return None
    forecasts = {name: forecast(last.plan, rate, name) for name in KEPT}
    return {name: {**asdict(each), "cost": float(each.cost)} for name, each in forecasts.items()}
