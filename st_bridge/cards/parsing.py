"""Tells from its content what a file is, and reads it. The name only fills in for a missing one."""

from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath
from typing import Any, Literal

from st_bridge.cards import charx, png
from st_bridge.cards.books import is_book, is_entry, read_book
from st_bridge.cards.card_json import is_card, read_card
from st_bridge.cards.chat_file import ChatFile, chat_of, is_chat, is_chat_record, parse_chat
from st_bridge.cards.json_text import is_json, load_json
from st_bridge.cards.limits import broken, check_size, unknown_kind
from st_bridge.cards.loose import Fields, Warnings
from st_bridge.cards.model import Card, Lorebook
from st_bridge.cards.pictures import Portrait, portrait_of
from st_bridge.errors import BridgeError
from st_bridge.prose import mend
from st_bridge.words import tr

Kind = Literal["card", "lorebook", "chat"]


@dataclass(frozen=True)
class ParsedFile:
    content: Card | Lorebook | ChatFile
    warnings: list[str] = field(default_factory=list)
    portrait: Portrait | None = None
    archive: bytes = field(default=b"", repr=False)  # a CHARX as it came, for the sake of its other files

    @property
    def kind(self) -> Kind:
        return (
            "card" if isinstance(self.content, Card) else "lorebook" if isinstance(self.content, Lorebook) else "chat"
        )

    def summary(self) -> dict[str, Any]:
        """What `st-bridge inspect --json` prints."""
        content, counts = self.content, {}
        if isinstance(content, ChatFile):
            counts["messages"] = len(content.messages)
        elif isinstance(content, Lorebook):
            counts["lorebook_entries"] = len(content.entries)
        else:
            counts["alternate_greetings"] = len(content.alternate_greetings)
            counts["lorebook_entries"] = len(content.book.entries) if content.book else 0
        name = {"name": content.name} if content.name else {}
        return {"kind": self.kind, **name, **counts, "warnings": self.warnings}


def parse_file(data: bytes, name: str) -> ParsedFile:
    """Raises `BridgeError`, and nothing else. It can take a second, so keep it off the event loop."""
    name, warnings = mend(name), Warnings()
    check_size(len(data), name)
    if not data or data.isspace():
        raise broken(tr("{file} is empty; download it again.", file=name))
    if data.startswith(png.SIGNATURE):
        parsed = _from_png(data, name, warnings)
    elif charx.is_zip(data):
        parsed = _from_charx(data, name, warnings)
    elif not is_json(data):
        raise _no_card_in(name) if portrait_of(data, name) else _not_ours(name)
    elif is_chat(data):
        parsed = ParsedFile(parse_chat(data, name, warnings))
    else:
        parsed = ParsedFile(_from_json(load_json(data, name), name, warnings))
    return replace(parsed, warnings=warnings.all())


def stem_of(name: str) -> str:
    return mend(PureWindowsPath(name).stem).strip() or "unnamed"


def _from_png(data: bytes, name: str, warnings: Warnings) -> ParsedFile:
    chunks = png.card_chunks(data, name, warnings)
    for chunk in chunks:
        try:
            value = load_json(png.json_in(chunk, name), name)
        except BridgeError as error:
            if error.code != "bad_file":
                raise
            value = None
        if isinstance(value, dict):
            if chunk.keyword == "naidata":
                return ParsedFile(_from_json(value, name, warnings))
            return ParsedFile(read_card(Fields(value, warnings), name, stem_of(name)), portrait=Portrait(data, "png"))
        warnings.add(tr("The picture's V3 card is damaged, so its older copy was read."))
    if not chunks and charx.is_zip(data):
        return _from_charx(data, name, warnings)
    raise png.damaged_card(name) if chunks else _no_card_in(name)


def _from_charx(data: bytes, name: str, warnings: Warnings) -> ParsedFile:
    with charx.opened(data, name) as archive:
        value = load_json(charx.card_in(archive, name), name)
        if not isinstance(value, dict):
            raise png.damaged_card(name)
        card = read_card(Fields(value, warnings), name, stem_of(name))
        icon = charx.icon_in(archive, card, name)
        front = data[: min(member.header_offset for member in archive.infolist())]
    portrait = portrait_of(icon or front, name) if icon or front else None
    if icon is not None and not portrait:
        warnings.add(tr("The card's portrait is missing or damaged, so it has none."))
    return ParsedFile(card, portrait=portrait, archive=data)


def _from_json(value: Any, name: str, warnings: Warnings) -> Card | Lorebook | ChatFile:
    if isinstance(value, list) and value and is_chat_record(value[0]):
        return chat_of(enumerate(value, 1), name, warnings)
    if isinstance(value, list) and value and is_entry(value[0]):
        value = {"entries": value}
    fields = Fields(value if isinstance(value, dict) else {}, warnings)
    if is_card(fields):
        return read_card(fields, name, stem_of(name))
    if is_book(fields):
        book = read_book(fields, name)
        # SillyTavern knows a book only by its file's name, so this is nothing to warn of.
        return book if book.name.strip() else book.model_copy(update={"name": stem_of(name)})
    if fields.has("prompt_order", "prompts"):
        raise unknown_kind(tr("{file} is a SillyTavern prompt preset; import it in SillyTavern.", file=name))
    raise _not_ours(name)


def _no_card_in(name: str) -> BridgeError:
    return unknown_kind(
        tr("{file} is a picture with no card in it; download the original, as chat apps strip cards out.", file=name)
    )


def _not_ours(name: str) -> BridgeError:
    return unknown_kind(tr("{file} is not a card, a lorebook or a chat; choose another file.", file=name))
