"""A scene call that rides on the chat's prompt sees more than its scene, and may repeat some of it. Pure."""

from collections.abc import Mapping, Sequence

import regex

from st_bridge.story import Line

_WORD = regex.compile(r"(?V1)[\w--\p{Han}]{4,}")
_HAN_RUN = regex.compile(r"\p{Han}{3}")


def borrowed_terms(written: str, seen: str, scene: Sequence[Line], earlier: Sequence[Line]) -> dict[str, int]:
    """The words of a card that come from earlier messages and not from its scene, each with one such message's key."""
    written, seen, own = written.lower(), seen.lower(), "\n".join(line.text for line in scene).lower()
    terms = {*_WORD.findall(written), *_HAN_RUN.findall(written, overlapped=True)}
    return _sources({term for term in terms if term not in own and term in seen}, earlier)


def still_told(borrowed: Mapping[str, int], story: Sequence[Line], keys: set[int]) -> bool:
    """Whether the story, whose keys are given, still holds every borrowed word somewhere."""
    orphans = {term for term, key in borrowed.items() if key not in keys}
    return len(_sources(orphans, story)) == len(orphans)


def _sources(terms: set[str], lines: Sequence[Line]) -> dict[str, int]:
    found: dict[str, int] = {}
    for line in reversed(lines):
        if not terms:
            break
        text = line.text.lower()
        found |= {term: line.key for term in terms if term in text}
        terms = terms - found.keys()
    return found
