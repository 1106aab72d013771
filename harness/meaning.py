"""Checks that a rearranged prompt still says what stock SillyTavern's said. It shares no code with the planner.

    faults = check(stock, ours, chat=texts)

For a whole chat, use one `Checker` and call its `check` on each turn, so that it knows which lore fired before.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from harness.outline import Passage, Piece, outline, split

Message = Mapping[str, Any]
Kind = Literal["lost", "doubled", "heading", "wrapper", "order"]
Place = tuple[frozenset[str], tuple[str, ...]]

FENCES = frozenset({"<world_info>", "<system_note>"})
_SPEAKER = re.compile(r"[^:\n]{1,40}: ")
_SHORTEST_DOUBLE = 20  # A summary may well quote a chat message that is shorter than this.


@dataclass(frozen=True)
class Fault:
    kind: Kind
    text: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.kind}: {self.text[:100]!r} {self.detail}".strip()


def check(
    stock: Sequence[Message],
    ours: Sequence[Message],
    *,
    chat: Sequence[str] = (),
    earlier: Iterable[Sequence[Message]] = (),
    units: Sequence[str] = (),
) -> list[Fault]:
    """The faults of one turn. `earlier` holds stock's prompts of the turns before; see `Checker.check` for the rest."""
    checker = Checker()
    for prompt in earlier:
        checker.check(prompt, prompt, chat=chat, units=units)
    return checker.check(stock, ours, chat=chat, units=units)


def text_of(message: Message) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


class Checker:
    def __init__(self) -> None:
        self._wordings: dict[str, str] = {}  # This leads from each form that a chat message has had to its original.
        self._places: defaultdict[str, Counter[Place]] = defaultdict(Counter)
        self._lore: dict[str, Counter[str]] = {}
        self._headings: set[str] = set()

    def check(
        self,
        stock: Sequence[Message],
        ours: Sequence[Message],
        *,
        chat: Sequence[str] = (),
        units: Sequence[str] = (),
        lore: Sequence[str] | None = None,
    ) -> list[Fault]:
        """Returns this turn's faults.

        `chat` holds the text of each chat message, the player's new line included. `units` holds the text of entries
        that SillyTavern joins into one message; without it, a heading in one entry is taken to head the next as well.
        `lore` holds the keyword entries that fired on this turn. They count as units, and if they are given on every
        turn, only they may add to the number of times that a line is sent.
        """
        originals = _find_chat(stock, chat)
        self._wordings |= {text.strip(): text.strip() for text in chat if text.strip()}
        self._wordings |= {text_of(stock[at]).strip(): original for at, original in originals.items()}
        # An extension may cut a tracker from a reply and inject it beside that reply. Joined again, they are still two.
        for original in _cut_in_two(stock, originals):
            self._wordings.pop(original, None)
        before = outline(self._stock_passages(stock, originals, [*units, *(lore or ())]), generous=False)
        after = outline(self._our_passages(ours, stock), generous=True)
        wanted, sent = _by_text(before), _by_text(after)
        self._remember(wanted, lore or ())

        history = [piece for piece in before if piece.kind == "chat" and piece.starts == "message"]
        kept, faults = _align_chat(history, [piece for piece in after if piece.kind == "chat"])
        faults += _chat_faults(before, after, kept)
        for text, pieces in wanted.items():
            faults += _line_faults(pieces, sent.get(text, []), kept)
        resting = (
            None if lore is None else sum((n for text, n in self._lore.items() if text not in lore), Counter[str]())
        )
        for text, pieces in sent.items():
            faults += self._surplus_faults(wanted.get(text, []), pieces, resting)
        return list(dict.fromkeys(faults))

    def _remember(self, wanted: Mapping[str, list[Piece]], lore: Sequence[str]) -> None:
        for text, pieces in wanted.items():
            self._places[text] |= Counter((piece.wrappers, piece.headings) for piece in pieces)
            if any(piece.is_heading or piece.kind != "text" for piece in pieces):
                self._headings.add(text)
        for entry in lore:
            self._lore[entry] = Counter(piece.text for piece in split(entry))

    def _surplus_faults(self, wanted: list[Piece], sent: list[Piece], resting: Counter[str] | None) -> Iterator[Fault]:
        """Judges copies beyond stock's. Text that stock never sent is the bridge's own, and is not judged."""
        text = sent[0].text
        places = self._places.get(text)
        if not places or text in self._headings or len(sent) <= len(wanted):
            return
        allowed = places.total() if resting is None else max(len(wanted) + resting[text], 1)
        if len(sent) > allowed:
            yield Fault("doubled", text, f"is sent {len(sent)} times")
            return
        for piece in sent:
            misfits = [_misfit(place, piece) for place in places]
            if all(misfits):
                yield min(filter(None, misfits), key=lambda fault: fault.kind)

    def _stock_passages(
        self, stock: Sequence[Message], originals: Mapping[int, str], units: Sequence[str]
    ) -> Iterator[Passage]:
        for at, message in enumerate(stock):
            role = message["role"]
            if at in originals:
                yield Passage(role, originals[at], "message", is_chat=True)
                continue
            yield Passage(role, "\n ", "message")
            for number, unit in enumerate(_cut_units(text_of(message), units)):
                for text, is_chat in self._cut_chat(unit):
                    yield Passage(role, text, "unit" if number else "nothing", is_chat)
                    number = 0

    def _our_passages(self, ours: Sequence[Message], stock: Sequence[Message]) -> Iterator[Passage]:
        # A message's `name`, such as an example's speaker, reaches the provider as a prefix of its first line.
        named = {text_of(message).strip().partition("\n")[0] for message in stock if message.get("name")}
        known = {line for message in stock for line in text_of(message).splitlines()}

        def unsigned(line: str) -> str:
            speaker = _SPEAKER.match(line)
            return line[speaker.end() :] if speaker and line not in known and line[speaker.end() :] in named else line

        for message in ours:
            yield Passage(message["role"], "\n ", "message")
            for text, is_chat in self._cut_chat("\n".join(map(unsigned, text_of(message).split("\n")))):
                yield Passage(message["role"], text, "nothing", is_chat)

    def _cut_chat(self, text: str) -> Iterator[tuple[str, bool]]:
        """Cuts a text around each chat message that fills whole lines of it."""
        spans = [(start, start + len(each), each) for each in self._wordings for start in _find_lines(text, each)]
        done = 0
        for start, end, wording in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= done:
                yield text[done:start], False
                yield self._wordings[wording], True
                done = end
        yield text[done:], False


