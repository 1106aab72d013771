"""Moves a chat's memory about: into a branch, a sequel or a file, and out of the database for good."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from st_bridge.errors import BridgeError
from st_bridge.memory.borrowed import NO_KEY
from st_bridge.memory.layers import Layers
from st_bridge.memory.notebook import Notebook
from st_bridge.memory.persona import LAYER_OF
from st_bridge.memory.recollection import Memory
from st_bridge.memory.summaries import Card, Quote, Summaries
from st_bridge.settings import SettingsStore
from st_bridge.store import ChatStates, Store
from st_bridge.story import Archive, Chat, Line, Listed
from st_bridge.words import tr

BY_CHAT = ("chat_states", "notebooks", "recalls")
BY_CHAT_ON_ERASING = ("misses", "thought_summaries", "image_descriptions")
Number = Callable[[int, int], int]  # from keys to indexes or back, with a default


class SceneFile(BaseModel):
    start: Annotated[int, Field(ge=0)]
    end: int
    card: Card


class MemoryFile(BaseModel):
    """Wherever the database has a message's key, the file has its index in `messages`."""

    format: Literal["st-bridge-memory"]
    version: Literal[1]
    messages: list[Listed]
    scenes: list[SceneFile] = []
    notebook: Notebook = Notebook()


@dataclass(frozen=True)
class Transfer:
    db: Store
    archive: Archive
    summaries: Summaries
    memory: Memory

    def branch(self, chat: Chat, parent_id: str) -> Chat:
        """Scenes need no copying: they count wherever their messages stand."""
        parent = self.archive.chat(chat.user, parent_id)
        if parent.prologue:
            chat = self.archive.set_prologue(chat, parent.prologue)
        ChatStates(self.db).inherit(chat.user, chat.id, parent_id)
        SettingsStore(self.db).inherit(chat.user, chat.id, parent_id)
        notebook = self.memory.notebooks.load(chat.user, parent_id)
        notebook.follow(parent.story_with_hidden, parent.story_with_hidden)
        self.memory.notebooks.save(chat.user, chat.id, notebook.for_branch(chat.story_with_hidden))
        return chat

    def continue_story(self, old: Layers, chat: Chat) -> None:
        if chat.prologue:
            raise _has_prologue()
        self._begin_with(chat, old.past.story, old.notebook.model_copy(update={"entries": old.standing}))

    def export(self, layers: Layers) -> MemoryFile:
        story = layers.past.story
        index = {line.key: at for at, line in enumerate(story)}
        messages = [Listed(**{name: getattr(line, name) for name in Listed.model_fields}) for line in story]
        # The model's own cards: the player's words for them travel in the notebook.
        spans = replace(layers.past, reworded={}).written_scenes(len(story))
        scenes = [SceneFile(start=s.start, end=s.end, card=_renumbered(s.card, index.get)) for s in spans if s.card]
        notebook = _with_keys(layers.notebook.model_copy(update={"entries": layers.standing}), index.get)
        return MemoryFile(format="st-bridge-memory", version=1, messages=messages, scenes=scenes, notebook=notebook)

    def bring_in(self, file: MemoryFile, chat: Chat) -> None:
        ids = [message.id for message in file.messages]
        is_whole = len(set(ids)) == len(ids) and all(message.text is not None for message in file.messages)
        if not is_whole or any(not scene.start < scene.end <= len(ids) for scene in file.scenes):
            raise BridgeError(
                "bad_memory", tr("This memory file has been changed and no longer adds up; export it again.")
            )
        with self.db.atomic():
            lines = self.archive.originals(chat, file.messages)
            keys = {at: line.key for at, line in enumerate(lines)}
            for scene in file.scenes:
                span = lines[scene.start : scene.end]
                self.summaries.save("scene", span, _proven(_renumbered(scene.card, keys.get), span))
            if not {line.key for line in chat.prologue} <= {line.key for line in lines}:
                raise _has_prologue()
            self._begin_with(chat, lines, _with_keys(file.notebook, keys.get))

    def _begin_with(self, chat: Chat, story: Sequence[Line], notebook: Notebook) -> None:
        """Messages that the chat holds itself stay where they are, and those before them become its prologue."""
        own = {line.id for line in chat.lines}
        shared = [at for at, line in enumerate(story) if line.id in own]
        # At the gateway an id comes from the text, so a greeting alone does not make two chats one.
        prologue = story[: shared[0]] if len(shared) > 1 or shared == [len(story) - 1] else story
        mine = self.memory.notebooks.load(chat.user, chat.id)
        for entry in mine.entries:
            entry.position += len(prologue) - len(chat.prologue)
        known = {entry.id for entry in notebook.entries}
        merged = Notebook(
            revision=mine.revision + 1,
            entries=[*notebook.entries, *(entry for entry in mine.entries if entry.id not in known)],
            verdicts=notebook.verdicts | mine.verdicts,
            cast=notebook.cast | mine.cast,
        )
        merged.check_room(0)
        with self.db.atomic():
            self.archive.set_prologue(chat, prologue)
            self._clear(chat, ["chat_states"])
            self.memory.notebooks.save(chat.user, chat.id, merged)

    def reset(self, chat: Chat) -> None:
        """Forget all that was derived or written, and any story that this one continues. The originals stay."""
        with self.db.atomic():
            self.summaries.forget([line.key for line in chat.lines])
            self._clear(chat, BY_CHAT)
            self.archive.set_prologue(chat, [])

    def erase(self, chat: Chat) -> None:
        """Remove every trace of the chat's text, but for messages that another chat holds. Its costs stay."""
        with self.db.atomic():
            self._clear(chat, [*BY_CHAT, *BY_CHAT_ON_ERASING])
            keys = self.archive.drop(chat)
            self.summaries.forget(keys)
            self.memory.recaller.forget(keys)
            self.db.execute("DELETE FROM messages WHERE key IN (SELECT value FROM json_each(?))", [json.dumps(keys)])
        # Every turn rewrites a chat's state and leaves old copies in free pages, so only a rebuilt file is clean.
        self.db.scrub()

    def _clear(self, chat: Chat, tables: Sequence[str]) -> None:
        for table in tables:
            self.db.execute(f"DELETE FROM {table} WHERE user = ? AND chat = ?", [chat.user, chat.id])


