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


@migrations()
def m002_story(db: Database) -> None:
    db.execute("""
        CREATE TABLE messages (              -- every original; an edit or another swipe is another row
            key INTEGER PRIMARY KEY AUTOINCREMENT,  -- never used twice, since summaries refer to it
            user TEXT NOT NULL,
            id TEXT NOT NULL,
            hash TEXT NOT NULL,
            role TEXT NOT NULL,
            name TEXT NOT NULL,
            speaker TEXT NOT NULL,           -- the card that wrote it
            date TEXT NOT NULL,
            text TEXT NOT NULL,
            UNIQUE (user, id, hash)
        )""")
    db.execute("""
        CREATE TABLE chats (
            key INTEGER PRIMARY KEY AUTOINCREMENT,
            user TEXT NOT NULL,
            id TEXT NOT NULL,
            name TEXT NOT NULL,
            card TEXT NOT NULL,
            revision TEXT NOT NULL,          -- changes whenever the chat's list of messages does
            UNIQUE (user, id)
        )""")
    db.execute("""
        CREATE TABLE chat_messages (         -- which originals a chat holds now
            chat INTEGER NOT NULL REFERENCES chats (key) ON DELETE CASCADE,
            position INTEGER NOT NULL,
            message INTEGER NOT NULL REFERENCES messages (key),
            hidden INTEGER NOT NULL,
            PRIMARY KEY (chat, position)
        ) WITHOUT ROWID""")
    db.execute("CREATE INDEX chat_messages_by_message ON chat_messages (message)")


@migrations()
def m003_settings(db: Database) -> None:
    db.execute("""
        CREATE TABLE settings (              -- only what the player has changed
            user TEXT NOT NULL,
            scope TEXT NOT NULL,             -- user, card or chat
            target TEXT NOT NULL,            -- which card or chat
            name TEXT NOT NULL,
            value TEXT NOT NULL,             -- JSON
            PRIMARY KEY (user, scope, target, name)
        ) WITHOUT ROWID""")
