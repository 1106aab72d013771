import sys

from st_bridge.store import open_database


def test_statements_leave_nothing_behind_in_memory(tmp_path):
    db = open_database(tmp_path / "bridge.db")
    before = sys.getallocatedblocks()
    for _ in range(10_000):
        db.execute("SELECT 1").fetchone()
        db.conn.executemany("DELETE FROM recall_passages WHERE message = ?", [])
    assert sys.getallocatedblocks() - before < 2_000
    db.close()
