"""The HTTP routes: `/st` for the SillyTavern plugin, and `/v1` for any OpenAI client."""

from st_bridge.web.app import create_app
from st_bridge.web.requests import SERVICES

__all__ = ["SERVICES", "create_app"]
