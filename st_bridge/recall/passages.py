"""Cuts a message into passages: a few sentences of its story, each standing in the original exactly as it is."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from st_bridge.prose import rough_tokens, split_sentences
from st_bridge.recall.grammar import FIRST_PERSON, TELLS_WHEN
from st_bridge.recall.words import fold, terms
from st_bridge.story.clean import story_text

Span = tuple[int, int]

PASSAGE_TOKENS = 80
_LONGEST_SENTENCE = 400  # in English; a third of that many Han characters
_CLAUSE = re.compile(r"(?s).*[\s,;，；、]")
_LETTER = re.compile(r"[^\W_]")


class Trait:
    """Bits for what a passage does, whatever it is about."""

    ASKS = 1
    FIRST_PERSON = 2
    TELLS_WHEN = 4


class Piece(NamedTuple):
    """A passage as the index keeps it."""

    start: int
    end: int
    traits: int
    terms: str  # with spaces between them


def pieces(text: str) -> list[Piece]:
    found = []
    for start, end in spans(text):
        said = fold(text[start:end])
        traits = (
            Trait.ASKS * ("?" in said)
            | Trait.FIRST_PERSON * bool(FIRST_PERSON.search(said))
            | Trait.TELLS_WHEN * bool(TELLS_WHEN.search(said))
        )
        found.append(Piece(start, end, traits, " ".join(terms(said))))
    return found


def spans(text: str) -> list[Span]:
    found = []
    for start, end in _story_runs(text):
        for part in _even_parts(text[start:end]):
            if _LETTER.search(part):
                found.append((start + len(part) - len(part.lstrip()), start + len(part.rstrip())))
            start += len(part)
    return found


def _story_runs(text: str) -> Iterator[Span]:
    """Where the story's paragraphs stand in the original. Markup inside one breaks it into several runs."""
    at = 0
    for paragraph in story_text(text).splitlines():
        rest = paragraph.strip()
        while rest:
            start, length = text.find(rest, at), len(rest)
            if start < 0:
                start, length = _longest_start(rest, text, at)
            if length:
                yield start, start + length
                at = start + length
            rest = rest[length or 1 :].lstrip()


def _longest_start(rest: str, text: str, at: int) -> tuple[int, int]:
    length = bisect_left(range(1, len(rest)), True, key=lambda size: text.find(rest[:size], at) < 0)
    return text.find(rest[:length], at), length


def _even_parts(paragraph: str) -> Iterator[str]:
    """Whole sentences in parts of like size, so that no stub is left over. Joined, they give the paragraph back."""
    size = rough_tokens(paragraph)
    if size <= PASSAGE_TOKENS:
        yield paragraph
        return
    aim = size / math.ceil(size / PASSAGE_TOKENS)
    part = ""
    for sentence in _sentences(paragraph):
        if part and rough_tokens(part) + rough_tokens(sentence) / 2 > aim:
            yield part
            part = ""
        part += sentence
    yield part


def _sentences(paragraph: str) -> Iterator[str]:
    for sentence in split_sentences(paragraph):
        most = _LONGEST_SENTENCE * len(sentence) // len(sentence.encode(errors="replace"))
        at = 0
        while len(sentence) - at > most:
            clause = _CLAUSE.match(sentence, at + most // 2, at + most)
            end = clause.end() if clause else at + most
            yield sentence[at:end]
            at = end
        yield sentence[at:]
