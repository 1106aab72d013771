"""Sends one request and reads its answer, streamed or not."""

import json
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

import aiohttp

from st_bridge.errors import BridgeError
from st_bridge.providers import failures
from st_bridge.providers.profiles import Endpoint
from st_bridge.providers.reply import Chunk

IDLE_SECONDS = 300.0  # what DeepSeek's own client allows; keep-alive comments count as activity
CONNECT_SECONDS = 20.0
MOST_ERROR_BYTES = 65_536


class Client:
    def __init__(self, idle_seconds: float = IDLE_SECONDS) -> None:
        self._session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS, sock_read=idle_seconds),
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),  # one session serves every user
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(self, endpoint: Endpoint, url: str, body: dict[str, Any]) -> AsyncGenerator[Chunk]:
        """Closing this generator, or cancelling its reader, drops the connection and so aborts the call."""
        headers = {"Content-Type": "application/json", **_authorization(endpoint), **endpoint.headers}
        try:
            # A redirect is not followed, so that a key goes only to the address that it was set for.
            response = await self._session.post(url, data=json.dumps(body), headers=headers, allow_redirects=False)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, ValueError) as error:
            raise failures.unreachable(endpoint) from error
        except aiohttp.NonHttpUrlClientError as error:
            raise failures.unreachable(endpoint) from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _broken(error) from error
        async with response:
            if response.status != 200:
                raise failures.refusal(response.status, await _error_body(response), endpoint)
            try:
                async for chunk in _chunks(response, endpoint, streamed=bool(body.get("stream"))):
                    yield chunk
            except (aiohttp.ClientError, TimeoutError) as error:
                raise _broken(error) from error


def _authorization(endpoint: Endpoint) -> dict[str, str]:
    key = endpoint.key.strip()
    if not (key.isascii() and key.isprintable()):
        raise failures.NotRunError("bad_key", "Your API key holds a character that no key has; paste it again.", None)
    overridden = any(name.lower() == "authorization" for name in endpoint.headers)
    return {"Authorization": f"Bearer {key}"} if key and not overridden else {}


def _broken(error: Exception) -> BridgeError:
    return failures.fell_silent() if isinstance(error, TimeoutError) else failures.cut_off()


async def _error_body(response: aiohttp.ClientResponse) -> str:
    body = b""
    try:
        while len(body) < MOST_ERROR_BYTES and (more := await response.content.readany()):
            body += more
    except (aiohttp.ClientError, TimeoutError):
        pass  # the status alone says enough
    return body.decode(errors="replace")


async def _chunks(response: aiohttp.ClientResponse, endpoint: Endpoint, *, streamed: bool) -> AsyncIterator[Chunk]:
    if not streamed or response.content_type in ("application/json", "text/html"):
        chunk = _parse(await response.read(), endpoint)
        if not chunk.choice:
            raise failures.not_a_reply()
        if streamed:  # a host that ignores `stream`
            chunk.choice["delta"] = chunk.choice.pop("message", {})
        yield chunk
        return
    finished = False
    async for data in _events(response.content):
        if data == b"[DONE]":
            return
        chunk = _parse(data, endpoint)
        finished = finished or bool(chunk.choice.get("finish_reason"))
        yield chunk
    if not finished:
        raise failures.cut_off()


async def _events(stream: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    """The data of each server-sent event. aiohttp's own line reader refuses long lines, such as a whole image."""
    buffer = bytearray()
    async for received in stream.iter_any():
        buffer += received
        if b"\n" in received:
            *lines, buffer = buffer.split(b"\n")
            for line in lines:
                if line.startswith(b"data:") and (data := bytes(line[5:].strip())):
                    yield data


def _parse(raw: bytes, endpoint: Endpoint) -> Chunk:
    try:
        data = json.loads(raw)
    except ValueError as error:
        raise failures.not_a_reply() from error
    if not isinstance(data, dict):
        raise failures.not_a_reply()
    if data.get("error"):
        raise failures.failed_inside(raw.decode(errors="replace"), endpoint)
    return Chunk(data)
