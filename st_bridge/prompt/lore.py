"""Keeps keyword lore from reshaping the top of the prompt: an entry is logged once, where it first fired."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from st_bridge.i18n import tr
from st_bridge.prompt.layout import DepthLore, LoggedLore, SpeakerLayout, Wrapper
from st_bridge.prompt.plan import Reasons, lore_title
from st_bridge.prompt.units import Excerpt
from st_bridge.providers import CountsTokens
from st_bridge.settings import Settings
from st_bridge.turn import Lore, PromptBlock, Sources

# Past the head, lore is joined to the player's line. Bare, an entry would read as something that they said.
FENCE = "<world_info>\n{}\n</world_info>"
AVERAGED_TURNS = 20


@dataclass(frozen=True)
class KeywordLore:
    """An entry that was taken out of its place, with copies of its wrappers."""

    lore: Lore
    block: PromptBlock
    outer: tuple[Wrapper, ...]
    is_from_a_depth: bool


def keyword_lore(excerpt: Excerpt, *, is_from_a_depth: bool) -> KeywordLore:
    lore, text = excerpt.entry.lore, excerpt.block.text
    assert lore is not None
    block = lore_block(lore.id, lore.title, excerpt.block.role, text if excerpt.is_wrapped else FENCE.format(text))
    return KeywordLore(lore, block, excerpt.outer, is_from_a_depth)


def lore_block(lore_id: str, title: str, role: str, text: str) -> PromptBlock:
    return PromptBlock({"role": role, "content": text}, "lore", f"lore:{lore_id}", lore_title(title))


@dataclass(frozen=True)
class PlacedLore:
    logged: tuple[LoggedLore, ...]
    floating: list[KeywordLore]
    changing: frozenset[str]
    room: int  # So many more tokens could be logged.


def place(
    keyword_lore: Sequence[KeywordLore],
    speaker_layout: SpeakerLayout,
    sources: Sources,
    settings: Settings,
    log_ids: Sequence[str],
    cap: int,
    counter: CountsTokens,
) -> PlacedLore:
    """Log what has newly fired, while there is room. Whatever may not be logged is sent in the tail while active."""
    active = {each.lore.id: each for each in keyword_lore}
    elsewhere = {each.id for each in sources.lore} - active.keys()
    standing = {"", *log_ids}
    changing = set(speaker_layout.changing_lore & sources.lore_versions.keys())
    logged = []
    for entry in speaker_layout.lore:
        if entry.after not in standing or sources.lore_versions.get(entry.id, "") != entry.version:
            continue  # Its place is gone, or the player has edited or disabled it.
        if entry.is_from_a_depth and not settings.cache_depth_lore:
            continue
        if entry.id in elsewhere or settings.placements.get(f"lore:{entry.id}") in ("stay", "move"):
            continue  # The prompt would hold it twice.
        if entry.id in active and (active[entry.id].block.text, active[entry.id].outer) != (entry.text, entry.outer):
            # Or else the player changed a script, a wrapper or the lore's format.
            if speaker_layout.version == sources.version and active[entry.id].lore.text.strip() not in entry.text:
                changing.add(entry.id)
        else:
            logged.append(entry)
    room = cap - sum(counter.count(entry.text) for entry in logged)
    floating, known = [], {entry.id for entry in logged}
    for each in keyword_lore:
        lore, text = each.lore, each.block.text
        if lore.id in known:
            continue
        is_plain = lore.is_plain and lore.id not in changing
        if (is_plain and counter.count(text) <= room) or settings.placements.get(each.block.label) == "cache":
            room -= counter.count(text)
            version, after = sources.lore_versions.get(lore.id, ""), log_ids[-1] if log_ids else ""
            about = {"id": lore.id, "title": lore.title, "version": version, "role": each.block.role}
            logged.append(
                LoggedLore(**about, text=text, after=after, outer=each.outer, is_from_a_depth=each.is_from_a_depth)
            )
        else:
            floating.append(each)
    return PlacedLore(tuple(logged), floating, frozenset(changing), room)


def follow_depth_lore(
    before: DepthLore, active: Mapping[str, int], enabled: Container[str], room: int, after: str
) -> DepthLore:
    """Add a turn on which the `active` entries went to the tail, each with its tokens.

    The log has `room` for more lore, and ends in the message `after`. A swipe does not count, since its tail is cached.
    """
    if not (active or before.turns) or after == before.after:
        return before
    sizes = {name: size for name, size in before.sizes.items() if name in enabled}
    mean = before.repeated if len(sizes) == len(before.sizes) else min(before.repeated, sum(sizes.values()))
    turns = min(before.turns + 1, AVERAGED_TURNS)
    repeated = sum(size for name, size in active.items() if name in sizes)
    room -= sum(sizes.values())
    for name, size in active.items():
        if name not in sizes and size <= room:
            sizes[name], room = size, room - size
    return DepthLore(sizes=sizes, repeated=round(mean + (repeated - mean) / turns), turns=turns, after=after)


def explain(placed: PlacedLore, reasons: Reasons) -> None:
    reasons.changes += [
        tr("Placed the lore entry “{title}” where it first fired.", title=each.title) for each in placed.logged
    ]
    reasons.changes += [
        tr("Moved {title} to the end, while it is active.", title=each.block.title) for each in placed.floating
    ]
