"""Reads a SillyTavern chat: JSON Lines, with a header unless it is an old group log, and a message on each line."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from st_bridge.errors import BridgeError
from st_bridge.prose import fingerprint
from st_bridge.story import Line, Role

_HEADER_FIELDS = ("chat_metadata", "user_name", "character_name", "create_date")
_EXPORT = "export the chat from SillyTavern as JSONL"


@dataclass(frozen=True)
class ChatMessage:
    role: Role
    name: str
    speaker: str  # the card's file, in a group
    date: str  # as it was saved
    text: str  # the chosen swipe, without its reasoning
    hidden: bool  # from the prompt
    note: bool  # from the interface, and so never story


@dataclass(frozen=True)
class ChatFile:
    messages: list[ChatMessage]
    name: str = ""  # the character's
    metadata: dict[str, Any] = field(default_factory=dict)

    def story(self, *, hidden: bool = False) -> list[Line]:
        """Its story outside any archive. A line's key is its index among the messages, so keep it out of one too."""
        return [
            Line(at, str(at), fingerprint(m.text), m.role, m.name, m.speaker, m.date, m.text, m.hidden)
            for at, m in enumerate(self.messages)
            if not m.note and (hidden or not m.hidden)
        ]


def read_chat(path: Path) -> ChatFile:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise BridgeError("bad_chat", f"{path} cannot be read ({error.strerror}); check the path.") from error
    return parse_chat(data, str(path))


def parse_chat(data: bytes, source: str = "the chat") -> ChatFile:
    header: dict[str, Any] | None = None
    messages: list[ChatMessage] = []
    for number, record in _records(data, source):
        if "mes" in record or "swipes" in record:
            messages.append(_message(record, header or {}, f"Line {number} of {source}"))
        elif any(name in record for name in _HEADER_FIELDS):
            header = header or record  # a later one is where two chats were joined
        else:
            raise _broken(f'Line {number} of {source} is not a message, as it has no "mes"; {_EXPORT}.')
    if header is None and not messages:
        raise _broken(f"There is nothing in {source}; {_EXPORT}.")
    header = header or {}
    first_speaker = next((message.name for message in messages if message.role == "assistant" and not message.note), "")
    return ChatFile(messages, _header_name(header, "character_name") or first_speaker, _object(header, "chat_metadata"))


def _records(data: bytes, source: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, raw in enumerate(data.splitlines(), 1):
        if not raw.strip():
            continue
        where = f"Line {number} of {source}"
        try:
            if b"\0" in raw:  # UTF-16, which can't be cut into lines as bytes, or a write that never finished
                raise _broken(f"{where} holds zero bytes; save the file as UTF-8, or restore it from a backup.")
            record = json.loads(raw)
        except UnicodeDecodeError as error:
            raise _broken(f"{where} is not UTF-8; save the file as UTF-8.") from error
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at').lower()} at column {error.colno}"
            raise _broken(f"{where} is not one whole JSON object ({cause}); mend that line, or {_EXPORT}.") from error
        except (ValueError, RecursionError) as error:
            raise _broken(f"{where} holds a value too large or deep to read; mend or delete that line.") from error
        if not isinstance(record, dict):
            raise _broken(f"{where} is not a JSON object; {_EXPORT}.")
        yield number, record


def _message(record: dict[str, Any], header: dict[str, Any], where: str) -> ChatMessage:
    extra = _object(record, "extra")
    kind, by_user, system = extra.get("type"), _flag(record, "is_user"), _flag(record, "is_system")
    role: Role = "narrator" if kind == "narrator" else "user" if by_user else "assistant"
    if extra.get("tool_invocations"):
        role = "tool"
    name = _scalar(record, "name") or _header_name(header, "user_name" if by_user else "character_name")
    # `is_system` marks both what the player hid and what the interface wrote. Only the latter says what kind it is.
    note = system and role != "tool" and bool((kind and kind != "narrator") or extra.get("isSmallSys"))
    speaker, date = _scalar(record, "original_avatar"), _scalar(record, "send_date")
    return ChatMessage(role, name, speaker, date, _text(record, where), system and role != "tool", note)


def _text(record: dict[str, Any], where: str) -> str:
    text, swipes, chosen = record.get("mes"), record.get("swipes"), record.get("swipe_id") or 0
    if text is None and isinstance(swipes, list) and isinstance(chosen, int) and 0 <= chosen < len(swipes):
        text = swipes[chosen]
    if isinstance(text, dict) and "message" in text:  # as Chub exports it
        text = text["message"]
    if isinstance(text, dict | list):
        raise _broken(f'{where} has a "mes" that is not text; mend or delete that line.')
    return _plain(text)


def _header_name(header: dict[str, Any], which: str) -> str:
    name = _scalar(header, which)
    return "" if name == "unused" else name


def _object(record: dict[str, Any], name: str) -> dict[str, Any]:
    value = record.get(name)
    return value if isinstance(value, dict) else {}


def _flag(record: dict[str, Any], name: str) -> bool:
    return _scalar(record, name).lower() in ("true", "1")


def _scalar(record: dict[str, Any], name: str) -> str:
    value = record.get(name)
    return "" if isinstance(value, dict | list) else _plain(value)


def _plain(value: object) -> str:
    """JavaScript can cut an emoji in half, and half an emoji can be neither stored nor printed."""
    return "" if value is None else str(value).encode(errors="replace").decode()


def _broken(message: str) -> BridgeError:
    return BridgeError("bad_chat", message)
