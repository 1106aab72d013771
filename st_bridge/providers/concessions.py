"""Takes back what the bridge added to a request, where a model refuses it. No profile can know every model."""

import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Literal

from st_bridge.providers.call import Call
from st_bridge.providers.failures import NotRunError
from st_bridge.providers.reply import Chunk

Concession = Literal["switch", "room", "usage"]
MOST_REMEMBERED = 1_000
_SWITCH = re.compile("think|reasoning", re.IGNORECASE)
_ROOM = re.compile("max_tokens|max_completion_tokens|context length", re.IGNORECASE)


class Concessions:
    """A refusal costs nothing and comes before any text, so the call can be made again. What then works is kept."""

    def __init__(self) -> None:
        self._known: dict[int, set[Concession]] = {}

    async def around(self, call: Call, send: Callable[[Call], AsyncGenerator[Chunk]]) -> AsyncGenerator[Chunk]:
        # By account, so that one user's request never changes another's. A hash, so that no key is kept.
        key = hash((call.endpoint.url, call.endpoint.key, call.model, call.thinking))
        made = set(self._known.get(key, ()))
        while True:
            async with aclosing(send(attempt := _conceding(call, made))) as chunks:
                try:
                    first = await anext(chunks, None)
                except NotRunError as error:
                    if (concession := _called_for(attempt, error)) is None:
                        raise
                    made.add(concession)
                    continue
                self._remember(key, call, made)
                if first:
                    yield first
                async for chunk in chunks:
                    yield chunk
                return

    def _remember(self, key: int, call: Call, made: set[Concession]) -> None:
        # Room depends on the prompt, and llama.cpp refuses to think only behind a prefill.
        lasting = made - {"room"}
        if lasting and call.messages and call.messages[-1]["role"] != "assistant":
            if len(self._known) >= MOST_REMEMBERED:
                self._known.clear()
            self._known[key] = lasting


def _called_for(call: Call, error: NotRunError) -> Concession | None:
    if error.http_status not in (400, 422):
        return None
    is_ours = "stream_options" not in {*call.endpoint.dropped_fields, *call.endpoint.added_fields}
    if call.stream and is_ours and "stream_options" in error.said:
        return "usage"
    if call.profile.deepseek_rules or not call.can_switch_thinking:
        return None
    if _SWITCH.search(error.said):
        return "switch"
    return "room" if call.thinking_room and call.reply_limit and _ROOM.search(error.said) else None


def _conceding(call: Call, made: set[Concession]) -> Call:
    if "usage" in made:
        dropped = call.endpoint.dropped_fields | {"stream_options"}
        call = replace(call, endpoint=replace(call.endpoint, dropped_fields=dropped))
    # With no room for a thought beside the reply, the call goes as the front end would have sent it.
    return replace(call, leaves_thinking=True) if made & {"switch", "room"} else call
