"""Small typed records that belong to one chat."""

from collections import OrderedDict
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from sqlite_utils import Database

State = TypeVar("State", bound=BaseModel)
MOST_PARSED = 128


class ChatStates:
    """A record is stored under its class's name. None holds anything that the next turn cannot work out again, so
    one that no longer parses starts afresh, at the cost of one cache miss."""

    def __init__(self, db: Database) -> None:
        self._db = db
        # A turn reads some records many times. A frozen one is parsed again only if its stored text has changed.
        self._parsed: OrderedDict[tuple[str, str, str], tuple[str, BaseModel]] = OrderedDict()

    def load(self, user: str, chat: str, kind: type[State]) -> State:
        key = (user, chat, kind.__name__)
        row = self._db.execute("SELECT value FROM chat_states WHERE (user, chat, name) = (?, ?, ?)", key).fetchone()
        text, state = self._parsed.pop(key, ("", None))
        if not row:
            return kind()
        if text == row[0] and isinstance(state, kind):
            return self._hold(key, text, state)
        try:
            return self._hold(key, row[0], kind.model_validate_json(row[0]))
        except ValidationError:
            return kind()

    def save(self, user: str, chat: str, state: BaseModel) -> None:
        key, text = (user, chat, type(state).__name__), state.model_dump_json()
        self._db.execute(
            "INSERT INTO chat_states VALUES (?, ?, ?, ?) ON CONFLICT (user, chat, name)"
            " DO UPDATE SET value = excluded.value WHERE value != excluded.value",
            [*key, text],
        )
        self._hold(key, text, state)

    def inherit(self, user: str, chat: str, parent: str) -> None:
        """Start a branch where its parent stands. What lies past the fork is dropped by the checks of every turn."""
        query = (
            "INSERT OR IGNORE INTO chat_states SELECT user, ?, name, value FROM chat_states WHERE user = ? AND chat = ?"
        )
        self._db.execute(query, [chat, user, parent])

    def _hold(self, key: tuple[str, str, str], text: str, state: State) -> State:
        if state.model_config.get("frozen"):
            self._parsed[key] = text, state
            if len(self._parsed) > MOST_PARSED:
                self._parsed.popitem(last=False)
        return state
