"""Summaries made of the story's own sentences, for when no model has written one. Pure."""

import math
from collections import Counter
from collections.abc import Sequence

import regex

from st_bridge.memory.summaries import Quote, SceneCard
from st_bridge.story import StoryMessage
from st_bridge.story.markup import MAX_READ_CHARACTERS, story_of_line, story_text
from st_bridge.text import find_word, sentences, shorten

SENTENCES = 4
MAX_BYTES = 220
READ_CHARACTERS = 6_000  # So much of each message is read.
# An old chat needs hundreds of extracts before its first reply, so each weighs only a sample of its scene.
CARD_BYTES, HEADLINE_BYTES = 12_000, 1_200
_TERM = regex.compile(r"\p{Lu}\p{Ll}{2,}|\p{Ll}{5,}|\d+")
_HAN_PAIR = regex.compile(r"\p{Han}{2}")


def extract_card(messages: Sequence[StoryMessage], most_bytes: int = CARD_BYTES) -> SceneCard:
    """Make a card of the most telling sentence from each quarter of the scene."""
    candidates = [
        (message, each, _terms(each)) for message in messages for each in _sample(message, most_bytes // len(messages))
    ]
    if not candidates:
        return SceneCard()
    spread = Counter(term for _, _, terms in candidates for term in terms)
    worth = {term: math.log1p(count) * math.log(1 + len(candidates) / count) for term, count in spread.items()}

    def weight(item: tuple[StoryMessage, str, set[str]]) -> float:
        # What a scene is about recurs in it, though not in every sentence; and the player's own acts drive it.
        message, _, terms = item
        return (
            math.fsum(map(worth.__getitem__, terms))
            / math.sqrt(len(terms) + 6)
            * (1.2 if message.role == "user" else 1)
        )

    size = math.ceil(len(candidates) / SENTENCES)
    best = [max(candidates[at : at + size], key=weight) for at in range(0, len(candidates), size)]
    signed_texts = {id(item): signed(item[0].signature, _fitted(item[1])) for item in best}
    return SceneCard(headline=signed_texts[id(max(best, key=weight))], summary=" … ".join(signed_texts.values()))


def extract_headline(messages: Sequence[StoryMessage]) -> str:
    """Make a headline from the exchange in the middle of the scene."""
    middle = len(messages) // 2
    return extract_card(messages[max(middle - 1, 0) : middle + 1], HEADLINE_BYTES).headline


def plot_words_in(messages: Sequence[StoryMessage], words: Sequence[str]) -> list[str]:
    text = "\n".join(message.text[:MAX_READ_CHARACTERS].lower() for message in messages)
    return [word for word in words if word.lower() in text]


def key_quote(messages: Sequence[StoryMessage], word: str) -> Quote | None:
    """Quote the first sentence that holds a plot word."""
    for message in messages:
        if word.lower() in message.text[:MAX_READ_CHARACTERS].lower():
            for sentence in sentences(story_of_line(message)):
                if match := find_word(sentence, word):
                    start = max(match.start() - 60, 0) if len(sentence.encode()) > MAX_BYTES else 0
                    return Quote(message=message.key, name=message.name, text=_fitted(sentence[start:], 2 * MAX_BYTES))
    return None


def signed(name: str, text: str) -> str:
    return f"{name}: {text}" if name else text


def _sample(message: StoryMessage, most_bytes: int) -> list[str]:
    """Give the whole sentences that a message starts with, and at least one."""
    text = story_text(message.text[:READ_CHARACTERS], is_reply=message.role != "user")
    start = text.encode(errors="replace")[:most_bytes].decode(errors="ignore")
    found = sentences(start)
    return found if len(start) == len(text) else found[:-1] or found


def _fitted(sentence: str, most_bytes: int = MAX_BYTES) -> str:
    return shorten(sentence, len(sentence) * most_bytes // max(len(sentence.encode()), 1))


def _terms(sentence: str) -> set[str]:
    return {
        *_TERM.findall(sentence[1:] if sentence[0].isupper() else sentence),
        *_HAN_PAIR.findall(sentence, overlapped=True),
    }
