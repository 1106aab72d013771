"""Prices rows afresh, after the price list has changed."""

import asyncio
from functools import partial
from typing import NamedTuple

from st_bridge.ledger.notes import stock_price
from st_bridge.ledger.rows import Ledger

READ_AT_ONCE = 5_000
WRITTEN_AT_ONCE = 250  # a few milliseconds' work


class _Change(NamedTuple):
    id: int
    outcome: str
    cost: str | None
    stock_cost: str | None


def reprice(ledger: Ledger) -> int:
    """Every user's rows. Returns how many changed."""
    changed, after = 0, 0
    while after >= 0:
        changes, after = _changes(ledger, None, after)
        for at in range(0, len(changes), WRITTEN_AT_ONCE):  # a running sidecar waits for each of these
            changed += _write(ledger, changes[at : at + WRITTEN_AT_ONCE])
    return changed


async def reprice_user(ledger: Ledger, user: str) -> int:
    """The same for one user, in steps between which other work goes on."""
    changed, after = 0, 0
    while after >= 0:
        changes, after = await ledger.read(partial(_changes, user=user, after=after))
        for at in range(0, len(changes), WRITTEN_AT_ONCE):
            changed += _write(ledger, changes[at : at + WRITTEN_AT_ONCE])
            await asyncio.sleep(0)
    return changed


def _changes(ledger: Ledger, user: str | None, after: int) -> tuple[list[_Change], int]:
    """Those among the next rows, and the id to go on after, or -1 at the end."""
    query = """SELECT * FROM ledger LEFT JOIN turn_notes ON row = id
        WHERE id > ? AND +user = coalesce(?, user) ORDER BY id LIMIT ?"""
    rows = list(ledger.db.query(query, [after, user, READ_AT_ONCE]))
    changes = []
    for row in rows:
        costs = ledger.price(row), stock_price(ledger, row) if row["row"] else None
        if costs != (row["cost"], row["stock_cost"]):
            changes.append(_Change(row["id"], row["outcome"], *costs))
    return changes, rows[-1]["id"] if len(rows) == READ_AT_ONCE else -1


def _write(ledger: Ledger, changes: list[_Change]) -> int:
    values = [change._asdict() for change in changes]
    # A row that has been settled since it was read has another outcome by now, and is left alone.
    of_rows = "UPDATE ledger SET cost = :cost WHERE id = :id AND outcome = :outcome AND cost IS NOT :cost"
    of_notes = "UPDATE turn_notes SET stock_cost = :stock_cost WHERE row = :id AND stock_cost IS NOT :stock_cost"
    with ledger.db.atomic():
        ledger.db.conn.executemany(of_notes, values)
        changed = ledger.db.conn.executemany(of_rows, values).rowcount
    ledger.edition += 1
    return changed
