"""One story's summaries, as the prompt planner asks for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from st_bridge.memory.scenes import divide
from st_bridge.memory.story_so_far import Teller
from st_bridge.memory.summaries import Span, Summaries
from st_bridge.prose import fingerprint, shorten
from st_bridge.providers import Counter
from st_bridge.settings import Settings
from st_bridge.story import Line

USUAL_SCENE = 20  # messages; extracts still need scenes when scene calls are off
QUICKLY_TOLD = 200  # messages


class LongRetellingError(Exception):
    """The story so far has to be told anew, and is too long to do so in a hurry."""


@dataclass(frozen=True)
class StoryPast:
    story: Sequence[Line]
    summaries: Summaries
    settings: Settings
    counter: Counter
    # The player's own summaries, by `scene_name`. Cards are shared between branches, and these are not.
    reworded: Mapping[str, str] = field(default_factory=dict)
    in_a_hurry: bool = False  # on the event loop

    def scene_name(self, span: Span) -> str:
        """Unlike a digest of keys, it holds in another archive too."""
        lines = self.story[span.start : span.end]
        return f"{fingerprint(*(line.id + line.hash for line in lines))}:{lines[0].id}"

    def edition(self, end: int) -> str:
        """Changes whenever the player rewords a scene that starts before `end`."""
        ids = {line.id for line in self.story[:end]} if self.reworded else set()
        own = [name + text for name, text in self.reworded.items() if name.partition(":")[2] in ids]
        return fingerprint(*own) if own else ""

    def overview(self, end: int) -> Span | None:
        return self.summaries.overview(self.story, end, self.edition)

    def _cards(self, start: int, end: int) -> dict[int, Span]:
        spans = self.summaries.scenes(self.story, start, end)
        for at, span in spans.items() if self.reworded else ():
            if span.card and (text := self.reworded.get(self.scene_name(span))):
                card = span.card.model_copy(update={"headline": shorten(text, 160), "summary": text})
                spans[at] = replace(span, card=card)
        return spans

    def scenes(self, start: int, end: int, room: int, *, with_rest: bool) -> list[Span]:
        written = self._cards(start, end)
        spans, rest = divide(self.story, start, end, written, self.settings.scene_messages or USUAL_SCENE, room)
        return [*spans, rest] if rest and with_rest else spans

    def written_scenes(self, end: int) -> list[Span]:
        """The scenes before `end` that have a card, none inside another."""
        spans: list[Span] = []
        for _, span in sorted(self._cards(0, end).items()):
            if not spans or span.start >= spans[-1].end:
                spans.append(span)
        return spans

    def scene_ends(self, start: int, room: int) -> list[int]:
        return [span.end for span in self.scenes(start, len(self.story), room, with_rest=False)]

    def story_so_far(self, boundary: int, tokens: int, room: int, merged: int) -> tuple[str, int]:
        if self.in_a_hurry and boundary > QUICKLY_TOLD:
            raise LongRetellingError
        spans = self.scenes(0, boundary, room, with_rest=True)
        teller = Teller(self.story[:boundary], self.settings.plot_words, self.counter)
        most = self.settings.scene_cards
        merged = max(merged, spans[-most - 1].end) if len(spans) > most else merged
        first, cards = teller.cards_from(spans, tokens, merged)
        merged = spans[first - 1].end if first else 0
        return teller.tell(spans[:first], self.overview(merged), cards, tokens), merged
