"""A player's choices. Each is set for the player and, where that makes sense, for one card, chat or connection."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator
from sqlite_utils import Database

from st_bridge.errors import BridgeError
from st_bridge.i18n import describe_validation_error, tr

Scope = Literal["user", "card", "chat"]
PER_CARD: Scope = "card"
PER_CHAT: Scope = "chat"
# These are kept for each connection.
OF_CONNECTION = frozenset({"summaries", "summary_profile"})
# DeepSeek and Custom share these. Any other source keeps its own, since they decide what is called and what it costs.
OF_OWN_SOURCE = frozenset({"route", "deep_model", "fast_model", "cheap_provider", "cheap_model"})

Currency = Literal["USD", "CNY"]
CAP_CURRENCIES = {"cap_day": "cap_day_currency", "cap_month": "cap_month_currency"}

Evolution = Literal["locked", "suggest", "bounded", "free"]
Percent = Annotated[int, Field(ge=0, le=100)]
Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
Instruction = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2_000)]
EntryId = Annotated[str, StringConstraints(max_length=600)]
Words = Annotated[tuple[Word, ...], Field(max_length=200)]
PLOT_WORDS = (
    *("betray", "oath", "vow", "swear", "promise", "confess", "secret", "murder", "marry", "farewell"),
    *("背叛", "誓", "承诺", "承諾", "约定", "約定", "告白", "秘密", "真相", "结婚", "結婚", "诀别", "訣別"),
)


class Shares(BaseModel):
    """How a budget is divided, in percent. What the others leave unused goes to the recent chat."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    card: Percent = 35
    recent: Annotated[int, Field(ge=5, le=100)] = 40
    summary: Annotated[int, Field(ge=1, le=100)] = 15
    system: Percent = 10

    @model_validator(mode="after")
    def _add_up(self) -> Self:
        if (total := self.card + self.recent + self.summary + self.system) != 100:
            raise ValueError(tr("the four shares must add up to 100, not {total}", total=total))
        return self


