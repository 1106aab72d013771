"""The example card and its lorebook, written the way SillyTavern stores them."""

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
    card = {"spec": "chara_card_v2", "spec_version": "2.0", "data": CARD, **CARD}
    text = PngInfo()
    text.add_text("chara", base64.b64encode(json.dumps(card).encode("utf-8")).decode("ascii"))
    (user_folder / "characters").mkdir(exist_ok=True)
    _portrait().save(user_folder / "characters" / AVATAR, pnginfo=text)

    above_the_card = {"keysecondary": [], "position": 0, "order": 100, "disable": False}
    entries = {uid: {"uid": uid, **above_the_card, **entry} for uid, entry in enumerate(_load("example_lorebook.json"))}
    (user_folder / "worlds").mkdir(exist_ok=True)
    book = user_folder / "worlds" / f"{CARD['extensions']['world']}.json"
    book.write_text(json.dumps({"entries": entries}), encoding="utf-8")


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
