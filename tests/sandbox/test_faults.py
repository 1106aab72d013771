import asyncio
import json

import aiohttp
import pytest
from aiohttp import web

from st_bridge.sandbox import Fault, Script

STORY = "one two three four five six seven eight"
streamed_or_not = pytest.mark.parametrize("stream", [True, False])


async def billed(sandbox):
    async with asyncio.timeout(10):
        while not sandbox.bill:  # noqa: ASYNC110 (the bill is a plain list)
            await asyncio.sleep(0.01)
    return sandbox.bill[0]


async def read_text(response, into, until=None):
    async for line in response.content:
        if line.startswith(b"data: {"):
            into.append(json.loads(line[6:])["choices"][0]["delta"]["content"])
            if into[-1] == until:
                return


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "Content Exists Risk"),
        (401, "Authentication Fails"),
        (402, "Insufficient Balance"),
        (422, "unknown variant"),
        (429, "Rate Limit"),
        (500, "Server Error"),
        (503, "Overloaded"),
    ],
)
async def test_a_status_fault_repeats_costs_nothing_and_keeps_the_script(sandbox, client, status, words):
    sandbox.say(Script("At last."))
    sandbox.fail(Fault("status", status=status, times=2))
    for _ in range(2):
        got, message = await client.refusal()
        assert got == status
        assert words in message
    assert sandbox.bill == []
    assert (await client.choice())["message"]["content"] == "At last."


async def test_an_error_page(sandbox, client):
    sandbox.fail(Fault("html"))
    async with client.post() as response:
        assert (response.status, response.content_type) == (502, "text/html")


async def test_a_cut_stream_is_billed_for_what_it_sent(sandbox, client):
    sandbox.say(Script(STORY))
    sandbox.fail(Fault("cut", after=3))
    texts = []
    async with client.post(stream=True) as response:
        with pytest.raises(aiohttp.ClientPayloadError):
            await read_text(response, texts)
    assert "".join(texts) == "one two three"
    assert [(row.output_tokens, row.aborted) for row in sandbox.bill] == [(3, False)]


async def test_a_cut_body_is_billed_in_full(sandbox, client):
    sandbox.say(Script(STORY))
    sandbox.fail(Fault("cut"))
    with pytest.raises(aiohttp.ClientPayloadError):
        await client.ask()
    assert [row.output_tokens for row in sandbox.bill] == [8]


@streamed_or_not
async def test_silence_lasts_until_the_client_gives_up(sandbox, client, stream):
    sandbox.fail(Fault("silence"))
    async with client.post(stream=stream) as response:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(response.content.readany(), 0.1)
    row = await billed(sandbox)
    assert (row.aborted, row.output_tokens, row.miss_tokens) == (True, 0, 5)


@pytest.mark.parametrize("cancels_handlers", [True, False])
async def test_a_client_that_hangs_up_pays_for_what_was_sent(sandbox, client, cancels_handlers):
    runner = web.AppRunner(sandbox.app(), handler_cancellation=cancels_handlers)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    client.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    sandbox.say(Script(STORY))
    sandbox.fail(Fault("silence", after=2))
    try:
        async with client.post(stream=True) as response:
            await read_text(response, [], until=" two")
        row = await billed(sandbox)
    finally:
        await runner.cleanup()
    assert (row.aborted, row.output_tokens) == (True, 2)


@streamed_or_not
async def test_a_slow_reply_can_be_stopped(sandbox, client, stream):
    sandbox.say(Script("word " * 1000, chunk_delay=0.05))
    async with client.post(stream=stream):
        await asyncio.sleep(0.1)
    row = await billed(sandbox)
    assert row.aborted
    assert row.output_tokens < 1000


@pytest.mark.parametrize(("stream", "filler"), [(True, ": keep-alive\n\n"), (False, "\n")])
async def test_keep_alive_comes_before_the_reply(sandbox, client, stream, filler):
    sandbox.say(Script("Here."))
    sandbox.fail(Fault("keep_alive", seconds=0.1))
    async with client.post(stream=stream) as response:
        text = await response.text()
    assert text.startswith(filler * 2)
    assert "Here." in text


@pytest.mark.parametrize(
    ("fault", "content", "reasoning", "finish_reason"),
    [
        (Fault("finish", after=3), "one two", "Hm.", "insufficient_system_resource"),
        (Fault("empty"), "", "", "stop"),
        (Fault("all_thought"), "", "Hm.", "length"),
    ],
)
async def test_failures_inside_a_200(sandbox, client, fault, content, reasoning, finish_reason):
    sandbox.say(Script(STORY, "Hm."))
    sandbox.fail(fault)
    choice = await client.choice(reasoning_effort="high")
    assert choice["message"] == {"role": "assistant", "content": content, "reasoning_content": reasoning}
    assert choice["finish_reason"] == finish_reason


async def test_a_reply_without_usage_is_still_billed(sandbox, client):
    sandbox.fail(Fault("no_usage", times=2))
    assert "usage" not in await client.ask()
    assert not any("usage" in chunk for chunk in await client.chunks())
    assert [row.output_tokens > 0 for row in sandbox.bill] == [True, True]
