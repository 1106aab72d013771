"""How many tokens a message takes in a prompt."""

import json
from collections.abc import Iterable

from st_bridge.providers import Counter, Message, text_of

# DeepSeek puts one marker before a user's text and three around a reply. Joined neighbours take a blank line.
MARKER_TOKENS = {"assistant": 3, "tool": 8}
IMAGE_TOKENS = 1024  # the most that DeepSeek charges for one


def message_tokens(message: Message, counter: Counter) -> int:
    content = message.get("content")
    tokens = MARKER_TOKENS.get(message["role"], 1) + counter.count(text_of(content))
    if isinstance(content, list):
        tokens += IMAGE_TOKENS * sum(part.get("type") != "text" for part in content)
    if name := message.get("name"):
        tokens += counter.count(f"{name}: ")
    if calls := message.get("tool_calls"):
        tokens += counter.count(json.dumps(calls, ensure_ascii=False) + str(message.get("reasoning_content") or ""))
    return tokens


def prompt_tokens(messages: Iterable[Message], counter: Counter) -> int:
    return sum(message_tokens(message, counter) for message in messages)
