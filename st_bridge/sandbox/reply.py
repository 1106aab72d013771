"""What the model writes for a script, within the request's limits, and the deltas that carry it."""

import json
import secrets
from dataclasses import dataclass, field
from typing import Any

import regex

from st_bridge.sandbox.encoder import Encoder
from st_bridge.sandbox.prompt import render_calls
from st_bridge.sandbox.request import CalledFunction, ChatRequest, ToolCall
from st_bridge.sandbox.script import Script

Delta = dict[str, Any]

# About a token: two Han characters, or a word with the space before it.
_CHUNK = regex.compile(r"\s*(?:\p{Han}{1,2}|[^\s\p{Han}]{1,12})|\s+")


@dataclass
class Reply:
    content: str = ""
    reasoning: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    finish_reason: str = "stop"

    def deltas(self) -> list[Delta]:
        deltas: list[Delta] = [{"reasoning_content": text} for text in _CHUNK.findall(self.reasoning)]
        deltas += [{"content": text} for text in _CHUNK.findall(self.content)]
        for index, call in enumerate(self.tool_calls):
            opening = {"id": call.id, "type": "function", "function": {"name": call.function.name, "arguments": ""}}
            deltas.append({"tool_calls": [{"index": index, **opening}]})
            for text in _CHUNK.findall(call.function.arguments):
                deltas.append({"tool_calls": [{"index": index, "function": {"arguments": text}}]})
        return deltas

    def first(self, deltas: int, finish_reason: str) -> "Reply":
        """The reply as far as its first `deltas` go."""
        start = Reply(finish_reason=finish_reason)
        for delta in self.deltas()[:deltas]:
            start.content += delta.get("content", "")
            start.reasoning += delta.get("reasoning_content", "")
            for call in delta.get("tool_calls", []):
                if "id" in call:
                    start.tool_calls.append(ToolCall.model_validate(call))
                else:
                    start.tool_calls[-1].function.arguments += call["function"]["arguments"]
        return start


def compose(script: Script, chat: ChatRequest, limit: int, encoder: Encoder) -> Reply:
    counter = encoder.counter
    thought = script.reasoning if chat.starts_in_reasoning else ""
    reasoning = counter.clip(thought, limit)
    room = limit - counter.count(reasoning) if reasoning == thought else 0
    content = counter.clip(script.content, room)
    if stops := [content.index(stop) for stop in chat.stops if stop in content]:
        return Reply(content[: min(stops)], reasoning)
    calls = [_tool_call(index, call) for index, call in enumerate(script.tool_calls)]
    call_tokens = len(encoder.encode(render_calls(calls, chat.served_model)))
    if reasoning != thought or counter.count(script.content) + call_tokens > room:
        return Reply(content, reasoning, finish_reason="length")
    return Reply(content, reasoning, calls, script.finish_reason or ("tool_calls" if calls else "stop"))


def _tool_call(index: int, call: dict[str, Any]) -> ToolCall:
    function = call.get("function", call)
    arguments = function.get("arguments", {})
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return ToolCall(
        id=call.get("id") or f"call_{index:02}_{secrets.token_hex(12)}",
        type="function",
        function=CalledFunction(name=function["name"], arguments=text),
    )
