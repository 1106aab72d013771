"""Turns SillyTavern's own names for the pieces of a prompt into blocks."""

from collections.abc import Sequence

from pydantic import BaseModel

from st_bridge.turn import Block, Part
from st_bridge.web.requests import ChatMessage, Key

KNOWN: dict[str, tuple[Part, str]] = {
    "main": ("preset", "the main prompt"),
    "jailbreak": ("preset", "the post-history instructions"),
    "newMainChat": ("preset", "the new-chat line"),
    "groupNudge": ("preset", "the group nudge"),
    "continueNudge": ("preset", "the continue nudge"),
    "impersonate": ("preset", "the impersonation prompt"),
    "quietPrompt": ("preset", "an extension's request"),
    "charDescription": ("card", "the card's description"),
    "charPersonality": ("card", "the card's personality"),
    "scenario": ("card", "the scenario"),
    "personaDescription": ("card", "your persona"),
    "dialogueExamples": ("card", "the example dialogue"),
    "newChat": ("card", "the example dialogue"),
    "worldInfoBefore": ("lore", "the lore before the card"),
    "worldInfoAfter": ("lore", "the lore after the card"),
    "authorsNote": ("injection", "the author's note"),
    "summary": ("injection", "the Summarize extension's summary"),
    "vectorsMemory": ("injection", "Vector Storage's messages"),
    "vectorsDataBank": ("injection", "Vector Storage's files"),
    "smartContext": ("injection", "Smart Context's messages"),
    "chatHistory": ("injection", "an injection into the chat"),
    "bias": ("prefill", "the start of the reply"),
}


class Label(BaseModel):
    identifier: Key = ""
    title: str = ""  # a preset entry's name
    message: Key = ""  # the id of the chat message that this is
    continued: bool = False
    thought: str = ""


def labelled_blocks(messages: Sequence[ChatMessage], labels: Sequence[Label | None]) -> list[Block]:
    return [_block(message, label) for message, label in zip(messages, labels, strict=True)]


def unlabelled_blocks(messages: Sequence[ChatMessage]) -> list[Block]:
    last = messages[-1]
    return [
        Block(each.plain(), "prefill" if each is last and each.role == "assistant" else "unknown") for each in messages
    ]


def unsquashed_texts(blocks: Sequence[Block]) -> frozenset[str]:
    """SillyTavern never squashes its dividing lines or the group nudge into their neighbours."""
    return frozenset(block.text for block in blocks if block.label in ("newMainChat", "newChat", "groupNudge"))


def _block(message: ChatMessage, label: Label | None) -> Block:
    if label is None:
        return Block(message.plain(), "injection", "extension", "text that an extension added")
    if label.message:
        part: Part = "prefill" if label.continued else "history"
        return Block(message.plain(), part, "chatHistory", "a chat message", label.message, label.thought)
    # Examples and injections are numbered, and their numbers shift from turn to turn.
    name = "chatHistory" if label.identifier.startswith("chatHistory-") else label.identifier.split(" ")[0]
    part, title = KNOWN.get(name, ("preset", f"the prompt “{label.title or name}”"))
    return Block(message.plain(), part, name, title)
