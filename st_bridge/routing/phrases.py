"""Finds the phrases of a word list in English or Chinese text, in one pass however long the list is.

A list has `[section]` headings, each followed by phrases between commas or on lines of their own:

    (he|she) (|just) lied     one of each group; an empty choice makes the group optional
    betray*                   an English word with its regular endings
    should we ~ or            a gap of a few words, within one sentence

English is written in lower case and without apostrophes. Where phrases overlap, the first and longest wins, which is
how "dying for" hides "dying".
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from typing import NamedTuple

# The standard `re` scans plain character classes about twice as fast as `regex`.
_WORD = re.compile(r"[a-z]+|\d+(?:[.,:]\d+)*|[\u3400-\u9fff?!.,;—~\n？！。，；]")
_GROUP = re.compile(r"\(([^()]*)\)")
_INFLECTED = re.compile(r"([a-z]+)\*")
SENTENCE_ENDS = frozenset("?!.\n？！。")
_GAP = "~"
_GAP_WORDS = 14


class Hit(NamedTuple):
    section: str
    start: int
    end: int


def words_of(text: str) -> list[str]:
    """English words, numbers, Chinese characters one by one, and the marks that end a clause."""
    return _WORD.findall(text.lower().replace("'", "").replace("’", "").replace(_GAP, " "))


def read_list(text: str) -> Iterator[tuple[str, list[str]]]:
    """Every spelling of every phrase, as words, with its section."""
    section = ""
    for line in text.splitlines():
        if line.startswith("["):
            section = line.strip("[]")
        elif line and not line.startswith("#"):
            for phrase in line.split(","):
                for spelling in _spellings(phrase):
                    yield section, _WORD.findall(spelling)


def _spellings(phrase: str) -> list[str]:
    if match := _GROUP.search(phrase):
        choices = match[1].split("|")
    elif match := _INFLECTED.search(phrase):
        word = match[1]
        stem = word.removesuffix("e")
        # Forms that English lacks never match, so there is no need to know which word takes which.
        choices = [word, word + "s", stem + "es", *(s + end for s in (stem, word + word[-1]) for end in ("ed", "ing"))]
    else:
        return [phrase]
    return [phrase[: match.start()] + choice + rest for rest in _spellings(phrase[match.end() :]) for choice in choices]


@dataclass(slots=True)
class _Node:
    section: str = ""
    following: dict[str, "_Node"] = field(default_factory=dict)


class Phrases:
    def __init__(self, entries: Iterable[tuple[str, list[str]]], variants: Mapping[str, str]) -> None:
        """`variants` gives the other forms of a character. They share its branch, so text needs no converting."""
        self._root = _Node()
        for section, words in entries:
            node = self._root
            for word in words:
                if word not in node.following:
                    node.following.update(dict.fromkeys((word, *variants.get(word, "")), _Node()))
                node = node.following[word]
            node.section = node.section or section

    def find(self, words: Sequence[str]) -> list[Hit]:
        first = self._root.following
        hits = []
        free = 0
        last = len(words) - 1
        for start in compress(count(), map(first.__contains__, words)):
            node = first[words[start]]
            # Most words that can start a phrase ("the", "我") lead nowhere, and are dropped here without a call.
            goes_on = start < last and (words[start + 1] in node.following or _GAP in node.following)
            if start >= free and (goes_on or node.section):
                section, end = _longest(node, words, start + 1)
                if section:
                    hits.append(Hit(section, start, end))
                    free = end
        return hits


def _longest(node: _Node, words: Sequence[str], position: int) -> tuple[str, int]:
    """A phrase with a gap is said to end where the gap starts, so that the words inside it are still read."""
    section, end = "", position
    while True:
        if node.section:
            section, end = node.section, position
        if _GAP in node.following and (beyond := _across_gap(node.following[_GAP], words, position)):
            section, end = beyond, position
        if position == len(words) or words[position] not in node.following:
            return section, end
        node = node.following[words[position]]
        position += 1


def _across_gap(gap: _Node, words: Sequence[str], start: int) -> str:
    for position, word in enumerate(words[start : start + _GAP_WORDS], start):
        if word in SENTENCE_ENDS:
            break
        if word in gap.following and (section := _longest(gap.following[word], words, position + 1)[0]):
            return section
    return ""
