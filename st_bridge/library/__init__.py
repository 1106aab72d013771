"""Each user's own cards and lorebooks, as plain files in the data folder."""

from st_bridge.library.disk import FileCache, safe_name, user_folder, write_atomically
from st_bridge.library.shelves import Library, Listed, Shelf

__all__ = ["FileCache", "Library", "Listed", "Shelf", "safe_name", "user_folder", "write_atomically"]
