"""The door for any OpenAI client."""

import uuid
from typing import Annotated, Any

from aiohttp import web
from pydantic import Field

from st_bridge.errors import BridgeError
from st_bridge.providers import Call, Endpoint, Profile, Thinking, effort_level
from st_bridge.services import Services
from st_bridge.story import take_transcript
from st_bridge.turn import Turn
from st_bridge.web.relay import relay
from st_bridge.web.requests import SERVICES, ChatRequest, read_body

routes = web.RouteTableDef()
USER = "@gateway"  # no SillyTavern handle holds an at sign
AUTO = "auto"


class GatewayRequest(ChatRequest):
    model: str = AUTO
    thinking: dict[str, Any] | bool | None = None
    enable_thinking: bool | None = None
    context_budget: Annotated[int, Field(ge=1)] | None = None
    rearrange: bool | None = None
    memory_tools: bool | None = None
    catch_up: bool | None = None
    stream_options: dict[str, Any] | None = None


@routes.get("/v1/models")
async def models(request: web.Request) -> web.Response:
    profile = request.app[SERVICES].profile
    names = [AUTO, *profile.models] if profile.models else []
    listed = [{"id": name, "object": "model", "created": 0, "owned_by": profile.name} for name in names]
    return web.json_response({"object": "list", "data": listed})


@routes.post("/v1/chat/completions")
async def chat_completions(request: web.Request) -> web.StreamResponse:
    services = request.app[SERVICES]
    body = await read_body(request, GatewayRequest)
    effort = effort_level(body.reasoning_effort)
    call = _call(services, body)
    named = named_chat(request)
    chat, blocks = take_transcript(services.archive, services.states, USER, named, [m.plain() for m in body.messages])
    turn = Turn(
        id=uuid.uuid4().hex,
        kind="gateway",
        user=USER,
        chat=chat,
        card="",
        blocks=blocks,
        call=call,
        effort="high" if effort == "off" else effort,
        force_thinking=_forced(body, call),
        labelled=True,
        overrides=_overrides(body),
    )
    return await relay(request, turn)


def named_chat(request: web.Request) -> str:
    return request.headers.get("X-Bridge-Chat", "").encode(errors="replace").decode()


def _forced(body: GatewayRequest, call: Call) -> bool | None:
    """A request that says in so many words whether to think is not left to the router."""
    if body.enable_thinking is None and body.model == AUTO and (body.thinking is not None or not call.thinks):
        return call.thinks
    return body.enable_thinking


def _overrides(body: GatewayRequest) -> dict[str, object]:
    """A gateway client has no drawer, so its request carries the settings that matter."""
    catch_up = None if body.catch_up is None else "yes" if body.catch_up else "no"
    given = {
        "budget": body.context_budget,
        "rearrange": body.rearrange,
        "catch_up": catch_up,
        "model_tools": body.memory_tools,
    }
    overrides: dict[str, object] = {name: value for name, value in given.items() if value is not None}
    # A model that is named is kept, with the request's own thinking setting.
    as_asked = {"route": "off", "deep_model": None, "fast_model": None, "deep_effort": "own"}
    return overrides if body.model == AUTO else overrides | as_asked


def endpoint(services: Services) -> Endpoint:
    config, profile = services.config, services.profile
    if profile.deepseek_rules and not config.api_key:
        raise BridgeError("no_key", "The gateway has no key; set DEEPSEEK_API_KEY and start it again.", 401)
    return Endpoint(profile, config.upstream, config.api_key.get_secret_value() if config.api_key else "")


def _call(services: Services, body: GatewayRequest) -> Call:
    profile = services.profile
    if body.model == AUTO and not profile.models:
        raise BridgeError("no_model", "The model `auto` needs a provider that ST Bridge knows; name a model.")
    options = {**(body.model_extra or {}), "tools": body.tools}
    if not profile.deepseek_rules:
        options |= body.model_dump(include={"thinking", "enable_thinking", "reasoning_effort", "max_completion_tokens"})
    return Call(
        endpoint(services),
        model=profile.models[0] if body.model == AUTO else body.model,
        thinking=_thinking(body, profile),
        reply_limit=body.max_tokens or body.max_completion_tokens,
        stream=bool(body.stream),
        options=options,
    )


def _thinking(body: GatewayRequest, profile: Profile) -> Thinking:
    """What DeepSeek would make of the request: `thinking` wins over the effort, and with neither it thinks."""
    effort = effort_level(body.reasoning_effort)
    if body.thinking is not None:
        on = body.thinking if isinstance(body.thinking, bool) else body.thinking.get("type") != "disabled"
        return "off" if not on else "high" if effort == "off" else effort
    return effort if body.reasoning_effort else profile.implied_thinking.get(body.model.lower(), effort)
