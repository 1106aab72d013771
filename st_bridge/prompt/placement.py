"""Decides where each unit of a preset, card or lorebook goes: it stays, moves to the tail, or is cached in the log."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from st_bridge.i18n import tr
from st_bridge.prompt.changes import Changes
from st_bridge.prompt.entries import Entry
from st_bridge.prompt.layout import LineState, SpeakerLayout
from st_bridge.prompt.outline import Unit
from st_bridge.prompt.plan import EntryPlace, Place, Reasons, listed
from st_bridge.prompt.repeats import find_repeats
from st_bridge.prompt.sections import Sections
from st_bridge.prompt.squash_markers import PLACEHOLDER, holds_marker
from st_bridge.prompt.units import UnitFinder
from st_bridge.settings import Settings
from st_bridge.text import rough_tokens
from st_bridge.turn import Sources

# These extensions write near the top of the prompt, and rewrite it every few turns.
CHANGING_EXTENSIONS = ("summary", "vectorsMemory", "vectorsDataBank", "smartContext")
# Each move of cached text has the messages since the last one read again, so caching less than this saves nothing.
MIN_CACHED_TOKENS = 1_000
MIN_CACHED_AT_ONE_DEPTH = 300  # A short note is there to be near the reply, and costs little.
_UNRENDERED = re.compile(r"<%|\{\{")  # These open a template or a macro that another extension has yet to fill in.


class Placement:
    """`places` has one for each line of the outline. With `may_settle`, text that has calmed down is cached again.

    `is_squashed` says that a script will join the messages. It may move text by its depth, so none is cached in the
    log, and templates are filled in only afterwards, so they count as changing.
    """

    def __init__(
        self,
        sections: Sections,
        layout: SpeakerLayout,
        sources: Sources,
        settings: Settings,
        *,
        may_settle: bool,
        is_squashed: bool = False,
    ) -> None:
        self.sections, self.outline, self.reasons = sections, sections.outline, Reasons()
        self.places: list[Place] = ["stays"] * len(self.outline.lines)
        self.changing: set[int] = set()  # These lines have left the head because they keep changing.
        self.steady_closing: list[int] = []  # The player could have these lines cached.
        self.cacheable_lore: dict[str, int] = {}  # The same goes for these entries. Each id has its tokens.
        self._layout, self._sources, self._settings = layout, sources, settings
        self._is_squashed = is_squashed
        self._finder = UnitFinder(self.outline, knows_entries=bool(sources.version))
        self._entries = [entry for entries in self.outline.entries.values() for entry in entries if entry.lines]
        self._absent: set[int] = set()  # These lines are not compared from turn to turn.
        if settings.no_repeats:
            for entry in find_repeats(sections, self.reasons):
                self.put(entry.lines, "left_out")
        self._place_head()
        self._place_depths(may_settle=may_settle)
        for start, end in self.outline.pairs.items():
            self.places[end] = self.places[start]  # The two halves of a wrapper never part.

    def put(self, lines: Iterable[int], place: Place) -> None:
        for at in lines:
            self.places[at] = place
            self._absent.add(at)

    def lines_at(self, place: Place) -> list[int]:
        return [at for at, each in enumerate(self.places) if each == place]

    def report(self) -> list[EntryPlace]:
        """Tell where each entry went, for the inspector."""
        return [
            EntryPlace(
                entry.id,
                entry.title,
                entry.text,
                tuple(dict.fromkeys(self.places[entry.lines.start : entry.lines.stop])),
                self._choices(entry),
            )
            for entry in self._entries
        ]

    def _choices(self, entry: Entry) -> tuple[str, ...]:
        region = self.sections.regions[entry.block]
        if not (self.may_move(entry) and self.outline.is_balanced(entry.lines)):
            return ()
        if region == "closing":
            return ("stay", "cache")
        return ("stay", "move", "cache") if region == "depth" or entry.is_keyword_lore else ("stay", "move")

    def _choice(self, entry: Entry) -> Literal["stay", "move", "cache"] | None:
        return self._settings.placements.get(entry.id)

    def may_move(self, entry: Entry) -> bool:
        """The model's own words keep their place, and so do the markers around the chat and a heading over others."""
        outline = self.outline
        is_heading = not entry.is_keyword_lore and all(outline.lines[at].heading for at in entry.lines)
        is_marker = all(at in outline.fixed_lines for at in entry.lines)
        return not (outline.blocks[entry.block].role == "assistant" or is_marker or is_heading)

    def _changes(self, lines: Sequence[int], before: Sequence[LineState]) -> Changes:
        is_edited, turn = self._sources.version != self._layout.version, self._layout.turns + 1
        return Changes(self.outline, lines, before, turn, is_edited=is_edited, knows_edits=bool(self._sources.version))

    def _place_head(self) -> None:
        """Take keyword lore and whatever keeps changing out of the head."""
        outline = self.outline
        for entry in self._entries:
            choice, is_here = self._choice(entry), entry.lines.start not in self._absent
            if self.sections.regions[entry.block] != "head" or not is_here or choice == "stay":
                continue
            is_moved = choice == "move" or (outline.blocks[entry.block].label in CHANGING_EXTENSIONS and not choice)
            is_template = self._is_squashed and self._is_movable_template(entry)
            is_moved |= is_template
            if (is_moved or entry.is_keyword_lore) and self.may_move(entry) and outline.is_balanced(entry.lines):
                self.put(entry.lines, "tail" if is_moved else "lore")
                self.changing.update(entry.lines if choice == "move" or is_template else ())
        lines = [at for at in self.sections.lines_in("head") if at not in self._absent]
        changes = self._changes(lines, self._layout.head_lines)
        self.reasons.restless += self._titles(changes.changed)
        units = changes.changing_in_head(self._finder, self._absent, self._prompt_tokens)
        self.head_lines = changes.states(units)
        moved = [at for unit in units if self._may_leave_head(unit) for at in unit.lines if at not in self._absent]
        if len(moved) == len(lines) and not self._sources.version:
            moved = []  # A gateway client's whole system prompt would be sent as the player's words.
        self.reasons.unmovable += self._titles({at for unit in units for at in unit.lines} - self._absent - {*moved})
        self.put(moved, "tail")
        self.changing.update(moved)
        self.is_head_changed = not self.changing.issuperset(changes.changed)
        if moved:
            text = tr(
                "Some lines of {names} keep changing by themselves, so they are now sent near the end of the prompt.",
                names=listed(self._titles(moved)),
            )
            self.reasons.tell("moved_lines", text)

    def _is_movable_template(self, entry: Entry) -> bool:
        is_pointing = any(self.outline.lines[at].points_at_neighbour for at in entry.lines)
        return bool(_UNRENDERED.search(entry.text)) and not (is_pointing or PLACEHOLDER in entry.text)

    def _prompt_tokens(self) -> int:
        return sum(rough_tokens(block.text) for block in self.outline.blocks)

    def _may_leave_head(self, unit: Unit) -> bool:
        lines = [at for at in unit.lines if at not in self._absent]
        entries = dict.fromkeys(self.outline.entry_of[at] for at in lines)
        is_pointing = any(self.outline.lines[at].points_at_neighbour for at in lines)
        is_held = any(self._choice(entry) in ("stay", "cache") for entry in entries)
        return not (is_pointing or is_held) and any(map(self.may_move, entries))

    def _place_depths(self, *, may_settle: bool) -> None:
        """Cache the large steady text among and after the messages, and move the rest of the former to the tail."""
        outline, sections = self.outline, self.sections
        lines = [at for at in sections.lines_in("depth", "closing") if at not in self._absent]
        pinned = self._pinned(lines)
        pinned |= self._held_by_marker(lines, pinned) if self._is_squashed else set()
        for at in lines:
            if outline.gaps[at] > sections.tail_depth and sections.regions[outline.entry_of[at].block] == "depth":
                self.places[at] = "stays" if at in pinned else "tail"
        self._place_depth_lore(pinned)
        lines = [at for at in lines if at not in self._absent]
        passing = {at for at in lines if self._is_squashed or self._is_passing(outline.entry_of[at])}
        followed = [at for at in lines if at not in passing]
        changes = self._changes(followed, self._layout.depth_lines)
        units = changes.changing_at_depth(self._finder, self._absent | passing, may_settle=may_settle)
        self.depth_lines = changes.states(units)
        changing = {at for unit in units for at in unit.lines}

        steady: defaultdict[int, list[int]] = defaultdict(list)
        for at in followed:
            entry = outline.entry_of[at]
            is_closing = sections.regions[entry.block] == "closing"
            if at in pinned or (at in changing and self._choice(entry) != "cache"):
                continue
            if self._choice(entry) == "cache" or (is_closing and self._settings.cache_post_history):
                self.places[at] = "cached"
            elif is_closing:
                self.steady_closing.append(at)
            else:
                steady[outline.gaps[at]].append(at)
        large = [at for each in steady.values() if self.tokens(each) >= MIN_CACHED_AT_ONE_DEPTH for at in each]
        if self.tokens(large) + self.tokens(self.lines_at("cached")) >= MIN_CACHED_TOKENS:
            self.put(large, "cached")

    def _place_depth_lore(self, pinned: set[int]) -> None:
        """Log plain keyword lore from among the messages, if the player wants that.

        It is their choice because such an entry may be an instruction, which must end when its keyword has passed.
        """
        for entry in [] if self._is_squashed else self._entries:
            lore, is_among = entry.lore, self.sections.regions[entry.block] == "depth"
            if not (lore and is_among and lore.is_plain) or lore.constant:
                continue
            is_free = entry.lines.start not in self._absent and pinned.isdisjoint(entry.lines)
            if not (is_free and self.outline.is_balanced(entry.lines)):
                continue
            if self._settings.cache_depth_lore and self._choice(entry) in (None, "cache"):
                self.put(entry.lines, "lore")
            elif not self._choice(entry):
                self.cacheable_lore[lore.id] = self.outline.tokens(entry.lines)

    def _pinned(self, lines: Sequence[int]) -> set[int]:
        """Give the lines whose meaning depends on the message beside them."""
        outline = self.outline
        pointing = [at for at in lines if outline.lines[at].points_at_neighbour]
        pinned = {at for unit in self._finder.around(pointing, self._absent) for at in unit.lines}
        for entry in dict.fromkeys(outline.entry_of[at] for at in lines):
            if self._choice(entry) == "stay" or outline.blocks[entry.block].role == "assistant":
                pinned.update(entry.lines)
            elif self._choice(entry):
                pinned.difference_update(entry.lines)
        # A prompt that ended on the model's last reply would have it continued, so something must stay after that.
        if not self.sections.newest and len(self.sections.regions) == len(outline.entries):
            pinned.update(self.sections.lines_in("closing"))
        return pinned | outline.fixed_lines

    def _held_by_marker(self, lines: Sequence[int], pinned: set[int]) -> set[int]:
        """Give the lines down to a script's marker, if moving it would take it past system text that must stay."""
        outline, tail_depth = self.outline, self.sections.tail_depth
        among = [at for at in lines if outline.gaps[at] > tail_depth]
        marker = next((at for at in among if holds_marker(outline.lines[at].text)), None)
        staying = [at for at in among if at in pinned and outline.blocks[outline.entry_of[at].block].role == "system"]
        return (
            {at for at in among if at <= marker} if marker is not None and staying and staying[-1] > marker else set()
        )

    def _is_passing(self, entry: Entry) -> bool:
        """Whether an entry at a depth is known to come and go, or is too small to be worth caching."""
        if choice := self._choice(entry):
            return choice == "move"
        is_note = entry.injection is not None and self.outline.tokens(entry.lines) < MIN_CACHED_AT_ONE_DEPTH
        return entry.is_keyword_lore or is_note

    def tokens(self, lines: Iterable[int]) -> int:
        return sum(self.outline.lines[at].tokens for at in lines)

    def _titles(self, lines: Iterable[int]) -> list[str]:
        return list(dict.fromkeys(self.outline.entry_of[at].title for at in sorted(lines)))