READY_SHARES = {
    "balanced": Shares(),
    "world": Shares(card=50, recent=30, summary=10, system=10),
    "companion": Shares(card=25, recent=55, summary=10, system=10),
    "knowledge": Shares(card=65, recent=20, summary=5, system=10),
}


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    currency: Currency = "USD"
    cap_day: Annotated[float | None, Field(gt=0, le=1_000_000)] = None
    cap_day_currency: Currency = "USD"
    cap_month: Annotated[float | None, Field(gt=0, le=1_000_000)] = None
    cap_month_currency: Currency = "USD"

    route: Annotated[Literal["auto", "deep", "fast", "off"], PER_CARD] = "auto"
    threshold: Annotated[float, Field(gt=0, lt=1), PER_CARD] = 0.5
    deep_share: Annotated[int | None, Field(ge=1, le=99), PER_CARD] = None  # percent; it then moves the threshold
    deep_words: Annotated[Words, PER_CARD] = ()
    fast_words: Annotated[Words, PER_CARD] = ()
    deep_from_tokens: Annotated[int | None, Field(ge=1), PER_CARD] = None
    weigh_cache: Annotated[bool, PER_CARD] = True
    deep_model: Annotated[Word | None, PER_CARD] = None
    deep_effort: Annotated[Literal["own", "low", "high", "max"], PER_CARD] = "own"
    fast_model: Annotated[Word | None, PER_CARD] = None
    fast_effort: Annotated[Literal["off", "low", "high", "max"], PER_CARD] = "off"

    thought_mode: Literal["summary", "keywords", "full", "hidden"] = "summary"
    thought_open: Literal["newest", "all", "none"] = "newest"
    thought_keywords: Words = ()
    thought_calls: bool = True
    thought_as_is: Annotated[int, Field(ge=0)] = 500
    thought_sentences: Annotated[int, Field(ge=1, le=5)] = 3
    thought_characters: Annotated[int, Field(ge=40, le=2_000)] = 400
    thought_input: Annotated[int, Field(ge=200, le=100_000)] = 6_000
    thought_tokens: Annotated[int, Field(ge=20, le=2_000)] = 300
    thought_at_once: Annotated[int, Field(ge=1, le=10)] = 2
    thought_seconds: Annotated[float, Field(gt=0, le=120)] = 25
    thought_cap_minutes: Annotated[int, Field(ge=0)] = 60
    thought_cap_chat: Annotated[int, Field(ge=0)] = 300
    thought_cap_day: Annotated[int, Field(ge=0)] = 600

    rearrange: Annotated[bool, PER_CARD] = True
    budget: Annotated[int | None, Field(ge=256, le=1_000_000), PER_CARD] = None
    shares: Annotated[Shares, PER_CARD] = Shares()
    compression: Annotated[Literal["often", "normal", "rarely"], PER_CARD] = "normal"
    cache_post_history: Annotated[bool, PER_CARD] = False
    cache_depth_lore: Annotated[bool, PER_CARD] = False
    placements: Annotated[dict[EntryId, Literal["stay", "move", "cache"]], Field(max_length=2_000), PER_CARD] = {}
    no_repeats: Annotated[bool, PER_CARD] = True
    plot_words: Annotated[Words, PER_CARD] = PLOT_WORDS

    side_calls: bool = True
    cheap_provider: Literal["chat", "deepseek"] = "chat"
    cheap_model: Word | None = None
    summaries: Literal["ask", "no", "chat", "deepseek", "profile"] = "ask"
    summary_profile: Word | None = None
    scene_messages: Annotated[int, Field(ge=0, le=200), PER_CARD] = 20  # 0 turns scene calls off
    scene_words: Annotated[int, Field(ge=20, le=400), PER_CARD] = 80
    scene_instruction: Annotated[Instruction | None, PER_CARD] = None
    catch_up: Annotated[Literal["ask", "yes", "no"], PER_CHAT] = "ask"

    scene_cards: Annotated[int, Field(ge=0, le=1_000), PER_CARD] = 60
    memory_tokens: Annotated[int, Field(ge=0, le=20_000), PER_CARD] = 2_500
    voice_samples: Annotated[int, Field(ge=0, le=20), PER_CARD] = 4
    soul_mode: Annotated[Evolution, PER_CARD, PER_CHAT] = "suggest"
    voice_mode: Annotated[Evolution, PER_CARD, PER_CHAT] = "bounded"
    relationship_mode: Annotated[Evolution, PER_CARD, PER_CHAT] = "bounded"
    remember_hidden: Annotated[Literal["ask", "yes", "no"], PER_CHAT] = "ask"
    share_scenes: Annotated[bool, PER_CARD, PER_CHAT] = False
    model_tools: Annotated[bool, PER_CARD] = False

    tool_list: Annotated[Words | None, PER_CARD] = None  # with none, every tool is offered
    skills: Annotated[Words, PER_CARD] = ()
    player_gender: Annotated[Word | None, PER_CARD] = None

    recall_tokens: Annotated[int, Field(ge=0, le=20_000), PER_CARD] = 600
    fading: Annotated[bool, PER_CARD] = False
    semantic: Literal["off", "local", "endpoint"] = "off"
    semantic_model: Word | None = None

    @model_validator(mode="before")
    @classmethod
    def _default_cap_currencies(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A cap with no currency of its own is in the player's."""
        return dict.fromkeys(CAP_CURRENCIES.values(), values["currency"]) | values if "currency" in values else values


class SettingsStore:
    """Kept by the sidecar, never in a card, so that a downloaded card cannot change what a player spends."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, user: str, card: str = "", chat: str = "", connection: str = "") -> Settings:
        rows = self._db.execute(
            "SELECT name, value, scope FROM settings WHERE user = ? AND (scope, target) IN"
            " (VALUES ('user', ''), ('card', ?), ('chat', ?), ('connection', ?), ('connection', ?))"
            " ORDER BY scope != 'user', scope != 'card', length(target)",
            [user, card, chat, connection, _on_connection(connection, card)],
        )
        own = _kept_by(connection)
        kept = [(name, value) for name, value, scope in rows.fetchall() if (scope == "connection") == (name in own)]
        return _settings_of((*([("route", '"off"')] if "route" in own else []), *kept))

    def changed(self, user: str, scope: Scope, target: str = "", connection: str = "") -> dict[str, Any]:
        """What was set at exactly this scope."""
        query = "SELECT name, value FROM settings WHERE user = ? AND scope = ? AND target = ?"
        shared, own = _known(self._db.execute(query, [user, scope, target])), _kept_by(connection)
        for_connection = _known(self._db.execute(query, [user, "connection", _on_connection(connection, target)]))
        return {name: value for name, value in shared.items() if name not in own} | for_connection

    def change(self, user: str, scope: Scope, target: str, changes: Mapping[str, Any], connection: str = "") -> None:
        """Store all of the changes or none. `None` resets a setting."""
        if (scope == "user") == bool(target):
            raise BridgeError("bad_setting", tr("Open a character's chat first, then change this setting."))
        checked = _checked(scope, changes)
        with self._db.atomic():
            implied = _implied_cap_currencies(self.get(user), changes)
            changes, checked = {**changes, **implied}, checked | implied
            for name in changes:
                is_own = name in _kept_by(connection)
                row = [user, *(("connection", _on_connection(connection, target)) if is_own else (scope, target)), name]
                self._db.execute("DELETE FROM settings WHERE (user, scope, target, name) = (?, ?, ?, ?)", row)
                if changes[name] is not None:
                    self._db.execute("INSERT INTO settings VALUES (?, ?, ?, ?, ?)", [*row, json.dumps(checked[name])])

    def inherit(self, user: str, chat: str, parent: str) -> None:
        """A branch starts with what was set for its parent."""
        self._db.execute(
            "INSERT OR IGNORE INTO settings SELECT user, scope, ?, name, value FROM settings"
            " WHERE user = ? AND scope = 'chat' AND target = ?",
            [chat, user, parent],
        )

    def rename_card(self, user: str, old: str, new: str) -> None:
        query = "UPDATE OR REPLACE settings SET target = ? WHERE user = ? AND scope = 'card' AND target = ?"
        self._db.execute(query, [new, user, old])
        self._db.execute(
            "UPDATE OR REPLACE settings SET target = substr(target, 1, instr(target, '/')) || ?"
            " WHERE user = ? AND scope = 'connection' AND substr(target, instr(target, '/')) = '/' || ?",
            [new, user, old],
        )


def _kept_by(connection: str) -> frozenset[str]:
    """Give the settings that a connection keeps for itself. Its name is its source's, and then any @host."""
    is_shared = connection.partition("@")[0] in ("", "deepseek", "custom")
    return OF_CONNECTION if is_shared else OF_CONNECTION | OF_OWN_SOURCE


def _on_connection(connection: str, card: str) -> str:
    return f"{connection}/{card}" if card else connection


@lru_cache(maxsize=64)
def _settings_of(rows: tuple[tuple[str, str], ...]) -> Settings:
    return Settings.model_validate(_known(rows))


def _known(rows: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A later row wins. A value that this version does not know is passed over, not erased."""
    values = {}
    for name, text in rows:
        with suppress(ValueError):
            value = json.loads(text)
            Settings.model_validate({name: value})
            values[name] = value
    return values


def _implied_cap_currencies(before: Settings, changes: Mapping[str, Any]) -> dict[str, Currency | None]:
    """A cap keeps its currency when the player's changes. One that is set without a currency is in the player's."""
    implied: dict[str, Currency | None] = {}
    for cap, currency in CAP_CURRENCIES.items():
        if currency in changes:
            continue
        if cap in changes:
            implied[currency] = None
        elif "currency" in changes and getattr(before, cap) is not None:
            implied[currency] = getattr(before, currency)
    return implied


def _checked(scope: Scope, changes: Mapping[str, Any]) -> dict[str, Any]:
    for name in changes:
        if name not in Settings.model_fields:
            raise BridgeError("bad_setting", tr("There is no setting called {name!r}.", name=name))
        if scope != "user" and scope not in Settings.model_fields[name].metadata:
            for_card = tr("The setting {name!r} cannot be set for one card.", name=name)
            for_chat = tr("The setting {name!r} cannot be set for one chat.", name=name)
            raise BridgeError("bad_setting", for_card if scope == "card" else for_chat)
    try:
        settings = Settings.model_validate({name: value for name, value in changes.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        text = tr(
            "The setting {name!r} was not changed: {reason}.",
            name=problem["loc"][0],
            reason=describe_validation_error(problem),
        )
        raise BridgeError("bad_setting", text) from error
    return settings.model_dump(mode="json")
