"""What comes back from a provider, in one spelling."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    """The provider's own count. `hit_tokens` is None where it does not say; the whole prompt is then a miss."""

    hit_tokens: int | None
    miss_tokens: int
    output_tokens: int
    reasoning_tokens: int = 0
