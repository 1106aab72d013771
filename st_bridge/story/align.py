"""Works out which story a gateway request belongs to, and where. Its messages carry no ids. Pure."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from st_bridge.story.archive import Line

LONG_RUN = 6  # so many messages missing in a row were trimmed by the client; fewer were deleted by the player
RECENT = 6  # a swipe or an edit changes a chat within so many messages of its end
STRONG_RUN, STRONG_CHARACTERS = 3, 200
MOST_STARTS = 50
NEAR_THE_END = 10
MOVES = 10**9


@dataclass(frozen=True)
class Fit:
    """The story is the request's first `opening` messages, then the archived `trimmed` ones, then the rest."""

    opening: int = 0
    trimmed: range = range(0)


def fit(archived: Sequence[Line], hashes: Sequence[str]) -> Fit:
    known = [line.hash for line in archived]
    opening = _run(known, 0, hashes, 0)
    rest = _best_start(known, hashes, opening, after=opening)
    if opening:
        # The start and the end, without a long run between them.
        skipped = rest - opening if rest is not None else 0
        strong = rest is not None and _run(known, rest, hashes, opening) >= min(2, len(known) - rest)
        return Fit(opening, range(opening, opening + skipped)) if skipped >= LONG_RUN and strong else Fit()
    if rest is None and len(hashes) > 1:
        # Its first message was edited or is new, so the second one places it.
        second = _best_start(known, hashes, 1, after=0)
        rest = None if second is None else max(second - 1, 0)
    return Fit(0, range(len(known) if rest is None else rest))


def continues(archived: Sequence[Line], hashes: Sequence[str]) -> int:
    """How many messages show that a request with no chat header belongs to this chat; 0 if it could be chance.
    Many chats share a greeting or an "ok", and a wrong match would put one story into another."""
    wanted = set(hashes)
    shared = [line for line in archived if line.hash in wanted]
    if not any(line.hash in wanted for line in archived[-RECENT:]) and len(shared) * 2 < len(archived):
        return 0
    if not any(line.role == "user" for line in shared) and len(shared) < 2:
        return 0
    placed = fit(archived, hashes)
    if not placed.trimmed:
        return len(shared) if len(shared) * 2 >= len(archived) else 0
    run = _run([line.hash for line in archived], placed.trimmed.stop, hashes, placed.opening)
    lines = archived[placed.trimmed.stop : placed.trimmed.stop + run]
    return len(shared) if run >= STRONG_RUN or sum(len(line.text) for line in lines) >= STRONG_CHARACTERS else 0


def assign_ids(archived: Sequence[Line], hashes: Sequence[str]) -> list[str]:
    """Ids for a whole story. Equal messages at its start and end keep theirs, however often their text recurs."""
    known = [line.hash for line in archived]
    start = _run(known, 0, hashes, 0)
    spare: dict[str, deque[tuple[int, str]]] = defaultdict(deque)
    for at, line in enumerate(archived[start:], start):
        spare[line.hash].append((at, line.id))
    ids = [line.id for line in archived[:start]]
    taken = {line.id for line in archived}
    numbers: dict[str, int] = defaultdict(int)
    passed = start
    for each in hashes[start:]:
        waiting = spare[each]
        while waiting and waiting[0][0] < passed:
            waiting.popleft()
        if waiting:
            at, found = waiting.popleft()
            if not waiting:  # a text that recurs may have been matched to a later place, so it proves nothing
                passed = at if at - passed < LONG_RUN else passed
        else:
            while (found := f"{each}:{numbers[each]}") in taken:
                numbers[each] += 1
            taken.add(found)
        ids.append(found)
    return ids


def _run(known: Sequence[str], at: int, hashes: Sequence[str], start: int) -> int:
    length = 0
    while at + length < len(known) and start + length < len(hashes) and known[at + length] == hashes[start + length]:
        length += 1
    return length


def _best_start(known: Sequence[str], hashes: Sequence[str], start: int, after: int) -> int | None:
    """Where in the archive the request's message `start` begins its longest match; the latest such place."""
    if start >= len(hashes):
        return None
    places = [at for at in range(after, len(known)) if known[at] == hashes[start]][-MOST_STARTS:]
    return max(places, key=lambda at: (_run(known, at, hashes, start), at), default=None)


@dataclass(frozen=True)
class Note:
    """A system message in the middle of a request."""

    hash: str
    after: str  # the hash of the message before it
    depth: int


class NoteDepths(BaseModel):
    """The depth at which each note of the last request was first seen in its place."""

    first: dict[str, int] = {}


def settle_notes(notes: Sequence[Note], seen: NoteDepths) -> tuple[list[bool], NoteDepths]:
    """Which notes are narration. That sinks into the past with its neighbours, while an injection keeps its depth."""
    keys = [f"{note.hash}:{note.after}" for note in notes]
    moved = {key.partition(":")[0] for key in seen.first.keys() - set(keys)}
    first = {
        key: seen.first.get(key, MOVES if note.hash in moved else -1 if note.depth > NEAR_THE_END else note.depth)
        for key, note in zip(keys, notes, strict=True)
    }
    return [note.depth > first[key] for key, note in zip(keys, notes, strict=True)], NoteDepths(first=first)
