"""The summary of a reply's reasoning, for the thought panel and for gateway clients."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Annotated

from aiohttp import web
from pydantic import BaseModel, Field

from st_bridge.errors import BridgeError
from st_bridge.ledger.meter import Account
from st_bridge.providers import Call, Endpoint
from st_bridge.services import Services
from st_bridge.side_calls import cheap_call
from st_bridge.thoughts import Ask, language_sample
from st_bridge.web import gateway
from st_bridge.web.requests import SERVICES, Key, Place, read_body, tavern_user
from st_bridge.web.tavern_request import Connection, connection_call, own_deepseek
from st_bridge.words import tr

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
    account = Account(user, body.chat, body.card, body.turn)

    def connect() -> Call | None:
        return connection_call(request, body.request) if body.request else None

    ask = _ask(services, body.reasoning, account, connect, own_deepseek(request))
    thought = await services.thoughts.summarise(ask) if body.call else services.thoughts.without_call(ask)
    return web.json_response(asdict(thought))


@routes.post("/v1/thoughts")
async def gateway_thought(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    body = await read_body(request, GatewayAsk)
    noted = services.thoughts.noted(gateway.USER, body.id)
    if not (reasoning := body.reasoning or (noted.reasoning if noted else "")):
        text = tr("No recent reply that thought has this `id`; send its `reasoning_content` as `reasoning` instead.")
        raise BridgeError("no_thought", text, 404)
    account = noted.account if noted else Account(gateway.USER, gateway.named_chat(request))
    ask = _ask(services, reasoning, account, lambda: Call(gateway.endpoint(services), ""), None)
    return web.json_response(asdict(await services.thoughts.summarise(ask)))


def _ask(
    services: Services, reasoning: str, account: Account, connect: Callable[[], Call | None], deepseek: Endpoint | None
) -> Ask:
    """With the settings as they are now, whatever they were when the reply was written."""
    settings = services.settings.get(account.user, account.card, account.chat)
    sample = language_sample(services.archive.chat(account.user, account.chat).story)
    ask = Ask(reasoning, replace(account, currency=settings.currency), settings, None, sample)
    try:
        call = connect()
    except BridgeError as error:  # no key or no address: the extract needs neither
        call, ask = None, replace(ask, why_no_model=error.message)
    return replace(ask, cheap=cheap_call(call, deepseek, settings))
