"""The example cards and a lorebook, written the way SillyTavern stores them."""

import base64
import json
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo


def _load(name: str) -> Any:
    return json.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


CARD = _load("example_card.json")
AVATAR = f"{CARD['name']}.png"


def write_card(user_folder: Path) -> None:
    _save(user_folder, CARD, _portrait())
    above_the_card = {"keysecondary": [], "position": 0, "order": 100, "disable": False}
    entries = {uid: {"uid": uid, **above_the_card, **entry} for uid, entry in enumerate(_load("example_lorebook.json"))}
    (user_folder / "worlds").mkdir(exist_ok=True)
    book = user_folder / "worlds" / f"{CARD['extensions']['world']}.json"
    book.write_text(json.dumps({"entries": entries}), encoding="utf-8")


def write_chinese_card(user_folder: Path) -> None:
    _save(user_folder, _load("example_card_zh.json"), _ferry())


def _save(user_folder: Path, fields: dict[str, Any], portrait: Image.Image) -> None:
    # With no `chat`, SillyTavern would open a new one on each load of the page.
    card = {"spec": "chara_card_v2", "spec_version": "2.0", "data": fields, **fields, "chat": fields["name"]}
    text = PngInfo()
    text.add_text("chara", base64.b64encode(json.dumps(card).encode("utf-8")).decode("ascii"))
    (user_folder / "characters").mkdir(exist_ok=True)
    portrait.save(user_folder / "characters" / f"{fields['name']}.png", pnginfo=text)


def _ferry() -> Image.Image:
    """A boat with a lantern, in fog."""
    image = Image.new("RGB", (400, 600), "#8d99ae")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 400, 400, 600), fill="#3d5a6c")
    draw.polygon([(60, 380), (340, 380), (290, 430), (110, 430)], fill="#2b2d42")
    draw.line([(200, 380), (200, 200), (250, 200), (250, 220)], fill="#2b2d42", width=6)
    draw.ellipse((225, 220, 275, 280), fill="#e76f51")
    return image


def _portrait() -> Image.Image:
    """A lighthouse at night, drawn here so that the repository needs no picture."""
    image = Image.new("RGB", (400, 600), "#14213d")
    draw = ImageDraw.Draw(image)
    draw.polygon([(200, 190), (400, 120), (400, 260)], fill="#6b6a4f")
    draw.rectangle((0, 470, 400, 600), fill="#0b132b")
    draw.ellipse((70, 440, 330, 540), fill="#2b2d42")
    draw.polygon([(172, 215), (228, 215), (250, 465), (150, 465)], fill="#e5e5e5")
    draw.rectangle((178, 170, 222, 215), fill="#fcbf49")
    draw.polygon([(166, 170), (200, 132), (234, 170)], fill="#9e2a2b")
    return image
