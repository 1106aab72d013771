"""What a test tells the sandbox to do next."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import ConfigDict, NonNegativeFloat, NonNegativeInt, PositiveInt
from pydantic.dataclasses import dataclass

_NO_OTHER_FIELDS = ConfigDict(extra="forbid")


@dataclass(frozen=True, config=_NO_OTHER_FIELDS)
class Script:
    """A reply. The request's `max_tokens` and `stop` still apply, and `reasoning` is sent only if it thinks.

    A tool call is written as in a response, or just as `{"name": ..., "arguments": ...}`.
    """

    content: str = ""
    reasoning: str = ""
    tool_calls: Sequence[dict[str, Any]] = ()
    finish_reason: str | None = None
    chunk_delay: NonNegativeFloat | None = None


@dataclass(frozen=True, config=_NO_OTHER_FIELDS)
class Fault:
    """A failure for the next `times` valid requests.

    | Kind | What happens |
    |---|---|
    | `status` | DeepSeek's error body for `status`, 503 by default |
    | `html` | a proxy's error page with `status`, 502 by default |
    | `cut` | the connection drops in mid-stream or mid-body |
    | `silence` | the connection stays open and says no more |
    | `keep_alive` | comments or blank lines for `seconds`, then the reply |
    | `finish` | the reply ends early with `insufficient_system_resource` |
    | `no_usage` | the reply is billed but carries no usage |
    | `empty` | a reply with no text |
    | `all_thought` | only reasoning, ending with `length` |

    `after` is the number of text chunks before `cut`, `finish` (half the reply by default) or `silence` (none).
    The first two kinds run nothing, so they leave the next script in its queue and are not billed.
    """

    kind: Literal["status", "html", "cut", "silence", "keep_alive", "finish", "no_usage", "empty", "all_thought"]
    status: PositiveInt | None = None
    after: NonNegativeInt | None = None
    times: PositiveInt = 1
    seconds: NonNegativeFloat = 0.3
