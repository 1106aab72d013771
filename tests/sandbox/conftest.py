import json

import aiohttp
import pytest


class Client:
    """Talks to the sandbox as a plain HTTP client would, with thinking off unless a test asks for it."""

    def __init__(self, session, url):
        self.session = session
        self.url = url

    def post(self, text="Hello", *, path="/beta/chat/completions", key="sk-test", **fields):
        body = {"model": "deepseek-flash", "messages": [{"role": "user", "content": text}], "reasoning_effort": "none"}
        return self.session.post(self.url + path, json=body | fields, headers={"Authorization": f"Bearer {key}"})

    async def ask(self, *args, **fields):
        async with self.post(*args, **fields) as response:
            assert response.status == 200, await response.text()
            return await response.json()

    async def choice(self, *args, **fields):
        return (await self.ask(*args, **fields))["choices"][0]

    async def hits(self, *args, **fields):
        return (await self.ask(*args, **fields))["usage"]["prompt_cache_hit_tokens"]

    async def refusal(self, *args, **fields):
        async with self.post(*args, **fields) as response:
            return response.status, (await response.json()).get("error", {}).get("message")

    async def chunks(self, *args, **fields):
        async with self.post(*args, stream=True, **fields) as response:
            events = (await response.text()).split("\n\n")
        assert events[-2:] == ["data: [DONE]", ""]
        return [json.loads(event.removeprefix("data: ")) for event in events[:-2] if not event.startswith(":")]


@pytest.fixture
async def client(sandbox_url):
    async with aiohttp.ClientSession() as session:
        yield Client(session, sandbox_url)
