"""Turns SillyTavern's own names for the pieces of a prompt into blocks."""

from collections.abc import Sequence

from typing_extensions import TypedDict

from st_bridge.providers import Message
from st_bridge.turn import Block, Part
from st_bridge.web.requests import Key
from st_bridge.words import phrase, say, tr

KNOWN: dict[str, tuple[Part, str]] = {
    "main": ("preset", phrase("the main prompt")),
    "jailbreak": ("preset", phrase("the post-history instructions")),
    "newMainChat": ("preset", phrase("the new-chat line")),
    "groupNudge": ("preset", phrase("the group nudge")),
    "continueNudge": ("preset", phrase("the continue nudge")),
    "impersonate": ("preset", phrase("the impersonation prompt")),
    "quietPrompt": ("preset", phrase("an extension's request")),
    "charDescription": ("card", phrase("the card's description")),
    "charPersonality": ("card", phrase("the card's personality")),
    "scenario": ("card", phrase("the scenario")),
    "personaDescription": ("card", phrase("your persona")),
    "dialogueExamples": ("card", phrase("the example dialogue")),
    "newChat": ("card", phrase("the example dialogue")),
    "worldInfoBefore": ("lore", phrase("the lore before the card")),
    "worldInfoAfter": ("lore", phrase("the lore after the card")),
    "authorsNote": ("injection", phrase("the author's note")),
    "summary": ("injection", phrase("the Summarize extension's summary")),
    "vectorsMemory": ("injection", phrase("Vector Storage's messages")),
    "vectorsDataBank": ("injection", phrase("Vector Storage's files")),
    "smartContext": ("injection", phrase("Smart Context's messages")),
    "chatHistory": ("injection", phrase("an injection into the chat")),
    "bias": ("prefill", phrase("the start of the reply")),
}


class Label(TypedDict, total=False):
    """No model, since there is one for each of hundreds of messages."""

    identifier: Key
    title: str  # a preset entry's name
    message: Key  # the id of the chat message that this is
    continued: bool
    thought: str


def labelled_blocks(messages: Sequence[Message], labels: Sequence[Label | None]) -> list[Block]:
    said = tr("a chat message")

    def block(message: Message, label: Label | None) -> Block:
        if not (label and label.get("message")):
            return _own_block(message, label)
        part: Part = "prefill" if label.get("continued") else "history"
        return Block(message, part, "chatHistory", said, label["message"], label.get("thought", ""))

    return [block(message, label) for message, label in zip(messages, labels, strict=True)]


def unlabelled_blocks(messages: Sequence[Message]) -> list[Block]:
    last = messages[-1]
    return [Block(each, "prefill" if each is last and each["role"] == "assistant" else "unknown") for each in messages]


def unsquashed_texts(blocks: Sequence[Block]) -> frozenset[str]:
    """SillyTavern never squashes its dividing lines or the group nudge into their neighbours."""
    return frozenset(block.text for block in blocks if block.label in ("newMainChat", "newChat", "groupNudge"))


def _own_block(message: Message, label: Label | None) -> Block:
    if label is None:
        return Block(message, "injection", "extension", tr("text that an extension added"))
    # Examples and injections are numbered, and their numbers shift from turn to turn.
    identifier = label.get("identifier", "")
    name = "chatHistory" if identifier.startswith("chatHistory-") else identifier.split(" ")[0]
    if name not in KNOWN:
        return Block(message, "preset", name, tr("the prompt “{title}”", title=label.get("title") or name))
    part, title = KNOWN[name]
    return Block(message, part, name, say(title))
