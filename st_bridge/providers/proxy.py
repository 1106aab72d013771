"""Which proxy, if any, stands between this machine and a provider."""

import ipaddress
import logging
import urllib.request
from urllib.parse import urlsplit

log = logging.getLogger(__name__)


class Proxies:
    """Reads HTTPS_PROXY and NO_PROXY once. aiohttp's `trust_env` would read them, and ~/.netrc, for every request."""

    def __init__(self) -> None:
        self._settings = urllib.request.getproxies_environment()
        proxy = self._settings.get("https", "").strip()
        self._proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy
        if self._proxy and not self._proxy.lower().startswith(("http://", "https://")):
            log.warning(
                "Calls go direct, since HTTPS_PROXY names no HTTP proxy; set it to your proxy's http:// address."
            )
            self._proxy = ""

    def for_url(self, url: str) -> str | None:
        """A plain-http address is a server at home, and a proxy would see its key."""
        if not self._proxy:
            return None
        address = urlsplit(url)
        if address.scheme != "https" or _is_loopback(address.hostname or ""):
            return None
        host = address.netloc.rpartition("@")[2]
        exempt = urllib.request.proxy_bypass_environment(host, self._settings)  # type: ignore[attr-defined]
        return None if exempt else self._proxy


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
