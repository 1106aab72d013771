"""How much a scene needs thought, from its text alone. `python -m bench.routing` measures it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from st_bridge.routing.signals import Ask, Background, ask_of, background_of

WINDOW = 20

# Log-odds for one unit of each signal. A logistic regression on the tuning scenes guided them. It could not
# weigh the last four, which vary little in short scenes; they are kept small, so that they only tip close calls.
_PRIOR = -1.5
_WEIGHTS = {
    "strong": 3.3,
    "hint": 0.8,
    "light": -2.2,
    "in jest": -1.2,
    "settles": -1.0,
    "argument": 0.6,
    "grammar": 0.45,
    "premises": 1.4,
    "sums": 1.0,
    "length": 0.7,
    "left hanging": 1.5,
    "easy mood": -0.8,
    "open matter": 0.5,
    "just settled": -0.4,
    "names": 0.25,
    "rare words": 0.5,
}
# Frames that make an argument. The others are common in any talk, and only tell in bulk.
_ARGUMENT = frozenset({"condition", "limit", "contrast", "alternatives", "recall", "open question"})
_FADE = 0.8
_WORTH_MENTION = 0.3
_COUNTS = dict(enumerate(("two", "three", "four", "five", "six", "seven", "eight", "nine"), 2))


@dataclass(frozen=True)
class Said:
    role: Literal["user", "assistant"]
    name: str
    text: str


@dataclass(frozen=True)
class Score:
    value: float
    """From 0 to 1. Above 0.5, the scene more likely needs thought than not."""
    reasons: tuple[str, ...]
    """Up to three phrases for the side of 0.5 that it fell on, strongest first."""


class _Evidence(NamedTuple):
    signal: str
    amount: float
    reason: str

    @property
    def weight(self) -> float:
        return _WEIGHTS[self.signal] * self.amount


def score_scene(messages: Sequence[Said]) -> Score:
    """Scores the last `WINDOW` messages, of which the last is the line to be answered."""
    evidence = _evidence(messages[-WINDOW:]) if messages else []
    odds = _PRIOR + sum(item.weight for item in evidence)
    side = 1 if odds >= 0 else -1
    by_reason: dict[str, float] = defaultdict(float)
    for item in evidence:
        by_reason[item.reason] += side * item.weight
    ranked = sorted(by_reason, key=by_reason.__getitem__, reverse=True)
    reasons = tuple(reason for reason in ranked[:3] if by_reason[reason] >= _WORTH_MENTION)
    # Flatter than the odds themselves, so that a threshold has room to move among the clear cases too.
    return Score(1 / (1 + math.exp(-0.6 * odds)), reasons or ("nothing to work out",))


def _evidence(messages: Sequence[Said]) -> list[_Evidence]:
    *earlier, newest = messages
    *history, line = [background_of(said.text, reply=said.role != "user") for said in messages]
    ask = ask_of(newest.text, reply=newest.role != "user", newest=True)

    evidence = _asked_for(ask)
    # The scene counts only as far as the line takes it up: small talk with a detective is still small talk.
    engaged = 0.0 if ask.settles else math.exp(-sum(item.amount for item in evidence if item.signal == "light"))
    if earlier:
        answered = ask_of(earlier[-1].text, reply=earlier[-1].role != "user", newest=False)
        evidence += [_left_hanging(answered, engaged), _open_matter(history, engaged)]
    speakers = {said.name for said in messages}
    return [*evidence, _length(ask, history), _names(line, history, speakers, engaged), _rare_words(line, history)]


def _asked_for(ask: Ask) -> list[_Evidence]:
    # Long prose holds some of every kind of word by chance. Its questions and strong cues are not there by chance.
    thinning = min(1.0, 38 / max(ask.speech, 1))
    found: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for cue in ask.cues:
        if cue.grade == "strong":
            found[cue.grade][cue.kind] += math.sqrt(cue.weight)
        elif cue.grade == "light" and cue.weight < 1:
            # With next to nothing said, the narration is the line. Beside a speech it is only the setting.
            found[cue.grade][cue.kind] += 1 / (1 + (ask.speech / 8) ** 2) if ask.speech else 0.7
        elif cue.asked:
            found[cue.grade][cue.kind] += 1.3
        else:
            found[cue.grade][cue.kind] += cue.weight * (thinning if cue.grade == "frame" else math.sqrt(thinning))
    evidence = [item for grade in ("strong", "hint", "light") for item in _shared(grade, found[grade])]
    strong, light = (_diminish(sum(found[grade].values())) for grade in ("strong", "light"))
    return [
        *evidence,
        *_shape(found["frame"], ask),
        # The theft of a biscuit.
        _Evidence("in jest", min(strong, light), "nothing serious"),
        _Evidence("settles", ask.settles, "a settled matter"),
    ]


def _shared(signal: str, kinds: dict[str, float]) -> list[_Evidence]:
    total = sum(kinds.values())
    return [_Evidence(signal, _diminish(total) * amount / total, kind) for kind, amount in kinds.items()]


def _diminish(count: float) -> float:
    """One cue counts as one, three as two, seven as three."""
    return count if count < 1 else math.log2(1 + count)


def _shape(frames: dict[str, float], ask: Ask) -> list[_Evidence]:
    """The grammar of a problem, which shows even where no list knows its subject."""
    argument = sum(min(_diminish(amount), 2) for kind, amount in frames.items() if kind in _ARGUMENT)
    grammar = sum(min(_diminish(amount), 2) for kind, amount in frames.items() if kind not in _ARGUMENT)
    looks_back = frames["recall"] + frames["the past"] > frames["condition"] + frames["limit"]
    reason = "earlier events" if looks_back else "conditions to weigh"
    pointed = 1 if ask.addressed else 0.7
    # Chat also ends in a question, but one that takes a yes or a no.
    searching = 1 if frames["open question"] or frames["quantity"] else 0.5
    return [
        _Evidence("argument", pointed * min(argument, 6), reason),
        _Evidence("grammar", pointed * min(grammar, 7), reason),
        _Evidence("premises", searching * _diminish(min(ask.premises, 4)), "an involved question"),
        _Evidence("sums", min(frames["quantity"], 1) * min(max(frames["number"] - 1, 0), 2), "sums or rules"),
    ]


def _left_hanging(previous: Ask, engaged: float) -> _Evidence:
    """A bare "the left one" or "I refuse" is as deep as the question that it answers."""
    weight = sum(item.weight for item in _asked_for(previous))
    if weight < 0:
        return _Evidence("easy mood", math.tanh(-weight / 2), "a relaxed scene")
    return _Evidence("left hanging", engaged * math.tanh(max(weight - 0.5, 0) / 3), "a problem on the table")


def _open_matter(history: Sequence[Background], engaged: float) -> _Evidence:
    """Mystery and conflict since the last thing was settled, fading as the talk moves on."""
    trouble = {"mystery": 0.0, "conflict": 0.0}
    for age, message in enumerate(reversed(history)):
        if message.settles and not any(trouble.values()) and message.trouble.total() < 2:
            return _Evidence("just settled", _FADE**age, "a settled matter")
        for kind, count in message.trouble.items():
            trouble[kind] += _FADE**age * min(count, 3)
        if message.settles:
            break
    kind = max(trouble, key=trouble.__getitem__)
    return _Evidence("open matter", engaged * math.tanh(sum(trouble.values()) / 2), f"an unresolved {kind}")


def _length(ask: Ask, history: Sequence[Background]) -> _Evidence:
    usual = sum(message.length for message in history) / WINDOW
    amount = math.tanh(math.log((ask.speech + 4) / 20)) + 0.3 * math.tanh(usual / 150)
    return _Evidence("length", amount, "a long message" if amount > 0 else "little said")


def _names(line: Background, history: Sequence[Background], speakers: set[str], engaged: float) -> _Evidence:
    """Third parties in the line itself count most: they are the people whom the reply has to keep apart."""
    present = " ".join(speakers)
    named = sum(name not in present for name in line.names)
    cast = len(line.names.union(*(message.names for message in history)))
    amount = min(max(named - 1, 0), 3) + 0.5 * math.tanh(cast / 8)
    return _Evidence("names", engaged * amount, f"{_COUNTS.get(named, 'many')} names")


def _rare_words(line: Background, history: Sequence[Background]) -> _Evidence:
    """Rare by this chat's own use, so that a genre's everyday jargon is not. A short chat can't tell yet."""
    rare = line.words
    for message in history:
        rare -= message.words
    known = min(1.0, sum(message.length for message in history) / 1500)
    return _Evidence("rare words", known * len(rare) / (len(line.words) + 5), "unusual words")
