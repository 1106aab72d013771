"""The ledger's rows: each is written before its call and settled after it."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, PlainSerializer
from sqlite_utils import Database

from st_bridge.ledger.prices import PriceList
from st_bridge.providers.reply import Usage

# A number in JSON, where pydantic would write a string. A float prints as the same decimal up to 15 digits.
Money = Annotated[Decimal, PlainSerializer(float, return_type=float, when_used="json")]


@dataclass(frozen=True)
class Entry:
    """Who and what a call is for."""

    user: str
    chat: str
    card: str
    turn: str
    purpose: str
    provider: str
    model: str
    thinking: str
    currency: str


class Row(BaseModel):
    id: int
    time: datetime
    user: str
    chat: str
    card: str
    turn: str
    purpose: str
    provider: str
    model: str
    thinking: str
    outcome: str
    status: int | None
    hit_tokens: int | None
    miss_tokens: int
    output_tokens: int
    reasoning_tokens: int
    cost: Money | None
    currency: str
    estimated: bool
    first_token_ms: int | None


def time_text(when: datetime) -> str:
    """A moment as the table holds it: of one width and zone, so that text order is time order."""
    return when.astimezone(UTC).isoformat(timespec="milliseconds")


def money_text(amount: Decimal) -> str:
    """Every digit, with no exponent and no trailing zeros."""
    return f"{amount.normalize():f}"


class Ledger:
    """Every method commits before it returns."""

    def __init__(
        self, db: Database, prices: PriceList, clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    ) -> None:
        self.db = db
        self.prices = prices
        self._clock = clock

    def now(self) -> datetime:
        return self._clock()

    def begin(self, entry: Entry, prompt_tokens: int) -> int:
        """Record a call that is about to be made. If the process dies, the row stands as an estimate."""
        return self._insert(entry, self.now(), "unfinished", prompt_tokens, output_tokens=0)

    def complete(self, row: int, usage: Usage, model: str, first_token_ms: int | None, outcome: str = "done") -> None:
        """Settle a call with the provider's own usage, priced as the model that answered."""
        self._settle(
            row,
            **asdict(usage),
            **({"model": model} if model else {}),
            outcome=outcome,
            status=200,
            estimated=False,
            first_token_ms=first_token_ms,
        )

    def refuse(self, row: int, status: int | None) -> None:
        """Settle a call that got an HTTP error or, with no status, never connected."""
        self._settle(row, **asdict(Usage(0, 0, 0)), outcome="refused", status=status, estimated=False)

    def estimate(
        self, row: int, outcome: str, output_tokens: int, reasoning_tokens: int, first_token_ms: int | None
    ) -> None:
        """Settle a call that ran but whose usage never came, with our own counts. Output includes reasoning."""
        self._settle(
            row,
            outcome=outcome,
            output_tokens=output_tokens,
            reasoning_tokens=reasoning_tokens,
            first_token_ms=first_token_ms,
        )

    def add_estimate(self, entry: Entry, when: datetime, prompt_tokens: int, output_tokens: int) -> None:
        """Record a turn that SillyTavern sent by itself while the sidecar was down. The page may report it twice."""
        if not any(row.outcome == "stock" for row in self.turn_rows(entry.user, entry.turn)):
            self._insert(entry, when, "stock", prompt_tokens, output_tokens)

    def rows(self, user: str | None = None) -> Iterator[Row]:
        """One user's rows, or everyone's, oldest first."""
        return self._select("TRUE") if user is None else self._select("user = ?", user)

    def turn_rows(self, user: str, turn: str) -> list[Row]:
        return list(self._select("user = ? AND turn = ?", user, turn))

    def calls_since(self, user: str, purpose: str, since: datetime, chat: str | None = None) -> int:
        query = "SELECT count(*) FROM ledger WHERE user = ? AND time > ? AND purpose = ? AND chat = coalesce(?, chat)"
        return int(self.db.execute(query, [user, time_text(since), purpose, chat]).fetchone()[0])

    def reprice(self) -> int:
        """Price every row afresh from the current list, and return how many changed."""
        # Priced before the write lock is taken, so that a running sidecar does not wait for it. A row that the
        # sidecar settles meanwhile has another outcome by then, and is left alone.
        changes = [
            (cost, row["id"], row["outcome"])
            for row in self.db.query("SELECT * FROM ledger")
            if (cost := self._cost(row)) != row["cost"]
        ]
        with self.db.atomic():
            return self.db.conn.executemany("UPDATE ledger SET cost = ? WHERE id = ? AND outcome = ?", changes).rowcount

    def _select(self, where: str, *values: str) -> Iterator[Row]:
        # The plus keeps SQLite from walking all of a user's rows by time just to spare itself the sorting.
        return map(Row.model_validate, self.db.query(f"SELECT * FROM ledger WHERE {where} ORDER BY +time, id", values))

    def _insert(self, entry: Entry, when: datetime, outcome: str, prompt_tokens: int, output_tokens: int) -> int:
        row = {
            **asdict(entry),
            **asdict(Usage(0, prompt_tokens, output_tokens)),
            "currency": entry.currency.upper(),
            "time": time_text(when),
            "outcome": outcome,
            "estimated": True,
        }
        row["cost"] = self._cost(row)
        cursor = self.db.execute(f"INSERT INTO ledger ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
        assert cursor.lastrowid is not None
        return cursor.lastrowid

    def _settle(self, row_id: int, **changes: Any) -> None:
        table = self.db.table("ledger")
        table.update(row_id, {**changes, "cost": self._cost(table.get(row_id) | changes)})

    def _cost(self, row: dict[str, Any]) -> str | None:
        if row["outcome"] == "refused":
            return "0"  # known even where the price is not
        rate = self.prices.rate(row["provider"], row["model"], datetime.fromisoformat(row["time"]), row["currency"])
        if rate is None:
            return None
        return money_text(rate.cost(row["hit_tokens"], row["miss_tokens"], row["output_tokens"]))
