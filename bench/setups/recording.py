"""What one side of a set-up sent and was billed, and its files in the folder of `--keep`."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from bench.setups.story import Exchange, Story
from bench.stage import Charge

STOCK, BRIDGE = "stock", "bridge"


@dataclass
class Turn:
    exchange: Exchange
    request: dict[str, Any]  # The provider got this for the story's reply.
    side_requests: list[dict[str, Any]]
    charges: list[Charge]  # Side calls are included.
    built: list[dict[str, Any]]  # These are the messages as SillyTavern built them.
    prepare: list[Any]
    generate: list[Any]
    notices: list[str]
    seconds: float
    lore: list[str] = field(default_factory=list)  # These keyword entries fired.
    units: list[str] = field(default_factory=list)  # These are the constant entries, injections and preset entries.
    arranged: list[dict[str, Any]] = field(default_factory=list)  # A squash script was given these messages.
    reworded: str = ""  # This is the reply as the chat holds it, if a regex script changed its prose.


@dataclass
class Recording:
    side: str
    digest: str
    version: str
    context: int
    greeting: str
    past: list[Exchange]
    turns: list[Turn] = field(default_factory=list)
    ledger: list[dict[str, Any]] = field(default_factory=list)
    missing_scripts: list[str] = field(default_factory=list)

    @property
    def story(self) -> Story:
        return Story(self.past, [turn.exchange for turn in self.turns])


_RECORDING = TypeAdapter(Recording)


def save(recording: Recording, totals: dict[str, Any], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    fields = _RECORDING.dump_python(recording, mode="json")
    lines = [json.dumps(turn, ensure_ascii=False) + "\n" for turn in fields.pop("turns")]
    (folder / f"{recording.side}.jsonl").write_text("".join(lines), encoding="utf-8")
    text = json.dumps({"totals": totals, **fields}, ensure_ascii=False, indent=1)
    (folder / f"{recording.side}.json").write_text(text, encoding="utf-8")


def load(folder: Path, side: str) -> Recording | None:
    try:
        fields = json.loads((folder / f"{side}.json").read_text(encoding="utf-8"))
        with (folder / f"{side}.jsonl").open(encoding="utf-8") as lines:
            return _RECORDING.validate_python(fields | {"turns": [json.loads(line) for line in lines]})
    except (OSError, ValueError):
        return None
