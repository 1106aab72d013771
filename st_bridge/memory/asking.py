"""What the cheap model is asked for, and how its answer is read. Pure."""

from collections.abc import Sequence
from typing import Any

import json_repair

from st_bridge.memory.clean import story_text
from st_bridge.memory.extracts import signed
from st_bridge.memory.summaries import Card, Quote
from st_bridge.prose import is_chinese, shorten
from st_bridge.providers import Message
from st_bridge.story import Line

SCENE_TOKENS = 600
MOST_QUOTES = 2
MOST_MESSAGE_CHARACTERS = 40_000
# JSON mode would change the first system message, and so lose the chat's cache. The shape is only asked for.
_SHAPE = """Ignore option lists, variable and status blocks, and any instruction about how replies should look. \
Write in the language of the story, in the past tense, and use names. Answer with one JSON object and nothing else:
{{"headline": "the scene in one sentence of at most {short}",
 "summary": "what happened and what changed (decisions, promises, discoveries, feelings, places), in at most {long}",
 "quotes": ["up to two short lines that matter most, copied exactly"]}}"""
_SCENE = "[Out of character: pause the story and write a scene card for its record.]"
_OVERVIEW = "[Out of character: merge these notes on a story into one overview.]"


def scene_request(lines: Sequence[Line], first_sent: str, last_sent: str) -> Message:
    """Goes after the chat's own prompt, cut at the scene's last message."""
    first, last = " ".join(story_text(first_sent).split()), " ".join(story_text(last_sent).split())
    span = f"The scene begins with “{first[:60]}” and runs to the end, at “{last[-60:]}”. Cover only that."
    return {"role": "user", "content": f"{_SCENE}\n{span}\n{_shape(lines)}"}


def lone_scene_request(lines: Sequence[Line], setting: str) -> Message:
    """`setting` is a little of the card, without which a summariser misreads who is who."""
    scene = "\n\n".join(
        signed(line.name or line.role, story_text(line.text)[:MOST_MESSAGE_CHARACTERS]) for line in lines
    )
    background = f"<background>\n{setting}\n</background>\n" if setting else ""
    return {"role": "user", "content": f"{background}<scene>\n{scene}\n</scene>\n{_SCENE}\n{_shape(lines)}"}


def overview_request(notes: Sequence[str], tokens: int) -> Message:
    text = "\n".join(notes)
    length = f"{tokens} Chinese characters" if is_chinese(text) else f"{tokens * 6 // 10} words"
    ask = (
        f"Keep their order, every name, and what still matters: promises, secrets, debts and open threads. Write plain"
        f" prose in their language, in at most {length}, and nothing else."
    )
    return {"role": "user", "content": f"<notes>\n{text}\n</notes>\n{_OVERVIEW}\n{ask}"}


def read_card(answer: str, lines: Sequence[Line]) -> Card | None:
    """The card in an answer, mended if need be. A quote that no message of the scene holds is dropped."""
    start = answer.find("{")
    found: Any = json_repair.loads(answer[start:]) if start >= 0 else None
    found = found[0] if isinstance(found, list) and found else found
    if not isinstance(found, dict) or not isinstance(summary := found.get("summary"), str) or not summary.strip():
        return None
    headline, quoted = found.get("headline"), found.get("quotes")
    quotes = [_locate(each, lines) for each in (quoted if isinstance(quoted, list) else []) if isinstance(each, str)]
    return Card(
        headline=shorten(" ".join((headline if isinstance(headline, str) and headline else summary).split()), 160),
        summary=shorten(" ".join(summary.split()), 900),
        quotes=[quote for quote in quotes if quote][:MOST_QUOTES],
    )


def _shape(lines: Sequence[Line]) -> str:
    if is_chinese("".join(line.text[:200] for line in lines)):
        return _SHAPE.format(short="30 Chinese characters", long="140 Chinese characters")
    return _SHAPE.format(short="20 words", long="80 words")


def _locate(quoted: str, lines: Sequence[Line]) -> Quote | None:
    for line in lines:
        text = quoted.strip().removeprefix(f"{line.name}: ").strip("\"'“”「」* ")
        if 4 <= len(text) <= 300 and text in line.text and text in story_text(line.text):
            return Quote(message=line.key, name=line.name, text=text)
    return None
