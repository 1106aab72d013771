"""Small typed records that belong to one chat."""

from typing import TypeVar

from pydantic import BaseModel, ValidationError
from sqlite_utils import Database

State = TypeVar("State", bound=BaseModel)


class ChatStates:
    """A record is stored under its class's name. None holds anything that the next turn cannot work out again, so
    one that no longer parses starts afresh, at the cost of one cache miss."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def load(self, user: str, chat: str, kind: type[State]) -> State:
        query = "SELECT value FROM chat_states WHERE user = ? AND chat = ? AND name = ?"
        row = self._db.execute(query, [user, chat, kind.__name__]).fetchone()
        try:
            return kind.model_validate_json(row[0]) if row else kind()
        except ValidationError:
            return kind()

    def save(self, user: str, chat: str, state: BaseModel) -> None:
        values = [user, chat, type(state).__name__, state.model_dump_json()]
        self._db.execute("INSERT OR REPLACE INTO chat_states VALUES (?, ?, ?, ?)", values)

    def inherit(self, user: str, chat: str, parent: str) -> None:
        """Start a branch where its parent stands. What lies past the fork is dropped by the checks of every turn."""
        query = (
            "INSERT OR IGNORE INTO chat_states SELECT user, ?, name, value FROM chat_states WHERE user = ? AND chat = ?"
        )
        self._db.execute(query, [chat, user, parent])
