"""The studio as a page of its own."""

import asyncio
import re
import sys

import pytest
from aiohttp import ClientSession, CookieJar
from yarl import URL

from st_bridge.web.studio_page import UI
from tests.stage import stage_fixture  # noqa: F401


@pytest.fixture
async def browser():
    async with ClientSession(cookie_jar=CookieJar(unsafe=True)) as session:
        yield session


async def status(asking):
    async with asking as response:
        return response.status


async def test_the_token_comes_once_and_opens_the_studio_alone(stage, browser):
    url = stage.server.make_url
    for path in ("/studio/", "/studio/?token=wrong", "/studio/ui/studio/page.js"):
        assert await status(browser.get(url(path))) == 401
    async with browser.get(url("/studio/?token=stage")) as page:
        assert (page.status, page.url.query_string, page.content_type) == (200, "", "text/html")
        assert all(part in page.history[0].headers["Set-Cookie"] for part in ("HttpOnly", "SameSite=Strict"))
    user = {"X-Bridge-User": "player"}
    assert await status(browser.post(url("/studio/api/chats"), headers=user)) == 200
    assert await status(browser.post(url("/studio/api/memory/erase"), json={"chat": "inn"})) == 400
    assert await status(browser.post(url("/studio/api/generate"), headers=user)) == 404
    assert await status(browser.post(url("/st/chats?token=stage"), headers=user)) == 401


async def test_every_asset_is_served_and_nothing_else(stage):
    for path in UI.rglob("*"):
        if path.suffix in (".js", ".css") or path.parent.name == "locales":
            async with stage.session.get(f"/studio/ui/{path.relative_to(UI).as_posix()}") as response:
                assert await response.read() == path.read_bytes(), path
    for name in ("missing.js", "../server/index.js", "%2e%2e/server/index.js", "..%2f..%2fpackage.json", "..%5cx.js"):
        assert await status(stage.session.get(URL(f"/studio/ui/{name}", encoded=True))) == 404


async def test_the_command_serves_a_running_sidecars_stories(stage, browser):
    chat = stage.tavern()
    await chat.say()
    command = [sys.executable, "-m", "st_bridge", "studio", "--home", str(stage.config.home)]
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    try:
        line = await asyncio.wait_for(process.stdout.readline(), 60)
        url = URL(re.search(r"http://127\.0\.0\.1:\S+", line.decode())[0])
        assert await status(browser.get(url)) == 200
        async with browser.post(url.with_path("/studio/api/users")) as response:
            assert await response.json() == {"users": ["player", "@gateway"]}
        note = {"chat": chat.name, "text": "It is winter."}
        writing = browser.post(
            url.with_path("/studio/api/tools/remember"), json=note, headers={"X-Bridge-User": "player"}
        )
        assert await status(writing) == 200
    finally:
        process.terminate()
        await process.wait()
    assert "It is winter." in (await chat.say()).block
