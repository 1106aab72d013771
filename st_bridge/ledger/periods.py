"""The player's own day and month."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Self


@dataclass(frozen=True)
class Period:
    start: datetime
    end: datetime

    def __contains__(self, moment: datetime) -> bool:
        return self.start <= moment < self.end

    @classmethod
    def day(cls, now: datetime, utc_offset: int) -> Self:
        """`utc_offset` is how many minutes east of UTC the player's clock is."""
        local = now.astimezone(timezone(timedelta(minutes=utc_offset)))
        midnight = local.replace(hour=0, minute=0, second=0, microsecond=0)
        return cls(midnight, midnight + timedelta(days=1))

    @classmethod
    def month(cls, now: datetime, utc_offset: int) -> Self:
        first = cls.day(now, utc_offset).start.replace(day=1)
        return cls(first, (first + timedelta(days=31)).replace(day=1))
