"""A player's choices. Each is set for the player and, where that makes sense, for one card or chat."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError
from sqlite_utils import Database

from st_bridge.errors import BridgeError

Scope = Literal["user", "card", "chat"]
PER_CARD: Scope = "card"


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    currency: Literal["USD", "CNY"] = "USD"
    route: Annotated[Literal["deep", "fast", "off"], PER_CARD] = "off"


class SettingsStore:
    """Kept by the sidecar, never in a card, so that a downloaded card cannot change what a player spends."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, user: str, card: str = "", chat: str = "") -> Settings:
        values = self.changed(user, "user") | self.changed(user, "card", card) | self.changed(user, "chat", chat)
        return Settings.model_validate(values)

    def changed(self, user: str, scope: Scope, target: str = "") -> dict[str, Any]:
        """What was set at exactly this scope. A value that this version does not know is passed over, not erased."""
        values = {}
        query = "SELECT name, value FROM settings WHERE user = ? AND scope = ? AND target = ?"
        for name, text in self._db.execute(query, [user, scope, target]):
            with suppress(ValueError):
                value = json.loads(text)
                Settings.model_validate({name: value})
                values[name] = value
        return values

    def change(self, user: str, scope: Scope, target: str, changes: Mapping[str, Any]) -> None:
        """Store all of the changes or none. `None` resets a setting."""
        if (scope == "user") == bool(target):
            raise BridgeError("bad_setting", "Open a character's chat first, then change this setting.")
        checked = _checked(scope, changes)
        with self._db.atomic():
            for name in changes:
                row = [user, scope, target, name]
                self._db.execute("DELETE FROM settings WHERE (user, scope, target, name) = (?, ?, ?, ?)", row)
                if changes[name] is not None:
                    self._db.execute("INSERT INTO settings VALUES (?, ?, ?, ?, ?)", [*row, json.dumps(checked[name])])

    def rename_card(self, user: str, old: str, new: str) -> None:
        query = "UPDATE OR REPLACE settings SET target = ? WHERE user = ? AND scope = 'card' AND target = ?"
        self._db.execute(query, [new, user, old])


def _checked(scope: Scope, changes: Mapping[str, Any]) -> dict[str, Any]:
    for name in changes:
        if name not in Settings.model_fields:
            raise BridgeError("bad_setting", f"There is no setting called {name!r}.")
        if scope != "user" and scope not in Settings.model_fields[name].metadata:
            raise BridgeError("bad_setting", f"The setting {name!r} cannot be set for one {scope}.")
    try:
        settings = Settings.model_validate({name: value for name, value in changes.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ")
        raise BridgeError("bad_setting", f"The setting {problem['loc'][0]!r} was not changed: {reason}.") from error
    return settings.model_dump(mode="json")