def _find_lines(text: str, part: str) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        before, after = text[text.rfind("\n", 0, start) + 1 : start], text[start + len(part) :].partition("\n")[0]
        if not (before + after).strip():
            yield start
        start = text.find(part, start + 1)


def _cut_units(text: str, units: Sequence[str]) -> list[str]:
    cuts = {0, len(text)}
    for unit in filter(None, (unit.strip() for unit in units)):
        if starts := list(_find_lines(text, unit)):
            cuts.update(starts, (start + len(unit) for start in starts))
            continue
        # Macros or a template have changed it, but its first and last lines may still show where it lies.
        first, last = unit.partition("\n")[0].strip(), unit.rpartition("\n")[2].strip()
        for line, offset in ((first, 0), (last, len(last))):
            if len(starts := list(_find_lines(text, line))) == 1:
                cuts.add(starts[0] + offset)
    return [text[start:end] for start, end in pairwise(sorted(cuts)) if text[start:end].strip()]


def _phrases(text: str) -> list[str]:
    return ["".join(phrase.split()) for phrase in re.findall(r"\w(?:\w|[^\S\r\n])*", text)]


def _find_chat(stock: Sequence[Message], chat: Sequence[str]) -> dict[int, str]:
    """Which of stock's messages is which chat message. A regex may have rewritten it, so most of it must match."""
    holders = defaultdict(set)
    for number, text in enumerate(chat):
        for phrase in _phrases(text):
            holders[phrase].add(number)
    candidates = []
    for at, message in enumerate(stock):
        text = text_of(message).strip()
        unsigned = text[speaker.end() :] if (speaker := _SPEAKER.match(text)) else text
        shared = Counter[int]()
        for phrase in _phrases(text):
            shared.update(dict.fromkeys(holders.get(phrase, ()), len(phrase)))
        whole = sum(map(len, _phrases(text)))
        for number, size in shared.items():
            same = chat[number].strip() in (text, unsigned)
            if same or (2 * size > whole and message["role"] != "system"):
                candidates.append((same, message["role"] != "system", size, at, number))
    found: dict[int, int] = {}
    for *_, at, number in sorted(candidates, reverse=True):
        if at not in found and number not in found.values():
            found[at] = number
    return {at: chat[number].strip() for at, number in found.items()}


