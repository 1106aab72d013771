"""Reads a set-up's folder. Files are recognised by what they hold, whatever they are called."""

import hashlib
import json
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt

from bench.setups.story import REPLY_TOKENS
from harness.process import HarnessError

OPTIONS_FILE, CDN_FOLDER = "setup.toml", "cdn"
_CARD_FIELDS = {"first_mes", "char_greeting"}


class Options(BaseModel):
    """The contents of setup.toml, which docs/setups.md explains."""

    model_config = ConfigDict(extra="forbid")

    language: Literal["en", "zh"] | None = None
    context: PositiveInt | None = None
    keys_per_line: PositiveInt | None = None
    reply_tokens: PositiveInt = REPLY_TOKENS
    reply: str = ""
    side_reply: str = ""
    turn_seconds: NonNegativeFloat | None = None
    commands: list[str] = Field(default_factory=list)
    extension_settings: dict[str, Any] = Field(default_factory=dict)


@dataclass
class Setup:
    folder: Path
    options: Options = field(default_factory=Options)
    presets: list[dict[str, Any]] = field(default_factory=list)
    cards: list[Path] = field(default_factory=list)
    lorebooks: dict[str, dict[str, Any]] = field(default_factory=dict)
    regex_scripts: list[dict[str, Any]] = field(default_factory=list)
    helper_scripts: list[dict[str, Any]] = field(default_factory=list)
    extensions: list[Path] = field(default_factory=list)
    ignored: list[Path] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def cdn_folders(self) -> list[Path]:
        return [path for path in (self.folder / CDN_FOLDER, self.folder.parent / CDN_FOLDER) if path.is_dir()]

    def digest(self) -> str:
        """Changes when any file that is played does."""
        trees = [path for root in (*self.extensions, *self.cdn_folders) for path in sorted(root.rglob("*"))]
        parsed = [
            self.options.model_dump(exclude_defaults=True),
            self.presets,
            self.lorebooks,
            self.regex_scripts,
            self.helper_scripts,
        ]
        digest = hashlib.sha256(json.dumps(parsed, default=str).encode())
        for path in (*self.cards, *trees):
            if path.is_file() and ".git" not in path.parts:
                digest.update(path.read_bytes())
        return digest.hexdigest()


def find_setups(data: Path) -> list[Path]:
    folders = sorted(path for path in data.iterdir() if path.is_dir())
    return [path for path in folders if path.name != CDN_FOLDER and not path.name.startswith((".", "_"))]


def read_setup(folder: Path) -> Setup:
    setup = Setup(folder)
    if (options := folder / OPTIONS_FILE).exists():
        try:
            setup.options = Options.model_validate(tomllib.loads(options.read_text(encoding="utf-8-sig")))
        except ValueError as error:
            raise HarnessError(f"{options} cannot be used: {error}") from None
    _read_tree(setup, folder)
    for kind, found in (("preset", setup.presets), ("card", setup.cards)):
        if len(found) > 1:
            raise HarnessError(f"{folder} holds more than one {kind}: give each a folder of its own.")
    return setup


def _read_tree(setup: Setup, folder: Path) -> None:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in (OPTIONS_FILE, CDN_FOLDER):
            continue
        if (path / "manifest.json").is_file():
            setup.extensions.append(path)
        elif path.is_dir():
            _read_tree(setup, path)
        elif not _read_file(setup, path):
            setup.ignored.append(path)


def _read_file(setup: Setup, path: Path) -> bool:
    if path.suffix == ".charx" or _is_card_picture(path):
        setup.cards.append(path)
        return True
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix == ".js":
            return _take_script(setup, {"name": path.stem, "content": text})
        content = json.loads(text)
    except (OSError, ValueError):
        return False
    if isinstance(content, list):
        taken = [_take_script(setup, each) for each in content if isinstance(each, dict)]
        return any(taken)
    return isinstance(content, dict) and _take_object(setup, path, content)


def _take_object(setup: Setup, path: Path, content: dict[str, Any]) -> bool:
    inner = content["data"] if isinstance(content.get("data"), dict) else content
    if "prompts" in content and "prompt_order" in content:
        setup.presets.append(content)
    elif _CARD_FIELDS & {*content, *inner}:
        setup.cards.append(path)
    elif "entries" in inner:
        setup.lorebooks[path.stem] = inner
    else:
        return _take_script(setup, content)
    return True


def _take_script(setup: Setup, script: dict[str, Any]) -> bool:
    if "findRegex" in script:
        setup.regex_scripts.append(script)
    elif "name" in script and ("content" in script or "scripts" in script):
        # Tavern Helper exports a script as switched off, and whoever imports one switches it on.
        buttons = {"button": {"buttons": script["buttons"]}} if "buttons" in script else {}
        setup.helper_scripts.append({"type": "script", **buttons, **script, "enabled": True})
    else:
        return False
    return True


def _is_card_picture(path: Path) -> bool:
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return any(key.lower() in ("chara", "ccv3") for key in getattr(picture, "text", {}))
    except OSError:
        return False
