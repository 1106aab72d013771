"""What one turn's plan leaves for the next, so that the next prompt starts with the same text."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from st_bridge.providers import ApiMessage
from st_bridge.store import StoredState


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True)


class Chapter(FrozenModel):
    boundary: int = 0  # how many messages have left the log
    digest: str = ""  # of those messages
    last_id: str = ""  # the newest of them
    first_ids: tuple[str, ...] = ()  # the oldest in the log, to find the boundary if that one is deleted
    opened_with: int = 0  # how many messages the log held when the chapter turned
    text: str | None = ""  # the story so far; None once forgotten, to be made again if this chapter comes back
    merged: int = 0  # how many messages it tells only as an overview
    edition: str = ""  # of the player's own words in it
    speaker: str = ""  # on whose turn it was written
    allowed: int = 0  # how many tokens it could take then


class Wrapper(NamedTuple):
    """The markers on either side of some text, such as `<setting>` and `</setting>`."""

    opening: str = ""
    closing: str = ""


class Anchor(FrozenModel):
    """Where the log holds a steady text that its author placed at a depth."""

    hash: str
    after: str  # the id of the message that it follows; empty at the start of the log


class LineState(NamedTuple):
    hash: str  # empty where a line has vanished
    changed: int  # the turn on which it last changed by itself, or 0
    floats: bool


class LoggedLore(FrozenModel):
    id: str
    title: str
    version: str
    text: str  # as it was sent
    role: str
    after: str  # the id of the message that it follows; empty at the start of the log
    outer: tuple[Wrapper, ...] = ()  # those of the wrappers around the chat that it stood in
    is_from_a_depth: bool = False  # whether its author put it among the messages


class DepthLore(FrozenModel):
    """What the log would hold of the keyword lore at a depth, if the player had it cached."""

    sizes: dict[str, int] = {}  # each entry's tokens, by its id
    repeated: int = 0  # how many of those tokens an average turn sends again
    turns: int = 0  # how many turns that average is of
    after: str = ""  # the id of the log's newest message on the last of them


class RecapList(FrozenModel):
    text: str  # as it was sent
    held: int = 0  # how many of its lines its extension has dropped since


class SlidingLayout(FrozenModel):
    """What stands before a log whose oldest messages another extension keeps taking out."""

    lists: dict[str, RecapList] = {}  # by their entries' ids
    restless: frozenset[str] = frozenset()  # the entries that change on other turns too, and so stay in the tail
    hold_until: int = 0  # the turn on which all of it is written afresh


class SpeakerLayout(FrozenModel):
    """The prompt as one speaker sees it. In a group the heads, lore and scripts differ by speaker."""

    turns: int = 0
    version: str = ""
    head_lines: tuple[LineState, ...] = ()
    depth_lines: tuple[LineState, ...] = ()
    rewrite: tuple[int, int] = (0, 0)  # how many of the newest messages a script last had read again, and on which turn
    priced_budget: int = 0
    grown_budget: int = 0
    changing_lore: frozenset[str] = frozenset()
    shed_lore: frozenset[str] = frozenset()  # every entry that the budget has ever left out
    sliding: SlidingLayout = SlidingLayout()
    verbatim_surplus: int = 0  # how many more tokens of the chat were sent word for word than promised, over the turns
    is_lore_in_place: bool = False  # whether the last prompt left keyword lore above the history
    depth_lore: DepthLore = DepthLore()
    # The rest lasts for one chapter.
    chapter: str = ""  # that chapter's `last_id`
    lore: tuple[LoggedLore, ...] = ()
    anchors: tuple[Anchor, ...] = ()
    block_tokens: int | None = None  # the memory block's size, once it has been sent
    sent: dict[int, str | None] = {}  # each logged message's text, by its key; None if that is the original's
    calls: dict[int, list[ApiMessage]] = {}  # tool calls with their results, for when a gateway client trims them
    thoughts: dict[int, str] = {}


class Layout(StoredState, frozen=True):
    stored_as = "layout"

    chapters: tuple[Chapter, ...] = ()
    views: dict[str, SpeakerLayout] = {}
    told: tuple[str, ...] = ()  # the notices that the player has seen
    turn_now: bool = False  # the player has asked for the history to be compressed
    unlabelled: bool = False  # the last prompt came with its messages merged

    def view_of(self, speaker: str) -> SpeakerLayout:
        """Give a speaker's layout, which is empty before their first turn."""
        return self.views.get(speaker, SpeakerLayout())

    def with_block_tokens(self, speaker: str, tokens: int) -> "Layout":
        view = self.views.get(speaker)
        if view is None or view.block_tokens == tokens:
            return self
        return self.model_copy(
            update={"views": {**self.views, speaker: view.model_copy(update={"block_tokens": tokens})}}
        )
