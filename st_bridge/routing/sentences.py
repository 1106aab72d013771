"""Cuts a story into sentences of words, and tells which of them are spoken."""

import re
from collections.abc import Iterator

from st_bridge.routing.lexicon import lexicon
from st_bridge.routing.markup import voices
from st_bridge.routing.phrases import SENTENCE_ENDS, words_of

_ASKS = re.compile(r"\b[Yy]ou\b|[?？你妳您]")


def sentences_of(story: str) -> Iterator[tuple[list[str], bool]]:
    """Each sentence, and whether it is spoken. Unmarked, a sentence that opens with an action is narration."""
    if pieces := voices(story):
        yield from ((words, spoken) for text, spoken in pieces for words in split(words_of(text), SENTENCE_ENDS))
        return
    sentences = split(words_of(story), SENTENCE_ENDS)
    actions = [_opens_with_action(words) for words in sentences]
    # So is all that follows such an opening, unless it asks or addresses someone.
    told = (story.startswith("*") or any(actions[:1])) and not _ASKS.search(story)
    yield from ((words, not (told or action)) for words, action in zip(sentences, actions, strict=True))


def split(words: list[str], marks: frozenset[str]) -> list[list[str]]:
    """Runs of words that each end in one mark. A run of marks alone, as in "...", is dropped."""
    ends = [index for index, word in enumerate(words, 1) if word in marks]
    runs = [words[start:end] for start, end in zip([0, *ends], ends, strict=False) if end - start > 1]
    rest = words[ends[-1] :] if ends else words
    return [*runs, [*rest, "\n"]] if rest else runs


def _opens_with_action(words: list[str]) -> bool:
    return any(hit.start == 0 and hit.section.endswith("action") for hit in lexicon().topics.find(words[:8]))
