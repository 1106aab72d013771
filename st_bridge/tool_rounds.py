"""Lets the model use the memory tools within one reply. The sidecar answers them, and the client never sees them."""

import json
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from st_bridge.errors import BridgeError
from st_bridge.memory.notebook import reply_mark
from st_bridge.providers import Call, Chunk, Message, Reply
from st_bridge.tools import TOOLS, Toolbox

PREFIX = "memory_"
MOST_ROUNDS = 4
# Tools are written into the start of the prompt, so a change to any of these costs every player their cache.
DEFINITIONS = [
    {"type": "function", "function": {"name": PREFIX + name, "description": tool.__doc__, "parameters": parameters}}
    for name, tool in TOOLS.items()
    for parameters in [{k: v for k, v in tool.model_json_schema().items() if k not in ("title", "description")}]
]

Send = Callable[[Call, Reply], AsyncGenerator[Chunk]]


def with_tools(call: Call) -> Call:
    return replace(call, options={**call.options, "tools": [*DEFINITIONS, *(call.options.get("tools") or ())]})


async def converse(send: Send, call: Call, toolbox: Toolbox, reply: Reply) -> AsyncGenerator[Chunk]:
    """Like `send`, with `reply` gathering what the client saw. Its usage stays the first call's, for the lane."""
    said = ""  # of an unstreamed answer that only led up to a tool call
    try:
        for left in reversed(range(MOST_ROUNDS)):
            step, calls, last = Reply(), _Calls(), None
            async with aclosing(send(call, step)) as chunks:
                async for chunk in chunks:
                    calls.take(chunk)
                    if calls and (chunk.choice.get("finish_reason") or last):
                        last = last or chunk
                    else:
                        yield _shown(chunk, reply, "" if call.stream else said)
            if last is None:
                return
            answers = [_answer(each, toolbox) for each in calls.ours]
            if calls.theirs or not left:  # the client's own tools end the reply, as they would without ours
                last.choice["finish_reason"] = "tool_calls" if calls.theirs else "stop"
                last.message.update({"tool_calls": calls.theirs} if calls.theirs else {})
                yield _shown(last, reply, "" if call.stream else said)
                return
            reply.usage, said = reply.usage or step.usage, said + step.content
            asked = {"role": "assistant", "content": step.content, "reasoning_content": step.reasoning}
            call = replace(call, messages=[*call.messages, {**asked, "tool_calls": calls.ours}, *answers])
            if left == 1:
                call = replace(call, options={**call.options, "tool_choice": "none"})
    finally:
        _keep(toolbox, reply.content)


def _shown(chunk: Chunk, reply: Reply, earlier: str) -> Chunk:
    if earlier:
        chunk.message["content"] = f"{earlier}\n\n{chunk.content}"
    first = reply.usage
    reply.add(chunk)
    reply.usage = first or reply.usage
    return chunk


class _Calls:
    """Tool calls, put together from their pieces. Whose a call is shows only once its name is whole."""

    def __init__(self) -> None:
        self._calls: dict[int, dict[str, Any]] = {}

    def __bool__(self) -> bool:
        return bool(self._calls)

    def take(self, chunk: Chunk) -> None:
        for at, piece in enumerate(chunk.message.pop("tool_calls", None) or ()):
            empty = {"id": "", "type": "function", "function": {"name": "", "arguments": ""}}
            call: dict[str, Any] = self._calls.setdefault(piece.get("index", at), empty)
            call["id"] = piece.get("id") or call["id"]
            for part in ("name", "arguments"):
                call["function"][part] += (piece.get("function") or {}).get(part) or ""

    @property
    def ours(self) -> list[dict[str, Any]]:
        return [call for call in self._calls.values() if _is_ours(call)]

    @property
    def theirs(self) -> list[dict[str, Any]]:
        return [{**call, "index": at} for at, call in enumerate(c for c in self._calls.values() if not _is_ours(c))]


def _is_ours(call: dict[str, Any]) -> bool:
    name: str = call["function"]["name"]
    return name.startswith(PREFIX) and name.removeprefix(PREFIX) in TOOLS


def _answer(call: dict[str, Any], toolbox: Toolbox) -> Message:
    function = call["function"]
    try:
        result = toolbox.use(function["name"].removeprefix(PREFIX), json.loads(function["arguments"] or "{}"))
    except ValueError:
        result = {"error": "The arguments are not JSON."}
    except BridgeError as error:
        result = {"error": error.message}
    return {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result, ensure_ascii=False)}


def _keep(toolbox: Toolbox, reply: str) -> None:
    """What the model wrote belongs to this reply, and counts only while the story holds it."""
    if toolbox.held and (mark := reply_mark(reply)):
        notebooks = toolbox.services.memory.notebooks
        notebook = notebooks.load(toolbox.user, toolbox.chat)
        for entry in toolbox.held:
            notebook.write(entry.model_copy(update={"reply": mark}), toolbox.layers.past.story)
        notebooks.save(toolbox.user, toolbox.chat, notebook)
