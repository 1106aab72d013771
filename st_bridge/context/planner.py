"""Lays a turn out in four zones, in order of how often they change: head, story so far, log and tail.

Within a chapter each prompt starts with the one before it, up to that one's tail, so the provider's cache hits.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from st_bridge.context import budget, chapters, drift, lore
from st_bridge.context.layout import Chapter, Layout, View
from st_bridge.context.log import Entry, log_entry
from st_bridge.context.plan import Piece, Plan, Reasons, pieces_of, tokens_of
from st_bridge.context.repeats import drop_repeats
from st_bridge.context.sections import Sections, split
from st_bridge.context.sizes import prompt_tokens
from st_bridge.providers import Counter
from st_bridge.settings import Settings
from st_bridge.story import Line
from st_bridge.turn import Block, Turn

# The provider's own opening and closing markers, its thinking header, and its preamble to any tools.
FRAME_TOKENS, TOOL_FRAME_TOKENS = 96, 320
MOST_VIEWS = 40


@dataclass(frozen=True)
class Given:
    """Everything that a plan is made from."""

    turn: Turn
    story: Sequence[Line]
    layout: Layout
    settings: Settings
    past: chapters.Past
    counter: Counter


def plan_prompt(given: Given) -> Plan:
    """A prompt whose messages cannot all be placed in the story passes through as it came."""
    turn = given.turn
    wanted = {block.message_id for block in turn.blocks if block.part == "history"}
    positions: dict[str, int] = {}
    for at in reversed(range(len(given.story))):
        if len(positions) == len(wanted):
            break
        if given.story[at].id in wanted:
            positions[given.story[at].id] = at
    if not (turn.labelled and given.settings.rearrange and wanted) or len(positions) < len(wanted):
        return _pass_through(given)
    return _Planner(given, positions).plan()


def _overhead(given: Given) -> int:
    tools = given.turn.call.options.get("tools")
    return FRAME_TOKENS + (TOOL_FRAME_TOKENS + given.counter.count(json.dumps(tools)) if tools else 0)


def _pass_through(given: Given) -> Plan:
    turn, reasons, layout = given.turn, Reasons(), given.layout
    reasons.changes.append("The prompt was sent as it came.")
    if turn.sources.version:  # SillyTavern built it, so it had labels at first
        layout = layout.model_copy(update={"unlabelled": not turn.labelled})
        if not turn.labelled and given.settings.rearrange:
            reasons.tell(
                "unlabelled",
                "A script merges this chat's messages into one, so the prompt is sent as it comes and saves nothing."
                " Turn that script off (NoAss, or another that squashes messages) to get the savings.",
            )
    # As a head, so that no role is changed.
    *start, last = pieces_of(turn.blocks, "head", given.counter)
    return Plan([*start, replace(last, zone="tail")], layout, reasons, overhead=_overhead(given))


class _Planner:
    """The steps of one plan, and what they hand each other."""

    def __init__(self, given: Given, positions: dict[str, int]) -> None:
        self.given, self.turn, self.story, self.counter = given, given.turn, given.story, given.counter
        self.reasons = Reasons()
        self.sections: Sections = split(self.turn.blocks, self.turn.sources.injections, self.reasons)
        in_tail = [block.message_id for block in (*self.sections.line, *self.sections.closing) if block.message_id]
        continued = bool(in_tail) and self.story[-1].id in in_tail
        self.end = min((positions[each] for each in in_tail if each in positions), default=len(self.story) - continued)
        self.chapters = chapters.standing(given.layout.chapters, self.story)
        while self.chapters and self.chapters[-1].boundary > self.end:
            self.chapters = chapters.standing(self.chapters[:-1], self.story)
        self.chapter = self.chapters[-1] if self.chapters else Chapter()
        self.view = given.layout.views.get(self.turn.card, View())
        if self.view.chapter != self.chapter.last_id:
            self._start_view_afresh()
        elif self.view.version != self.turn.sources.version:  # the player's own edit takes effect at once
            self.view = self.view.model_copy(update={"sent": {}})
        self.event: Literal["", "turned", "rebuilt"] = ""

    def plan(self) -> Plan:
        self._steady_the_head()
        self._set_budget()
        self._read_log()
        if self.chapter.text is None:
            self._rebuild_story_so_far()
        pieces = self._assemble()
        if self.start > self.chapter.boundary or tokens_of(pieces) + _overhead(self.given) > self.budget:
            self._turn_chapter()
            pieces = self._assemble()
        plan = Plan(
            pieces,
            self._layout(),
            self.reasons,
            self.budget,
            self.room,
            self.chapter,
            self.event,
            _overhead(self.given),
        )
        self._explain(plan)
        return plan

    def _start_view_afresh(self) -> None:
        head = drift.settle(self.view.head, self.view.turns)
        self.view = self.view.model_copy(update={"head": head, "lore": (), "sent": {}})

    def _steady_the_head(self) -> None:
        sections, sources = self.sections, self.turn.sources
        self.lifted = lore.lift(sections, sources)
        if self.given.settings.no_repeats:
            self.lifted = drop_repeats(sections, self.lifted, sources, self.reasons)
        steadied = drift.steady(sections.head, self.view, sources.version, self.reasons)
        sections.head, sections.floating = steadied.head, [*steadied.floating, *sections.floating]
        self.view = self.view.model_copy(update={"head": steadied.lines})

    def _size(self, *groups: Sequence[Block]) -> int:
        return prompt_tokens((block.message for blocks in groups for block in blocks), self.counter)

    def _fixed(self) -> int:
        """Everything but the story itself."""
        sections, lifted = self.sections, [each.block for each in self.lifted]
        return self._size(sections.head, lifted, sections.floating, sections.closing) + _overhead(self.given)

    def _set_budget(self) -> None:
        turn, settings = self.turn, self.given.settings
        base = budget.base_budget(settings, turn.context_limit, turn.call.endpoint.profile.context_tokens)
        history = list(self.sections.history.values())
        line, fixed = self._size(self.sections.line), self._fixed()
        self.budget = base.tokens
        if not base.firm:
            grown = budget.grown_budget(base.tokens, fixed, line + self._size(*history[-1:]), self.view.grown_budget)
            self.view = self.view.model_copy(update={"grown_budget": grown})
            if grown:
                self.budget = grown
                text = f"The card and preset leave too little of {base.tokens:,} tokens for the chat, so its budget is {grown:,}."  # noqa: E501
                self.reasons.tell("budget_grew", text)
        elif turn.sources.lore and (self.chapters or fixed + line + self._size(*history) > self.budget):
            over = fixed - self.budget * (100 - settings.shares.recent) // 100
            self.lifted = budget.shed_lore(self.sections, self.lifted, turn.sources, over, self.counter, self.reasons)
        free = self.budget - self._fixed() - line
        self.summary_tokens = budget.summary_tokens(settings.shares, self.budget, free)
        self.room = max(free - self.summary_tokens, 0)

    def _read_log(self) -> None:
        """From the newest message back, and no further than could fit: an old chat holds thousands."""
        self.entries: list[Entry] = []
        self.start, size = self.end, 0
        oldest = self.turn.sources.window_from
        while self.start > self.chapter.boundary and size <= self.budget:
            if self.start < len(self.story) and self.story[self.start].id == oldest:
                break
            self.start -= 1
            depth = len(self.story) - 1 - self.start
            self.entries.append(log_entry(self.story[self.start], depth, self.sections, self.view, self.turn))
            size += self._size(self.entries[-1].blocks)
        self.entries.reverse()

    def _story_so_far(self, boundary: int) -> Chapter:
        text, merged = self.given.past.story_so_far(boundary, self.summary_tokens, self.room, self.chapter.merged)
        return chapters.open_chapter(self.story, boundary, text, merged)

    def _rebuild_story_so_far(self) -> None:
        """Being right beats the cache."""
        rebuilt = self._story_so_far(self.chapter.boundary)
        self.chapter = rebuilt.model_copy(update={"opened_with": self.chapter.opened_with})
        self.chapters, self.event = [*self.chapters[:-1], self.chapter], "rebuilt"

    def _turn_chapter(self) -> None:
        is_cold = not self.view.turns and not self.chapters
        self._start_view_afresh()
        self._read_log()  # with the rewrites that were waiting
        kept = chapters.KEPT_WHEN_COLD if is_cold else chapters.KEPT[self.given.settings.compression]
        sizes = [self._size(entry.blocks) for entry in self.entries]
        ends = self.given.past.scene_ends(self.chapter.boundary, self.room)
        boundary = chapters.choose_boundary(sizes, self.start, ends, self.room, kept)
        if boundary:
            self.chapter, self.event = self._story_so_far(boundary), "turned"
            self.chapters = list(chapters.push(self.chapters, self.chapter))
            self.entries, self.start = self.entries[boundary - self.start :], boundary

    def _assemble(self) -> list[Piece]:
        sections, shares = self.sections, self.given.settings.shares
        card = self._size([block for block in sections.head if block.part in ("card", "lore")])
        cap = budget.logged_lore_tokens(shares, self.budget, card, self.room)
        ids = [entry.line.id for entry in self.entries]
        self.lore = lore.place(self.lifted, self.view, self.turn.sources, ids, cap, self.counter)
        after: dict[str, list[Block]] = {}
        for each in self.lore.logged:
            after.setdefault(each.after, []).append(lore.lore_block(each.id, each.title, each.role, each.text))
        log = after.get("", []) + [
            each for entry in self.entries for each in entry.blocks + after.get(entry.line.id, [])
        ]
        summary = Block({"role": "user", "content": self.chapter.text}, "history", "storySoFar", "the story so far")
        tail = [*self.lore.floating, *sections.floating, *sections.line, *sections.closing]
        return [
            *pieces_of(sections.head, "head", self.counter),
            *pieces_of([summary] if self.chapter.text else [], "story", self.counter),
            *pieces_of(log, "log", self.counter),
            *pieces_of(tail, "tail", self.counter),
        ]

    def _layout(self) -> Layout:
        changes = {
            "turns": self.view.turns + 1,
            "version": self.turn.sources.version,
            "chapter": self.chapter.last_id,
            "lore": self.lore.logged,
            "changing_lore": self.lore.changing,
            "sent": {entry.line.key: entry.sent for entry in self.entries},
            "thoughts": {entry.line.key: entry.thought for entry in self.entries if entry.thought},
        }
        others = [each for each in self.given.layout.views.items() if each[0] != self.turn.card][-MOST_VIEWS:]
        views = {**dict(others), self.turn.card: self.view.model_copy(update=changes)}
        return Layout(chapters=tuple(self.chapters), views=views, told=self.given.layout.told)

    def _explain(self, plan: Plan) -> None:
        lore.explain(self.lore, self.reasons)
        if self.chapter.boundary:
            self.reasons.changes.append(f"Summarised the first {self.chapter.boundary:,} messages.")
        if any(entry.thought for entry in self.entries):
            self.reasons.changes.append("Shortened each past thought to one sentence.")
        if held := sum(entry.held_back for entry in self.entries):
            self.reasons.changes.append(f"Kept {held} older messages as they were first sent.")
            self.reasons.tell(
                "rewrite_waits",
                "A regex or macro rewrites messages more than six deep. That would cost the cache on every turn,"
                " so it takes effect each time the history is compressed.",
            )
        if plan.tokens > self.budget:
            self.reasons.tell(
                "over_budget",
                f"The card, the instructions and the newest message alone take {plan.tokens:,} tokens, over the budget"
                f" of {self.budget:,}. They are never cut, so no history fits: raise the budget.",
            )
