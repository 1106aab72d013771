"""Finds an instruction or a lore entry that a prompt holds twice, so that it is sent once."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from st_bridge.i18n import tr
from st_bridge.prompt.entries import Entry, has_media
from st_bridge.prompt.outline import Outline
from st_bridge.prompt.plan import Reasons, listed
from st_bridge.prompt.sections import Sections
from st_bridge.text import fingerprint, sentences
from st_bridge.turn import PromptBlock

MIN_BYTES = 40  # Shorter texts, such as tags and headings, repeat on purpose.


def find_repeats(sections: Sections, reasons: Reasons) -> list[Entry]:
    """Give the later copies of a text, so that the head never depends on what follows it. The card is never cut."""
    outline, repeats = sections.outline, []
    entries = [entry for each in outline.entries.values() for entry in each if entry.lines]
    entries.sort(key=lambda entry: (sections.regions[entry.block] != "head", entry.is_keyword_lore))
    hashes = [line.hash for line in outline.lines]
    earlier: defaultdict[str, list[int]] = defaultdict(list)  # These are the places of each line, by its hash.
    for entry in entries:
        start, size = entry.lines.start, len(entry.lines)
        copies = (at for at in earlier[hashes[start]][:8] if hashes[at : at + size] == hashes[start : start + size])
        if any(_may_go(outline, entry) and _context(outline, at) == _context(outline, start) for at in copies):
            repeats.append(entry)
        else:
            for at in entry.lines:
                earlier[hashes[at]].append(at)
    reasons.changes += [tr("Left out a second copy of {title}.", title=entry.title) for entry in repeats]
    if repeats:
        text = tr(
            "The prompt held {titles} twice, so it is sent once. “No repeated injection” turns this off.",
            titles=listed(entry.title for entry in repeats),
        )
        # Keyword lore comes and goes, and each new mix of it is no news.
        reasons.tell("repeat", text, fingerprint(*sorted({each.id for each in repeats if not each.is_keyword_lore})))
    return repeats


def _may_go(outline: Outline, entry: Entry) -> bool:
    block = outline.blocks[entry.block]
    is_instruction = block.part in ("preset", "lore", "injection") and block.role != "assistant"
    is_placed = any(outline.lines[at].points_at_neighbour for at in entry.lines) or not outline.is_balanced(entry.lines)
    return is_instruction and not (is_placed or has_media(block)) and _is_long(entry.text)


def _context(outline: Outline, line: int) -> list[str]:
    """Give the wrappers and headings over a line. The same words mean something else under others."""
    path = outline.unit_of[line].path()
    around = [unit.wrapper.opening for unit in path if unit.wrapper.opening and unit.lines.start != line]
    return [*around, *(heading.text for unit in path for heading in unit.headings)]


def _is_long(text: str) -> bool:
    return len(text.strip().encode()) >= MIN_BYTES


def repeated_in_card(blocks: Sequence[PromptBlock]) -> list[str]:
    """Give every extra copy of a sentence in the card's own fields. Example dialogue is free to repeat itself."""
    texts = [
        block.text for block in blocks if block.part == "card" and block.label not in ("dialogueExamples", "newChat")
    ]
    counts = Counter(sentence for text in texts for sentence in sentences(text) if _is_long(sentence))
    return [sentence for sentence, copies in counts.items() for _ in range(copies - 1)]
