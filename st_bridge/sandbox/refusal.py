"""DeepSeek's error responses."""

from aiohttp import web

_MESSAGES = {
    400: "Content Exists Risk",
    402: "Insufficient Balance",
    422: "Failed to deserialize the JSON body into the target type: unknown variant",
    429: "Rate Limit Reached: too many concurrent requests",
    500: "Internal Server Error",
    503: "Server Overloaded: the service is too busy",
}
_TYPES = {
    401: "authentication_error",
    402: "unknown_error",
    429: "rate_limit_error",
    500: "internal_error",
    503: "service_unavailable_error",
}


class Refusal(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status

    @classmethod
    def for_status(cls, status: int, key: str) -> "Refusal":
        if status == 401:
            return cls(f"Authentication Fails, Your api key: ****{key[-4:]} is invalid", status)
        return cls(_MESSAGES.get(status, f"HTTP {status}"), status)

    def response(self) -> web.Response:
        kind = _TYPES.get(self.status, "invalid_request_error")
        code = "invalid_request_error" if self.status <= 422 else kind
        error = {"message": str(self), "type": kind, "param": None, "code": code}
        return web.json_response({"error": error}, status=self.status)


def error_page(status: int) -> web.Response:
    """What a proxy in front of the provider answers when it is the one that failed."""
    page = f"<!DOCTYPE html><html><head><title>{status}</title></head><body><h1>Error {status}</h1></body></html>"
    return web.Response(text=page, status=status, content_type="text/html")
