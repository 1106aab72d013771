"""Reads the request that SillyTavern meant for its own server, and makes the call that it asks for."""

from typing import Any, Literal

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from st_bridge.errors import BridgeError
from st_bridge.providers import DEEPSEEK, PLAIN, Call, Endpoint, Profile, Shaping, Thinking, effort_level
from st_bridge.services import Services
from st_bridge.web.requests import ChatRequest

# What SillyTavern's server passes on, for each source.
SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "stop", "seed")
CUSTOM_SAMPLING = (*SAMPLING, "top_k", "logit_bias", "n")


class TavernRequest(ChatRequest):
    chat_completion_source: Literal["deepseek", "custom"]
    include_reasoning: bool = False
    reverse_proxy: str | None = None
    proxy_password: str | None = None
    custom_url: str | None = None
    custom_include_body: str | None = None
    custom_exclude_body: str | None = None
    custom_include_headers: str | None = None
    custom_prompt_post_processing: str | None = None
    char_name: str = ""
    user_name: str = ""
    group_names: tuple[str, ...] = ()
    logprobs: int | None = None
    json_schema: dict[str, Any] | None = None


def profile_for(services: Services, source: str, model: str) -> Profile:
    if source == "deepseek":
        return services.profile
    return DEEPSEEK if model.lower().startswith("deepseek-") else PLAIN


def tavern_call(services: Services, body: TavernRequest, key: str, marks: tuple[str, str], *, squash: bool) -> Call:
    endpoint = _endpoint(services, body, key)
    mode = body.custom_prompt_post_processing or ""
    return Call(
        endpoint,
        body.model,
        thinking=_thinking(body, endpoint),
        reply_limit=body.max_tokens or body.max_completion_tokens,
        stream=bool(body.stream),
        options=_options(body),
        shaping=Shaping(mode, squash, body.char_name, body.user_name, body.group_names, marks),
    )


def _endpoint(services: Services, body: TavernRequest, key: str) -> Endpoint:
    profile = profile_for(services, body.chat_completion_source, body.model)
    if body.chat_completion_source == "custom":
        if not body.custom_url:
            raise BridgeError("no_address", "The Custom source has no address; enter one under API Connections.")
        dropped = _yaml(body.custom_exclude_body)
        return Endpoint(
            profile,
            body.custom_url,
            key,
            headers={name: str(value) for name, value in _yaml_fields(body.custom_include_headers).items()},
            keeps_model_names=True,
            added_fields=_yaml_fields(body.custom_include_body),
            dropped_fields=frozenset(map(str, dropped if isinstance(dropped, list | dict) else [dropped])),
        )
    if body.reverse_proxy:
        return Endpoint(profile, body.reverse_proxy, body.proxy_password or "")
    if not key:
        raise BridgeError("no_key", "SillyTavern holds no DeepSeek key; enter yours under API Connections.", 401)
    return Endpoint(profile, services.config.upstream, key)


def _thinking(body: TavernRequest, endpoint: Endpoint) -> Thinking:
    """SillyTavern's reasoning box decides, unless the player wrote the switch into a Custom body themselves."""
    effort = effort_level(endpoint.added_fields.get("reasoning_effort", body.reasoning_effort))
    switch = endpoint.added_fields.get("thinking")
    if isinstance(switch, dict):
        return "off" if switch.get("type") == "disabled" else effort
    # Before 1.18 the model's name chose, and the box only showed the thoughts.
    if implied := endpoint.profile.implied_thinking.get(body.model.lower()):
        return "off" if implied == "off" else effort
    return effort if body.include_reasoning else "off"


def _options(body: TavernRequest) -> dict[str, Any]:
    given = body.model_extra or {}
    names = CUSTOM_SAMPLING if body.chat_completion_source == "custom" else SAMPLING
    options = {name: given.get(name) for name in names}
    if body.tools:
        options |= {"tools": body.tools, "tool_choice": given.get("tool_choice")}
    if body.logprobs:
        options |= {"logprobs": True, "top_logprobs": body.logprobs}
    if schema := body.json_schema:
        described = {"name": schema.get("name"), "strict": schema.get("strict", True), "schema": schema.get("value")}
        options["response_format"] = {"type": "json_schema", "json_schema": described}
    return options


def _yaml(text: str | None) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text) if text else None
    except YAMLError:
        return None  # as SillyTavern does: a half-typed box must not stop the story


def _yaml_fields(text: str | None) -> dict[str, Any]:
    """SillyTavern takes a mapping or a list of mappings."""
    parsed = _yaml(text)
    mappings = [each for each in (parsed if isinstance(parsed, list) else [parsed]) if isinstance(each, dict)]
    return {str(name): value for mapping in mappings for name, value in mapping.items()}
