"""JSON over HTTP to the servers that the harness starts."""

from typing import Any

import requests

PLUGIN = "/api/plugins/st-bridge"


class Client:
    def __init__(self, url: str) -> None:
        self.url = url
        self._session = requests.Session()
        # Loopback traffic must not follow the developer's proxy settings.
        self._session.trust_env = False
        self._session.headers["Connection"] = "close"

    @property
    def headers(self) -> dict[str, str]:
        """What another HTTP client needs to act in this session."""
        cookies = "; ".join(f"{cookie.name}={cookie.value}" for cookie in self._session.cookies)
        return {"Cookie": cookies, "X-CSRF-Token": str(self._session.headers.get("X-CSRF-Token", ""))}

    def get(self, path: str, **options: Any) -> requests.Response:
        return self._session.get(self.url + path, timeout=60, **options)

    def post(self, path: str, body: Any, **options: Any) -> requests.Response:
        return self._session.post(self.url + path, json=body, timeout=60, **options)


class TavernClient(Client):
    """A user's session with SillyTavern, without a browser. `handle` logs in to an account that has no password."""

    def __init__(self, url: str, handle: str | None = None) -> None:
        super().__init__(url)
        self._session.headers["X-CSRF-Token"] = self.get("/csrf-token").json()["token"]
        if handle:
            self.post("/api/users/login", {"handle": handle}).raise_for_status()

    def status(self) -> dict[str, Any]:
        response = self.get(f"{PLUGIN}/status")
        response.raise_for_status()
        return dict(response.json())

    def choose_sidecar(self, url: str, token: str = "") -> requests.Response:
        return self.post(f"{PLUGIN}/sidecar", {"url": url, "token": token})
