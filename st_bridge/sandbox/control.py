"""The sandbox's Python controls over HTTP, for browser tests and the demo."""

from dataclasses import asdict
from typing import TYPE_CHECKING, TypeVar

from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from st_bridge.sandbox.refusal import Refusal
from st_bridge.sandbox.script import Fault, Script

if TYPE_CHECKING:
    from st_bridge.sandbox.server import Sandbox

T = TypeVar("T")


def control_routes(sandbox: "Sandbox") -> web.RouteTableDef:
    routes = web.RouteTableDef()

    @routes.post("/sandbox/say")
    async def say(request: web.Request) -> web.Response:
        sandbox.say(await _read(request, Script))
        return web.json_response({})

    @routes.post("/sandbox/fail")
    async def fail(request: web.Request) -> web.Response:
        sandbox.fail(await _read(request, Fault))
        return web.json_response({})

    @routes.post("/sandbox/reset")
    async def reset(request: web.Request) -> web.Response:
        sandbox.reset()
        return web.json_response({})

    @routes.get("/sandbox/bill")
    async def bill(request: web.Request) -> web.Response:
        return web.json_response([asdict(row) for row in sandbox.bill])

    @routes.get("/sandbox/requests")
    async def requests(request: web.Request) -> web.Response:
        return web.json_response(sandbox.requests)

    return routes


async def _read(request: web.Request, kind: type[T]) -> T:
    try:
        return TypeAdapter(kind).validate_json(await request.read())
    except ValidationError as error:
        raise Refusal(str(error)) from error
