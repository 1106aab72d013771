"""On random presets and lorebooks, a checker that shares no code with the planner finds no change of meaning."""

import asyncio
import os
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from harness.meaning import Checker
from harness.simulated import LoreEntry, build
from tests.prompt.presets import Entry, preset
from tests.stage import old_messages, open_stage, prose

EXAMPLES = int(os.environ.get("PROPERTY_EXAMPLES", "25"))
PAIRS = [("<{}>", "</{}>"), ('<{} kind="a b">', "</{}>"), ("<设定{}>", "</设定{}>"), ("[{}]", "[/{}]")]
HEADINGS = ["# {}", "## {}", "[{}]", "【{}】", "{}:"]


class RandomSetup:
    """Each text is a function of the turn, since some of them hold a value that changes."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.names = (f"part{number}" for number in range(10_000))
        self.book = []
        for _ in range(chance.randint(1, 3)):
            depth = chance.choice([{}, {}, {"depth": chance.choice([1, 2, 3, 4, 5, 6, 999])}])
            opening, closing = self.pair() if chance.random() < 0.6 and not depth else ("", "")
            inside = [(self.text(), chance.random() < 0.4, depth) for _ in range(chance.randint(1, 3))]
            self.book += [(lambda _, a=opening: a, True, {}), *inside, (lambda _, b=closing: b, True, {})]
        self.main, self.card, self.after = self.text(), self.text(), self.text()
        self.among = [(self.text(), chance.randint(0, 7), self.role()) for _ in range(chance.randrange(4))]
        self.above = ["worldInfoBefore"]
        if chance.random() < 0.5:
            self.above.insert(0, (lore := self.pair())[0])
            self.above.append(lore[1])
        if chance.random() < 0.5:
            opening, closing = self.pair()
            self.above.append(opening)
            self.among.append((lambda _: closing, chance.choice([0, 1, 1, 3]), "system"))

    def role(self):
        return self.chance.choice(["system", "system", "user", "assistant"])

    def pair(self):
        name = next(self.names)
        return [each.format(name) for each in self.chance.choice(PAIRS)]

    def text(self, nesting=0):
        parts = [self.part(nesting) for _ in range(self.chance.randint(1, 3))]
        return lambda turn: "\n\n".join(part(turn) for part in parts)

    def part(self, nesting):
        chance, name = self.chance, next(self.names)
        kind, period = chance.randrange(5 if nesting < 2 else 3), chance.choice([1, 2, 5])
        if kind == 0:
            steady = prose(chance.choice([15, 60, 700]))
            return lambda _: steady
        if kind == 1:
            return lambda turn: f"{name}:\n  Anna:\n    hp: {name}-{turn // period}\n  Bo:\n    hp: {name}"
        if kind == 2:
            return lambda turn: f"## {name}\n" + "\n".join(f"- {name} item {at}" for at in range(turn, turn + 4))
        inner = self.text(nesting + 1)
        opening, closing = self.pair() if kind == 3 else (chance.choice(HEADINGS).format(name), "")
        return lambda turn: f"{opening}\n{inner(turn)}\n{closing}".strip()

    def on_turn(self, turn):
        book = [
            LoreEntry(str(at), text(turn), constant, at, facts)
            for at, (text, constant, facts) in enumerate(self.book)
            if text(turn)
        ]
        among = [Entry(text(turn), depth, role) for text, depth, role in self.among]
        return {
            "main": self.main(turn),
            "card": self.card(turn),
            "book": book,
            "active": [each.id for each in book if self.chance.random() < 0.4],
            "extension": preset(self.above, among, [self.after(turn)]),
        }


@settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 100_000))
def test_no_text_is_lost_doubled_or_parted_from_its_heading_or_wrapper(counter, tmp_path_factory, seed):
    async def play():
        async with open_stage(counter, tmp_path_factory.mktemp("story")) as stage:
            setup, chat, checker = RandomSetup(seed), stage.tavern(), Checker()
            chat.messages.extend(old_messages(setup.chance.choice([2, 10]), 15))
            await chat.set("card", cache_post_history=setup.chance.random() < 0.3, cache_depth_lore=seed % 2 == 1)
            for turn in range(8):
                chat.change(**setup.on_turn(turn))
                sent = await chat.say(reply=prose(15))
                story, fired = chat.messages[:-1], chat.setup.fired
                faults = checker.check(
                    [message for message, _ in build(chat.setup, story)],
                    sent.request["messages"],
                    chat=[each.text for each in story],
                    units=[each.text for each in fired],
                    lore=[each.text for each in fired if not each.constant],
                )
                assert not faults, [str(fault) for fault in faults]

    asyncio.run(play())
