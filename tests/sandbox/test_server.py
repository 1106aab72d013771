import asyncio
import json
import sys

import pytest

from st_bridge.sandbox import BillRow, Script
from tests.conftest import TOKENIZER

THINK = {"reasoning_effort": "high"}
ROLL = {"type": "function", "function": {"name": "roll"}}
KEY = {"Authorization": "Bearer sk-test"}


@pytest.mark.parametrize("base", ["", "/", "/v1", "/v1/", "/beta", "//beta"])
async def test_routes_answer_under_each_base(client, base):
    assert (await client.choice(path=f"{base}/chat/completions"))["finish_reason"] == "stop"
    async with client.session.get(f"{client.url}{base}/models", headers=KEY) as response:
        assert [model["id"] for model in (await response.json())["data"]] == ["deepseek-flash", "deepseek-v4-pro"]
    async with client.session.get(f"{client.url}{base}/user/balance", headers=KEY) as response:
        assert (await response.json())["balance_infos"][0]["total_balance"] == "10.00"


async def test_keys(sandbox, client):
    assert (await client.refusal(key=""))[0] == 401
    sandbox.keys = {"sk-right"}
    assert await client.refusal(key="sk-wrong") == (401, "Authentication Fails, Your api key: ****rong is invalid")
    assert (await client.refusal(key="sk-right"))[0] == 200
    assert (len(sandbox.requests), len(sandbox.bill)) == (3, 1)
    async with client.session.get(f"{client.url}/models", headers=KEY) as response:
        assert response.status == 401


async def test_usage_equals_the_bill_under_the_canonical_model(sandbox, client):
    sandbox.say(Script("one two three", "four five"))
    body = await client.ask("hi", model="deepseek-v4-flash", **THINK)
    assert sandbox.bill == [BillRow("deepseek-flash", "sk-test", 0, 31, 5, 2)]
    assert body["model"] == "deepseek-flash"
    assert (body["usage"]["prompt_tokens"], body["usage"]["completion_tokens"]) == (31, 5)
    assert body["usage"]["completion_tokens_details"] == {"reasoning_tokens": 2}


@pytest.mark.parametrize(
    ("fields", "reasoning", "content", "finish_reason"),
    [
        ({"max_tokens": 2}, None, "one two", "length"),
        ({"max_tokens": 3}, None, "one two three", "stop"),
        ({"max_tokens": 1, **THINK}, "two", "", "length"),
        ({"max_tokens": 3, **THINK}, "two minds", "one", "length"),
        ({"stop": ["three", "two"], **THINK}, "two minds", "one ", "stop"),
        ({"stop": "three", "max_tokens": 1}, None, "one", "length"),
    ],
)
async def test_limits_end_the_reply(sandbox, client, fields, reasoning, content, finish_reason):
    sandbox.say(Script("one two three", "two minds"))
    choice = await client.choice(**fields)
    assert (choice["message"].get("reasoning_content"), choice["message"]["content"]) == (reasoning, content)
    assert choice["finish_reason"] == finish_reason


async def test_chunks_add_up_to_the_script(sandbox, client):
    script = Script("  *她笑了。* \n\n“Well…” 👩‍👧 ", "先想一想。\nThen speak.")
    sandbox.say(script)
    deltas = [chunk["choices"][0]["delta"] for chunk in await client.chunks(**THINK)]
    assert "".join(delta["content"] or "" for delta in deltas) == script.content
    assert "".join(delta["reasoning_content"] or "" for delta in deltas) == script.reasoning


@pytest.mark.parametrize(
    "call", [{"name": "roll", "arguments": {"sides": 6}}, {"function": {"name": "roll", "arguments": '{"sides": 6}'}}]
)
async def test_a_tool_call_in_either_spelling(sandbox, client, call):
    sandbox.say(Script(tool_calls=[call]))
    choice = await client.choice(tools=[ROLL])
    assert choice["message"]["tool_calls"][0]["function"] == {"name": "roll", "arguments": '{"sides": 6}'}
    assert choice["finish_reason"] == "tool_calls"


async def test_the_queue_comes_before_the_writer_and_the_writer_may_pass(sandbox, client):
    sandbox.writer = lambda body: Script("Written.") if body["messages"][0]["content"] == "Write" else None
    sandbox.say(Script("Queued."))
    replies = [(await client.choice(text))["message"]["content"] for text in ("Write", "Write", "Pass")]
    assert replies[:2] == ["Queued.", "Written."]
    assert replies[2].startswith("The lamp")


@pytest.mark.parametrize(("text", "english"), [("I wave at 林晚 and sit down.", True), ("我向Alice挥手。", False)])
async def test_made_up_replies_differ_and_follow_the_language(client, text, english):
    messages = [(await client.choice(text, **THINK))["message"] for _ in range(20)]
    assert len({message["content"] for message in messages}) == 20
    assert {message[part].isascii() for message in messages for part in ("content", "reasoning_content")} == {english}


async def test_made_up_replies_obey_json_mode_and_a_required_tool(client):
    choice = await client.choice("As JSON", response_format={"type": "json_object"})
    assert json.loads(choice["message"]["content"])["reply"]
    choice = await client.choice(tools=[ROLL], tool_choice="required")
    assert choice["message"]["tool_calls"][0]["function"]["name"] == "roll"


async def test_an_image_that_is_none_is_refused(client):
    status, message = await client.refusal([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}])
    assert status == 400
    assert "Unsupported image" in message


async def test_control_over_http(client):
    async def control(method, name, body=None):
        async with client.session.request(method, f"{client.url}/sandbox/{name}", json=body) as response:
            return await response.json()

    await control("POST", "say", {"content": "Scripted."})
    await control("POST", "fail", {"kind": "status", "status": 402})
    assert (await client.refusal())[0] == 402
    assert (await client.choice(" stone" * 600))["message"]["content"] == "Scripted."
    assert [row["miss_tokens"] for row in await control("GET", "bill")] == [604]
    assert len(await control("GET", "requests")) == 2
    assert "kind" in (await control("POST", "fail", {"kind": "flood"}))["error"]["message"]

    await control("POST", "fail", {"kind": "html"})
    await control("POST", "reset")
    assert await control("GET", "bill") == await control("GET", "requests") == []
    assert await client.hits(" stone" * 600) == 0


@pytest.mark.parametrize("exact", [True, False])
async def test_the_command_serves_with_or_without_a_vocabulary(client, counter, monkeypatch, exact):
    if exact:
        monkeypatch.setenv("ST_BRIDGE_TOKENIZER", str(TOKENIZER))
    command = [sys.executable, "-m", "st_bridge.sandbox", "--key", "sk-test"]
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    try:
        line = await asyncio.wait_for(process.stdout.readline(), 60)
        assert line.startswith(b"Sandbox provider at http://127.0.0.1:")
        client.url = line.split()[-1].decode()
        usage = (await client.ask("Xqzvwk"))["usage"]
        assert usage["prompt_tokens"] == 4 + (counter.count("Xqzvwk") if exact else 1)
        assert (await client.refusal(key="sk-other"))[0] == 401
    finally:
        process.terminate()
        await process.wait()
