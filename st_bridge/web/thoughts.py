"""The summary of a reply's reasoning, for the thought panel and for gateway clients."""

from dataclasses import asdict, replace
from typing import Annotated

from aiohttp import web
from pydantic import BaseModel, Field

from st_bridge.errors import BridgeError
from st_bridge.ledger.meter import Account
from st_bridge.providers import Call
from st_bridge.side_calls import cheap_call
from st_bridge.thoughts import Ask
from st_bridge.web import gateway
from st_bridge.web.requests import SERVICES, Key, Place, read_body, tavern_user
from st_bridge.web.tavern_request import Connection, connection_call, own_deepseek

routes = web.RouteTableDef()
Reasoning = Annotated[str, Field(max_length=2_000_000)]


class PanelAsk(Place):
    request: Connection | None = None
    reasoning: Reasoning
    turn: Key = ""
    call: bool = False  # whether it may cost anything


class GatewayAsk(BaseModel):
    id: Key = ""  # of a recent reply
    reasoning: Reasoning = ""


@routes.post("/st/thought")
async def panel_thought(request: web.Request) -> web.Response:
    services, user = request.app[SERVICES], tavern_user(request)
    body = await read_body(request, PanelAsk)
    settings = services.settings.get(user, body.card, body.chat)
    try:
        call = connection_call(request, body.request) if body.request else None
    except BridgeError:  # no key or no address: the extract needs neither
        call = None
    cheap = cheap_call(call, own_deepseek(request), settings)
    account = Account(user, body.chat, body.card, body.turn, settings.currency)
    ask = Ask(body.reasoning, account, settings, cheap, services.archive.chat(user, body.chat).players_line)
    thought = await services.thoughts.summarise(ask) if body.call else services.thoughts.without_call(ask)
    return web.json_response(asdict(thought))


@routes.post("/v1/thoughts")
async def gateway_thought(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    body = await read_body(request, GatewayAsk)
    settings = services.settings.get(gateway.USER)
    ask = services.thoughts.noted(gateway.USER, body.id)
    if body.reasoning:
        cheap = cheap_call(Call(gateway.endpoint(services), ""), None, settings)
        ask = Ask(body.reasoning, Account(gateway.USER, currency=settings.currency), settings, cheap)
    if ask is None:
        text = "No recent reply that thought has this `id`; send its `reasoning_content` as `reasoning` instead."
        raise BridgeError("no_thought", text, 404)
    return web.json_response(asdict(await services.thoughts.summarise(replace(ask, settings=settings))))
