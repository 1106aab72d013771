"""Sends one request and reads its answer, streamed or not."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from typing import Any, TypeVar

import aiohttp

from st_bridge.errors import BridgeError
from st_bridge.providers import failures
from st_bridge.providers.account import Balance, read_balance, read_models
from st_bridge.providers.profiles import Endpoint
from st_bridge.providers.proxy import Proxies
from st_bridge.providers.reply import Chunk

IDLE_SECONDS = 300.0  # what DeepSeek's own client allows; keep-alive comments count as activity
CONNECT_SECONDS = 20.0
LOOK_UP_SECONDS = 15.0
MOST_ERROR_BYTES = 65_536
MOST_LOOK_UP_BYTES = 16 * 2**20
T = TypeVar("T")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ClientHttpProxyError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.NonHttpUrlClientError,
    ValueError,  # an address that does not parse
)


class Client:
    def __init__(self, idle_seconds: float = IDLE_SECONDS) -> None:
        self._session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS, sock_read=idle_seconds),
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),  # one session serves every user
        )
        self._proxies = Proxies()

    async def close(self) -> None:
        await self._session.close()

    async def send(self, endpoint: Endpoint, url: str, body: dict[str, Any]) -> AsyncGenerator[Chunk]:
        """Closing this generator, or cancelling its reader, drops the connection and so aborts the call."""
        async with await self._open(endpoint, url, json.dumps(body)) as response:
            if response.status != 200:
                raise failures.refusal(response.status, await _error_body(response), endpoint)
            finished = False
            try:
                async for chunk in _chunks(response, endpoint, streamed=bool(body.get("stream"))):
                    finished = finished or bool(chunk.finish_reason)
                    yield chunk
            except (aiohttp.ClientError, TimeoutError) as error:
                if not finished:  # otherwise the reply is whole, and at most its usage is lost
                    raise _broken(error) from error

    async def balance(self, endpoint: Endpoint) -> Balance | None:
        """None where the provider, or a relay in front of it, does not tell. It is free, so it has no ledger row."""
        if not endpoint.profile.tells_balance:
            return None
        try:
            return await self._look_up(endpoint, "/user/balance", read_balance)
        except failures.NotRunError as error:
            if error.http_status in (404, 405) or error.code == "not_an_api":
                return None
            raise

    async def models(self, endpoint: Endpoint) -> list[str]:
        """The ids of the models on offer. It is free, and on most providers it proves the address and the key."""
        return await self._look_up(endpoint, "/models", read_models)

    async def _look_up(self, endpoint: Endpoint, path: str, read: Callable[[Any], T]) -> T:
        try:
            async with (
                asyncio.timeout(LOOK_UP_SECONDS),
                await self._open(endpoint, endpoint.address_of(path)) as answer,
            ):
                if answer.status != 200:
                    raise failures.refusal(answer.status, await _error_body(answer), endpoint)
                body = bytearray()
                while len(body) <= MOST_LOOK_UP_BYTES and (more := await answer.content.readany()):
                    body += more
        except (aiohttp.ClientError, TimeoutError, failures.BrokenOffError):
            raise failures.unreachable(endpoint) from None
        try:
            return read(json.loads(body))
        except (ValueError, RecursionError):
            raise failures.not_an_api() from None

    async def _open(self, endpoint: Endpoint, url: str, data: str | None = None) -> aiohttp.ClientResponse:
        headers, method = _headers(endpoint), "GET" if data is None else "POST"
        # aiohttp's errors quote addresses and headers, which may hold a password, so none is kept as the cause.
        try:
            proxy = self._proxies.for_url(url)
        except ValueError:
            raise failures.unreachable(endpoint) from None
        try:
            # A redirect is not followed, so that a key goes only to the address that it was set for.
            return await self._session.request(
                method, url, data=data, headers=headers, proxy=proxy, allow_redirects=False
            )
        except _NEVER_SENT:
            raise failures.unreachable(endpoint, proxied=bool(proxy)) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _broken(error) from None


def _headers(endpoint: Endpoint) -> dict[str, str]:
    own = {name.strip(): value.strip() for name, value in endpoint.headers.items()}
    if not all(_HEADER_NAME.fullmatch(name) and value.isprintable() for name, value in own.items()):
        text = "A custom header holds a character that no header can; correct it under Additional Parameters."
        raise failures.NotRunError("bad_header", text, None)
    key = endpoint.key.strip()
    if not (key.isascii() and key.isprintable()):
        raise failures.NotRunError("bad_key", "Your API key holds a character that no key has; paste it again.", None)
    usual = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
    replaced = {name.lower() for name in own}
    return {name: value for name, value in usual.items() if name.lower() not in replaced} | own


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


_HEARTBEATS = (b"ping", b"keep-alive", b"keepalive")  # which some relays send as data, not as a comment


async def _chunks(response: aiohttp.ClientResponse, endpoint: Endpoint, *, streamed: bool) -> AsyncIterator[Chunk]:
    if not streamed or response.content_type in ("application/json", "text/html"):
        chunk = _parse(await response.read(), endpoint)
        if not chunk.choice.get("message"):
            raise failures.not_a_reply()
        yield _as_event(chunk) if streamed else chunk
        return
    finished = False
    async for data in _events(response.content):
        if data == b"[DONE]":
            return
        if data.lower() in _HEARTBEATS:
            continue
        chunk = _parse(data, endpoint)
        finished = finished or bool(chunk.finish_reason)
        yield chunk
    if not finished:
        raise failures.cut_off()


def _as_event(whole: Chunk) -> Chunk:
    """For a host that ignores `stream`."""
    for choice in whole.data["choices"]:
        choice["delta"] = choice.pop("message", None) or {}
        for index, call in enumerate(choice["delta"].get("tool_calls") or ()):
            call.setdefault("index", index)
    return Chunk({**whole.data, "object": "chat.completion.chunk"})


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
        text = raw.decode("utf-8-sig")
        data = json.loads(text)
        if isinstance(data, dict) and data.get("error"):
            raise failures.failed_inside(text, endpoint)
        return Chunk.checked(data)
    except (ValueError, RecursionError):
        raise failures.not_a_reply() from None
