"""The prompt inspector's view of a plan."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, Literal

from st_bridge.context.plan import MEMORY, Piece, Plan
from st_bridge.providers import Call
from st_bridge.settings import Shares
from st_bridge.turn import Notice

MOST_CHATS = 16


@dataclass(frozen=True)
class LastPrompt:
    plan: Plan
    notices: list[Notice]
    provider: str
    model: str
    predicted_hits: int

    @classmethod
    def of(cls, plan: Plan, notices: list[Notice], call: Call, predicted_hits: int) -> "LastPrompt":
        return cls(plan, notices, call.endpoint.profile.name, call.served_model, predicted_hits)


class LastPrompts:
    """In memory only: a prompt is large, and the next turn makes another."""

    def __init__(self) -> None:
        self._prompts: OrderedDict[tuple[str, str], LastPrompt] = OrderedDict()

    def get(self, user: str, chat: str) -> LastPrompt | None:
        return self._prompts.get((user, chat))

    def forget(self, user: str, chat: str) -> None:
        self._prompts.pop((user, chat), None)

    def put(self, user: str, chat: str, prompt: LastPrompt) -> None:
        self._prompts.pop((user, chat), None)
        self._prompts[user, chat] = prompt
        if len(self._prompts) > MOST_CHATS:
            self._prompts.popitem(last=False)


def describe(last: LastPrompt, shares: Shares) -> dict[str, Any]:
    plan = last.plan
    used = dict.fromkeys(("card", "recent", "summary", "system"), 0)
    for piece in plan.pieces:
        used[_share(piece)] += piece.tokens
    allowed = {name: (plan.budget or 0) * getattr(shares, name) // 100 for name in used}
    if any(piece.block.label == MEMORY for piece in plan.pieces):  # shown with the summaries, in room of its own
        allowed["summary"] += plan.reserved
    return {
        "tokens": plan.tokens,
        "budget": plan.budget,
        "predicted_hits": last.predicted_hits,
        "shares": [{"name": name, "tokens": tokens, "allowed": allowed[name]} for name, tokens in used.items()],
        "pieces": [
            {"zone": each.zone, "title": each.block.title, "role": each.block.role, "tokens": each.tokens}
            | {"text": each.block.text}
            for each in plan.pieces
        ],
        "changes": list(dict.fromkeys(plan.reasons.changes)),
        "notices": [notice.text for notice in last.notices],
    }


def _share(piece: Piece) -> Literal["card", "recent", "summary", "system"]:
    if piece.zone == "story" or piece.block.label == MEMORY:
        return "summary"
    if piece.block.part in ("card", "lore"):
        return "card"
    return "recent" if piece.block.message_id or piece.block.part == "unknown" else "system"
