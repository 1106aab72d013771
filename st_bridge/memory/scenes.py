"""Divides a story into scenes. Pure."""

from collections.abc import Mapping, Sequence

from st_bridge.memory.summaries import Span
from st_bridge.prose import rough_tokens
from st_bridge.story import Line

SCENES_IN_A_LOG = 4  # at least, so that a chapter can turn at the end of one
FEWEST_TOKENS = 1_000


def divide(
    story: Sequence[Line], start: int, end: int, written: Mapping[int, Span], messages: int, room: int
) -> tuple[list[Span], Span | None]:
    """The whole scenes of a range, and what is left over at its end. Scenes that have a card keep their bounds."""
    most_tokens = max(room // SCENES_IN_A_LOG, FEWEST_TOKENS)
    spans: list[Span] = []
    while start < end:
        if start in written:
            spans.append(written[start])
        else:
            at, tokens = start, 0
            while True:
                tokens += rough_tokens(story[at].text)
                at += 1
                is_full = at - start >= messages or tokens >= most_tokens
                # A scene ends on a reply, which is also where the provider's cache has a unit's end.
                if at in written or (is_full and story[at - 1].role != "user") or at - start >= 2 * messages:
                    break
                if at == end:
                    return spans, Span(start, end)
            spans.append(Span(start, at))
        start = spans[-1].end
    return spans, None
