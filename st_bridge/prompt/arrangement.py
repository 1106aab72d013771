"""Writes out a placement as the blocks of each zone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

from st_bridge.i18n import tr
from st_bridge.prompt.lore import KeywordLore, keyword_lore
from st_bridge.prompt.placement import Placement
from st_bridge.prompt.units import Excerpt, excerpts, remainder
from st_bridge.turn import PromptBlock

FENCE = "<system_note>\n{}\n</system_note>"  # Without it, text from the head would read as the player's own.


@dataclass
class Arrangement:
    """Everything in a prompt but the chat's messages."""

    head: list[PromptBlock] = field(default_factory=list)
    keyword_lore: list[KeywordLore] = field(default_factory=list)
    cached: list[Excerpt] = field(default_factory=list)  # This is steady text for the log.
    leading: list[Excerpt] = field(default_factory=list)  # This opens a log that slides.
    # Text that keeps its place among the messages is filed under the id of the one that it stands before or after.
    before: defaultdict[str, list[PromptBlock]] = field(default_factory=lambda: defaultdict(list))
    after: defaultdict[str, list[PromptBlock]] = field(default_factory=lambda: defaultdict(list))
    deepest: int = 0  # So many messages follow the first such text.
    floating: list[Excerpt] = field(default_factory=list)  # This goes between the log and the player's line.
    opening: list[PromptBlock] = field(default_factory=list)  # This stood just before that line already.
    closing: list[PromptBlock] = field(default_factory=list)  # This is depth 0, post-history text and the prefill.

    def uncached(self) -> Iterator[PromptBlock]:
        """Give the blocks that are billed in full on every turn."""
        for blocks in (*self.before.values(), *self.after.values(), self.opening, self.closing):
            yield from blocks
        yield from (each.block for each in self.floating)

    def blocks(self) -> Iterator[PromptBlock]:
        yield from self.head
        yield from (each.block for each in self.keyword_lore)
        yield from (each.block for each in self.cached)
        yield from self.uncached()


def arrange(placement: Placement) -> Arrangement:
    sections, outline = placement.sections, placement.outline
    staying, moving = placement.lines_at("stays"), placement.lines_at("tail")
    arranged, kept = Arrangement(), set(staying)
    arranged.head = [
        block for at, region in sections.regions.items() if region == "head" for block in remainder(outline, at, kept)
    ]
    for entry, lines in groupby(placement.lines_at("lore"), outline.entry_of.__getitem__):
        is_from_a_depth = sections.regions[entry.block] == "depth"
        arranged.keyword_lore += [
            keyword_lore(each, is_from_a_depth=is_from_a_depth) for each in excerpts(outline, list(lines))
        ]
    # SillyTavern puts the highest order last, nearest to the reply.
    arranged.keyword_lore.sort(key=lambda each: each.lore.order)
    arranged.cached = list(excerpts(outline, placement.lines_at("cached")))
    arranged.floating = [
        *map(_fenced, excerpts(outline, [at for at in moving if at in placement.changing], join=True)),
        *excerpts(outline, [at for at in moving if at not in placement.changing]),
    ]
    below = [at for at in staying if sections.regions[outline.entry_of[at].block] != "head"]
    _keep_in_place(arranged, placement, excerpts(outline, below))
    return arranged


def explain(arranged: Arrangement) -> list[str]:
    moved = [tr("Moved {title} to just before the newest line.", title=each.block.title) for each in arranged.floating]
    text = (
        tr("Kept the steady part of {title} in the cache, near its depth.", title=each.block.title)
        for each in arranged.cached
    )
    moved += [tr("Moved {title} to just before the chat.", title=each.block.title) for each in arranged.leading]
    return [*moved, *text]


def _fenced(excerpt: Excerpt) -> Excerpt:
    if excerpt.is_wrapped:
        return excerpt
    return replace(excerpt, block=excerpt.block.with_text(FENCE.format(excerpt.block.text.strip())))


def _keep_in_place(arranged: Arrangement, placement: Placement, staying: Iterable[Excerpt]) -> None:
    sections, outline = placement.sections, placement.outline
    blocks = {each.entry.block: each.block for each in staying}
    last_depth, is_after_reply = -1, False
    for at, region in sections.regions.items():
        has_lines = any(entry.lines for entry in outline.entries.get(at, ()))
        block = blocks.get(at) if has_lines or region != "closing" else outline.blocks[at]
        if block is None or region == "head":
            continue
        depth = sections.depths[at]
        previous = sections.ids[-depth - 1] if depth < len(sections.ids) else ""
        if depth != last_depth:
            last_depth, is_after_reply = (
                depth,
                previous in sections.history and sections.history[previous][-1].role == "assistant",
            )
        # The model's words that directly follow one of its replies are read as the end of that reply.
        is_after_reply &= block.role == "assistant"
        if region == "closing":
            arranged.closing.append(block)
        elif is_after_reply:
            arranged.after[previous].append(block)
            arranged.deepest = max(arranged.deepest, depth + 1)
        elif depth <= sections.tail_depth:
            arranged.opening.append(block)
        else:
            arranged.before[sections.ids[-depth]].append(block)
            arranged.deepest = max(arranged.deepest, depth)
