"""Archives a gateway request's messages as part of a chat, and labels them as SillyTavern's extension would."""

import json
import uuid
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from pydantic import BaseModel

from st_bridge.pace import give_way
from st_bridge.prose import message_fingerprint
from st_bridge.providers import Message, text_of
from st_bridge.store import ChatStates
from st_bridge.story.align import (
    Fit,
    Habit,
    Note,
    NoteDepths,
    assign_ids,
    continues,
    fit,
    rewords_opening,
    settle_notes,
)
from st_bridge.story.archive import Archive
from st_bridge.story.lines import Chat, Line, Listed, Role
from st_bridge.story.spans import shared_start
from st_bridge.turn import Block
from st_bridge.words import tr

SPEAKERS = ("user", "assistant", "tool")
PROBES = 8
MOST_PINNED = 4
QUICKLY_READ = 1_000  # messages


class _Said(NamedTuple):
    """One message of the story. A tool call and its results are one, so that no chapter ends between them."""

    places: list[int]
    role: Role
    name: str
    text: str
    hash: str


class Gap(BaseModel):
    """Messages that have gone from just after a chat's first few. A client that keeps the greeting and trims what
    follows loses two a turn, which looks like the player's deleting until the run has grown long."""

    opening: int = 0
    lines: list[Line] = []


class LastReply(BaseModel):
    """A reply is archived when its client sends it back. One that sends only its newest line never does, so the
    reply waits here until the next request shows whether the player has answered it or asked for another."""

    after: str = ""  # the id of the message that it answers; a greeting has none
    text: str = ""


async def take_transcript(
    archive: Archive,
    states: ChatStates,
    user: str,
    chat_id: str,
    messages: Sequence[Message],
    *,
    card: str = "",
    is_whole: bool = False,
) -> tuple[str, list[Block]]:
    """The chat's id, found from the messages if none is given, and the messages as blocks. `is_whole` says that the
    client never trims, so that whatever is missing was deleted."""
    opening = next((at for at, each in enumerate(messages) if each["role"] in SPEAKERS), len(messages))
    prefilled = messages[-1]["role"] == "assistant"
    spoken, notes = _read(messages, opening, len(messages) - prefilled)
    if len(spoken) > QUICKLY_READ:
        await give_way()
    chat_id = chat_id or _recognise(archive, user, [each.hash for each in spoken]) or uuid.uuid4().hex
    seen = states.load(user, chat_id, NoteDepths)
    narrated, depths = settle_notes([note for note, _ in notes], seen)
    _renew(states, user, chat_id, seen, depths)
    narration = [each for (_, each), stays in zip(notes, narrated, strict=True) if stays]
    said = sorted([*spoken, *narration], key=attrgetter("places"))
    chat = archive.chat(user, chat_id)
    stored = await _store(archive, states, chat, said, card, is_whole=is_whole) if said else []
    ids = {at: each for one, each in zip(said, stored, strict=True) for at in one.places}

    title = tr("a chat message")

    def block(at: int, message: Message) -> Block:
        if at in ids:
            return Block(message, "history", "chatHistory", title, ids[at])
        if at < opening:
            return Block(message, "preset", "system", tr("the system prompt"))
        if message["role"] == "assistant":
            return Block(message, "prefill", "prefill", tr("the start of the reply"))
        return Block(message, "injection", "chatHistory", tr("a system message inside the chat"))

    return chat_id, [block(at, message) for at, message in enumerate(messages)]


def hold_greeting(archive: Archive, states: ChatStates, user: str, chat_id: str, text: str) -> None:
    """For a client that will not send it back. It opens the story once the player answers it."""
    if not archive.chat(user, chat_id).lines:
        states.save(user, chat_id, LastReply(text=text))


def _renew(states: ChatStates, user: str, chat_id: str, old: BaseModel, new: BaseModel) -> None:
    """A write would delay the first token, and on most turns nothing has changed."""
    if new != old:
        states.save(user, chat_id, new)


def _read(messages: Sequence[Message], start: int, end: int) -> tuple[list[_Said], list[tuple[Note, _Said]]]:
    groups: list[list[int]] = []
    notes: list[tuple[int, int]] = []
    for at in range(start, end):
        if messages[at]["role"] not in SPEAKERS:
            notes.append((at, len(groups)))
        elif messages[at]["role"] == "tool" and groups:
            groups[-1].append(at)
        else:
            groups.append([at])
    spoken = [_said(messages, places) for places in groups]
    described = [(_said(messages, [at]), before) for at, before in notes]
    return spoken, [
        (Note(each.hash, spoken[before - 1].hash, len(spoken) - before), each) for each, before in described
    ]


