"""Every way in which a call can fail, each as one sentence that says what to do."""

import json
import re
from urllib.parse import urlsplit

from st_bridge.errors import BridgeError
from st_bridge.providers.profiles import Endpoint
from st_bridge.providers.reply import Reply
from st_bridge.words import tr


class NotRunError(BridgeError):
    """The provider refused the call or was never reached, so nothing was billed."""

    def __init__(self, code: str, message: str, http_status: int | None) -> None:
        super().__init__(code, message, http_status if http_status and http_status >= 400 else 502)
        self.http_status = http_status

    @property
    def may_pass(self) -> bool:
        return self.http_status is not None and (self.http_status == 429 or self.http_status >= 500)


class BrokenOffError(BridgeError):
    """The call may have run and been billed, so it is never repeated."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message, 502)


def refusal(status: int, body: str, endpoint: Endpoint) -> NotRunError:
    said = provider_words(body, endpoint)
    if status == 401:
        code, text = "bad_key", "The provider did not accept your API key; check the key in your connection settings."
    elif status == 402:
        code, text = "no_balance", "Your balance with the provider has run out; top it up and send again."
    elif status == 429 or status >= 500:
        code, text = "busy", f"The provider is busy or down (HTTP {status}); wait a minute and send again."
    elif "maximum context length" in said:
        code, text = "too_long", "The prompt is longer than the model can read; lower the context size and send again."
    elif "Content Exists Risk" in said:
        code, text = "moderated", "The provider's filter refused this prompt; reword the last message and send again."
    else:
        reason = f"HTTP {status}: {said}" if said else f"HTTP {status}"
        code, text = "refused", f"The provider refused the request ({reason}); check the model and the API address."
    return NotRunError(code, text, status)


def unreachable(endpoint: Endpoint, *, proxied: bool = False) -> NotRunError:
    try:
        host = urlsplit(endpoint.url.strip()).hostname
    except ValueError:
        host = None
    suspect = "the proxy in HTTPS_PROXY" if proxied else "your network"
    text = f"The provider at {host or 'that address'} could not be reached; check {suspect} and the API address."
    return NotRunError("unreachable", text, None)


def cut_off() -> BrokenOffError:
    return BrokenOffError("cut", "The connection to the provider broke off; use Continue, or swipe for a new reply.")


def fell_silent() -> BrokenOffError:
    return BrokenOffError("silent", "The provider stopped answering; use Continue, or swipe for a new reply.")


def not_a_reply() -> BrokenOffError:
    return BrokenOffError("not_a_reply", "The provider's answer was not a chat reply; check the API address.")


def not_an_api() -> NotRunError:
    return NotRunError("not_an_api", tr("That address did not answer as a provider does; check the API address."), 200)


def failed_inside(body: str, endpoint: Endpoint) -> BrokenOffError:
    said = provider_words(body, endpoint) or "no reason given"
    return BrokenOffError("failed", f"The provider gave up on this reply ({said}); swipe to try again.")


def fault_in(reply: Reply) -> BridgeError | None:
    """What is wrong with a reply that came back whole, under HTTP 200."""
    if reply.given_up:
        return BrokenOffError("failed", "The provider was too busy to finish; use Continue, or swipe for a new reply.")
    if reply.finish_reason == "content_filter":
        return BrokenOffError("moderated", "The provider's filter ended this reply; reword your message or swipe.")
    if reply.content.strip() or reply.calls_tools:
        return None
    if reply.reasoning.strip():
        return BrokenOffError(
            "all_thought", "The model thought but wrote no reply; swipe to try again, or lower the reasoning effort."
        )
    return BrokenOffError("empty", "The model sent an empty reply; swipe to try again.")


def provider_words(body: str, endpoint: Endpoint) -> str:
    """The message in an error body, on one line and without the key, which some hosts echo."""
    try:
        error = json.loads(body)
        error = error.get("error", error)
        said = str((error.get("message") or error.get("detail") if isinstance(error, dict) else error) or "")
    except (ValueError, AttributeError, RecursionError):
        said = "" if body.lstrip().startswith("<") else body
    # A header's secret may be one word of it, as after "Bearer". A short one is hidden only where it stands alone.
    for secret in (*endpoint.key.split(), *" ".join(endpoint.headers.values()).split()):
        pattern = re.escape(secret)
        said = re.sub(pattern if len(secret) >= 8 else rf"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])", "[key]", said)
    return re.sub(r"\s+", " ", said)[:300].strip(" .")
