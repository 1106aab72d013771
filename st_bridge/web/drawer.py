"""The drawer's routes: which settings it offers and with what control, and their values. `settings.py` validates."""

import asyncio
from functools import cache
from typing import Any, NamedTuple

from aiohttp import web
from pydantic import BaseModel, StrictBool

from st_bridge.characters.library import Library
from st_bridge.characters.presets.folders import Skills
from st_bridge.chat.tools import TOOLS
from st_bridge.errors import BridgeError
from st_bridge.i18n import tr
from st_bridge.memory.local_model import ModelStatus
from st_bridge.pipeline.tool_rounds import PREFIX
from st_bridge.settings import READY_SHARES, Scope, Settings, SettingsStore
from st_bridge.text import shorten
from st_bridge.web.requests import SERVICES, Place, read_body, tavern_user

routes = web.RouteTableDef()


class Section(NamedTuple):
    scope: Scope
    name: str  # A section with no name is always open, and the others are collapsed.
    settings: str


SECTIONS = (
    Section("card", "", "route budget"),
    Section("card", "budget", "rearrange shares compression plot_words no_repeats cache_post_history cache_depth_lore"),
    Section(
        "card",
        "memory",
        "recall_tokens memory_tokens scene_messages scene_words scene_instruction scene_cards"
        " voice_samples fading share_scenes model_tools",
    ),
    Section("card", "binding", "skills player_gender tool_list"),
    Section("card", "character", "soul_mode voice_mode relationship_mode"),
    Section(
        "card",
        "routing",
        "threshold deep_share deep_words fast_words deep_from_tokens weigh_cache"
        " deep_model deep_effort fast_model fast_effort",
    ),
    Section("user", "", "thought_mode currency"),
    Section("user", "caps", "cap_day cap_day_currency cap_month cap_month_currency"),
    Section(
        "user",
        "thoughts",
        "thought_open thought_keywords thought_calls thought_as_is thought_sentences thought_characters thought_input"
        " thought_tokens thought_at_once thought_seconds thought_cap_minutes thought_cap_chat thought_cap_day",
    ),
    Section("user", "sideCalls", "side_calls cheap_provider cheap_model"),
    Section("user", "semantic", "semantic semantic_model"),
)
_KINDS = {"boolean": "switch", "integer": "number", "number": "number", "string": "text", "array": "words"}
MAX_LINE_CHARACTERS = 500  # A text that may be longer gets a box of several lines.


@routes.post("/st/drawer")
async def drawer(request: web.Request) -> web.Response:
    sections = [
        {"scope": each.scope, "name": each.name, "fields": [describe(name) for name in each.settings.split()]}
        for each in SECTIONS
    ]
    return web.json_response({"sections": sections})


@cache
def describe(name: str) -> dict[str, Any]:
    """Describe a setting's control. One that is neither a choice, a number nor text has a control of its own."""
    whole = _schemas()[name]
    schema = whole.get("anyOf", [whole])[0]
    kind = "lines" if schema.get("maxLength", 0) > MAX_LINE_CHARACTERS else _KINDS.get(schema.get("type"), "own")
    return {
        "name": name,
        "kind": "choice" if "enum" in schema else kind,
        "choices": schema.get("enum", []),
        "min": schema.get("minimum", schema.get("exclusiveMinimum")),
        "max": schema.get("maximum", schema.get("exclusiveMaximum")),
        "whole": schema.get("type") == "integer",
        "optional": "anyOf" in whole,
    }


@cache
def _schemas() -> dict[str, Any]:
    return dict(Settings.model_json_schema()["properties"])


class SettingsChange(Place):
    scope: Scope = "user"
    changes: dict[str, Any] = {}


@routes.post("/st/settings")
async def settings(request: web.Request) -> web.Response:
    """Apply any changes, and answer with the settings as they now hold for this place."""
    store, user = request.app[SERVICES].settings, tavern_user(request)
    body = await read_body(request, SettingsChange)
    if body.changes:
        target = {"user": "", "card": body.card, "chat": body.chat}[body.scope]
        store.change(user, body.scope, target, body.changes, body.connection)
    return web.json_response(_settings_view(store, user, body))


def _settings_view(store: SettingsStore, user: str, place: Place) -> dict[str, Any]:
    return {
        "values": {
            "user": store.get(user, connection=place.connection).model_dump(mode="json"),
            "card": store.get(user, place.card, connection=place.connection).model_dump(mode="json"),
            "chat": store.get(user, place.card, place.chat, place.connection).model_dump(mode="json"),
        },
        "ready_shares": {name: shares.model_dump() for name, shares in READY_SHARES.items()},
        "changed": {
            "user": list(store.changed(user, "user", "", place.connection)),
            "card": list(store.changed(user, "card", place.card, place.connection)),
            "chat": list(store.changed(user, "chat", place.chat)),
        },
    }


class Installation(BaseModel):
    """It names no package, model or address, since only the server's owner chooses those."""

    install: StrictBool = False


@routes.post("/st/local-model")
async def local_model(request: web.Request) -> web.Response:
    """Tell how far the local embedding model is installed, after starting that if asked to."""
    services, body = request.app[SERVICES], await read_body(request, Installation)
    tavern_user(request)
    model, is_admin = services.embeddings.local, request.headers.get("X-Bridge-Admin") == "1"
    admin_only = tr("Only an admin can install the embedding model: ask yours.")
    if body.install:
        if not is_admin:
            raise BridgeError("admin_only", admin_only, 403)
        model.start_installing(services.tasks)
    status = model.status()
    if status.can_install and not is_admin:
        status = ModelStatus("missing", admin_only)
    return web.json_response(status._asdict())


@routes.post("/st/binding")
async def choices(request: web.Request) -> web.Response:
    folder = Skills(Library(request.app[SERVICES].config.home, tavern_user(request)))
    skills = [
        {"id": each.id, "about": shorten(each.value.description, 160) if each.value else each.error}
        for each in await asyncio.to_thread(folder.all)
    ]
    return web.json_response({"skills": skills, "tools": [{"id": PREFIX + name} for name in TOOLS]})
