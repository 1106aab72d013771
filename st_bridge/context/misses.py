"""The record of explained cache misses."""

from datetime import datetime
from decimal import Decimal

from pydantic import BaseModel
from sqlite_utils import Database

from st_bridge.ledger.rows import Money


class Miss(BaseModel):
    time: datetime
    turn: str
    predicted_hits: int
    billed_hits: int
    code: str
    cause: str
    fix: str
    cost: Money | None  # over what the same tokens would have cost as hits
    currency: str


class Misses:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, user: str, chat: str, miss: Miss) -> None:
        cost = f"{miss.cost:f}" if isinstance(miss.cost, Decimal) else None
        self._db.table("misses").insert({"user": user, "chat": chat, **miss.model_dump(mode="json"), "cost": cost})

    def latest(self, user: str, chat: str, most: int = 20) -> list[Miss]:
        query = "SELECT * FROM misses WHERE user = ? AND chat = ? ORDER BY id DESC LIMIT ?"
        return [Miss.model_validate(row) for row in self._db.query(query, [user, chat, most])]
