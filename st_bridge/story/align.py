"""Works out which story a gateway request belongs to, and where. Its messages carry no ids. Pure."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise

from pydantic import BaseModel

from st_bridge.story.lines import Line
from st_bridge.story.spans import shared_start

LONG_RUN = 6  # so many messages missing in a row were trimmed by the client; fewer were deleted by the player
RECENT = 6  # a swipe or an edit changes a chat within so many messages of its end
STRONG_RUN, STRONG_CHARACTERS = 3, 200
DISTINCT_BYTES = 60  # a shorter line, such as "continue", may well be said again
MOST_STARTS = 50
NEAR_THE_END = 10
MOVES = 10**9
ALIKE, COMPARED_CHARACTERS = 0.75, 500


@dataclass(frozen=True)
class Fit:
    """The story is the request's first `opening` messages, then the archived `trimmed` ones, then the rest."""

    opening: int = 0
    trimmed: range = range(0)
    deleted: range = range(0)  # a run after the request's opening that is missing, but too short to count as trimmed


def fit(archived: Sequence[Line], hashes: Sequence[str]) -> Fit:
    known = [line.hash for line in archived]
    opening = _run(known, 0, hashes, 0)
    resumes = _place_by_pair(known, hashes, opening)
    if resumes is None:
        resumes = _place_by_one(archived, hashes, opening)
    if not opening:
        return Fit(0, range(len(known) if resumes is None else resumes))
    missing = range(opening, resumes or opening)
    return Fit(opening, missing) if len(missing) >= LONG_RUN else Fit(deleted=missing)


def _place_by_pair(known: Sequence[str], hashes: Sequence[str], opening: int) -> int | None:
    """Where in the archive the request goes on after its opening, by its first two neighbours that are known."""
    places, asked = defaultdict(list), set(hashes[opening:])
    for at in [at for at in range(opening, len(known) - 1) if known[at] in asked]:
        places[known[at], known[at + 1]].append(at)
    for start, pair in enumerate(pairwise(hashes[opening:]), opening):
        if pair in places:
            _, place = max((_run(known, at, hashes, start), at) for at in places[pair][-MOST_STARTS:])
            # What comes before the pair was edited, or has lost a neighbour.
            guess = max(place - (start - opening), opening)
            nearby = range(guess, max(guess - LONG_RUN, opening - 1), -1)
            return next((at for at in nearby if known[at] == hashes[opening]), guess)
    return None


def _place_by_one(archived: Sequence[Line], hashes: Sequence[str], opening: int) -> int | None:
    """One message is little to go by, so it never cuts a story back: the request must reach the archive's end."""
    for start in range(opening, min(opening + 2, len(hashes))):
        for at in reversed(range(max(len(archived) - len(hashes) + start, opening), len(archived))):
            # After an opening, a last line that was said before is a chat cut back, and that line said again.
            leads = start == opening and (not opening or start < len(hashes) - 1)
            is_distinct = len(archived[at].text.encode()) >= DISTINCT_BYTES and not opening
            if archived[at].hash == hashes[start] and (leads or is_distinct or at == start):
                return max(at - (start - opening), opening)
    return None


class Habit(BaseModel):
    """What a chat's requests have shown of its client."""

    sends_all: bool = False  # the last one held the whole chat, replies and all
    only_lone_lines: bool = False  # each so far has held one message


def rewords_opening(archived: Sequence[Line], placed: Fit, texts: Sequence[str], habit: Habit) -> bool:
    """Editing the first message and asking again leaves nothing to align by, and looks like a client that sends
    only its newest line. It is taken for an edit if the words are much the same and the client is known not to be
    such a one: by its last request or, when the chat had only just begun, by its next."""
    if placed.opening or not placed.trimmed:
        return False
    if len(texts) == 1:
        others = [line.text for line in archived[1:][-RECENT:]]
        is_new = habit.sends_all and len(placed.trimmed) == len(archived)
        return is_new and _alike(archived[0].text, texts[0]) and not any(_alike(each, texts[0]) for each in others)
    attempts = [line.text for line in archived[: placed.trimmed.stop] if line.role == "user"]
    is_young = habit.only_lone_lines and len(archived) == placed.trimmed.stop + 1 and len(attempts) <= LONG_RUN
    return is_young and all(_alike(each, texts[0]) for each in attempts)


def _alike(one: str, other: str) -> bool:
    return SequenceMatcher(None, one[:COMPARED_CHARACTERS], other[:COMPARED_CHARACTERS], False).ratio() >= ALIKE


def continues(archived: Sequence[Line], hashes: Sequence[str]) -> int:
    """How many messages show that a request with no chat header belongs to this chat; 0 if it could be chance.
    Many chats share a greeting or an "ok", and a wrong match would put one story into another."""
    known = [line.hash for line in archived]
    common = Counter(known) & Counter(hashes)
    shared = common.total()
    if not any(each in common for each in known[-RECENT:]) and shared * 2 < len(known):
        return 0
    if shared < 2 and not any(line.role == "user" and line.hash in common for line in archived):
        return 0
    placed = fit(archived, hashes)
    if not placed.trimmed:
        # A line that recurs counts once here: half of many a chat is "continue".
        return shared if len(common) * 2 >= len(set(known)) else 0
    starts = range(min(LONG_RUN, len(hashes)))  # its first messages may have been edited
    run, at = max((_run(known, placed.trimmed.stop + n, hashes, placed.opening + n), n) for n in starts)
    texts = {line.text for line in archived[placed.trimmed.stop + at :][:run]}
    return shared if len(texts) >= STRONG_RUN or sum(map(len, texts)) >= STRONG_CHARACTERS else 0


def assign_ids(archived: Sequence[Line], hashes: Sequence[str]) -> list[str]:
    """Ids for a whole story. A message that still stands keeps its own, however often its text recurs."""
    known = [line.hash for line in archived]
    passed = _run(known, 0, hashes, 0)
    places = defaultdict(list)
    for at in range(passed, len(known)):
        places[known[at]].append(at)
    ids = [line.id for line in archived[:passed]]
    taken = {line.id for line in archived}
    numbers: dict[str, int] = defaultdict(int)
    for index, each in enumerate(hashes[passed:], passed):
        first = bisect_left(places[each], passed)
        ahead = places[each][first : first + MOST_STARTS]
        # The neighbour after it tells one "continue" from another.
        sure = [at for at in ahead if known[at + 1 : at + 2] == list(hashes[index + 1 : index + 2])]
        if found := sure or [at for at in ahead if at < passed + LONG_RUN]:
            ids.append(archived[found[0]].id)
            passed = found[0] + 1
        else:
            while (fresh := f"{each}:{numbers[each]}") in taken:
                numbers[each] += 1
            taken.add(fresh)
            ids.append(fresh)
    return ids


def _run(known: Sequence[str], at: int, hashes: Sequence[str], start: int) -> int:
    return shared_start(known[at : at + len(hashes)], hashes[start : start + len(known)])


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
