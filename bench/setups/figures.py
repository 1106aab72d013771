"""The figures of one side, worked out from its recording."""

from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import mean

from bench.setups.recording import Recording, Turn
from bench.setups.story import letters
from bench.stage import Charge, exact_counter, hit_rate
from harness.meaning import Checker, Fault, text_of

WARM_UP_TURNS = 2
LONGEST_SLIDE = 2  # A window that slides loses up to this many exchanges in a turn.


@dataclass(frozen=True)
class Figures:
    """Costs are dollars for 1,000 turns. Those that do not say otherwise leave the warm-up out."""

    cost: float
    cost_with_warm_up: float
    floor: float
    hits: float
    replies_kept: float
    fewest_replies_kept: int
    tokens_kept: float
    chapters: int
    calls: int  # This and the next two include the warm-up.
    side_calls: int
    ledger_rows: int
    seconds_per_turn: float


def measure(recording: Recording) -> Figures:
    turns = recording.turns[WARM_UP_TURNS:]
    kept = [_kept(recording, at) for at in range(WARM_UP_TURNS, len(recording.turns))]
    starts = [_window_start(recording, at) for at in range(WARM_UP_TURNS - 1, len(recording.turns))]
    calls = sum(len(turn.charges) for turn in recording.turns)
    return Figures(
        cost=_cost(turns),
        cost_with_warm_up=_cost(recording.turns),
        floor=1000 * mean(map(_floor, turns)),
        hits=hit_rate([charge for turn in turns for charge in turn.charges]),
        replies_kept=mean(replies for replies, _ in kept),
        fewest_replies_kept=min(replies for replies, _ in kept),
        tokens_kept=mean(tokens for _, tokens in kept),
        chapters=sum(now - before > LONGEST_SLIDE for before, now in pairwise(starts)),
        calls=calls,
        ledger_rows=len(recording.ledger),
        side_calls=calls - len(recording.turns),
        seconds_per_turn=mean(turn.seconds for turn in turns),
    )


def find_faults(recording: Recording) -> dict[int, list[Fault]]:
    """Compares what the provider got with what SillyTavern built on the same turn, since random macros vary by run."""
    checker, faults = Checker(), {}
    chat = [recording.greeting, *(text for each in recording.past for text in (each.line, each.reply))]
    for number, turn in enumerate(recording.turns, 1):
        chat.append(turn.exchange.line)
        # What a squash script then makes of the messages is its own doing.
        sent = turn.arranged or turn.request["messages"]
        if found := checker.check(turn.built, sent, chat=chat, units=turn.units, lore=turn.lore):
            faults[number] = found
        chat.append(turn.reworded or turn.exchange.reply)
    return faults


def _cost(turns: list[Turn]) -> float:
    return 1000 * float(sum(charge.cost for turn in turns for charge in turn.charges)) / len(turns)


def _floor(turn: Turn) -> float:
    """Each token of the story missed once, and each reply written once."""
    line, reply = exact_counter().count(turn.exchange.line), exact_counter().count(turn.exchange.reply)
    return float(Charge(0, line + reply, reply).cost)


def _kept(recording: Recording, at: int) -> tuple[int, int]:
    """How many replies this turn's prompt holds whole, and how many tokens of whole lines and replies."""
    prompt = _prompt(recording.turns[at])
    earlier = [*recording.past, *recording.story.turns[:at]]
    lines = [each.line for each in (*earlier, recording.turns[at].exchange) if letters(each.line) in prompt]
    written = [each.prose for each in recording.past]
    written += [turn.reworded or turn.exchange.prose for turn in recording.turns[:at]]
    replies = [text for text in written if letters(text) in prompt]
    return len(replies), sum(map(exact_counter().count, [*lines, *replies]))


def _window_start(recording: Recording, at: int) -> int:
    """The first exchange from which this turn's prompt holds every line of the player's."""
    prompt = _prompt(recording.turns[at])
    exchanges = [*recording.past, *recording.story.turns[: at + 1]]
    return len(exchanges) - len(list(takewhile(lambda each: letters(each.line) in prompt, reversed(exchanges))))


def _prompt(turn: Turn) -> str:
    return letters("".join(map(text_of, turn.request["messages"])))
