"""The one-click fixes of the cost panel: which setting would help, changing it, and changing it back."""

import json
from typing import Any, NamedTuple

from pydantic import BaseModel
from sqlite_utils import Database

from st_bridge.errors import BridgeError
from st_bridge.i18n import tr
from st_bridge.settings import Scope, Settings, SettingsStore

LESS_OFTEN = {"often": "normal", "normal": "rarely"}
MAX_BUDGET = 1_000_000
MIN_BUDGET = 32_000  # Below this, the history is compressed so often that little is saved.
THINKING_SHARE = 15  # This is a percentage of turns.


class SettingChange(NamedTuple):
    name: str
    value: Any


class Fix(BaseModel):
    reason: str
    card: str
    text: str
    applied: bool


def setting_change_for(reason: str, settings: Settings) -> SettingChange | None:
    """Return the setting change that would help, if any. `reason` is the code of a miss or of a costly card."""
    match reason:
        case "unarranged" | "misses" if not settings.rearrange:
            return SettingChange("rearrange", True)
        case "chapter" | "misses" if settings.compression in LESS_OFTEN:
            return SettingChange("compression", LESS_OFTEN[settings.compression])
        case "post_history" if not settings.cache_post_history:
            return SettingChange("cache_post_history", True)
        case "depth_lore" if not settings.cache_depth_lore:
            return SettingChange("cache_depth_lore", True)
        case "shed" if settings.budget and settings.budget < MAX_BUDGET:
            return SettingChange("budget", min(settings.budget * 3 // 2, MAX_BUDGET))
        case "prompt" if settings.budget and settings.budget > MIN_BUDGET:
            return SettingChange("budget", max(settings.budget // 2, MIN_BUDGET))
        case "thinking" if settings.route in ("deep", "off"):
            return SettingChange("route", "auto")
        case "thinking" if settings.route == "auto" and (settings.deep_share or 100) > THINKING_SHARE:
            return SettingChange("deep_share", THINKING_SHARE)
    return None


def _label(change: SettingChange) -> str:
    match change.name:
        case "rearrange":
            return tr("Keep the cache")
        case "cache_post_history":
            return tr("Cache the closing instructions")
        case "cache_depth_lore":
            return tr("Cache lore among the messages")
        case "compression":
            return tr("Compress less often")
        case "budget":
            return tr("Set the budget to {tokens:,} tokens", tokens=change.value)
        case "route":
            return tr("Think only when the scene needs it")
    return tr("Think on about {share}% of turns", share=change.value)


class Fixes:
    """Offers, applies and undoes one user's fixes. Each is for a card, or for the user if the turns had no card."""

    def __init__(self, db: Database, user: str) -> None:
        self._db = db
        self._user = user
        self._settings = SettingsStore(db)

    def offer(self, card: str, reason: str) -> Fix | None:
        if applied := self._applied(card, reason):
            return Fix(reason=reason, card=card, text=_label(applied[0]), applied=True)
        change = setting_change_for(reason, self._settings.get(self._user, card))
        return Fix(reason=reason, card=card, text=_label(change), applied=False) if change else None

    def apply(self, card: str, reason: str) -> None:
        if self._applied(card, reason):
            return  # This is a second click, or another tab.
        change = setting_change_for(reason, self._settings.get(self._user, card))
        if change is None:
            raise BridgeError("no_fix", tr("The settings have changed since, and this fix no longer applies."), 409)
        row = [
            self._user,
            card,
            reason,
            change.name,
            json.dumps(self._stored_value(card, change.name)),
            json.dumps(change.value),
        ]
        with self._db.atomic():
            self._settings.change(self._user, _scope(card), card, {change.name: change.value})
            self._db.execute("INSERT OR REPLACE INTO fixes VALUES (?, ?, ?, ?, ?, ?)", row)

    def undo(self, card: str, reason: str) -> None:
        """Undo a fix, unless the player has changed that setting again since."""
        with self._db.atomic():
            if applied := self._applied(card, reason):
                change, before = applied
                self._settings.change(self._user, _scope(card), card, {change.name: before})
            self._db.execute("DELETE FROM fixes WHERE (user, card, reason) = (?, ?, ?)", [self._user, card, reason])

    def _applied(self, card: str, reason: str) -> tuple[SettingChange, Any] | None:
        """Return the applied change, if it is still in force, and the value before it."""
        query = "SELECT name, before, after FROM fixes WHERE (user, card, reason) = (?, ?, ?)"
        for name, before, after in self._db.execute(query, [self._user, card, reason]).fetchall():
            if self._stored_value(card, name) == json.loads(after):
                return SettingChange(name, json.loads(after)), json.loads(before)
        return None

    def _stored_value(self, card: str, name: str) -> Any:
        return self._settings.changed(self._user, _scope(card), card).get(name)


def _scope(card: str) -> Scope:
    return "card" if card else "user"
