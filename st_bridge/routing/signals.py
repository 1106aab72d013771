"""What a message holds that bears on its route. Nothing here weighs one signal against another.

The sections of the lists in `words/`:

    strong: KIND       asks for something to be worked out; KIND is the badge's wording
    hint: KIND         belongs to such scenes, but is not enough by itself
    light: KIND        belongs to scenes that need no thought
    frame: KIND        the grammar of a problem, whatever its subject: conditions, limits, numbers
    settled            closes a matter, unless it is negated or asked
    dismissal          waves away whatever its clause mentions
    figure of speech   only there to hide the cues inside it
    negation           undoes a `settled` that follows it
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from st_bridge.prose import sentences
from st_bridge.routing.names import names_in
from st_bridge.routing.phrases import Hit, Phrases, read_list, words_of

_RAW_CHARACTERS = 16_000
_CACHED_MESSAGES = 256
_NOT_STORY = re.compile(
    r"<(think|thinking|details|style|script|status\w*|options?|choices?|updatevariable|状态栏|狀態欄|选项|選項)\b"
    r".*?(?:</\1>|\Z)|```.*?(?:```|\Z)|<!--.*?(?:-->|\Z)|</?\w[^<>]{0,200}>",
    re.DOTALL | re.IGNORECASE,
)
# A numbered option, a table row, or a line of the form "[HP: 10]" or "【地点】客栈".
_PANEL_LINE = re.compile(r"\n[ \t*>-]{0,6}(?:[\dA-D][.)、．](?!\d)|[|【]|\[(?!ooc|OOC)[^\]\n]{1,30}[:：|]).*")
_SPEECH = re.compile(r'("[^"]*"|“[^“”]*”|「[^「」]*」)')
_ACTION = re.compile(r"(\*[^*]+\*|（(?!ooc|场外|場外)[^（）]*）)", re.IGNORECASE)
_CLAUSE = re.compile(r"[,;，；—]")
_QUESTION = re.compile(r"[?？]|[吗嗎呢]\W*$")
_ADDRESS = re.compile(r"\b[Yy]ou\b|[你妳您]")
_NARRATION = 0.35
_BEFORE_SETTLING = 0.25


class Cue(NamedTuple):
    grade: str
    """`strong`, `hint`, `light` or `frame`."""
    kind: str
    weight: float
    """1 in speech; less in narration beside speech, and less again when the line goes on to settle the matter."""
    asked: bool
    """It stands in a question."""


@dataclass(frozen=True)
class Ask:
    """A close reading, for the newest line and the one that it answers."""

    cues: tuple[Cue, ...]
    question: bool
    premises: int
    """How many clauses are said before the last question: a problem has to be set out before it is asked."""
    speech: float
    """How many words are said rather than narrated."""
    settles: bool


@dataclass(frozen=True)
class Background:
    """A quick reading, for every message."""

    words: frozenset[str]
    length: float
    """In English words, or their like."""
    names: frozenset[str]
    settles: bool
    trouble: Counter[str]
    """The cues of mystery and conflict that follow the last thing it settles."""


class _Lists(NamedTuple):
    topics: Phrases
    frames: Phrases
    trouble: Phrases
    negations: Phrases


_TROUBLE = {
    "hint: a mystery": "mystery",
    "hint: a conflict": "conflict",
    "strong: a confession or betrayal": "conflict",
}


@cache
def _lists() -> _Lists:
    def read(name: str) -> str:
        return (files(__package__) / "words" / f"{name}.txt").read_text(encoding="utf-8")

    forms = [line.split() for line in read("traditional").splitlines() if not line.startswith("#")]
    variants = {form[0]: form[1:] for line in forms for form in line}
    entries = [*read_list(read("en")), *read_list(read("zh"))]

    def phrases(*sections: str) -> Phrases:
        return Phrases((entry for entry in entries if entry[0].startswith(sections)), variants)

    return _Lists(
        topics=phrases("figure", "dismissal", "settled", "strong", "hint", "light"),
        frames=phrases("frame"),
        trouble=phrases("figure", "settled", *_TROUBLE),
        negations=phrases("negation"),
    )


def story_of(text: str, *, reply: bool, characters: int) -> str:
    """The text without markup, cut to its two ends. A player's lists are kept: they are the terms of a problem."""
    text = _ends(text, _RAW_CHARACTERS)
    if "<" in text or "```" in text:
        text = _NOT_STORY.sub(" ", text)
    if reply:
        text = _PANEL_LINE.sub("", "\n" + text)
    # A Chinese character says as much as two or three letters, and costs as much to read as a whole word.
    sample = text[:: len(text) // 64 + 1]
    wide = len(sample.encode(errors="replace")) > 2 * len(sample)
    return _ends(text.strip(), characters // 3 if wide else characters)


def _ends(text: str, characters: int) -> str:
    head = characters // 3
    return text if len(text) <= characters else f"{text[:head]}\n{text[head - characters :]}"


@lru_cache(maxsize=_CACHED_MESSAGES)
def background_of(story: str) -> Background:
    words = words_of(story)
    settles = False
    trouble: Counter[str] = Counter()
    for hit in _lists().trouble.find(words):
        if hit.section in _TROUBLE:
            trouble[_TROUBLE[hit.section]] += 1
        elif _settles(hit, words):
            settles = True
            trouble.clear()
    return Background(frozenset(words), _length(words, story), names_in(story), settles, trouble)


def _length(words: list[str], text: str) -> float:
    return len(words) * (0.6 if len(words) * 2 > len(text) else 1)


def _settles(hit: Hit, words: list[str]) -> bool:
    return (
        hit.section == "settled"
        and not _lists().negations.find(words[max(hit.start - 3, 0) : hit.start])
        and {"?", "？"}.isdisjoint(words[hit.end : hit.end + 2])
    )


@lru_cache(maxsize=_CACHED_MESSAGES)
def ask_of(story: str) -> Ask:
    # Keyed by wording, so that saying a thing twice counts once.
    cues: dict[tuple[str, ...], Cue] = {}
    question = settles = False
    clauses = premises = 0
    speech = 0.0
    for sentence, weight in _voiced_sentences(story):
        asked = bool(_QUESTION.search(sentence))
        if weight > _NARRATION:
            parts = [length for part in _CLAUSE.split(sentence) if (length := _length(words_of(part), part)) > 2]
            clauses += len(parts)
            speech += sum(parts)
        if asked:
            question, premises = True, max(clauses - 1, 0)
        found, closes = _read_sentence(sentence, weight, asked)
        cues |= {key: max(cue, cues.get(key, cue)) for key, cue in found.items()}
        if closes:
            settles = True
            for key, cue in cues.items():
                if cue.grade != "light" and not cue.asked:
                    cues[key] = cue._replace(weight=min(cue.weight, _BEFORE_SETTLING))
    return Ask(tuple(cues.values()), question, premises, speech, settles)


def _voiced_sentences(story: str) -> list[tuple[str, float]]:
    """Players either quote their speech or mark their actions."""
    pieces, spoken = _SPEECH.split(story), 1
    if len(pieces) == 1:
        pieces, spoken = _ACTION.split(story), 0
    # A quoted term, or an aside in brackets, does not make the rest of the line narration.
    if len("".join(pieces[spoken::2]).strip()) < 8 and not _QUESTION.search("".join(pieces[spoken::2])):
        if _is_narration(story):
            return [(sentence, _NARRATION) for sentence in sentences(story)]
        pieces, spoken = [story], 0
    return [
        (sentence, 1.0 if index % 2 == spoken or _QUESTION.search(sentence) else _NARRATION)
        for index, piece in enumerate(pieces)
        for sentence in sentences(piece)
    ]


def _is_narration(story: str) -> bool:
    """Unmarked text that opens with an action, and neither asks nor addresses anyone."""
    if _QUESTION.search(story) or _ADDRESS.search(story):
        return False
    opening = _lists().topics.find(words_of(story[:40]))
    return story.startswith("*") or any(hit.start == 0 and hit.section.endswith("action") for hit in opening)


def _read_sentence(sentence: str, weight: float, asked: bool) -> tuple[dict[tuple[str, ...], Cue], bool]:
    lists = _lists()
    words = words_of(sentence)
    hits = lists.topics.find(words)
    closes = any(hit.section == "dismissal" for hit in hits)
    if closes:
        clauses = map(words_of, _CLAUSE.split(sentence))
        kept = [clause for clause in clauses if all(hit.section != "dismissal" for hit in lists.topics.find(clause))]
        words = [word for clause in kept for word in clause]
        hits = lists.topics.find(words)
    cues = {}
    for hit in (*hits, *lists.frames.find(words)):
        grade, _, kind = hit.section.partition(": ")
        if kind:
            cues[grade, *words[hit.start : hit.end]] = Cue(grade, kind, weight, asked)
    cues |= {("frame", word): Cue("frame", "number", weight, asked) for word in words if word[0].isdigit()}
    past = (word for word in words if word.endswith("ed") and not word.endswith("eed") and len(word) > 5)
    cues |= {("frame", word): Cue("frame", "the past", weight, asked) for word in past}
    return cues, any(_settles(hit, words) for hit in hits)
