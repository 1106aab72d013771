"""Lays a turn out in four zones, in order of how often they change: head, story so far, log and tail.

Within a chapter each prompt starts with the one before it, up to that one's tail, so the provider's cache hits.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from st_bridge.billing import Rate
from st_bridge.i18n import tr
from st_bridge.prompt import anchors, arrangement, budget, chapters, lore, pacing, sliding_window
from st_bridge.prompt.assembly import assemble_log, assemble_tail
from st_bridge.prompt.changes import restore_steady_lines
from st_bridge.prompt.layout import Chapter, DepthLore, Layout
from st_bridge.prompt.log import DEEPEST_REWRITE, render_message
from st_bridge.prompt.placement import Placement
from st_bridge.prompt.plan import ChapterEvent, LoggedMessage, Plan, PlannedBlock, Reasons, place_blocks, tokens_of
from st_bridge.prompt.sections import split
from st_bridge.prompt.static_sections import fit_to_budget, overhead
from st_bridge.providers import CountsTokens
from st_bridge.settings import Settings
from st_bridge.story import StoryMessage
from st_bridge.story.messages import shared_start
from st_bridge.turn import PromptBlock, Turn

MAX_VIEWS = 40
REWRITE_TURNS = 4  # A script that has rewritten no message for so many turns has stopped.


@dataclass(frozen=True)
class PlanInput:
    """Everything that a plan is made from."""

    turn: Turn
    story: Sequence[StoryMessage]
    layout: Layout
    settings: Settings
    summaries: chapters.Summaries
    counter: CountsTokens
    memory_tokens: int = 0  # These are left free for memory, once a chapter has turned.
    has_notes: bool = False  # With notes, they are left free from the start.
    rendered: Mapping[str, LoggedMessage] = field(default_factory=dict)  # `Plan.rendered`, from the last turn.
    rate: Rate | None = None  # The model's prices, if they are known.
    outlook: pacing.CacheOutlook | None = None  # With none, chapters are not timed by the cache.


def plan_prompt(inputs: PlanInput) -> Plan:
    """Plan a prompt. One whose messages cannot all be placed in the story passes through as it came."""
    turn = inputs.turn
    wanted = {block.message_id for block in turn.blocks if block.part == "history"}
    positions: dict[str, int] = {}
    for at in reversed(range(len(inputs.story))):
        if len(positions) == len(wanted):
            break
        if inputs.story[at].id in wanted:
            positions[inputs.story[at].id] = at
    if not (turn.labelled and inputs.settings.rearrange and wanted) or len(positions) < len(wanted):
        return _pass_through(inputs)
    return _Planner(inputs, positions).plan()


def _pass_through(inputs: PlanInput) -> Plan:
    turn, reasons, layout = inputs.turn, Reasons(), inputs.layout
    reasons.changes.append(tr("The prompt was sent as it came."))
    if turn.sources.version and turn.client != "gateway":  # SillyTavern built it, so it had labels at first
        layout = layout.model_copy(update={"unlabelled": not turn.labelled})
        if not turn.labelled and inputs.settings.rearrange:
            reasons.tell(
                "unlabelled",
                tr(
                    "A script changes this chat's messages so that they cannot be told apart. The prompt is sent as it"
                    " comes and saves nothing: turn that script off to get the savings."
                ),
            )
    # The blocks are placed as the head, so that no role is changed.
    *start, last = place_blocks(turn.blocks, "head", inputs.counter)
    first = next((at for at, each in enumerate(start) if each.block.message_id), len(start))
    blocks = [*start[:first], *(each._replace(zone="log") for each in start[first:]), last._replace(zone="tail")]
    return Plan(blocks, layout, reasons, overhead=overhead(turn.call, inputs.counter))


class _Planner:
    """The steps of one plan, and what they hand each other."""

    def __init__(self, inputs: PlanInput, positions: dict[str, int]) -> None:
        self.inputs, self.turn, self.story, self.counter = inputs, inputs.turn, inputs.story, inputs.counter
        self.speaker_layout = inputs.layout.view_of(self.turn.card)
        self.overhead, self.elsewhere = overhead(self.turn.call, self.counter), inputs.summaries.elsewhere
        self.chapters = chapters.standing(inputs.layout.chapters, self.story)
        self.event: ChapterEvent = ""
        self.is_cache_lost = bool(inputs.outlook and (inputs.outlook.is_lost or inputs.outlook.is_seldom_read))
        self.is_asked = inputs.layout.turn_now and not self.turn.is_aside
        self.sections = split(self.turn.blocks, self.turn.sources)
        self._arrange(has_chapters=bool(self.chapters))
        tail = (*self.sections.newest, *self.static.arranged.closing)
        ends = [positions.get(block.message_id, len(self.story) - 1) for block in tail if block.message_id]
        self.end = min(ends, default=len(self.story))
        while self.chapters and self.chapters[-1].boundary > self.end:
            self.chapters = chapters.standing(self.chapters[:-1], self.story)
        self.chapter = self.chapters[-1] if self.chapters else Chapter()
        if self.speaker_layout.chapter != self.chapter.last_id or self.is_cache_lost:
            self._reset_speaker_layout(has_chapters=bool(self.chapters))
        elif self.speaker_layout.version != self.turn.sources.version:  # The player's own edit takes effect at once.
            self.speaker_layout = self.speaker_layout.model_copy(update={"sent": {}})

    def plan(self) -> Plan:
        self._read_log()
        if self.chapter.text is None or self.chapter.edition != self.inputs.summaries.edition(self.chapter.boundary):
            self._rewrite_summary("rebuilt", self.chapter.merged)  # A right summary matters more than the cache.
        elif chapters.is_cramped(self.chapter, self.turn.card, self.static.summary_tokens):
            self._rewrite_summary("widened", 0)
        before = self.speaker_layout.anchors
        if before and not anchors.kept_anchors(self.static.arranged.cached, before, self._log_state()):
            self.speaker_layout = self.speaker_layout.model_copy(update={"anchors": ()})
            self._arrange(has_chapters=bool(self.chapters))
        pieces = self._assemble()
        if boundary := self._early_boundary():
            self._open_chapter(boundary)
            pieces = self._assemble()
        is_full = tokens_of(pieces) + self.overhead + self._needed_by_memory() > self.static.budget
        if is_full or self.elsewhere.remaining(self.story[self.chapter.boundary : self.start]) or self.is_asked:
            self._turn_chapter()
            pieces = self._assemble()
        static, placement = self.static, self.static.placement
        plan = Plan(
            pieces,
            self._layout(),
            placement.reasons,
            static.budget,
            static.room,
            self.chapter,
            self.event,
            self.overhead,
            static.reserved,
            outgrown=self.event == "turned" and not (self.is_asked or self.story[0].hidden),
            rendered={entry.message.id: entry for entry in self.entries if entry.is_reusable},
            entries=placement.report(),
            speaker=self.turn.card,
            steady_closing=placement.tokens(placement.steady_closing),
            has_slid=self.window.has_slid,
            tail_blocks=len(self.tail),
            rewritten=max(self._rewrite_depth() - 1, 0),
        )
        self._explain(plan)
        return plan

    def _needed_by_memory(self) -> int:
        """Give the tokens to leave free. Unless the player writes in it, the block keeps its size for a chapter."""
        inputs, reserved, block = self.inputs, self.static.reserved, self.speaker_layout.block_tokens
        if not (self.chapters or inputs.has_notes):
            return 0
        if inputs.has_notes or self.event or block is None:
            return reserved
        return min(block + max(inputs.memory_tokens - inputs.settings.memory_tokens, 0), reserved)

    def _arrange(self, *, has_chapters: bool) -> None:
        inputs, layout = self.inputs, self.speaker_layout
        settings = sliding_window.with_lists_moved(inputs.settings, self.elsewhere)
        self.is_lore_in_place = pacing.leaves_lore_in_place(inputs.outlook, has_chapters=has_chapters)
        if inputs.outlook and self.is_lore_in_place:
            settings = pacing.with_text_in_place(settings, self.turn.sources, injections=inputs.outlook.is_seldom_read)
        placement = Placement(
            self.sections,
            layout,
            self.turn.sources,
            settings,
            may_settle=not layout.anchors,
            is_squashed=self.turn.is_squashed,
        )
        self.static = fit_to_budget(
            self.turn,
            placement,
            layout,
            inputs.settings,
            self.counter,
            inputs.rate,
            inputs.memory_tokens,
            has_chapters=has_chapters,
        )
        self.speaker_layout = self.static.speaker_layout

    def _reset_speaker_layout(self, *, has_chapters: bool) -> None:
        """Apply all the changes that were waiting for a turn on which the cache is lost anyway."""
        head = restore_steady_lines(self.speaker_layout.head_lines, self.speaker_layout.turns)
        changes = {"head_lines": head, "lore": (), "sent": {}, "anchors": (), "priced_budget": 0, "block_tokens": None}
        changes["depth_lore"] = self.speaker_layout.depth_lore.model_copy(update={"sizes": {}})
        self.speaker_layout = self.speaker_layout.model_copy(update=changes)
        self._arrange(has_chapters=has_chapters)

    def _read_log(self) -> None:
        """Render the log from the newest message back, and no further than could fit, since a chat holds thousands."""
        self.entries: list[LoggedMessage] = []
        self.start, size = self.end, 0
        oldest, taken_out = self.turn.sources.window_from, self.elsewhere.taken_out
        # Hidden messages that are still remembered, and a prologue, can only be told by a summary.
        unread = range(self.chapter.boundary, self.end)
        shown = next((at for at in unread if not (self.story[at].hidden or self.story[at].id in taken_out)), self.end)
        if self.end < len(self.story) and self.story[self.end].id == oldest:
            return
        sections, sent = self.sections, self.speaker_layout.sent
        rendered = {} if self.turn.sources.keeps_thoughts else self.inputs.rendered
        for depth, message in enumerate(reversed(self.story[shown : self.end]), len(self.story) - self.end):
            entry = rendered.get(message.id)
            is_same = entry and entry.message is message and entry.given == sections.history.get(message.id)
            if message.id in taken_out:
                entry = LoggedMessage(message, [], "")
            elif not (entry and is_same and sent.get(message.key) is None):
                entry = render_message(message, depth, sections, self.speaker_layout, self.turn, self.counter)
            self.entries.append(entry)
            for block in entry.blocks:
                size += block.tokens
            if size > self.static.budget or message.id == oldest:
                break
        self.start -= len(self.entries)
        self.entries.reverse()

    def _story_so_far(self, boundary: int, merged: int) -> Chapter:
        tokens = self.static.summary_tokens
        text, merged = self.inputs.summaries.story_so_far(boundary, tokens, self.static.room, merged)
        chapter = chapters.open_chapter(self.story, boundary, text, merged)
        edition = self.inputs.summaries.edition(boundary)
        return chapter.model_copy(update={"speaker": self.turn.card, "allowed": tokens, "edition": edition})

    def _rewrite_summary(self, event: ChapterEvent, merged: int) -> None:
        rewritten = self._story_so_far(self.chapter.boundary, merged)
        self.chapter = rewritten.model_copy(update={"opened_with": self.chapter.opened_with})
        self.chapters, self.event = [*self.chapters[:-1], self.chapter], event

    def _turn_chapter(self) -> None:
        is_cold = not (self.speaker_layout.turns or self.chapters or self.is_asked)
        self._reset_speaker_layout(has_chapters=True)
        self._read_log()  # This time it takes in the rewrites that were waiting.
        kept = chapters.KEPT_WHEN_COLD if is_cold else chapters.KEPT[self.inputs.settings.compression]
        sizes = [tokens_of(entry.blocks) for entry in self.entries]
        ends = self.inputs.summaries.scene_ends(self.chapter.boundary, self.static.room)
        room = min(self.static.room, sum(sizes)) if self.is_asked else self.static.room
        verbatim = 0 if self.is_asked else self._verbatim_aim()
        if boundary := chapters.choose_boundary(sizes, self.start, ends, room, kept, verbatim):
            self._open_chapter(boundary)

    def _early_boundary(self) -> int:
        """Give where the next chapter starts if it is to turn now, while that costs no cache, or else 0."""
        outlook, room = self.inputs.outlook, self.static.room
        if not (outlook and outlook.is_lost and self.chapters and self.static.verbatim) or self.is_asked:
            return 0
        sizes = [tokens_of(entry.blocks) for entry in self.entries]
        ends = self.inputs.summaries.scene_ends(self.chapter.boundary, room)
        return pacing.early_boundary(sizes, self.start, ends, room, self._verbatim_aim(), outlook.survival)

    def _open_chapter(self, boundary: int) -> None:
        self.chapter, self.event = self._story_so_far(boundary, self.chapter.merged), "turned"
        self.chapters = list(chapters.push(self.chapters, self.chapter))
        self.entries, self.start = self.entries[boundary - self.start :], boundary

    def _verbatim_aim(self) -> int:
        return pacing.verbatim_aim(self.static.verbatim, self.speaker_layout.verbatim_surplus)

    def _verbatim_surplus(self) -> int:
        if not (self.inputs.outlook and self.chapters):
            return 0
        blocks = [each for entry in self.entries for each in entry.blocks]
        # The markers of a Text Completion prompt are no part of the chat.
        frames = (frame for each in blocks if (frame := each.block.message.get("frame")))
        sent = tokens_of(blocks) - sum(self.counter.count("".join(frame)) for frame in frames)
        return pacing.surplus_after(self.speaker_layout.verbatim_surplus, sent, self.static.verbatim)

    def _log_state(self) -> anchors.LogState:
        """Compare the log with the last one. A script that rewrites recent messages is likely to do so again."""
        layout = self.speaker_layout
        before, now = list(layout.sent.items()), [(entry.message.key, entry.sent) for entry in self.entries]
        shared = shared_start(before, now)
        if shared < len(before) <= min(len(now), shared + DEEPEST_REWRITE):
            layout = layout.model_copy(update={"rewrite": (len(before) - shared + 1, layout.turns)})
        self.speaker_layout = layout
        is_cold = self.event or self.static.placement.is_head_changed
        return anchors.LogState(
            ids=[entry.message.id for entry in self.entries if entry.blocks],
            tail_depth=len(
                {block.message_id for block in (*self.sections.newest, *self.static.arranged.closing)} - {""}
            ),
            cached=0 if is_cold else sum(bool(entry.blocks) for entry in self.entries[:shared]),
            unsettled=max(self._rewrite_depth(), self.static.arranged.deepest),
        )

    def _rewrite_depth(self) -> int:
        depth, turn = self.speaker_layout.rewrite
        return depth if self.speaker_layout.turns - turn <= REWRITE_TURNS else 0

    def _assemble(self) -> list[PlannedBlock]:
        static, settings, counter = self.static, self.inputs.settings, self.counter
        self.window = sliding_window.arrange_window(
            static.arranged, static.placement, self.speaker_layout, self.entries, self.elsewhere, self.chapter.boundary
        )
        arranged = self.window.arranged
        head = place_blocks(arranged.head, "head", counter)
        card = tokens_of(each for each in head if each.block.part in ("card", "lore"))
        cap = budget.logged_lore_tokens(settings.shares, static.budget, card, static.room)
        ids = [entry.message.id for entry in self.entries]
        sources, layout = self.turn.sources, self.speaker_layout
        layout, ids, cap = self.window.room_for_lore(layout, ids, cap)
        cap = 0 if self.turn.lifts_text else cap  # Each newly logged entry would change the top of the prompt.
        self.lore = lore.place(arranged.keyword_lore, layout, sources, settings, ids, cap, counter)
        self.anchors = anchors.anchors_for(arranged.cached, layout.anchors, self._log_state())
        self.tail = assemble_tail(self.sections, arranged, self.lore)
        summary = PromptBlock(
            {"role": "user", "content": self.chapter.text}, "history", "storySoFar", tr("the story so far")
        )
        return [
            *head,
            *place_blocks([summary] if self.chapter.text else [], "story", counter),
            *self._summarised_line(),
            *assemble_log(self.entries, self.sections, arranged, self.lore, self.anchors, counter),
            *place_blocks(self.tail, "tail", counter),
        ]

    def _summarised_line(self) -> list[PlannedBlock]:
        """Give the player's line that a long run of tool calls is answering, if the summary has passed over it."""
        tail = self.sections.newest
        if not tail or tail[0].role == "user":
            return []
        at = next((at for at in reversed(range(self.end)) if self.story[at].role == "user"), self.end)
        if at >= self.start:
            return []
        entry = render_message(self.story[at], 0, self.sections, self.speaker_layout, self.turn, self.counter)
        return [each._replace(block=replace(each.block, message_id="")) for each in entry.blocks]

    def _depth_lore(self) -> DepthLore:
        before, active = self.speaker_layout.depth_lore, self.static.placement.cacheable_lore
        if self.inputs.settings.cache_depth_lore or not self.entries:
            return before
        enabled, newest = self.turn.sources.lore_versions, self.entries[-1].message.id
        return lore.follow_depth_lore(before, active, enabled, self.lore.room, newest)

    def _layout(self) -> Layout:
        changes = {
            "turns": self.speaker_layout.turns + 1,
            "version": self.turn.sources.version,
            "chapter": self.chapter.last_id,
            "lore": self.lore.logged,
            "anchors": self.anchors,
            "verbatim_surplus": self._verbatim_surplus(),
            "sliding": self.window.layout,
            "changing_lore": self.lore.changing,
            "depth_lore": self._depth_lore(),
            "is_lore_in_place": self.is_lore_in_place,
            "sent": {entry.message.key: entry.sent for entry in self.entries},
            "calls": {entry.message.key: entry.calls for entry in self.entries if entry.calls},
            "thoughts": {entry.message.key: entry.thought for entry in self.entries if entry.thought},
        }
        others = [each for each in self.inputs.layout.views.items() if each[0] != self.turn.card][-MAX_VIEWS:]
        views = {**dict(others), self.turn.card: self.speaker_layout.model_copy(update=changes)}
        return Layout(chapters=tuple(self.chapters), views=views, told=self.inputs.layout.told)

    def _explain(self, plan: Plan) -> None:
        reasons = plan.reasons
        reasons.has_moved_lore = self.speaker_layout.is_lore_in_place and not self.is_lore_in_place
        reasons.changes += arrangement.explain(self.window.arranged)
        lore.explain(self.lore, reasons)
        if taken_out := len(self.elsewhere.taken_out):
            reasons.changes.append(tr("Left out {count:,} messages that another extension took out.", count=taken_out))
        if self.chapter.text:
            reasons.changes.append(tr("Summarised the first {count:,} messages.", count=self.chapter.boundary))
        if any(entry.thought for entry in self.entries):
            reasons.changes.append(tr("Shortened each past thought to one sentence."))
        if held := sum(entry.held_back for entry in self.entries):
            reasons.changes.append(tr("Kept {count} older messages as they were first sent.", count=held))
            reasons.tell(
                "rewrite_waits",
                tr(
                    "A regex or macro rewrites messages more than six deep. That would cost the cache on every turn,"
                    " so it takes effect each time the history is compressed."
                ),
            )
        if plan.tokens > self.static.budget:
            reasons.tell(
                "over_budget",
                tr(
                    "The card, the instructions and the newest message alone take {tokens:,} tokens, over the budget"
                    " of {budget:,}. They are never cut, so no history fits: raise the budget.",
                    tokens=plan.tokens,
                    budget=plan.budget,
                ),
            )
