"""A real SillyTavern in which the same turns can be played through the bridge and as stock."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from harness import Provider, Tavern, launch_chromium, open_tavern
from harness.player import Player
from harness.provider import offline_settings

OURS, STOCK = "ST Bridge", "stock SillyTavern"


@dataclass(frozen=True)
class Table:
    provider: Provider
    tavern: Tavern
    player: Player

    @contextmanager
    def playing_as(self, contender: str) -> Iterator[None]:
        """On an empty cache and bill. With no sidecar and no remembered budget, the page changes no prompt."""
        self.provider.reset()
        self.player.run("delete st.extensionSettings.st_bridge")
        # Neither changes the bill for a given reply, and the page is much quicker without them.
        self.player.set("stream_toggle", False)
        self.player.set("chat_truncation", "10")
        self.player.set("openai_show_thoughts", False)
        with self.tavern.sidecar_down() if contender == STOCK else nullcontext():
            yield

    def send(self, line: str, contender: str) -> list[str]:
        """Plays a turn with all of its side calls, and returns its notices."""
        self.player.send(line)
        if contender == OURS:
            self.player.wait_for_scene_calls()
        return self.player.toasts()

    def keywords(self) -> list[str]:
        """The first key of each lorebook entry that could fire in the open chat."""
        entries = self.player.run("(await import('/scripts/world-info.js')).getSortedEntries()")
        return [entry["key"][0] for entry in entries if entry["key"] and not entry.get("disable")]

    def budget(self) -> int:
        settings = self.player.run("st.chatCompletionSettings")
        return int(settings["openai_max_context"] - settings["openai_max_tokens"])


@contextmanager
def open_table() -> Iterator[Table]:
    with Provider() as provider, Tavern(provider.url) as tavern, launch_chromium() as browser:
        # Online, SillyTavern downloads this. Without it, it would fill its window by another model's count.
        (tavern.data_root / "_cache").mkdir()
        shutil.copy(offline_settings()["ST_BRIDGE_TOKENIZER"], tavern.data_root / "_cache" / "deepseek.json")
        tavern.install()
        tavern.start()
        player = Player(open_tavern(browser, tavern, reduced_motion="reduce"))
        player.ask("settings", {"scope": "user", "changes": {"route": "fast"}})
        yield Table(provider, tavern, player)