def _said(messages: Sequence[Message], places: list[int]) -> _Said:
    first = messages[places[0]]
    text = text_of(first.get("content"))
    role: Role = first["role"] if first["role"] in SPEAKERS else "narrator"
    if (calls := first.get("tool_calls")) or len(places) > 1:
        role = "tool" if calls else role
        results = [text_of(messages[at].get("content")) for at in places[1:]]
        text = "\n".join(filter(None, [text, calls and json.dumps(calls, ensure_ascii=False), *results]))
    # Clients differ in whether they trim a reply before they send it back.
    return _Said(places, role, (first.get("name") or "")[:200], text, message_fingerprint(role, text.strip()))


def _recognise(archive: Archive, user: str, hashes: Sequence[str]) -> str | None:
    probes = {f"{each}:0" for each in (*hashes[:2], *hashes[-PROBES:])}
    matches = []
    for chat_id in archive.chats_holding(user, probes):
        lines = [line for line in archive.chat(user, chat_id).lines if line.role != "narrator"]
        if strength := continues(lines, hashes):
            matches.append((strength, -len(lines), chat_id, bool(fit(lines, hashes).trimmed)))
    matches.sort(reverse=True)
    # A whole chat is the same story whichever fork it is filed under. A chat's end is not.
    is_ambiguous = len(matches) > 1 and matches[0][0] == matches[1][0] and matches[0][3]
    return matches[0][2] if matches and not is_ambiguous else None


def _place(states: ChatStates, chat: Chat, said: Sequence[_Said], *, is_whole: bool) -> tuple[list[Line], Fit]:
    """The story as it stood, and where the request lies in it."""
    hashes = [each.hash for each in said]
    gap, habit = states.load(chat.user, chat.id, Gap), states.load(chat.user, chat.id, Habit)
    lines = [*chat.lines[: gap.opening], *gap.lines, *chat.lines[gap.opening :]]
    placed = fit(lines, hashes)
    if gap.lines and gap.opening not in (placed.opening, placed.deleted.start):
        lines = list(chat.lines)  # they were deleted after all
        placed = fit(lines, hashes)
    if is_whole or rewords_opening(lines, placed, [each.text for each in said], habit):
        placed = Fit()
    deleted = placed.deleted if placed.deleted.start <= MOST_PINNED else range(0)
    _renew(states, chat.user, chat.id, gap, Gap(opening=deleted.start, lines=lines[deleted.start : deleted.stop]))
    is_lone = len(said) == 1 and (habit.only_lone_lines or not lines)
    shown = Habit(sends_all=len(said) > 2 and not placed.trimmed, only_lone_lines=is_lone)
    _renew(states, chat.user, chat.id, habit, shown)
    return lines, placed


async def _store(
    archive: Archive, states: ChatStates, chat: Chat, said: Sequence[_Said], card: str, *, is_whole: bool
) -> list[str]:
    lines, placed = _place(states, chat, said, is_whole=is_whole)
    trimmed: list[_Said | Line] = [*lines[placed.trimmed.start : placed.trimmed.stop]]
    reply = states.load(chat.user, chat.id, LastReply)
    _renew(states, chat.user, chat.id, reply, LastReply())
    is_all_new = len(trimmed) == len(lines) and not is_whole
    is_answered = reply.after == lines[-1].id if lines else bool(reply.text)
    if is_all_new and is_answered and all(each.role != "assistant" for each in said):
        trimmed.append(_said([{"role": "assistant", "content": reply.text}], [0]))
    whole = [*said[: placed.opening], *trimmed, *said[placed.opening :]]
    ids = assign_ids(lines, [each.hash for each in whole])
    keep = shared_start([line.id for line in chat.lines], ids)
    listed = [
        Listed(id=each_id, hash=each.hash, role=each.role, name=each.name, text=each.text)
        for each_id, each in zip(ids[keep:], whole[keep:], strict=True)
    ]
    taken = await archive.take_in(chat, listed)
    if (now := archive.chat(chat.user, chat.id)).revision != chat.revision:  # by another request meanwhile
        return await _store(archive, states, now, said, card, is_whole=is_whole)
    archive.update(chat, listed, keep=keep, base=chat.revision, card=card, taken=taken)
    return [*ids[: placed.opening], *ids[placed.opening + len(trimmed) :]]