def _has_prologue() -> BridgeError:
    return BridgeError("has_prologue", tr("This chat already continues a story; start a new chat first."))


def _renumbered(card: Card, number: Number) -> Card:
    card = card.model_copy(deep=True)
    for quote in [*card.quotes, *(fact.quote for fact in card.facts), *(each.quote for each in card.changes)]:
        quote.message = number(quote.message, NO_KEY)
    card.borrowed = {term: number(key, NO_KEY) for term, key in card.borrowed.items()}
    return card


def _proven(card: Card, scene: Sequence[Line]) -> Card:
    """A file is held to the same rule as a model: whatever has no matching quote in its own scene is dropped."""
    texts = {line.key: line.text for line in scene}

    def is_true(quote: Quote) -> bool:
        return bool(quote.text) and quote.text in texts.get(quote.message, "")

    card.quotes = [quote for quote in card.quotes if is_true(quote)]
    card.facts = [fact for fact in card.facts if is_true(fact.quote)]
    card.changes = [change for change in card.changes if is_true(change.quote) and change.field in LAYER_OF]
    return card


def _with_keys(notebook: Notebook, number: Number) -> Notebook:
    notebook = notebook.model_copy(deep=True)
    for entry in notebook.entries:
        entry.reply_key = None if entry.reply_key is None else number(entry.reply_key, NO_KEY)
        entry.borrowed = {term: number(key, NO_KEY) for term, key in entry.borrowed.items()}
    return notebook
