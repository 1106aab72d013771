"""Two prompts side by side, around the place where they first differ."""

from string import ascii_letters, digits

from pydantic import BaseModel

BEFORE, MOST_CHANGED, AFTER = 200, 600, 200  # characters
WORD, LONGEST_WORD = ascii_letters + digits, 20


class Side(BaseModel):
    title: str  # of the block; empty for a message of the chat
    same: str
    changed: str
    rest: str


class Sides(BaseModel):
    tokens: int  # in the blocks above, which are the same in both
    old: Side
    new: Side


def side_by_side(old: tuple[str, str], new: tuple[str, str], tokens: int) -> Sides:
    """`old` and `new` are the title and text of the first blocks that differ."""
    texts = [old[1], new[1]]
    start = len(_shared_start(*texts))
    # Whole words, so that "noon" and "night" are not shown as "oon" and "ight".
    start = max(len(texts[0][:start].rstrip(WORD)), start - LONGEST_WORD)
    ending = _shared_start(*(text[start:][::-1] for text in texts))
    shared_end = max(len(ending.rstrip(WORD)), len(ending) - LONGEST_WORD)

    def side(title: str, text: str) -> Side:
        end = len(text) - shared_end
        same = ("…" if start > BEFORE else "") + text[max(start - BEFORE, 0) : start]
        if end - start > MOST_CHANGED:
            return Side(title=title, same=same, changed=text[start : start + MOST_CHANGED], rest="…")
        rest = text[end : end + AFTER] + ("…" if shared_end > AFTER else "")
        return Side(title=title, same=same, changed=text[start:end], rest=rest)

    return Sides(tokens=tokens, old=side(*old), new=side(*new))


def _shared_start(one: str, other: str) -> str:
    differences = (at for at, (mine, theirs) in enumerate(zip(one, other, strict=False)) if mine != theirs)
    return one[: next(differences, len(other))]
