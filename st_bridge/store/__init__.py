"""The SQLite file: opening it, and keeping its tables up to date."""

from st_bridge.store.connection import open_database

__all__ = ["open_database"]
