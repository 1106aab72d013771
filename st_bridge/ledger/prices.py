"""What a token cost at a given moment."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Self, TypeVar

from st_bridge.ledger.price_file import CHINA, Dated, PriceFile, read_price_file

SHIPPED = Path(__file__).with_name("prices.toml")
SATURDAY = 5

DatedT = TypeVar("DatedT", bound=Dated)


@dataclass(frozen=True)
class Rate:
    """Prices per million tokens."""

    hit: Decimal
    miss: Decimal
    output: Decimal
    peak: bool

    def cost(self, hit_tokens: int | None, miss_tokens: int, output_tokens: int) -> Decimal:
        return (self.hit * (hit_tokens or 0) + self.miss * miss_tokens + self.output * output_tokens) / 1_000_000


class PriceList:
    """The entries of some price files. Where two give the same thing from the same moment, the later one wins."""

    def __init__(self, *files: PriceFile) -> None:
        self._prices = _newest_first(price for file in files for price in file.price)
        self._aliases = _newest_first(alias for file in files for alias in file.alias)
        self._peak_rules = _newest_first(rule for file in files for rule in file.peak)
        self._holidays = [holiday for file in files for holiday in file.holiday][::-1]

    @classmethod
    def load(cls, home: Path) -> Self:
        """The shipped prices, overlaid by the player's own file in the data folder."""
        own = home / "prices.toml"
        return cls(*map(read_price_file, [SHIPPED, own] if own.exists() else [SHIPPED]))

    def rate(self, provider: str, model: str, when: datetime, currency: str) -> Rate | None:
        """The rate for a call that started at `when`, or None where it is not known."""
        provider, model, currency = provider.lower(), model.lower(), currency.upper()
        when = when.astimezone(CHINA)
        prices = [p for p in self._prices if p.provider == provider and p.currency == currency and p.start <= when]
        price = next((p for p in prices if p.model == model), None)
        alias = next((a for a in self._aliases if a.name == model and a.provider == provider and a.start <= when), None)
        # A name can stop being a model of its own and be billed as another, or the other way round.
        if alias and (price is None or price.start < alias.start):
            price = next((p for p in prices if p.model == alias.model), None)
        if price is None:
            return None
        if price.peak and self._is_peak(provider, when):
            return Rate(price.peak.hit, price.peak.miss, price.peak.output, peak=True)
        return Rate(price.base.hit, price.base.miss, price.base.output, peak=False)

    @property
    def step_seconds(self) -> int:
        """Rates change only at multiples of this in Unix time, so all calls within one step can be priced together."""
        starts = [int(entry.start.timestamp()) for entry in (*self._prices, *self._aliases, *self._peak_rules)]
        edges = [edge.minute * 60 + edge.second for rule in self._peak_rules for span in rule.hours for edge in span]
        return math.gcd(3600, *starts, *edges)

    def _is_peak(self, provider: str, local: datetime) -> bool:
        rule = next((rule for rule in self._peak_rules if rule.provider == provider and rule.start <= local), None)
        if rule is None or not any(_within(local.time(), *span) for span in rule.hours):
            return False
        if local.weekday() >= SATURDAY and not rule.on_weekends:
            return False
        day = local.date()
        holiday = next((holiday for holiday in self._holidays if holiday.first <= day <= holiday.last), None)
        return rule.on_holidays or holiday is None or holiday.cancelled


def _newest_first(entries: Iterable[DatedT]) -> list[DatedT]:
    # Reversed after a stable sort, so that of two entries with one start the one read last comes first.
    return sorted(entries, key=lambda entry: entry.start)[::-1]


def _within(moment: time, start: time, end: time) -> bool:
    if start <= end:
        return start <= moment < end
    return moment >= start or moment < end  # the span runs over midnight
