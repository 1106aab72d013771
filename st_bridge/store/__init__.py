"""The SQLite file: opening it, and keeping its tables up to date."""

from st_bridge.store.chat_states import ChatStates
from st_bridge.store.connection import open_database

__all__ = ["ChatStates", "open_database"]
