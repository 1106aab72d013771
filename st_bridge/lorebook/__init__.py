"""The lorebook engine, for everywhere but SillyTavern, which fires its own lore. Pure: it stores and reads nothing."""

from st_bridge.lorebook.engine import Scan, Verdict, scan
from st_bridge.lorebook.replay import Said
from st_bridge.lorebook.rules import Cast, Options, title_of

__all__ = ["Cast", "Options", "Said", "Scan", "Verdict", "scan", "title_of"]
