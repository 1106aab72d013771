"""Failures whose text is meant for the player."""


class BridgeError(Exception):
    """One sentence that names the cause and says what to do. `code` is stable, for programs."""

    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.status = status
