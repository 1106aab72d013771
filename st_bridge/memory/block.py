"""Words the memory block, which closes the story so far, and the persona anchor, which goes in the tail. Pure."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from st_bridge.memory.excerpts import signed
from st_bridge.memory.facts import KnownFact
from st_bridge.memory.notebook import NotebookEntry
from st_bridge.memory.persona import Persona
from st_bridge.memory.summaries import THREADS, Quote
from st_bridge.providers import CountsTokens
from st_bridge.story import StoryMessage
from st_bridge.story.markup import story_of_line
from st_bridge.text import is_chinese, shorten

ANCHOR_CHARACTERS, MANNER_CHARACTERS = 240, 50
EARLIER_BYTES = 45  # A longer earlier value is left out, since it would take the room of another fact.
MAX_PINS, PIN_TOKENS = 4, 300  # Older and longer pinned messages are left to recall, which ranks them first.

# English, then Chinese.
WORDS = {
    "opening": ("[Memory, as of the summary's end. Later messages come first.]", "[记忆：截至提要末尾，以后文为准。]"),
    "opening_early": ("[Memory: keep to this.]", "[记忆：请以此为准。]"),
    "closing": ("[End of memory.]", "[记忆结束。]"),
    "fresh": ("[Memory, noted lately:]", "[记忆，近期记下：]"),
    "anchor": ("[Memory: stay in character. {}]", "[记忆：保持角色。{}]"),
    "was": ("{} (before: {})", "{}（此前：{}）"),
    "later": ("{} (later: {})", "{}（后来：{}）"),
    "only": ("{} (known only to {})", "{}（只有{}知道）"),
    "settled": ("{} (over)", "{}（已了结）"),
    "gone": ("{} (gone)", "{}（已没有了）"),
    "message": ("message {}", "第{}条"),
    "ended": ("Ended", "已了结"),
    "mood": ("Mood lately", "近来心情"),
    "player_limits": ("The player's limits", "玩家的底线"),
    "threads": ("Open promises, secrets and conflicts", "未了的承诺、秘密与矛盾"),
    "character": ("The character", "角色"),
    "notes": ("Notes", "备注"),
    "pins": ("Pinned lines", "置顶原文"),
    "facts": ("Facts", "事实"),
    "identity": ("Identity", "身份"),
    "values": ("Values", "价值观"),
    "limits": ("Limits", "底线"),
    "address": ("Forms of address", "称呼"),
    "habits": ("Verbal habits", "口头习惯"),
    "sentence_length": ("Sentences", "句子长短"),
    "banned": ("Never says", "从不说"),
    "samples": ("Sounds like", "语气示例"),
    "stage": ("Relationship", "关系"),
    "trust": ("Trust", "信任"),
    "promises": ("Promises", "承诺"),
    "secrets": ("Secrets", "秘密"),
    "conflicts": ("Open conflicts", "未解的矛盾"),
}  # fmt: skip
_SECTIONS = ("notes", "player_limits", "pins", "threads", "facts")


class BlockItem(NamedTuple):
    section: str
    text: str
    source: str  # Its kind and its name, such as "note:ID", "fact:SUBJECT", "pin:ID" or "field:NAME".
    is_written: bool = False


class BlockParts(NamedTuple):
    persona: Persona
    facts: Sequence[KnownFact]  # Those with the best claim to a place come first.
    notes: Sequence[NotebookEntry]
    pins: Sequence[StoryMessage]
    limits: Sequence[Quote]


class MemoryWording:
    def __init__(self, *, chinese: bool) -> None:
        self._chinese = chinese

    @classmethod
    def of(cls, story: Sequence[StoryMessage]) -> Self:
        return cls(chinese=is_chinese("".join(message.text[:200] for message in story[-10:])))

    def __getitem__(self, name: str) -> str:
        return WORDS[name][self._chinese]

    def block(self, parts: BlockParts, tokens: int, counter: CountsTokens, *, early: bool) -> tuple[str, int]:
        """Give the block, and how many written notes and facts did not fit. `early` means before any summary."""
        frame = self._frame(early)
        sections, left_out = self.fit(parts, tokens, counter, early=early)
        lines = [line for heading, items in sections.items() for line in (heading, *items)]
        return "\n".join([frame[0], *lines, frame[1]]) if lines else "", sum(item.is_written for item in left_out)

    def fit(
        self, parts: BlockParts, tokens: int, counter: CountsTokens, *, early: bool = False
    ) -> tuple[dict[str, list[str]], list[BlockItem]]:
        """Give the block's lines by heading, and what is left out.

        Written notes and facts come first, then the player's limits, pins, the persona and the other facts.
        """
        persona, facts, notes, pins, limits = parts
        known = [self._item(fact) for fact in facts if fact.now.text]
        pinned = [
            BlockItem("pins", signed(each.signature, story_of_line(each)), f"pin:{each.id}") for each in pins[::-1]
        ]
        short = [item for item in pinned if counter.count(item.text) <= min(PIN_TOKENS, tokens // 4)][:MAX_PINS]
        items = [
            *(BlockItem("notes", note.text, f"note:{note.id}", is_written=True) for note in reversed(notes)),
            *(item for item in known if item.is_written),
            *(BlockItem("player_limits", each.text, f"limit:{each.message}") for each in reversed(limits)),
            *(item for item in known if item.section == "player_limits" and not item.is_written),
            *short,
            *(
                BlockItem(persona.card.name, f"{self[field]}: {' / '.join(value.splitlines())}", f"field:{field}")
                for field, value in persona.changed.items()
            ),
            *(item for item in known if item.section != "player_limits" and not item.is_written),
        ]
        room = tokens - sum(counter.count(line) + 1 for line in self._frame(early))
        sections: dict[str, list[str]] = {}
        left_out = [item for item in pinned if item not in short]
        for item in items:
            heading = f"{self[item.section] if item.section in _SECTIONS else item.section or self['character']}:"
            size = counter.count(f"- {item.text}") + 1 + (0 if heading in sections else counter.count(heading) + 1)
            if size <= room:
                sections.setdefault(heading, []).append(f"- {item.text}")
                room -= size
            else:
                left_out.append(item)
        return sections, left_out

    def _item(self, fact: KnownFact) -> BlockItem:
        section = "player_limits" if fact.kind == "limit" else "threads" if fact.is_open_thread else "facts"
        return BlockItem(section, self.fact(fact), f"fact:{fact.subject}", _is_written(fact))

    def _frame(self, early: bool) -> tuple[str, str]:
        return self["opening_early" if early else "opening"], self["closing"]

    @property
    def anchor_characters(self) -> int:
        return ANCHOR_CHARACTERS - len(self["anchor"].format(""))

    def fresh(self, entries: Sequence[NotebookEntry]) -> str:
        """List what the model has noted since the chapter turned. In the block, each note would cost the cache."""
        lines = [f"- {signed(entry.subject, entry.text)}" for entry in entries if entry.kind in ("note", "fact")]
        return "\n".join([self["fresh"], *reversed(lines)]) if lines else ""

    def anchor(self, persona: Persona, written: str | None) -> str:
        """Say who is speaking and how, in the place where a model heeds it most."""
        room = self.anchor_characters
        if written:
            return self._framed_anchor(shorten(written, room))
        if not persona.card.has_anchor:
            return ""
        values, name = persona.values, persona.card.name
        latest = {field: (values.get(field) or "").rpartition("\n")[2] for field in ("address", "habits", "stage")}
        samples = (values.get("samples") or "").splitlines()
        parts = {"mood": persona.mood, **latest, "samples": min(samples[-3:], key=len, default="")}
        # The card is in the prompt already, so its words are used only while the story has shown nothing of its own.
        identity = values.get("identity", "") if "identity" in persona.changed or not any(parts.values()) else ""
        text = identity if identity and name in identity[: len(name) + 20] else signed(name, identity).strip()
        text = shorten(text, room // 2 if any(parts.values()) else room)
        for field, value in parts.items():
            said = value if field == "samples" else shorten(value, MANNER_CHARACTERS)  # Half a line is no sample.
            if value and len(longer := f"{text} {self[field]}: {said.rstrip('.。')}.".strip()) <= room:
                text = longer
        return self._framed_anchor(text) if text else ""

    def _framed_anchor(self, text: str) -> str:
        """A bracket that lost its partner when the text was shortened would hold all that follows the anchor."""
        is_balanced = text.count("[") == text.count("]")
        return self["anchor"].format(text if is_balanced else text.replace("[", "").replace("]", ""))

    def fact(self, fact: KnownFact) -> str:
        """Word a fact with its earlier value, who alone knows it, its time in the story and what followed."""
        text, earlier = fact.statement, fact.values[-2].text if len(fact.values) > 1 and not _is_written(fact) else ""
        if 0 < len(earlier.encode()) <= EARLIER_BYTES and earlier != fact.now.text and fact.kind not in THREADS:
            text = self["was"].format(text, earlier)
        if fact.is_over and (fact.kind in THREADS or len(fact.values) > 1):
            text = self["settled" if fact.kind in THREADS else "gone"].format(text)
        if fact.known_by:
            text = self["only"].format(text, ("、" if self._chinese else ", ").join(fact.known_by))
        text = f"{text} [{fact.now.when}]" if fact.now.when else text
        return self["later"].format(text, "; ".join(map(self.fact, fact.follow_ups))) if fact.follow_ups else text


def _is_written(fact: KnownFact) -> bool:
    return isinstance(fact.now.source, NotebookEntry)
