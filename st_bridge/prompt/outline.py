"""Finds the structure of all in a prompt but the chat: which line stands in which wrapper, under which heading."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

from st_bridge.prompt.entries import Entry, EntryFinder, lines_of
from st_bridge.prompt.layout import Wrapper
from st_bridge.prompt.markers import DECORATED, KEY, MARKDOWN, Line, pair_markers
from st_bridge.turn import PromptBlock

MAX_NESTING = 40  # What lies deeper is read as one paragraph.
PARAGRAPH_TOKENS = 40  # Many authors leave no blank line between paragraphs, so a line this long starts one.
INTRODUCTION_TOKENS = 40
NEW_CHAT = "newMainChat"  # This label is on "[Start a new Chat]", which heads the chat and no text before it.
LEAD_IN_TOKENS = 5  # A shorter line that ends an entry in a colon is an empty field, and no lead-in to the next entry.


class Heading(NamedTuple):
    level: int
    text: str
    line: int
    last_block: int  # It stands over later entries up to the end of this block.


@dataclass(eq=False)
class Unit:
    """A stretch of lines that its author wrote as one thing."""

    kind: Literal["prompt", "element", "entry", "section", "paragraph", "line"]
    lines: range
    parent: "Unit | None" = field(default=None, repr=False)
    wrapper: Wrapper = field(default_factory=Wrapper)  # A section has only an opening, which is its heading.
    children: "list[Unit]" = field(default_factory=list)
    headings: Sequence[Heading] = ()  # These stand over it, in entries before it.
    holds_chat: bool = False  # Its markers lie on either side of a message of the chat, so they never move.
    is_in_entry: bool = False

    def path(self) -> "list[Unit]":
        """Give the units around it, outermost first, and then itself."""
        return [*self.parent.path(), self] if self.parent else []


class Outline:
    """`gaps` has, for the index of each block that is no message of the chat, how many messages follow it."""

    def __init__(self, blocks: Sequence[PromptBlock], gaps: Mapping[int, int], finder: EntryFinder) -> None:
        self.blocks = blocks
        self.lines: list[Line] = []
        self.entry_of: list[Entry] = []  # There is one for each line.
        self.entries: dict[int, list[Entry]] = {}  # These are by their block's index.
        self.frames: dict[int, Wrapper] = {}  # These are the lore formats around each block's entries.
        for index in gaps:
            self.frames[index], self.entries[index] = finder.split(blocks[index], index)
            for entry in self.entries[index]:
                lines = lines_of(entry, blocks[index])
                entry.lines = range(len(self.lines), len(self.lines) + len(lines))
                self.lines += lines
                self.entry_of += [entry] * len(lines)
        self.gaps = [gaps[entry.block] for entry in self.entry_of]
        self.pairs = pair_markers(self.lines, self.gaps)
        for start in self.pairs:  # "[Rules]" is a heading only if no "[/Rules]" follows.
            self.lines[start] = self.lines[start]._replace(heading=0)
        self._other_half = self.pairs | {end: start for start, end in self.pairs.items()}
        self._totals = [0, *accumulate(line.tokens for line in self.lines)]
        # These wrap messages of the chat. The model's own words stay where they are, and so do the markers around them.
        replies = [0, *accumulate(blocks[entry.block].role == "assistant" for entry in self.entry_of)]
        self.fixed = {
            start: end
            for start, end in sorted(self.pairs.items())
            if self.gaps[start] != self.gaps[end] or 0 < replies[end + 1] - replies[start] <= end - start
        }
        self.fixed_lines = {*self.fixed, *self.fixed.values()}

    def tokens(self, lines: range) -> int:
        return self._totals[lines.stop] - self._totals[lines.start]

    def is_balanced(self, lines: range) -> bool:
        """Whether these lines close each wrapper that they open, and no other."""
        return all(self._other_half.get(at, at) in lines for at in lines)

    def wrapper_at(self, start: int) -> Wrapper:
        opening, closing = self.lines[start].marker, self.lines[self.pairs[start]].marker
        assert opening and closing
        return Wrapper(opening.text, closing.text)

    def fixed_around(self, line: int) -> tuple[Wrapper, ...]:
        """Give the wrappers around the chat that are open just before a line."""
        return tuple(self.wrapper_at(start) for start, end in self.fixed.items() if start < line <= end)

    @cached_property
    def root(self) -> Unit:
        root = Unit("prompt", range(len(self.lines)), holds_chat=True)
        self._read_entries(root, root.lines, 0)
        return root

    @cached_property
    def unit_of(self) -> list[Unit]:
        """The innermost unit of each line."""
        found = [self.root] * len(self.lines)
        for unit in self.walk(self.root):
            found[unit.lines.start : unit.lines.stop] = [unit] * len(unit.lines)
        return found

    def walk(self, unit: Unit) -> Iterator[Unit]:
        yield unit
        for child in unit.children:
            yield from self.walk(child)

    def _read_entries(self, parent: Unit, lines: range, depth: int) -> None:
        """Read a stretch of entries, and of wrappers that open in one entry and close in another."""
        at, carried = lines.start, list[Heading]()
        while at < lines.stop:
            entry, first = self.entry_of[at], self.lines[at]
            over = [each for each in carried if each.last_block >= entry.block and first.text.strip() != "---"]
            over = [each for each in over if not 0 < first.heading <= min(each.level, DECORATED)]
            # Keyword lore comes and goes, so it ends no heading for the entries after it.
            carried = carried if entry.is_keyword_lore else over
            if self.pairs.get(at, at) not in entry.lines and depth < MAX_NESTING:
                unit = self._add_element(parent, at)
                self._read_entries(unit, unit.lines[1:-1], depth + 1)
            else:
                rest = range(at + 1, min(entry.lines.stop, lines.stop))
                end = next((each for each in rest if self.pairs.get(each, each) not in entry.lines), rest.stop)
                parent.children.append(unit := Unit("entry", range(at, end), parent, is_in_entry=True))
                self._read_text(unit, unit.lines, depth + 1)
            unit.headings, at = over, unit.lines.stop
            if unit.kind == "entry" and not entry.is_keyword_lore and self.blocks[entry.block].label != NEW_CHAT:
                for heading in self._open_headings(unit):
                    carried = [*(each for each in carried if each.level < heading.level), heading]

    def _open_headings(self, entry: Unit) -> Iterator[Heading]:
        """Give the headings that an entry leaves open. One with no text of its own yet is meant for the next block."""
        unit, last, block = entry, entry.lines.stop - 1, self.entry_of[entry.lines.start].block
        is_waiting = self.lines[last].heading and last not in self._other_half
        if self.lines[last].heading == KEY and len(entry.lines) > 1 and self.lines[last].tokens < LEAD_IN_TOKENS:
            is_waiting = False
        follows = last + 1 < len(self.lines) and self.gaps[last + 1] == self.gaps[last]
        while follows and unit.children and (unit := unit.children[-1]).kind == "section":
            level = self.lines[unit.lines.start].heading
            # A heading with only a line or two of its own introduces the lore after it, as in "None of these is true."
            introduces = self.tokens(unit.lines) <= INTRODUCTION_TOKENS and self.entry_of[last + 1].lore is not None
            introduces &= not self.lines[unit.lines.start].indent  # Lore is no part of a nested key.
            if level and (is_waiting or introduces or level <= MARKDOWN):
                last_block = self.entry_of[last + 1].block if is_waiting or introduces else block
                yield Heading(level, unit.wrapper.opening, unit.lines.start, last_block)

    def _add_element(self, parent: Unit, start: int) -> Unit:
        lines = range(start, self.pairs[start] + 1)
        unit = Unit("element", lines, parent, self.wrapper_at(start), holds_chat=start in self.fixed)
        unit.is_in_entry = parent.is_in_entry
        parent.children.append(unit)
        return unit

    def _read_text(self, parent: Unit, lines: range, depth: int) -> None:
        """Read the elements, headed sections and paragraphs within one entry."""
        at = lines.start
        while at < lines.stop and depth < MAX_NESTING:
            if at in self.pairs:
                unit = self._add_element(parent, at)
                self._read_text(unit, unit.lines[1:-1], depth + 1)
            elif self._is_heading(at, lines.stop):
                heading = Wrapper(self.lines[at].text.rpartition("\n")[2].rstrip(), "")
                unit = Unit("section", range(at, self._section_end(at, lines.stop)), parent, heading, is_in_entry=True)
                parent.children.append(unit)
                self._read_text(unit, unit.lines[1:], depth + 1)
            else:
                unit = Unit("paragraph", range(at, self._paragraph_end(at, lines.stop)), parent, is_in_entry=True)
                parent.children.append(unit)
            at = unit.lines.stop

    def _is_heading(self, at: int, stop: int) -> bool:
        line = self.lines[at]
        is_parent = at + 1 < stop and self.lines[at + 1].indent > line.indent and line.tokens < PARAGRAPH_TOKENS
        return bool(line.heading) or (is_parent and not line.marker and not self.continues(at))

    def continues(self, at: int) -> bool:
        """Whether no line break parts a line from the one before, as between two sentences of a long paragraph."""
        return at < len(self.lines) and self.lines[at].is_continuation and at != self.entry_of[at].lines.start

    def _section_end(self, start: int, stop: int) -> int:
        heading, at = self.lines[start], start + 1
        if at == stop:
            return at
        first = self.lines[at]

        def ends_it(line: Line) -> bool:
            if 0 < heading.heading <= DECORATED:
                return 0 < line.heading <= heading.heading
            if first.indent > heading.indent:
                return line.indent <= heading.indent
            if line.indent < heading.indent or 0 < line.heading <= DECORATED:
                return True
            # With no indentation to go by, a key holds what follows it up to the next key or blank line.
            is_next_key = line.heading == KEY and line.indent == heading.indent and first.heading != KEY
            return is_next_key or (line.follows_blank and not first.follows_blank)

        while at < stop and (self.continues(at) or not ends_it(self.lines[at])):
            at = self.pairs.get(at, at) + 1
        return at

    def _paragraph_end(self, start: int, stop: int) -> int:
        is_list = self.lines[start].is_list_item
        for at in range(start + 1, stop):
            line = self.lines[at]
            if at in self.pairs or self._is_heading(at, stop):
                return at
            if not self.continues(at) and not (is_list and line.is_list_item):
                is_long = line.tokens >= PARAGRAPH_TOKENS or (at + 1 < stop and self.continues(at + 1))
                if line.follows_blank or (is_long and self.lines[at - 1].ends_sentence and not line.is_list_item):
                    return at
                is_list = is_list or line.is_list_item
        return stop
