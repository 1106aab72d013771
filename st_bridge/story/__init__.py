"""The archive of original messages, and which of them each chat holds now."""

from st_bridge.story.archive import Archive, Chat, Line, Listed, MissingTextError, StaleError

__all__ = ["Archive", "Chat", "Line", "Listed", "MissingTextError", "StaleError"]
