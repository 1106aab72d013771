"""The word lists in `words/`, loaded on first use.

Their sections:

    strong: KIND       asks for something to be worked out; KIND is the badge's wording, so it must fit every phrase
    hint: KIND         belongs to such scenes, but is not enough by itself
    light: KIND        belongs to scenes that need no thought
    frame: KIND        the grammar of a problem, whatever its subject: conditions, limits, numbers
    turn: KIND         what a line does: it hands over, reports a question, or jests
    settled            closes a matter, unless it is negated or asked
    dismissal          waves away whatever its clause mentions
    figure of speech   only there to hide the cues inside it
    negation           undoes a `settled` that follows it
"""

from functools import cache
from typing import NamedTuple

from st_bridge.routing.phrases import Phrases, read_list, read_words

# The sections that leave a matter open, and what the badge calls it.
TROUBLE = {
    "hint: words that hint at a mystery": "mystery",
    "hint: words that hint at a conflict": "conflict",
    "strong: a revelation or a break of trust": "conflict",
}


class Lexicon(NamedTuple):
    """Each is searched by itself, so a phrase of one never hides a phrase of another."""

    topics: Phrases
    frames: Phrases
    turns: Phrases
    trouble: Phrases
    negations: Phrases


@cache
def lexicon() -> Lexicon:
    entries = [*read_list(read_words("en")), *read_list(read_words("zh"))]

    def phrases(*sections: str) -> Phrases:
        return Phrases(entry for entry in entries if entry[0].startswith(sections))

    return Lexicon(
        topics=phrases("figure", "dismissal", "settled", "strong", "hint", "light"),
        frames=phrases("frame"),
        turns=phrases("turn"),
        trouble=phrases("figure", "settled", *TROUBLE),
        negations=phrases("negation"),
    )
