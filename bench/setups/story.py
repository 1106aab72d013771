"""The story that both sides play: a long past, then the turns that are measured."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from bench.prose import Prose
from bench.stage import exact_counter

LINE_TOKENS, REPLY_TOKENS = 60, 450
KEYWORD_SHARE = 0.3  # This is the share of the player's lines that name a lorebook key.
MINUTES_PER_REPLY = 20
PIECE_LETTERS, MIN_SHARE = 16, 0.7
_PLACEHOLDER = re.compile(r"\{\{(story|number|clock|excerpt|cycle)(?: (\d+))?(?::(.*?))?\}\}", re.DOTALL)


@dataclass(frozen=True)
class Exchange:
    line: str
    prose: str
    reply: str  # This is the prose with whatever the set-up's template adds.


@dataclass(frozen=True)
class Story:
    past: list[Exchange]
    turns: list[Exchange]


def write_story(
    prose: Prose,
    keywords: Sequence[str],
    template: str,
    past: int,
    turns: int,
    *,
    keys_per_line: int | None = None,
    reply_tokens: int = REPLY_TOKENS,
) -> Story:
    """A story with fewer turns is the beginning of one with more."""
    chance = random.Random(0)
    exchanges = []
    for number in range(1, past + turns + 1):
        count = keys_per_line or (chance.random() < KEYWORD_SHARE) if keywords else 0
        named = "".join(f"{chance.choice(keywords)}: " for _ in range(count))
        line = named + prose.take(max(LINE_TOKENS - exact_counter().count(named), 20))
        text = prose.take(reply_tokens)
        layout = template if "{{story}}" in template else "{{story}}\n\n" + template
        # SillyTavern would run a line that starts with a slash as a command.
        exchanges.append(Exchange(line.lstrip("/"), text, fill_template(layout, number, text)))
    return Story(exchanges[:past], exchanges[past:])


def fill_template(template: str, number: int, story: str) -> str:
    def value(match: re.Match[str]) -> str:
        size = int(match[2] or 0)
        match match[1]:
            case "story":
                return story
            case "number":
                return str(number)
            case "clock":
                hours, minutes = divmod(number * MINUTES_PER_REPLY, 60)
                return f"{hours % 24:02}:{minutes:02}"
            case "excerpt":
                # Without punctuation, it is safe inside any quotes or markup.
                return exact_counter().clip(" ".join(re.findall(r"\w+", story)), size or 30).strip()
        choices = (match[3] or "").split("|")
        return choices[number // (size or 1) % len(choices)]

    return _PLACEHOLDER.sub(value, template).strip()


def letters(text: str) -> str:
    """What is left of a text whatever regex scripts do to its quotes, dashes and spaces."""
    return re.sub(r"[\W_]+", "", text)


def is_mostly_in(text: str, whole: str) -> bool:
    """Whether `whole` holds a text of which a regex script may have reworded a few phrases."""
    wanted, held = letters(text), letters(whole)
    pieces = [wanted[at : at + PIECE_LETTERS] for at in range(0, len(wanted), PIECE_LETTERS)]
    return sum(piece in held for piece in pieces) >= MIN_SHARE * len(pieces)
