"""Recall by meaning, through an embeddings endpoint on loopback."""

import asyncio

import pytest
from aiohttp import web

from st_bridge.memory import meaning
from tests.memory.scripts import QUESTION, SECRET, always_write, long_chat

pytest.importorskip("numpy")
INDIRECT = "How shall I navigate tonight?"


class Embeddings:
    """Puts the secret and the indirect question in one direction, and all else in others."""

    def __init__(self):
        self.status, self.open = 200, asyncio.Event()
        self.open.set()

    async def serve(self, request):
        texts = (await request.json())["input"]
        await self.open.wait()
        ways = [0 if "astrolabe" in text or "navigate" in text else 1 + sum(text.encode()) % 31 for text in texts]
        rows = [{"index": at, "embedding": [float(n == way) for n in range(32)]} for at, way in enumerate(ways)]
        return web.json_response({"data": rows}, status=self.status)


@pytest.fixture
async def embeddings(stage, aiohttp_server):
    embeddings, app = Embeddings(), web.Application()
    app.router.add_post("/embeddings", embeddings.serve)
    stage.config.embeddings_url = f"http://127.0.0.1:{(await aiohttp_server(app)).port}"
    always_write(stage)
    return embeddings


@pytest.fixture
async def chat(stage, embeddings):
    chat = await long_chat(stage, SECRET, semantic="endpoint", semantic_model="tiny", messages=200)
    chat.change(card="")
    return chat


async def test_a_reply_does_not_wait_for_indexing_and_an_indirect_line_then_finds_its_passage(
    stage, chat, embeddings, monkeypatch
):
    monkeypatch.setattr(meaning, "QUERY_SECONDS", 0.05)
    embeddings.open.clear()
    chat.messages.pop()
    assert (await chat.page.generate(chat.setup))["choices"]
    assert (await chat.studio("memory"))["figures"]["embedded"] == 0
    monkeypatch.setattr(meaning, "QUERY_SECONDS", 60)
    embeddings.open.set()
    await stage.services.idle()
    figures = (await chat.studio("memory"))["figures"]
    assert figures["embedded"] == figures["indexed"] == figures["messages"]
    sent = await chat.say(INDIRECT)
    passages = (await chat.studio("recalled", turn=sent.turn))["passages"]
    assert SECRET in sent.recalled and any("[meaning]" in each["why"] for each in passages)
    assert {row.outcome for row in stage.services.ledger.rows() if row.purpose == "embedding"} == {"done", "stopped"}


async def test_a_failure_is_shown_and_the_words_still_serve(chat, embeddings):
    embeddings.status = 500
    assert SECRET in (await chat.say(QUESTION)).text
    assert "HTTP 500" in (await chat.studio("memory"))["figures"]["problems"][0]
    embeddings.status = 200
    await chat.say()
    assert (await chat.studio("memory"))["figures"]["problems"] == []
