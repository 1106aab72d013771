"""The one rule of memory: what is derived from some messages counts only while all of them stand unchanged."""

import hashlib
from array import array
from collections.abc import Sequence

from st_bridge.story.lines import Line


def span_digest(lines: Sequence[Line]) -> str:
    """The same for exactly these texts of these messages in this order, in whichever chat."""
    return hashlib.blake2b(array("q", [line.key for line in lines]).tobytes(), digest_size=12).hexdigest()


def shared_start(ours: Sequence[object], theirs: Sequence[object]) -> int:
    """How many keys, ids or hashes two stories have in common before they part."""
    most = min(len(ours), len(theirs))
    if ours[:most] == theirs[:most]:
        return most
    return next((at for at in range(most) if ours[at] != theirs[at]), most)
