"""Whether a database can be used, found out without changing it."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path

from sqlite_utils import Database

from st_bridge.errors import BridgeError
from st_bridge.store.faults import damaged
from st_bridge.store.folder import explaining, read_only
from st_bridge.store.migrations import migrations
from st_bridge.words import tr

OLDEST_SQLITE = (3, 35)  # for RETURNING


def check_sqlite() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        text = tr(
            "This Python comes with SQLite {version}, and ST Bridge needs 3.35; install a newer Python or system.",
            version=sqlite3.sqlite_version,
        )
        raise BridgeError("old_sqlite", text, 500)


def known_steps() -> list[str]:
    with closing(Database(memory=True, execute_plugins=False)) as empty:
        return [step.name for step in migrations.pending(empty)]


def applied_steps(db: Database, path: Path) -> list[str]:
    """sqlite-utils passes over steps that it does not know, and we would then write to tables that we don't."""
    applied = [step.name for step in migrations.applied(db)]
    if set(applied) - set(known_steps()):
        text = tr("{path} was written by a newer ST Bridge; update this one, or restore an older backup.", path=path)
        raise BridgeError("database_newer", text, 500)
    return applied


def check_version(path: Path) -> None:
    """Reads only the start of the file."""
    with explaining(path), closing(read_only(path)) as connection:
        applied_steps(Database(connection, execute_plugins=False), path)


def check_pages(path: Path) -> None:
    """Reads all of the file."""
    with explaining(path), closing(read_only(path)) as connection:
        _check_pages(connection, path)


async def check_pages_aside(path: Path) -> None:
    """The same on a thread, which stops when this is cancelled."""
    with explaining(path), closing(read_only(path)) as connection:
        stopped = False
        connection.set_progress_handler(lambda: stopped, 100_000)
        reading = asyncio.get_running_loop().run_in_executor(None, _check_pages, connection, path)
        try:
            await asyncio.shield(reading)
        finally:
            stopped = True
            connection.interrupt()
            await asyncio.gather(reading, return_exceptions=True)


def _check_pages(connection: sqlite3.Connection, path: Path) -> None:
    if connection.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
        raise damaged(path)
