"""Puts the routes together, behind the token."""

import logging
import secrets
from collections.abc import AsyncIterator, Callable

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from st_bridge import __version__
from st_bridge.config import Config
from st_bridge.errors import BridgeError
from st_bridge.services import Services
from st_bridge.web import costs, doctor, gateway, inspector, library, panels, studio, tavern, thoughts
from st_bridge.web.relay import error_response
from st_bridge.web.requests import MOST_BODY_BYTES, SERVICES
from st_bridge.web.studio_page import add_studio, presented_token

log = logging.getLogger(__name__)


def create_app(config: Config, make_services: Callable[[Config], Services] = Services) -> web.Application:
    async def lifetime(app: web.Application) -> AsyncIterator[None]:
        app[SERVICES] = make_services(config)
        yield
        await app[SERVICES].close()

    app = web.Application(
        middlewares=[_require_token(config.bearer_token()), _explain_errors, _check_headers],
        client_max_size=MOST_BODY_BYTES,
    )
    app.cleanup_ctx.append(lifetime)
    app.router.add_get("/health", _health)
    for module in (gateway, tavern, panels, costs, inspector, thoughts, studio, library, doctor):
        app.add_routes(module.routes)
    add_studio(app)
    return app


async def _health(request: web.Request) -> web.Response:
    return web.json_response({"status": "ok", "version": __version__})


def _require_token(token: str) -> Middleware:
    expected = token.strip().encode(errors="surrogateescape")

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        given = given if scheme.lower() == "bearer" else presented_token(request)
        presented = given.strip().encode(errors="surrogateescape")
        if request.path == "/health" or (presented and secrets.compare_digest(presented, expected)):
            return await handler(request)
        refusal = BridgeError("bad_token", "Send ST Bridge's token as the API key; `st-bridge serve` says where.", 401)
        response = error_response(refusal)
        response.headers["X-Bridge-Auth"] = "refused"  # tells our own 401 from the provider's
        return response

    return check


@web.middleware
async def _check_headers(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Our own headers name things in the database, which holds only text."""
    for name, value in request.raw_headers:
        if name.lower().startswith(b"x-bridge-"):
            try:
                value.decode()
            except UnicodeDecodeError:
                text = f"The header {name.decode()} is not UTF-8; send it in UTF-8 or plain ASCII."
                raise BridgeError("bad_request", text) from None
    return await handler(request)


@web.middleware
async def _explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except BridgeError as error:
        return error_response(error)
    except web.HTTPRequestEntityTooLarge:
        text = f"The request is over {MOST_BODY_BYTES // 2**20} MB; send fewer or smaller images."
        return error_response(BridgeError("too_large", text, 413))
    except web.HTTPError as error:
        text = f"ST Bridge does not serve {request.method} {request.path}; an OpenAI client's base URL ends in /v1."
        return error_response(BridgeError("no_route", text, error.status))
    except Exception:
        log.exception("%s %s failed.", request.method, request.path)
        return error_response(BridgeError("internal", "ST Bridge ran into a fault; its log has the details.", 500))
