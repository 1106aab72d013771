"""The format of `prices.toml`, and reading one."""

import tomllib
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from st_bridge.errors import BridgeError
from st_bridge.words import tr

# DeepSeek states its hours and days in China's time, which has no summer time.
CHINA = timezone(timedelta(hours=8))


def _moment(value: datetime) -> datetime:
    if not 1970 <= value.year <= 9000:  # nearer the calendar's ends, a change of zone overflows
        raise ValueError("the year is out of range")
    return value.replace(tzinfo=value.tzinfo or CHINA, microsecond=0)


def _time_of_day(value: time) -> time:
    if value.tzinfo:
        raise ValueError("hours are in UTC+8 and take no offset")
    return value.replace(microsecond=0)


Name = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1, max_length=200)]
Currency = Annotated[Literal["USD", "CNY"], BeforeValidator(lambda value: str(value).strip().upper())]
Moment = Annotated[datetime, AfterValidator(_moment)]
TimeOfDay = Annotated[time, AfterValidator(_time_of_day)]
# Few enough digits that no cost or total is rounded by Decimal's precision of 28.
Amount = Annotated[Decimal, Field(ge=0, max_digits=15, decimal_places=9)]


class Table(BaseModel):
    # A misspelt key would otherwise leave a wrong price in force without a word.
    model_config = ConfigDict(extra="forbid", frozen=True)


class Figures(Table):
    hit: Amount
    miss: Amount
    output: Amount


class Dated(Table):
    """Holds from `start` until the next entry about the same thing."""

    provider: Name = "deepseek"
    start: Moment = Field(alias="from")


class Price(Dated):
    model: Name
    currency: Currency
    base: Figures
    peak: Figures | None = None


class Alias(Dated):
    name: Name
    model: Name


class PeakRule(Dated):
    hours: Annotated[list[tuple[TimeOfDay, TimeOfDay]], Field(max_length=24)]
    on_weekends: bool = False
    on_holidays: bool = False


class Holiday(Table):
    first: date = Field(alias="from")
    to: date | None = None
    cancelled: bool = False

    @property
    def last(self) -> date:
        return self.to or self.first

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.last < self.first:
            raise ValueError("`to` is before `from`")
        return self


class PriceFile(Table):
    price: list[Price] = []
    alias: list[Alias] = []
    peak: list[PeakRule] = []
    holiday: list[Holiday] = []


def read_price_file(path: Path) -> PriceFile:
    try:
        return PriceFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=Decimal))
    except UnicodeDecodeError as error:
        text = tr("The prices in {path} are not UTF-8; save the file as UTF-8, or delete it.", path=path)
        raise BridgeError("prices", text, 500) from error
    except OSError as error:
        raise _unusable(path, error.strerror or str(error)) from error
    except tomllib.TOMLDecodeError as error:
        raise _unusable(path, str(error)) from error
    except ValidationError as error:
        raise _unusable(path, causes_of(error)) from error


def causes_of(error: ValidationError) -> str:
    return "; ".join(f"{_place(problem['loc'])}: {problem['msg']}" for problem in error.errors()[:3])


def _place(location: tuple[int | str, ...]) -> str:
    """`price #2 base miss`: people count entries from one."""
    return " ".join(f"#{part + 1}" if isinstance(part, int) else part for part in location)


def _unusable(path: Path, cause: str) -> BridgeError:
    text = tr("ST Bridge cannot use the prices in {path} ({cause}); correct it, or delete it.", path=path, cause=cause)
    return BridgeError("prices", text, 500)
