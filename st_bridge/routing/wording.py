"""The fitted part of the score: the terms of a text, and the weights that `python -m bench.fit_scorer` gives them."""

from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from itertools import pairwise, repeat
from operator import mul
from typing import NamedTuple

from st_bridge.routing.phrases import read_words

_NARRATION = 0.4
_PAIR = 0.7
_STEM_LETTERS = 6
# Of each voice. A long message says what it wants at its end, and the word lists still read the rest.
_LAST_WORDS = 100
# Steeper than the usual square root, under which a long text would pile up evidence just by going on.
_THINNING = 0.75
_USUAL_TERMS = 30
_MARKS = {"。": ".", "\n": ".", "？": "?", "！": "!", "，": ",", "；": ";"}


class Weights(NamedTuple):
    """Log-odds: to start from in each language, and for one unit of each signal and term."""

    bias: Mapping[str, float]
    signals: Mapping[str, float]
    terms: Mapping[str, float]

    def of_terms(self, terms: Mapping[str, float]) -> float:
        return float(sum(map(mul, map(self.terms.get, terms, repeat(0.0)), terms.values())))


@cache
def weights() -> Weights:
    sections: dict[str, dict[str, float]] = {}
    section: dict[str, float] = {}
    for line in read_words("weights").splitlines():
        if line.startswith("["):
            section = sections[line.strip("[]")] = {}
        elif line and not line.startswith("#"):
            weight, _, name = line.partition(" ")
            section[name] = float(weight)
    return Weights(**sections)


def terms_of(sentences: Iterable[tuple[list[str], bool]]) -> dict[str, float]:
    """Stems or Chinese characters, and their pairs, each once. They count for more in a sentence that is spoken."""
    voices: dict[bool, list[str]] = {False: [], True: []}
    for words, spoken in sentences:
        voices[spoken] += words
    terms: dict[str, float] = {}
    for words, amount in ((voices[False], _NARRATION), (voices[True], 1.0)):
        run = list(map(_stem, words[-_LAST_WORDS:]))
        terms |= dict.fromkeys(run, amount)
        # With the full stop before it, a text's first word makes the same pair as any sentence's.
        terms |= dict.fromkeys(map(" ".join, pairwise([".", *run])), amount * _PAIR)
    size = 5 + sum(map(mul, terms.values(), terms.values()))
    scale = (_USUAL_TERMS / size) ** _THINNING / _USUAL_TERMS**0.5
    return {term: amount * scale for term, amount in terms.items()}


@lru_cache(maxsize=8192)
def _stem(word: str) -> str:
    if word[0].isdigit():
        return "0"
    for ending in ("ing", "ed", "es", "s", "e"):
        if word.endswith(ending) and len(word) - len(ending) > 2:
            return word.removesuffix(ending)[:_STEM_LETTERS]
    return _MARKS.get(word, word[:_STEM_LETTERS])
