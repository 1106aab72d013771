"""Defines the `Turn`, which SillyTavern's requests and the gateway's are both turned into."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

from st_bridge.providers import ApiMessage, Call, Endpoint, Reply, text_of

GATEWAY_USER = "@gateway"  # no SillyTavern handle holds an at sign

Kind = Literal["send", "swipe", "regenerate", "continue", "impersonate", "quiet"]
ClientName = Literal["sillytavern", "gateway"]
Part = Literal["preset", "card", "lore", "history", "injection", "prefill", "unknown"]
# The notices that tell of nothing wrong.
JUST_NEWS = frozenset(
    {
        "first_chapter",
        "budget_grew",
        "moved_lines",
        "rewrite_waits",
        "repeat",
        "card_repeats",
        "guard_tripped",
        "guard_reset",
        "preset_effort",
        "offer",
        "other_memory",
        "taken_out",
        "summaries",
    }
)


@dataclass(slots=True)  # frozen, it would take three times as long to make, and a turn makes hundreds
class PromptBlock:
    """One message of a prompt, and where it came from. Never changed in place."""

    message: ApiMessage
    part: Part = "unknown"
    label: str = ""  # the front end's own id for it
    title: str = ""  # the same in the player's words
    message_id: str = ""  # for a message of the chat
    thought: str = ""  # past reasoning that the front end wrote into the text
    written_role: str = ""  # its author's, if the plan sends it under another

    @property
    def role(self) -> str:
        return str(self.message["role"])

    @property
    def text(self) -> str:
        content = self.message.get("content")
        return content if isinstance(content, str) else text_of(content)

    def with_text(self, text: str) -> Self:
        content = self.message.get("content")
        if isinstance(content, list):
            media = [part for part in content if part.get("type") != "text"]
            return replace(self, message={**self.message, "content": [{"type": "text", "text": text}, *media]})
        return replace(self, message={**self.message, "content": text})


@dataclass(frozen=True)
class Notice:
    """Something that the player should know about this turn."""

    code: str
    text: str
    subject: str = ""  # in SillyTavern a notice is shown once for each code and subject
    level: Literal["info", "warning"] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "level", "info" if self.code in JUST_NEWS else "warning")


@dataclass(frozen=True)
class Lore:
    """A lorebook entry that fired on this turn. Its text is somewhere in the turn's blocks."""

    id: str
    title: str
    text: str
    constant: bool = False
    order: float = 100
    # Whether it comes and goes for other reasons than its keywords: a timer, a roll, a group or a speaker.
    conditional: bool = False
    changes_by_itself: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether it is the same whenever it fires, and fires by its keywords alone. Only such lore is logged."""
        return not (self.conditional or self.changes_by_itself)


@dataclass(frozen=True)
class Injection:
    """Text that was placed some messages deep. Several of one depth share a block."""

    id: str
    title: str
    text: str
    depth: int


class Recap(NamedTuple):
    """Another extension's summary of the messages from one id to another."""

    first: str
    last: str
    text: str


@dataclass(frozen=True)
class OtherExtensions:
    """What other memory extensions have done. A pair of ids stands for the messages from the one to the other."""

    extensions: tuple[str, ...] = ()  # These are the known ones that are at work.
    taken_out: tuple[tuple[str, str], ...] = ()  # Any extension may have taken these out of the prompt.
    covered: tuple[tuple[str, str], ...] = ()
    recaps_version: str = ""
    recaps: tuple[Recap, ...] | None = None  # They are left out while the sidecar has this version.


@dataclass(frozen=True)
class Sources:
    """What the front end knows of how its prompt was made. A gateway client tells none of it."""

    lore: Sequence[Lore] = ()
    lore_versions: Mapping[str, str] = field(default_factory=dict)  # of every enabled entry, fired or not
    lore_format: str = "{0}"
    injections: Sequence[Injection] = ()
    version: str = ""  # changes whenever the player edits the preset, the card or a script
    window_from: str = ""  # the id of the oldest message that the prompt could hold
    keeps_thoughts: bool = False
    others: OtherExtensions = field(default_factory=OtherExtensions)


@dataclass(frozen=True)
class Turn:
    id: str
    client: ClientName
    kind: Kind  # A gateway client's side request is "quiet", and any other of its requests is "send".
    user: str
    chat: str
    card: str
    blocks: Sequence[PromptBlock]
    call: Call  # as the front end asked for it, less its messages
    effort: Literal["low", "high", "max"] = "high"  # how hard to think, should the route think
    names_effort: bool = False  # whether SillyTavern's preset asks for that effort by name
    labelled: bool = False
    force_thinking: bool | None = None
    sources: Sources = field(default_factory=Sources)
    context_limit: int | None = None  # the front end's own limit for a prompt
    overrides: Mapping[str, object] = field(default_factory=dict)  # settings for this turn alone
    deepseek: Endpoint | None = None  # the player's own DeepSeek account, whichever provider the chat is on
    connection: str = ""  # the name under which SillyTavern's connection keeps its settings
    summary_profile: Call | None = None  # the connection profile that the player chose for summaries
    is_squashed: bool = False  # whether a script joins the messages once they are arranged
    lifts_text: bool = False  # whether it moves system text from among the messages to above them
    squashed: Sequence[ApiMessage] = ()  # what that script made of them, which is sent in their place
    notices: Sequence[Notice] = ()  # from whatever built its blocks
    on_reply: Callable[[Reply], None] | None = None  # It is called with whatever was relayed, however the reply ended.

    @property
    def is_aside(self) -> bool:
        """Whether its answer stays out of the story, and so it must leave the chapter as it is."""
        return self.kind in ("quiet", "impersonate")

    @property
    def purpose(self) -> str:
        """The name under which the ledger files its calls."""
        return "gateway" if self.client == "gateway" else self.kind
