"""Persona layers as a section of a card's own text, which any front end sends and a new chat is seeded from. Pure."""

from collections.abc import Iterable, Mapping

import regex

from st_bridge.memory.block import WORDS
from st_bridge.memory.persona import LAYER_OF

_OPENING, _CLOSING = ("[Persona: {}]", "[人设：{}]"), ("[End of persona]", "[人设结束]")  # English, then Chinese
_MARK = regex.compile(r"\[(?:Persona: |人设：)([^\n\]]{0,200})\]|\[(?:End of persona|人设结束)\]")
_LABELLED = regex.compile(r"([^:：]{1,30})[:：](.*)")
_FIELDS = {label.lower(): field for field in LAYER_OF for label in WORDS[field]}


def section(name: str, values: Mapping[str, str], *, chinese: bool) -> str:
    lines = [_MARK.sub("", line) for line in labelled(values, LAYER_OF, chinese=chinese)]
    return "\n".join([_OPENING[chinese].format(_signed(name)), *lines, _CLOSING[chinese]]) if lines else ""


def read_section(text: str, name: str | None = None) -> dict[str, str] | None:
    """The layers in the first section, or in the first that has this name. None if there is no such section."""
    found = _find(text, name)
    return unlabelled(text[found[0].end() : found[1].start()].splitlines(), "identity") if found else None


def without_section(text: str) -> str:
    """Nor with the heading that a front end puts on the first line of a personality that holds nothing else."""
    if not (found := _find(text, None)):
        return text
    before, after = text[: found[0].start()], text[found[1].end() :]
    is_heading = "\n" not in before and before.rstrip().endswith((":", "："))
    return ("" if is_heading else before.rstrip()) + after


def labelled(values: Mapping[str, str], fields: Iterable[str], *, chinese: bool, bare: str = "") -> list[str]:
    """A line for each line of each field. Those of the field `bare` have no label."""
    return [
        ("" if field == bare else WORDS[field][chinese] + (": ", "：")[chinese]) + line.strip()
        for field in fields
        for line in values.get(field, "").splitlines()
        if line.strip()
    ]


def unlabelled(lines: Iterable[str], bare: str) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for line in lines:
        match = _LABELLED.match(line)
        field = _FIELDS.get(match[1].strip().lower()) if match else None
        if text := (match[2] if match and field else line).strip():
            found.setdefault(field or bare, []).append(text)
    return {field: "\n".join(items) for field, items in found.items()}


def _find(text: str, name: str | None) -> tuple[regex.Match[str], regex.Match[str]] | None:
    opening = None
    for mark in _MARK.finditer(text):
        if mark[1] is not None:
            opening = mark if name is None or mark[1] == _signed(name) else None
        elif opening:
            return opening, mark
    return None


def _signed(name: str) -> str:
    return " ".join(name.replace("]", " ").split())[:200]
