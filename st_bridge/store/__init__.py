"""The data folder and its SQLite file: opening it, keeping its tables up to date, backups and repair."""

from st_bridge.store.chat_states import ChatStates
from st_bridge.store.connection import open_database
from st_bridge.store.database import Store
from st_bridge.store.faults import StoreError
from st_bridge.store.folder import claim
from st_bridge.store.repair import RepairNews, repair, repair_if_unreadable

__all__ = [
    "ChatStates",
    "RepairNews",
    "Store",
    "StoreError",
    "claim",
    "open_database",
    "repair",
    "repair_if_unreadable",
]
