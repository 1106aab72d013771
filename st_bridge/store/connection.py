import sqlite3
from pathlib import Path

from sqlite_utils import Database

from st_bridge.errors import BridgeError
from st_bridge.store.migrations import migrations


def open_database(path: Path) -> Database:
    """Open the database, creating or migrating it as needed."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        db = Database(path, execute_plugins=False)
        # With a write-ahead log the command line can read while the sidecar writes, and a commit needs no fsync
        # to survive a crash of the process.
        db.enable_wal()
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA foreign_keys = ON")
        migrations.apply(db)
    except (OSError, sqlite3.Error) as error:
        raise BridgeError(
            "database", f"ST Bridge cannot open {path} ({error}); check the file, its folder and the free space.", 500
        ) from error
    return db
