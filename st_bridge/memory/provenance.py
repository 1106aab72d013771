"""Traces the words of a card or note to messages outside its own scene, which its writer may have seen. Pure."""

from collections.abc import Container, Mapping, Sequence

import regex

from st_bridge.memory.recall.grammar import PARTICLES, STOP_WORDS
from st_bridge.story import StoryMessage
from st_bridge.story.markup import MAX_READ_CHARACTERS

NO_KEY = -1
_WORD = regex.compile(r"(?V1)[\w--\p{Han}]{3,}")
_HAN_PAIR = regex.compile(r"\p{Han}{2}")
MIN_SHARED, MIN_SHARE = 8, 0.3  # A retelling shares at least so many of its words with what it retells.


def borrowed_terms(
    written: str, seen: str, scene: Sequence[StoryMessage], earlier: Sequence[StoryMessage]
) -> dict[str, int]:
    """Give a card's words that come from earlier messages and not from its scene, each with a message's key."""
    seen, own = seen.lower(), "\n".join(message.text[:MAX_READ_CHARACTERS].lower() for message in scene)
    return _sources({term for term in traced_terms(written) if term not in own and term in seen}, earlier)


def noted_terms(note: str, reply: str, story: Sequence[StoryMessage]) -> dict[str, int]:
    """Give the words of a model's note that come from the story, or from its own reply, which has no key yet."""
    terms, reply = traced_terms(note), reply.lower()
    return _sources(terms, story) | {term: NO_KEY for term in terms if term in reply}


def repeats_notes(written: str, notes: str, story: Sequence[StoryMessage], allowed: str) -> bool:
    """Whether a card has words that only a chat's notes could have given it. A card is shared by every branch that
    holds its scene, while a note is one chat's and may be from later on."""
    allowed = allowed.lower()
    terms = {term for term in traced_terms(written) & traced_terms(notes) if term not in allowed}
    return len(_sources(terms, story)) < len(terms)


def sources_remain(borrowed: Mapping[str, int], story: Sequence[StoryMessage], keys: Container[int], end: int) -> bool:
    """Whether the story, whose keys are given, still holds every borrowed word before `end`. Later messages don't
    count: they can go without the story so far being rebuilt."""
    orphans = {term for term, key in borrowed.items() if key not in keys}
    return not orphans or len(_sources(orphans, story[:end])) == len(orphans)


def retells(written: str, notes: str) -> bool:
    """Whether a text is about these notes at all, as a refusal or a stray turn of the role-play is not."""
    words, known = (traced_terms(each) for each in (written, notes))
    return len(words & known) >= max(min(MIN_SHARED, len(known) / 2), len(words) * MIN_SHARE)


def traced_terms(text: str) -> set[str]:
    """Give the words that can be traced. Most Chinese words have two characters, and a pair with a particle is none."""
    pairs = (pair for pair in _HAN_PAIR.findall(text, overlapped=True) if PARTICLES.isdisjoint(pair))
    return {*_WORD.findall(text.lower()), *pairs} - STOP_WORDS


def _sources(terms: set[str], messages: Sequence[StoryMessage]) -> dict[str, int]:
    found: dict[str, int] = {}
    for message in reversed(messages):
        if not terms:
            break
        text = message.text.lower()
        found |= {term: message.key for term in terms if term in text}
        terms = terms - found.keys()
    return found
