"""One story's summaries, as the prompt planner asks for them."""

from collections.abc import Sequence
from dataclasses import dataclass

from st_bridge.memory.scenes import divide
from st_bridge.memory.story_so_far import Teller
from st_bridge.memory.summaries import Span, Summaries
from st_bridge.providers import Counter
from st_bridge.settings import Settings
from st_bridge.story import Line


@dataclass(frozen=True)
class StoryPast:
    story: Sequence[Line]
    summaries: Summaries
    settings: Settings
    counter: Counter

    def scenes(self, start: int, end: int, room: int, *, with_rest: bool) -> list[Span]:
        written = self.summaries.scenes(self.story, start, end)
        spans, rest = divide(self.story, start, end, written, self.settings.scene_messages, room)
        return [*spans, rest] if rest and with_rest else spans

    def scene_ends(self, start: int, room: int) -> list[int]:
        return [span.end for span in self.scenes(start, len(self.story), room, with_rest=False)]

    def story_so_far(self, boundary: int, tokens: int, room: int, merged: int) -> tuple[str, int]:
        spans = self.scenes(0, boundary, room, with_rest=True)
        teller = Teller(self.story[:boundary], self.settings.plot_words, self.counter)
        first, cards = teller.cards_from(spans, tokens, merged)
        merged = spans[first - 1].end if first else 0
        return teller.tell(spans[:first], self.summaries.overview(self.story, merged), cards, tokens), merged
