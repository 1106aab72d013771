"""What comes back from a provider, in one spelling."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol


@dataclass(frozen=True)
class Usage:
    """The provider's own count. `hit_tokens` is None where it does not say; the whole prompt is then a miss."""

    hit_tokens: int | None
    miss_tokens: int
    output_tokens: int
    reasoning_tokens: int = 0


def read_usage(usage: Any) -> Usage | None:
    if not isinstance(usage, Mapping) or not isinstance(usage.get("prompt_tokens"), int):
        return None
    hits = usage.get("prompt_cache_hit_tokens")
    if hits is None:
        hits = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return Usage(
        hit_tokens=hits,
        miss_tokens=usage["prompt_tokens"] - (hits or 0),
        output_tokens=usage.get("completion_tokens") or 0,
        reasoning_tokens=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0,
    )


@dataclass
class Chunk:
    """One event of a stream, or a whole unstreamed response. `data` is relayed as the provider wrote it, so that
    fields we know nothing of (log probabilities, further choices) still reach the client."""

    data: dict[str, Any]
    ends_reply: bool = False  # the reply was cut here, at the player's limit; only the usage is still to come

    @property
    def choice(self) -> dict[str, Any]:
        choices = self.data.get("choices") or ()
        return next((each for each in choices if isinstance(each, dict) and not each.get("index")), {})

    @property
    def message(self) -> dict[str, Any]:
        return self.choice.get("delta") or self.choice.get("message") or {}

    @property
    def content(self) -> str:
        return _text(self.message.get("content"))

    @property
    def reasoning(self) -> str:
        return _text(self.message.get("reasoning_content") or self.message.get("reasoning"))


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""


@dataclass
class Reply:
    """What a call has brought so far."""

    model: str = ""
    finish_reason: str | None = None
    usage: Usage | None = None
    calls_tools: bool = False
    first_token_ms: int | None = None
    _content: list[str] = field(default_factory=list)
    _reasoning: list[str] = field(default_factory=list)

    @property
    def content(self) -> str:
        return "".join(self._content)

    @property
    def reasoning(self) -> str:
        return "".join(self._reasoning)

    def add(self, chunk: Chunk) -> None:
        self._content.append(chunk.content)
        self._reasoning.append(chunk.reasoning)
        self.model = _text(chunk.data.get("model")) or self.model
        self.finish_reason = chunk.choice.get("finish_reason") or self.finish_reason
        # Some hosts send the usage twice: the last one counts, and they are never added.
        self.usage = read_usage(chunk.data.get("usage")) or self.usage
        self.calls_tools = self.calls_tools or bool(chunk.message.get("tool_calls"))


class Counter(Protocol):
    def count(self, text: str) -> int: ...

    def clip(self, text: str, tokens: int) -> str: ...


class ReplyLimit:
    """Ends a reply at the player's limit. The provider cannot, once `max_tokens` has been raised for thinking."""

    def __init__(self, tokens: int, counter: Counter) -> None:
        self._tokens = tokens
        self._counter = counter
        self._text = ""
        self._at_most = 0
        self.reached = False
        self.overrun = 0

    def apply(self, chunk: Chunk) -> None:
        content = chunk.content
        if self.reached:
            self.overrun += self._counter.count(content)
            chunk.message["content"] = ""
        elif content:
            # Pieces count for at least as much as their sum, so the whole is only counted near the limit.
            self._at_most += self._counter.count(content)
            if self._at_most > self._tokens:
                self._at_most = self._counter.count(self._text + content)
            if self._at_most > self._tokens:
                chunk.message["content"] = self._counter.clip(self._text + content, self._tokens)[len(self._text) :]
                self.reached = chunk.ends_reply = True
            self._text += content
        if self.reached and chunk.choice.get("finish_reason") == "stop":
            chunk.choice["finish_reason"] = "length"
