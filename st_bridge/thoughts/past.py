"""Past reasoning is not history: it is dear, it is not story fact, and in a group it belongs to one speaker."""

import re
from collections.abc import Sequence
from dataclasses import replace

from st_bridge.turn import Block

_PLAIN = {"role", "content"}
_SPEAKER = re.compile(r"\s*+(?:.{1,100}: \s*)?")


def without_past_reasoning(blocks: Sequence[Block], marks: tuple[str, str]) -> list[Block]:
    """Take the reasoning out of earlier replies, keeping it in `Block.thought`."""
    opening, closing = (mark.strip() for mark in marks)
    return [_stripped(block, opening, closing) if _is_past_reply(block) else block for block in blocks]


def _is_past_reply(block: Block) -> bool:
    # A preset's own assistant entries may show a thought on purpose.
    return block.role == "assistant" and (block.part in ("history", "unknown") or bool(block.message_id))


def _stripped(block: Block, opening: str, closing: str) -> Block:
    if block.message.keys() != _PLAIN and not block.message.get("tool_calls"):  # the API demands it there
        kept = {name: value for name, value in block.message.items() if not name.startswith("reasoning")}
        block = replace(block, message=kept)
    text = block.text
    if not block.thought and opening not in text:
        return block
    if opening and closing:
        lead, found, rest = text.partition(opening)
        thought, closed, reply = rest.partition(closing)
        if not closed and block.part != "history":
            return block  # a prefill that is still thinking
    elif block.thought:  # a template with no marks
        lead, found, reply = text.partition(block.thought)
        thought = found
    else:
        return block
    # Only a speaker's name may stand before it. Anywhere else the marks are part of the story.
    if not found or not _SPEAKER.fullmatch(lead):
        return replace(block, thought="")
    return replace(block.with_text(lead.lstrip() + reply.lstrip()), thought=thought.strip())
