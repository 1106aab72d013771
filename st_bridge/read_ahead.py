"""Work that a turn will need, done while nobody waits for it.

The counter, the router and recall remember what they have read. A turn asks them all the same, so a wrong guess here
costs time and never changes a prompt.
"""

import asyncio

from st_bridge.context import chapters
from st_bridge.context.layout import Layout
from st_bridge.context.vocabulary import provide_vocabulary
from st_bridge.memory import StoryPast
from st_bridge.prose import mend
from st_bridge.providers import Reply
from st_bridge.recall import words
from st_bridge.recall.cues import read_cues
from st_bridge.routing.score import WINDOW, Said, score_scene
from st_bridge.services import Services
from st_bridge.story import Chat


def at_start(services: Services) -> None:
    """Once the sidecar listens: the word lists of the router and of recall, and the vocabulary."""
    services.in_background(_load(services))


async def _load(services: Services) -> None:
    await asyncio.to_thread(score_scene, [Said("user", "", "好")])
    await asyncio.to_thread(words.load)
    await provide_vocabulary(services.counter, services.config)


async def while_the_player_reads(services: Services, past: StoryPast, reply: Reply) -> None:
    text, recent = mend(reply.content).strip(), past.story[-WINDOW:]
    services.counter.count(text)
    score_scene([Said("assistant", "", text), Said("user", "", "")])
    read_cues("", [*(line.text for line in recent[-1:]), text], list({line.name for line in recent}))


async def while_the_page_builds(services: Services, chat: Chat, past: StoryPast, layout: Layout, speaker: str) -> None:
    """SillyTavern has shown us the player's line, and now takes far longer over its prompt than we do over that."""
    if past.settings.route == "auto":
        said = [line for line in past.story[-WINDOW:] if line.role != "tool"]
        score_scene([Said("user" if line.role == "user" else "assistant", line.name, line.text) for line in said])
    if standing := chapters.standing(layout.chapters, past.story):
        await services.memory.recall_ahead(chat, past, speaker, standing[-1].boundary, standing[-1].text or "")