def _cut_in_two(stock: Sequence[Message], originals: Mapping[int, str]) -> Iterator[str]:
    """Gives each chat message that stock sends as two messages in a row."""
    words = [text_of(message).split() for message in stock]
    for at, original in originals.items():
        pairs = pairwise(words[max(at - 1, 0) : at + 2])
        if any(first and second and first + second == original.split() for first, second in pairs):
            yield original


def _by_text(pieces: Iterable[Piece]) -> dict[str, list[Piece]]:
    groups = defaultdict(list)
    for piece in pieces:
        if piece.kind != "chat":
            groups[piece.text].append(piece)
    return groups


def _align_chat(history: list[Piece], sent: list[Piece]) -> tuple[dict[Piece, Piece], list[Fault]]:
    """Follows the chat back from its newest message. All before the first one missing may have been summarised."""
    kept: dict[Piece, Piece] = {}
    for at in reversed(range(len(history))):
        piece = history[at]
        is_reply = piece.role == "assistant"
        copies = [each for each in sent if each.text == piece.text and (each.role == "assistant") == is_reply]
        if not copies:
            # Recalled text is never in the assistant's role, so an older reply shows that this is a hole in the log.
            older = {each.text for each in history[1:at]}
            hole = not kept or any(each.role == "assistant" and each.text in older for each in sent)
            return kept, [Fault("lost", piece.text, "is missing from the recent chat")] if hole else []
        kept[piece] = next((each for each in reversed(copies) if not _misfit((piece.wrappers, ()), each)), copies[-1])
        sent = [each for each in sent if each.position < kept[piece].position]
    return kept, []


def _chat_faults(before: list[Piece], after: list[Piece], kept: Mapping[Piece, Piece]) -> Iterator[Fault]:
    wanted = Counter(piece.text for piece in before if piece.kind == "chat")
    sent = [piece for piece in after if piece.kind == "chat"]
    for piece, copy in kept.items():
        if fault := _misfit((piece.wrappers, ()), copy):
            yield fault
        if len(piece.text) >= _SHORTEST_DOUBLE and sum(each.text == piece.text for each in sent) > wanted[piece.text]:
            yield Fault("doubled", piece.text, "is in the chat and elsewhere")
    # An instruction can quote a chat message, as `{{lastMessage}}` does.
    spare = [piece for piece in sent if piece not in kept.values()]
    for piece in before:
        if piece.kind == "chat" and piece.starts != "message":
            yield from _line_faults([piece], [each for each in spare if each.text == piece.text], kept)


def _line_faults(wanted: list[Piece], sent: list[Piece], kept: Mapping[Piece, Piece]) -> Iterator[Fault]:
    """One copy can stand for several in the same place, since a duplicate instruction may be sent once."""
    for piece in wanted:
        if piece.kind in ("open", "close") and sent:
            continue
        misfits = [_misfit((piece.wrappers, piece.headings), copy) or _misorder(piece, copy, kept) for copy in sent]
        if not all(misfits):
            continue
        if len(sent) < len(wanted):
            yield Fault("lost", piece.text, f"is sent {len(sent)} of {len(wanted)} times")
        else:
            yield min(filter(None, misfits), key=lambda fault: fault.kind)


def _misfit(place: Place, copy: Piece) -> Fault | None:
    wrappers, headings = place
    if left := wrappers - copy.wrappers:
        return Fault("wrapper", copy.text, f"is outside {' '.join(sorted(left))}")
    if entered := copy.wrappers - wrappers - FENCES:
        return Fault("wrapper", copy.text, f"is inside {' '.join(sorted(entered))}")
    if parted := [heading for heading in headings if heading not in copy.headings]:
        return Fault("heading", copy.text, f"is parted from {parted[-1]!r}")
    return None


def _misorder(piece: Piece, copy: Piece, kept: Mapping[Piece, Piece]) -> Fault | None:
    if piece.role != "assistant":
        return None
    if copy.role != "assistant":
        return Fault("order", piece.text, "is no longer in the assistant's role")
    for reply, sent in kept.items():
        if reply.role == "assistant" and (piece.position < reply.position) != (copy.position < sent.position):
            return Fault("order", piece.text, f"has changed sides with the reply {reply.text[:30]!r}")
    return None
