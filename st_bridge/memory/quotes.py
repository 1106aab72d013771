"""Finds a model's quote in a scene, however loosely it was copied, and gives it in the original's wording. Pure."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import regex
from rapidfuzz import fuzz

from st_bridge.memory.recall.terms import fold, is_character, terms
from st_bridge.memory.summaries import Quote
from st_bridge.story import StoryMessage
from st_bridge.story.markup import MAX_READ_CHARACTERS, story_spans
from st_bridge.text import iter_sentences

MAX_QUOTE_CHARACTERS = 400
MIN_BYTES = 6  # A quote has at least so many bytes of letters, and a loose one twice as many.
AROUND_CHARACTERS = 20_000  # A claim is borne out by no more than this on either side of its quote.
MIN_LIKENESS = 85  # This is a percentage.
MIN_ACTION = 12  # An action between two pieces of speech has at least so many characters.
_NEGATION = regex.compile(
    r"\b(?:not|never|no|cannot|(?:do|does|did|ca|wo|is|was|could|would)n['’]?t)\b|[不没沒别別]", regex.I
)
MAX_LOOSE_LETTERS = 20_000  # In a longer message, only the letters themselves are looked for.
MIN_PIECE_BYTES, MAX_PIECES = 9, 4  # A quote may be joined from so many pieces of so many bytes.
_LETTERS = regex.compile(r"[\p{L}\p{N}]+")
_WORD_START, _WORD_END = (
    regex.compile(r"(?r)[\p{Latin}'’]*$"),
    regex.compile(r"\p{Latin}*(?:['’]\p{Latin}+)?[.!?。！？]*"),
)


class _Found(NamedTuple):
    likeness: float
    start: int  # This and the end count letters.
    end: int


class _Letters:
    """The letters and digits of a message's story, with the place of each in its text."""

    def __init__(self, message: StoryMessage) -> None:
        self.message, folded = message, fold(message.text[:MAX_READ_CHARACTERS])
        spans = story_spans(message.text, is_reply=message.role != "user")
        runs = [run for start, end in spans for run in _LETTERS.finditer(folded, pos=start, endpos=end)]
        self.text = "".join(run[0] for run in runs)
        self.places = [at for run in runs for at in range(*run.span())]

    def find(self, wanted: str) -> _Found | None:
        if (at := self.text.find(wanted)) >= 0:
            return _Found(100, at, at + len(wanted))
        if len(wanted.encode()) < 2 * MIN_BYTES or len(self.text) < len(wanted) * MIN_LIKENESS / 100:
            return None
        found = [self._find_pieces(wanted)]
        if len(self.text) <= MAX_LOOSE_LETTERS and (near := fuzz.partial_ratio_alignment(wanted, self.text)):
            found.append(_Found(near.score, near.dest_start, near.dest_end))
        return max((each for each in found if each.likeness >= MIN_LIKENESS), default=None)

    def _find_pieces(self, wanted: str) -> _Found:
        """Find a quote piece by piece, as when speech was joined across an action, and give the stretch over them."""
        pieces, at, least = list[range](), 0, MIN_PIECE_BYTES * len(wanted) // len(wanted.encode())
        while at + least <= len(wanted) and len(pieces) < MAX_PIECES:
            after = pieces[-1].stop if pieces else 0
            sizes = range(least, len(wanted) - at + 1)
            # If a start of the rest is missing, so is every longer one.
            fitting = bisect_left(sizes, True, key=lambda size: self.text.find(wanted[at : at + size], after) < 0)
            if fitting:
                start = self.text.find(wanted[at : at + sizes[fitting - 1]], after)
                pieces.append(range(start, start + sizes[fitting - 1]))
            at += len(pieces[-1]) if fitting else 1
        likeness = 100 * sum(map(len, pieces)) / len(wanted) - len(pieces)
        if pieces and self.places[pieces[-1][-1]] - self.places[pieces[0].start] > MAX_QUOTE_CHARACTERS:
            pieces = [max(pieces, key=len)]
        return _Found(likeness, pieces[0].start, pieces[-1].stop) if pieces else _Found(0, 0, 0)

    def quote(self, found: _Found, *, with_stop: bool) -> Quote:
        text, start, end = self.message.text, self.places[found.start], self.places[found.end - 1] + 1
        before, after = _WORD_START.search(text, max(start - 30, 0), start), _WORD_END.match(text, end, end + 30)
        assert before and after
        words = text[start - len(before[0].lstrip("'’")) : after.end()]
        return Quote(
            message=self.message.key, name=self.message.name, text=words if with_stop else words.rstrip(".!?。！？")
        )


class QuoteFinder:
    def __init__(self, messages: Sequence[StoryMessage]) -> None:
        self._messages = messages

    @cached_property
    def _letters(self) -> list[_Letters]:
        return [_Letters(message) for message in self._messages]

    def locate(self, quoted: object, *, replies_only: bool = False) -> Quote | None:
        """Give the stretch of a message that is most like the quote. Options and status panels do not count."""
        if not isinstance(quoted, str) or len(quoted) > 2 * MAX_QUOTE_CHARACTERS:
            return None
        for name in {message.signature for message in self._messages}:
            quoted = quoted.strip().removeprefix(f"{name}: ").removeprefix(f"{name}：")
        wanted = _letters_of(quoted)
        if len(wanted.encode()) < MIN_BYTES:
            return None
        among = [each for each in self._letters if each.message.role == "assistant" or not replies_only]
        found = ((each, place) for each in among if (place := each.find(wanted)))
        best = max(found, key=lambda each: each[1].likeness, default=None)
        if best is None:
            return None
        quote = best[0].quote(best[1], with_stop=quoted.rstrip("\"'”’」* ")[-1:] in ".!?。！？")
        # A "never" that was left out or put in is no slip. A far longer stretch may have one in the action between.
        is_reversed = len(_NEGATION.findall(quote.text)) != len(_NEGATION.findall(quoted))
        return None if is_reversed and best[1].likeness < 100 and len(quote.text) < len(quoted) + MIN_ACTION else quote

    def bears_out(self, quote: Quote, claim: str, names: Iterable[str]) -> bool:
        """Whether a quote says more than a name, and the claim has a word in common with what is said around it."""
        said, at = quote.text, [each.key for each in self._messages].index(quote.message)
        for name in names:
            said, claim = said.replace(name, " "), claim.replace(name, " ")
        if len(_letters_of(said).encode()) < MIN_BYTES or (said.isascii() and " " not in quote.text):
            return False
        nearby = "\n".join(message.text[:MAX_READ_CHARACTERS] for message in self._messages[max(at - 1, 0) : at + 2])
        place = nearby.find(quote.text)
        around = nearby[max(place - AROUND_CHARACTERS, 0) : place + AROUND_CHARACTERS]
        words = {*terms(fold(said)), *(term for term in terms(fold(around)) if not is_character(term))}
        return not words.isdisjoint(terms(fold(claim)))


def whole_sentences(quote: Quote, text: str) -> str:
    """Widen a quote to the sentences of its message that it lies in, unless they are very long."""
    start, at, parts = text.find(quote.text), 0, []
    for sentence in iter_sentences(text[: start + len(quote.text) + MAX_QUOTE_CHARACTERS]) if start >= 0 else ():
        parts += [sentence] * (at < start + len(quote.text) and at + len(sentence) > start)
        at += len(sentence)
    whole = " ".join("".join(parts).split())
    return whole if 0 < len(whole) <= MAX_QUOTE_CHARACTERS and "<" not in whole else " ".join(quote.text.split())


def _letters_of(text: str) -> str:
    return "".join(_LETTERS.findall(fold(text)))
