"""One story's passages in story order, with the passages that hold each term.

All counts come from here, so nothing outside the story can sway a ranking. Passages are numbered in order, which makes
"before the boundary" a bisection and a neighbour the next number.
"""

import math
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from functools import partial

from st_bridge.recall.dates import day_of
from st_bridge.recall.passages import Piece
from st_bridge.story import Line


class Shelf:
    def __init__(self) -> None:
        self.keys: list[int] = []
        self.lines: list[Line] = []
        self.firsts = [0]  # the number of each line's first passage, and of the next passage to come
        self.positions = array("I")  # the rest are by passage
        self.starts = array("I")
        self.ends = array("I")
        self.traits = array("B")
        self.news = array("f")
        self.totals = array("Q", [0])  # terms in all passages before this one
        self.speakers: dict[str, int] = {}  # each name's first position
        self.days: dict[date, list[int]] = {}
        self._holders: defaultdict[str, array[int]] = defaultdict(partial(array, "I"))

    def add(self, line: Line, pieces: Sequence[Piece]) -> None:
        position, holders = len(self.keys), self._holders
        for number, piece in enumerate(pieces, len(self.positions)):
            lists = list(map(holders.__getitem__, piece.terms.split()))
            for numbers in lists:
                numbers.append(number)
            self.news.append(_news(list(map(len, lists)), number))
            self.traits.append(piece.traits)
            self.positions.append(position)
            self.starts.append(piece.start)
            self.ends.append(piece.end)
            self.totals.append(self.totals[-1] + len(lists))
        self.keys.append(line.key)
        self.lines.append(line)
        self.firsts.append(len(self.positions))
        self.speakers.setdefault(line.name, position)
        if day := day_of(line.date):
            self.days.setdefault(day, []).append(position)

    def pop(self, pieces: Sequence[Piece]) -> None:
        """Take the last line off again, given the pieces that it was added with."""
        for piece in pieces:
            for term in piece.terms.split():
                self._holders[term].pop()
        self.keys.pop()
        self.firsts.pop()
        line, first = self.lines.pop(), self.firsts[-1]
        del self.positions[first:], self.starts[first:], self.ends[first:], self.totals[first + 1 :]
        del self.traits[first:], self.news[first:]
        if self.speakers[line.name] == len(self.keys):
            del self.speakers[line.name]
        if day := day_of(line.date):
            self.days[day].pop()


class Reach:
    """The part of a shelf that a query may see."""

    def __init__(self, shelf: Shelf, messages: int) -> None:
        self.shelf = shelf
        self.messages = min(messages, len(shelf.keys))
        self.size = shelf.firsts[self.messages]

    @property
    def speakers(self) -> list[str]:
        return [name for name, first in self.shelf.speakers.items() if first < self.messages]

    def count(self, term: str) -> int:
        return bisect_left(self.shelf._holders.get(term, ()), self.size)

    def holders(self, term: str) -> Sequence[int]:
        return self.shelf._holders.get(term, ())[: self.count(term)]

    def passages_of(self, position: int) -> range:
        return range(*self.shelf.firsts[position : position + 2]) if position < self.messages else range(0)

    def line(self, number: int) -> Line:
        return self.shelf.lines[self.shelf.positions[number]]

    def text(self, number: int) -> str:
        return self.line(number).text[self.shelf.starts[number] : self.shelf.ends[number]]


def _news(uses: list[int], before: int) -> float:
    """From 0 to 4: how rare a passage's terms had been until then, and how many of them were quite new."""
    rarities = len(uses) - sum(map(math.log, uses)) / math.log(before + 20)
    return 2 * (rarities + uses.count(1)) / (len(uses) + 3)


def shared_start(ours: list[int], theirs: list[int]) -> int:
    """How many keys two stories have in common before they part."""
    most = min(len(ours), len(theirs))
    if ours[:most] == theirs[:most]:
        return most
    return next(at for at in range(most) if ours[at] != theirs[at])
