"""Spells a call as the provider wants it, repairing what it would refuse. Pure."""

import json
from dataclasses import dataclass
from typing import Any

from st_bridge.providers.call import Call, Message, text_of
from st_bridge.providers.shaping import shape

# Reasoning draws on `max_tokens`, so a player's limit of 300 would be spent before the reply began.
THINKING_TOKENS = {"off": 0, "low": 8_000, "high": 16_000, "max": 32_000}
MOST_STOPS = 16
RANGES = {"temperature": (0, 2), "top_p": (1e-6, 1), "presence_penalty": (-2, 2), "frequency_penalty": (-2, 2)}
COUNT_MARGIN = 256  # our count of a prompt leaves out a few of the provider's own markers


@dataclass(frozen=True)
class Request:
    body: dict[str, Any]
    prefilled: bool = False

    def url(self, base: str, *, beta: bool) -> str:
        base = base.strip().rstrip("/").removesuffix("/chat/completions")
        if beta and not base.endswith("/beta"):
            base = base.removesuffix("/v1") + "/beta"
        return base + "/chat/completions"


def build_request(call: Call, prompt_tokens: int) -> Request:
    endpoint = call.endpoint
    body: dict[str, Any] = {name: value for name, value in call.options.items() if value is not None}
    body |= {"model": call.model if endpoint.keeps_model_names else call.served_model, "stream": call.stream}
    if call.stream:
        body["stream_options"] = {"include_usage": True}
    if call.reply_limit:
        body["max_tokens"] = call.reply_limit
    body |= endpoint.added_fields
    prefilled = False
    if endpoint.profile.deepseek_rules:
        _repair_sampling(body)
        _set_thinking(body, call, prompt_tokens)
        messages = shape([*call.messages], call.shaping, deepseek=True)
        messages = _repair_json_mode(body, messages)
        _repair_tools(body, messages, thinks=call.thinks)
        prefilled = _mark_prefill(body, messages, call)
    else:
        messages = shape(call.messages, call.shaping, deepseek=False)
    body["messages"] = messages
    return Request({name: value for name, value in body.items() if name not in endpoint.dropped_fields}, prefilled)


def _repair_sampling(body: dict[str, Any]) -> None:
    for name, (low, high) in RANGES.items():
        if isinstance(body.get(name), int | float):
            body[name] = min(max(body[name], low), high)
    if isinstance(body.get("seed"), int | float) and body["seed"] < 0:  # front ends send -1 for "random"
        del body["seed"]
    body.pop("n", None)
    stop = body.pop("stop", [])
    stops = [each for each in (stop if isinstance(stop, list) else [stop]) if isinstance(each, str) and each]
    if stops:
        body["stop"] = list(dict.fromkeys(stops))[:MOST_STOPS]


def _set_thinking(body: dict[str, Any], call: Call, prompt_tokens: int) -> None:
    """Both models think unless told not to, so the switch goes out on every call."""
    body["thinking"] = {"type": "enabled" if call.thinks else "disabled"}
    body.pop("reasoning_effort", None)
    if call.thinks:
        body["reasoning_effort"] = call.thinking
    profile = call.endpoint.profile
    if call.reply_limit and profile.context_tokens and profile.output_tokens:
        room = profile.context_tokens - prompt_tokens - COUNT_MARGIN
        body["max_tokens"] = max(1, min(call.reply_limit + THINKING_TOKENS[call.thinking], profile.output_tokens, room))


def _repair_json_mode(body: dict[str, Any], messages: list[Message]) -> list[Message]:
    """DeepSeek takes no schema, and refuses JSON mode unless the prompt holds the word "json"."""
    wanted = body.get("response_format")
    if not isinstance(wanted, dict):
        return messages
    if wanted.get("type") == "json_schema":
        body["response_format"] = {"type": "json_object"}
        described = wanted.get("json_schema")
        schema = described.get("schema", described) if isinstance(described, dict) else described
        ask = f"Answer in JSON that fits this schema:\n{json.dumps(schema, ensure_ascii=False)}"
    elif wanted.get("type") == "json_object" and not any("json" in text_of(m["content"]).lower() for m in messages):
        ask = "Answer in JSON."
    else:
        return messages
    return [*messages, {"role": "user", "content": ask}]


def _repair_tools(body: dict[str, Any], messages: list[Message], *, thinks: bool) -> None:
    tools = body.pop("tools", None)
    choice = body.pop("tool_choice", None)
    if tools:
        body["tools"] = [_without_empty_required(tool) for tool in tools]
        if choice:
            # A forced tool is refused while thinking; the model is left to choose.
            body["tool_choice"] = "auto" if thinks and choice != "none" else choice
    for message in messages:
        reasoning = message.pop("reasoning_content", None) or message.pop("reasoning", None) or ""
        if message["role"] != "assistant":
            continue
        # Beside tools DeepSeek demands the field on past replies, and bills what it holds.
        if message.get("tool_calls") or (message is messages[-1] and reasoning):
            message["reasoning_content"] = reasoning
        elif tools:
            message["reasoning_content"] = ""


def _without_empty_required(tool: Any) -> Any:
    try:
        function = tool["function"]
        if function["parameters"]["required"] != []:
            return tool
    except (KeyError, TypeError):
        return tool
    parameters = {name: value for name, value in function["parameters"].items() if name != "required"}
    return {**tool, "function": {**function, "parameters": parameters}}


def _mark_prefill(body: dict[str, Any], messages: list[Message], call: Call) -> bool:
    """A closing assistant message is the start of the reply, except beside tools or JSON mode, which refuse it."""
    for message in messages:
        message.pop("prefix", None)
    last: Message = messages[-1] if messages else {"role": ""}
    uses_tools = "tools" in body or any(message["role"] == "tool" for message in messages)
    if last["role"] != "assistant" or uses_tools or body.get("response_format") == {"type": "json_object"}:
        return False
    last["prefix"] = True
    opening, closing = (mark.strip() for mark in call.shaping.thought_marks)
    text = last["content"]
    if call.thinks and opening and closing and isinstance(text, str) and text.lstrip().startswith(opening):
        # An open thought is carried on by the model. A closed one is followed by the reply's first words.
        thought, _, reply = text.lstrip().removeprefix(opening).partition(closing)
        last["reasoning_content"], last["content"] = thought.strip(), reply.lstrip()
    return True
