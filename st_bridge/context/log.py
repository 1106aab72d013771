"""The log's messages, each sent as it was sent before."""

from collections.abc import Sequence
from dataclasses import dataclass

from st_bridge.context.layout import View
from st_bridge.context.sections import Sections
from st_bridge.story import Line
from st_bridge.thoughts import extract
from st_bridge.turn import Block, Turn

# A script that rewrites from depth 6 reaches a reply at depth 7, since a turn adds two messages.
DEEPEST_REWRITE = 7
THOUGHT_CHARACTERS = 160


@dataclass(frozen=True)
class Entry:
    """One message of the story, as the log holds it."""

    line: Line
    blocks: list[Block]
    sent: str | None  # for `View.sent`
    thought: str = ""
    held_back: bool = False  # a rewrite of it is waiting for the next chapter


def log_entry(line: Line, depth: int, sections: Sections, view: View, turn: Turn) -> Entry:
    blocks = sections.history.get(line.id)
    was_sent = line.key in view.sent
    earlier = line.text if view.sent.get(line.key) is None else view.sent[line.key]
    if blocks is None:
        # The gateway's client trimmed it, or Vector Storage lifted it out. Otherwise a script has emptied it.
        stands = turn.kind == "gateway" or _is_quoted(line, [*sections.floating, *sections.closing])
        blocks = [_from_archive(line).with_text(earlier or "" if stands else "")]
    if len(blocks) > 1:
        return Entry(line, blocks, None)
    block = blocks[0]
    held_back = was_sent and depth > DEEPEST_REWRITE and bool(earlier) and block.text != earlier
    text = earlier or "" if held_back else block.text
    own = turn.sources.keeps_thoughts and line.speaker in ("", turn.card)
    thought = view.thoughts.get(line.key, "") if own else ""
    if own and block.thought and not (thought or was_sent):
        thought = extract(block.thought, most_sentences=1, most_characters=THOUGHT_CHARACTERS)
    opening, closing = turn.call.shaping.thought_marks
    shown = f"{opening.strip()}{thought}{closing.strip()}\n{text}" if thought and text else text
    block = block if shown == block.text else block.with_text(shown)
    is_empty = not (block.message.get("content") or block.message.get("tool_calls"))
    return Entry(line, [] if is_empty else [block], None if text == line.text else text, thought, held_back)


def _from_archive(line: Line) -> Block:
    role = "assistant" if line.role == "assistant" else "user"
    return Block({"role": role, "content": line.text}, "history", "chatHistory", "a chat message", line.id)


def _is_quoted(line: Line, blocks: Sequence[Block]) -> bool:
    opening = line.text.strip().partition("\n")[0][:80]
    return bool(opening) and any(f"{line.name}: {opening}" in block.text for block in blocks)
