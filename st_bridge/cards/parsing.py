"""Tells from its content what a file is, and reads it. The name only fills in for a missing one."""

from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Any, Literal

from st_bridge.cards.books import is_book, read_book
from st_bridge.cards.card_json import is_card, read_card
from st_bridge.cards.chat_file import ChatFile, parse_chat
from st_bridge.cards.json_text import load_json, whole
from st_bridge.cards.limits import broken, check_size
from st_bridge.cards.loose import Fields, Warnings
from st_bridge.cards.model import Card, Lorebook
from st_bridge.cards.pictures import Portrait
from st_bridge.words import tr

Kind = Literal["card", "lorebook", "chat"]


@dataclass(frozen=True)
class ParsedFile:
    content: Card | Lorebook | ChatFile
    warnings: list[str] = field(default_factory=list)
    portrait: Portrait | None = None
    assets: dict[str, bytes] = field(default_factory=dict)  # a CHARX's other files, by their paths in it

    @property
    def kind(self) -> Kind:
        return (
            "card" if isinstance(self.content, Card) else "lorebook" if isinstance(self.content, Lorebook) else "chat"
        )


def parse_file(data: bytes, name: str) -> ParsedFile:
    """Raises `BridgeError`, and nothing else. It can take a second, so keep it off the event loop."""
    check_size(len(data), name)
    warnings = Warnings()
    if name.endswith(".jsonl"):
        return ParsedFile(parse_chat(data, name))
    value: Any = load_json(data, name)
    fields, stem = Fields(value, warnings), whole(PureWindowsPath(name).stem)
    if is_card(fields):
        return ParsedFile(read_card(fields, name, stem), warnings.all())
    if is_book(fields):
        return ParsedFile(read_book(fields, name), warnings.all())
    raise broken(tr("{file} is not a card, a lorebook or a chat.", file=name))
