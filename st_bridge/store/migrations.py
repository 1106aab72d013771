"""The schema, as steps that are only ever appended: a released step never changes."""

from sqlite_utils import Database, Migrations

migrations = Migrations("st_bridge")


@migrations()
def m001_ledger(db: Database) -> None:
    db.execute("""
        CREATE TABLE ledger (
            id INTEGER PRIMARY KEY,
            time TEXT NOT NULL,              -- when the call began: ISO 8601 in UTC, so that it sorts as text
            user TEXT NOT NULL,
            chat TEXT NOT NULL,
            card TEXT NOT NULL,
            turn TEXT NOT NULL,
            purpose TEXT NOT NULL,
            provider TEXT NOT NULL,
            model TEXT NOT NULL,             -- the one that answered, once it has
            thinking TEXT NOT NULL,
            outcome TEXT NOT NULL,
            status INTEGER,                  -- the provider's HTTP status
            hit_tokens INTEGER,              -- NULL where the provider does not say
            miss_tokens INTEGER NOT NULL,
            output_tokens INTEGER NOT NULL,  -- reasoning included
            reasoning_tokens INTEGER NOT NULL,
            cost TEXT,                       -- a decimal; NULL where the price is unknown
            currency TEXT NOT NULL,
            estimated INTEGER NOT NULL,
            first_token_ms INTEGER
        )""")
    db.execute("CREATE INDEX ledger_by_time ON ledger (user, time)")
    db.execute("CREATE INDEX ledger_by_chat ON ledger (user, chat)")
    db.execute("CREATE INDEX ledger_by_turn ON ledger (user, turn)")
