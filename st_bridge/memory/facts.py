"""What is true now, each with its source and what was true before. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass

from st_bridge.memory.notebook import Entry
from st_bridge.memory.summaries import Quote, Span


@dataclass(frozen=True)
class Value:
    text: str  # empty where the player has struck the fact out
    position: int
    source: Quote | Entry


@dataclass(frozen=True)
class Known:
    subject: str
    values: list[Value]  # oldest first

    @property
    def now(self) -> Value:
        return self.values[-1]


def gather_facts(scenes: Sequence[Span], entries: Sequence[Entry]) -> list[Known]:
    """In the order in which they last changed."""
    told = [
        (fact.subject, Value(fact.value, span.end, fact.quote))
        for span in scenes
        if span.card
        for fact in span.card.facts
    ]
    told += [(entry.subject, Value(entry.text, entry.position, entry)) for entry in entries if entry.kind == "fact"]
    known: dict[str, Known] = {}
    for subject, value in sorted(told, key=lambda each: each[1].position):
        key = "".join(filter(str.isalnum, subject.casefold())) or subject
        fact = known[key] = known.pop(key, Known(subject, []))
        if fact.values and fact.now.text.casefold() == value.text.casefold():
            fact.values.pop()
        fact.values.append(value)
    return list(known.values())
