"""Brings a SillyTavern chat into the archive and the memory, as the past of a chat that can then be played on."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from st_bridge.cards import ChatFile, ChatMessage
from st_bridge.cards.json_text import load_json
from st_bridge.cards.limits import read_bytes
from st_bridge.cards.loose import Fields, Warnings
from st_bridge.errors import BridgeError
from st_bridge.library.disk import safe_name
from st_bridge.memory import Transfer
from st_bridge.memory.notebook import Notebook, Seed
from st_bridge.memory.transfer import MemoryFile
from st_bridge.prose import fingerprint
from st_bridge.story import Archive, Chat, Listed
from st_bridge.words import joined, tr

_LONGEST_NAME = 200
_CHATS_NAMED = 8


@dataclass(frozen=True)
class Group:
    name: str
    members: Sequence[str]  # their cards' files


@dataclass(frozen=True)
class Story:
    """A chat file, ready for the archive."""

    name: str
    card: str
    memory: MemoryFile
    warnings: list[str] = field(default_factory=list)


def story_of(file: ChatFile, name: str, group: Group | None = None, *, hidden: bool = False) -> Story:
    """`hidden` keeps the messages that the player hid. Pure, and slow for a long chat: use a thread."""
    spoken = [(at, each) for at, each in enumerate(file.messages) if not each.note and each.text.strip()]
    cards = {PurePath(member).stem: member for member in group.members} if group else {}
    messages = [_listed(at, each, cards.get(each.name, "")) for at, each in spoken if hidden or not each.hidden]
    warnings = []
    if left_out := len(spoken) - len(messages):
        warnings.append(tr("Hidden messages were left out ({count}); add --hidden to keep them.", count=left_out))
    if not messages:
        raise BridgeError("empty_chat", " ".join([tr("{file} has no story to import.", file=name), *warnings]))
    speakers = {each.speaker: each.name for each in messages if each.role == "assistant" and each.speaker}
    # Outside a group there is one speaker, whatever their card was renamed to.
    cast = speakers if speakers and (group or len(speakers) > 1) else {"": file.name[:_LONGEST_NAME]}
    notebook = Notebook(cast={who: Seed(name=called) for who, called in cast.items()})
    memory = MemoryFile(format="st-bridge-memory", version=1, messages=messages, notebook=notebook)
    card = group.name if group else joined(cast.values())
    return Story(name[:_LONGEST_NAME], card[:_LONGEST_NAME], memory, warnings)


def _listed(at: int, message: ChatMessage, card: str) -> Listed:
    """The same message gets the same id in every import, so a branch shares its parent's originals and scenes."""
    speaker = message.speaker or (card if message.role == "assistant" else "")
    name, speaker, date = (each[:_LONGEST_NAME] for each in (message.name, speaker, message.date))
    id = "import-" + fingerprint(str(at), message.role, name, date, hash := fingerprint(message.text))
    return Listed(id=id, hash=hash, role=message.role, name=name, speaker=speaker, date=date, text=message.text)


async def import_story(transfer: Transfer, user: str, story: Story) -> str:
    """Gives the chat's id. A file that has only grown since its last import extends that one, and no other chat is
    ever changed."""
    archive = transfer.archive
    chat, is_there = _place(archive, user, story)
    if not is_there:
        # In slices, so that no turn waits. Until the step below they belong to no chat, and a second try finds them.
        await archive.take_in(chat, story.memory.messages)
        with transfer.db.atomic():
            chat, is_there = _place(archive, user, story)  # another import may have taken its place meanwhile
            if not is_there:
                named = chat if chat.revision else archive.update(chat, [], name=story.name, card=story.card)
                transfer.bring_in(story.memory, named)
    await transfer.memory.recaller.index(archive.chat(user, chat.id).prologue)
    return chat.id


def _place(archive: Archive, user: str, story: Story) -> tuple[Chat, bool]:
    """The chat that the story belongs in, and whether that holds all of it already."""
    name, ids = safe_name(story.name, "chat"), {each.id for each in story.memory.messages}
    chat = archive.chat(user, name)
    for number in itertools.count(2):
        held = {line.id for line in chat.prologue}
        if not chat.revision or ids <= held or (held and held < ids):
            break
        chat = archive.chat(user, f"{name}-{number}")
    return chat, ids <= held


def has_just_begun(chat: Chat) -> bool:
    """Whether it can still be given a past without changing a story that is under way."""
    return not chat.prologue and sum(line.role == "user" for line in chat.lines) <= 1


def groups_beside(folder: Path) -> dict[str, Group]:
    """By their chats' names. SillyTavern keeps a group's chats in `group chats`, and who is in it in `groups`."""
    groups: dict[str, Group] = {}
    for path in sorted((folder.absolute().parent / "groups").glob("*.json")):
        with suppress(BridgeError):  # each message still names its speaker
            value = load_json(read_bytes(path), path.name)
            fields = Fields(value if isinstance(value, dict) else {}, Warnings())
            group = Group(fields.take(str, "name") or path.stem, fields.take(list[str], "members") or [])
            groups |= dict.fromkeys(fields.take(list[str], "chats") or [], group)
    return groups


def card_of(archive: Archive, chat: Chat) -> str:
    """The card or group that it is filed under, whose settings hold for it."""
    return next(str(each["card"]) for each in archive.listing(chat.user) if each["id"] == chat.id)


def find_chat(archive: Archive, user: str, wanted: str) -> Chat:
    """By its id, or by its name if no other has that."""
    chats = archive.listing(user)
    name = wanted.casefold().removesuffix(".jsonl")
    found = [each for each in chats if each["id"] == wanted] or [
        each for each in chats if name in (str(each["name"]).casefold(), str(each["id"]).casefold())
    ]
    if len(found) == 1:
        return archive.chat(user, str(found[0]["id"]))
    if not chats:
        raise BridgeError("no_chat", tr("{user} has no chats here; play or import one first.", user=user), 404)
    shown = (found or chats)[:_CHATS_NAMED]
    names = joined(f"{each['id']} ({each['name']})" if each["name"] else str(each["id"]) for each in shown)
    text = tr('"{chat}" does not name one chat; give an id, such as {names}.', chat=wanted[:_LONGEST_NAME], names=names)
    raise BridgeError("no_chat", text, 404)
