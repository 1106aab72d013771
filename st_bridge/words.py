"""What the sidecar says to a player, in their language. Prompts for models never pass through here.

The catalogues in `locales/` are keyed by the English, which is also what a missing entry falls back to.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.resources import files

ENGLISH = "en"
LANGUAGES = (ENGLISH, "zh-cn", "zh-tw")
_language = ContextVar("language", default=ENGLISH)


def tr(template: str, /, **values: object) -> str:
    """`template` is the English, written out at the call so that the catalogues can be checked against the source."""
    return say(template).format(**values)


def phrase(english: str, /) -> str:
    """Marks text for the catalogues where there is no player yet, as in a table. `say` translates it later."""
    return english


def say(marked: str, /) -> str:
    """Translates a `phrase`."""
    return catalogue(_language.get()).get(marked, marked)


def joined(items: Iterable[str]) -> str:
    """A list inside a sentence."""
    return tr(", ").join(items)


@contextmanager
def speaking(language: str) -> Iterator[None]:
    """Tasks that start inside the block keep its language. Use English for an error that a model will read."""
    token = _language.set(language)
    try:
        yield
    finally:
        _language.reset(token)


@cache
def catalogue(language: str) -> dict[str, str]:
    if language == ENGLISH:
        return {}
    return dict(json.loads((files("st_bridge") / "locales" / f"{language}.json").read_text(encoding="utf-8")))
