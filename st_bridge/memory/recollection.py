"""What memory adds to a turn: the block that closes the story so far, and the recalled lines and anchor in the tail."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlite_utils import Database

from st_bridge.errors import BridgeError
from st_bridge.ledger.meter import Account
from st_bridge.memory.block import Wording
from st_bridge.memory.held import Found, Held, RecallLog, Recollections
from st_bridge.memory.indexer import Indexer, Start
from st_bridge.memory.layers import Layers
from st_bridge.memory.meaning import Meaning
from st_bridge.memory.notebook import Notebook, Notebooks
from st_bridge.memory.past import StoryPast
from st_bridge.memory.persona import Persona
from st_bridge.memory.seeds import seed_of
from st_bridge.prose import fingerprint, is_chinese
from st_bridge.recall import Options, Query, Recaller
from st_bridge.settings import Settings
from st_bridge.store import ChatStates
from st_bridge.story import Chat, Line
from st_bridge.turn import Notice, Turn
from st_bridge.words import tr

ANCHOR_TOKENS, FRESH_TOKENS = 120, 300
SCENE_MESSAGES = 3
MUCH_HIDDEN = 20


@dataclass(frozen=True)
class Room:
    """What the planned prompt leaves for memory."""

    boundary: int
    chapter_stamp: str
    summary: str
    reserved: int  # what the planner keeps free from turn to turn
    free: int


@dataclass(frozen=True)
class Recollection:
    block: str = ""
    tail: Sequence[tuple[str, str]] = ()  # each text's title, and the text
    held: Held = field(default_factory=Held)
    notices: Sequence[Notice] = ()


def speaker_of(turn: Turn) -> str:
    """Outside a group there is one speaker, whatever its card is renamed to."""
    return turn.card if turn.call.shaping.group else ""


def wanted_tokens(settings: Settings) -> int:
    return settings.memory_tokens + settings.recall_tokens + ANCHOR_TOKENS


def hidden_notices(hidden: int, settings: Settings) -> list[Notice]:
    if hidden < MUCH_HIDDEN or settings.remember_hidden != "ask":
        return []
    text = tr("{count:,} messages of this chat are hidden. Should the character still remember them?", count=hidden)
    return [Notice("hidden", text)]


class Memory:
    def __init__(self, db: Database, recaller: Recaller, meaning: Meaning, start: Start) -> None:
        self._states = ChatStates(db)
        self.notebooks, self.recaller, self.meaning = Notebooks(db), recaller, meaning
        self.recalls, self.indexer = RecallLog(db), Indexer(recaller, meaning, start)

    def open_notebook(self, turn: Turn, chat: Chat, past: StoryPast) -> Notebook:
        """The chat's notebook, with the speaker's card and the replies that the player has kept taken into it."""
        notebook = self.notebooks.load(turn.user, turn.chat)
        changed = notebook.follow(chat.story_with_hidden, past.story) | notebook.bind(past.story)
        if turn.labelled and turn.chat:
            who, shaping = speaker_of(turn), turn.call.shaping
            # A card with a clock in it must not look like a new card on every turn.
            version = fingerprint(turn.sources.version, shaping.character)
            if who not in notebook.cast or notebook.cast[who].version != version:
                seed = seed_of(shaping.character, turn.blocks, joined=bool(shaping.group))
                notebook.cast[who], changed = seed.model_copy(update={"version": version}), True
        if changed:
            self.notebooks.save(turn.user, turn.chat, notebook)
        return notebook

    async def recollect(
        self, turn: Turn, past: StoryPast, notebook: Notebook, room: Room, account: Account
    ) -> Recollection:
        layers = Layers(past, notebook, room.boundary)
        wording = Wording(chinese=is_chinese("".join(line.text[:200] for line in past.story[-10:])))
        held = self._states.load(turn.user, turn.chat, Recollections).held.get(speaker_of(turn), Held())
        held = self._with_block(held, turn, layers, room, wording)
        count = past.counter.count
        free = room.free - (count(held.block) + 1 if held.block else 0)
        fresh = wording.fresh([each for each in layers.standing if each.by_model and each.position >= room.boundary])
        tail: list[tuple[str, str]] = []
        fresh = past.counter.clip(fresh, FRESH_TOKENS)
        for title, text in ((tr("the persona anchor"), held.anchor), (tr("new notes"), fresh)):
            if text and count(text) < free:
                tail.insert(0, (title, text))
                free -= count(text) + 1
        held = await self._with_recall(held, turn, layers, room, min(past.settings.recall_tokens, free - 1), account)
        notices = []
        if held.left_out:
            text = tr(
                "{count} of your notes and facts do not fit in the memory block; raise its size or the budget.",
                count=held.left_out,
            )
            notices.append(Notice("memory_full", text))
        return Recollection(held.block, [(tr("recalled passages"), held.recalled), *tail], held, notices)

    def _with_block(self, held: Held, turn: Turn, layers: Layers, room: Room, wording: Wording) -> Held:
        past, notebook, who = layers.past, layers.notebook, speaker_of(turn)
        settings = past.settings
        # The model's own notes are left out of the stamp: they wait in the tail until the chapter turns.
        chosen = (settings.memory_tokens, settings.voice_samples, settings.soul_mode, settings.voice_mode)
        stamp = fingerprint(room.chapter_stamp, str((notebook.revision, *chosen, settings.relationship_mode)))
        stamp += fingerprint(str(notebook.cast.get(who)), *(str(span.card) for span in layers.approved_since))
        written = layers.anchor_text(who)
        if held.stamp == stamp and past.counter.count(held.block) < max(room.free, 1):
            is_same = held.written_anchor == written
            return held if is_same else _with_anchor(held, layers.persona(who), written, room, wording)
        persona = layers.persona(who)
        part = room.reserved if not room.boundary else room.reserved * settings.memory_tokens // wanted_tokens(settings)
        block, left_out = wording.block(
            persona,
            layers.facts,
            layers.written("note"),
            layers.pins(past.story[: room.boundary]),
            min(settings.memory_tokens, part, room.free - 1),
            past.counter,
            early=not room.boundary,
        )
        held = Held(stamp=stamp, block=block, left_out=left_out, lasting=layers.lasting())
        return _with_anchor(held, persona, written, room, wording)

    async def _with_recall(
        self, held: Held, turn: Turn, layers: Layers, room: Room, tokens: int, account: Account
    ) -> Held:
        past = layers.past
        recent = _recent(past.story, continued=turn.kind == "continue")
        if not room.boundary or tokens <= 0 or not recent:
            return held.model_copy(update={"asked": "", "recalled": "", "found": []})
        asked = str([line.key for line in recent[-SCENE_MESSAGES - 1 :]])
        if held.asked == asked and past.counter.count(held.recalled) <= tokens:
            return held
        query = _query(recent)
        try:
            if embedder := self.meaning.embedder(past.settings, turn.call.endpoint, account):
                query = replace(query, vector=await self.meaning.vector(query.line, embedder))
        except BridgeError as error:
            self.indexer.problems[turn.user, turn.chat] = error.message
        options = self._options(turn.user, turn.chat, layers, held, room.summary, tokens)
        recalled = await self.recaller.recall_in_slices(past.story, room.boundary, query, options)
        found = [
            Found(key=each.key, start=each.start, length=len(each.text), why=each.why) for each in recalled.passages
        ]
        return held.model_copy(update={"asked": asked, "recalled": recalled.block, "found": found})

    async def recall_ahead(self, chat: Chat, past: StoryPast, who: str, boundary: int, summary: str) -> None:
        """Ask recall what the coming turn will most likely ask it. Not by meaning, which may be paid for."""
        settings, recent = past.settings, _recent(past.story, continued=False)
        held = self._states.load(chat.user, chat.id, Recollections).held.get(who)
        if held and recent and settings.recall_tokens and settings.semantic == "off":
            layers = Layers(past, self.notebooks.load(chat.user, chat.id), boundary)
            options = self._options(chat.user, chat.id, layers, held, summary, settings.recall_tokens)
            await self.recaller.recall_in_slices(past.story, boundary, _query(recent), options)

    def _options(self, user: str, chat: str, layers: Layers, held: Held, summary: str, tokens: int) -> Options:
        story, fading = layers.past.story, layers.past.settings.fading
        pinned = frozenset(each.key for each in layers.pins(story[: layers.until]))
        shown = "\n".join([summary, held.block, *(each.text for each in story[layers.until :] if not each.hidden)])
        return Options(tokens, fading, held.lasting, pinned, self.recalls.times(user, chat) if fading else {}, shown)

    def keep(self, turn: Turn, held: Held) -> None:
        """Once the provider has taken the prompt."""
        if not held.stamp:  # the prompt passed through
            return
        before = self._states.load(turn.user, turn.chat, Recollections)
        self._states.save(turn.user, turn.chat, Recollections(held={**before.held, speaker_of(turn): held}))
        self.recalls.add(turn, held)


def _with_anchor(held: Held, persona: Persona, written: str | None, room: Room, wording: Wording) -> Held:
    anchor = wording.anchor(persona, written) if room.boundary or written else ""
    return held.model_copy(update={"anchor": anchor, "written_anchor": written})


def _recent(story: Sequence[Line], *, continued: bool) -> list[Line]:
    return [line for line in story[-8 : -1 if continued else None] if line.role != "tool"]


def _query(recent: Sequence[Line]) -> Query:
    # In a group, the second to answer is still answering the player.
    line = next((each for each in reversed(recent[-4:]) if each.role == "user"), recent[-1])
    return Query(line.text, [each.text for each in recent if each is not line][-SCENE_MESSAGES:])
