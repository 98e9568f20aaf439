"""Clock times and dates in a log's cells."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError

MINUTE = 60
HOUR = 3600
DAY = 86400
EXCEL_DAYS = (29221, 73051)  # 1980 to 2100
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEARS = (1700, 2200)  # within the range of pandas' timestamps
_YEAR_DIGITS = 4
_MONTH_LETTERS = 3
_DATE_FIELDS = ("first", "second", "third")
_FLAGS = re.IGNORECASE | re.ASCII

_SPACE = r"[ \u00a0\u202f]"
_FRACTION = r"(?:[.,](?P<fraction>\d{1,12}))"
_TIME = (
    rf"(?:(?P<hours>\d{{1,6}}):)?(?P<minutes>\d{{1,4}})(?::(?P<seconds>\d\d?){_FRACTION}?)?{_SPACE}?(?P<half>[ap]m)?"
)
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_ZONE = r"(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?)"

# 11:50:00, 11:50 AM and 50:00.0 show their units. 11:50 does not.
CLOCK = re.compile(rf"\s*(?=\d+:\d\d?:\d|\d+:\d\d[.,]\d|\d+:\d\d{_SPACE}?[ap]m){_TIME}\s*", _FLAGS)
SHORT_CLOCK = re.compile(r"\s*(?P<minutes>\d{1,6}):(?P<seconds>\d\d)\s*", _FLAGS)
DATE = re.compile(
    r"\s*(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<first>\d{{4}}|\d\d?|{_MONTH})(?P<mark>[-/.]|\.? (?={_MONTH})|(?<=[a-z])\.? )"
    rf"(?P<second>\d\d?|{_MONTH})(?:(?P=mark)|(?<=[a-z])\.?,? |(?P<comma>, ))(?P<third>\d{{4}}|\d\d?)"
    rf"(?(comma)(?<=\d{{4}}))(?:(?:,? +|[T_])(?=\d\d?:\d\d){_TIME} ?{_ZONE})?\s*",
    _FLAGS,
)

_ALL_DIGITS_ZERO = str.maketrans("123456789", "0" * 9)
_BATCH = 100_000  # cells


@dataclass(frozen=True)
class _Alike:
    """Cells that differ only in their digits, so that one match tells where the fields of all of them lie."""

    match: re.Match[str]
    positions: np.ndarray
    characters: np.ndarray

    def number(self, field: str) -> Array:
        """A field's digits as a number in each cell; zero if the field is absent."""
        text = self.match[field] or ""
        start, stop = self.match.span(field)
        digits = self.characters[:, start:stop] - ord("0")
        return digits @ 10.0 ** np.arange(len(text))[::-1]

    def distinct(self, fields: Sequence[str]) -> tuple[np.ndarray, list[str]]:
        """Which text each cell has in some fields, and those texts. A space parts the fields; names are cut short."""
        spans = [self.match.span(field) for field in fields]
        spans = [(a, a + _MONTH_LETTERS if self.match.string[a].isalpha() else b) for a, b in spans]
        characters = self.characters[:, : spans[-1][1]]
        is_new = np.append(True, (characters[1:] != characters[:-1]).any(axis=1))
        texts = np.ascontiguousarray(characters[is_new]).view(f"U{characters.shape[1]}").ravel().tolist()
        return np.cumsum(is_new) - 1, [" ".join(text[a:b] for a, b in spans) for text in texts]


def _groups(cells: pd.Series, pattern: re.Pattern[str]) -> Iterator[_Alike]:
    """The cells that follow a pattern. This is ten times as fast as matching each."""
    texts = cells.to_numpy(dtype=object, na_value="")
    for start in range(0, len(texts), _BATCH):
        batch = texts[start : start + _BATCH]
        zeroed = "\n".join(batch).translate(_ALL_DIGITS_ZERO).split("\n")
        codes, forms = pd.factorize(np.array(zeroed, dtype=object))
        for code, form in enumerate(forms):
            if match := pattern.fullmatch(form):
                rows = np.flatnonzero(codes == code)
                characters = batch[rows].astype(f"U{len(form)}").view(np.uint32).reshape(len(rows), -1)
                yield _Alike(match, start + rows, characters)


def _clock_seconds(alike: _Alike) -> Array:
    """Seconds since 0:00:00, or NaN for a time like 10:75:00."""
    hours, minutes, seconds = (alike.number(field) for field in ("hours", "minutes", "seconds"))
    valid = seconds < MINUTE
    if alike.match["hours"]:
        valid &= minutes < MINUTE
    if half := alike.match["half"]:
        valid &= hours <= 12
        hours = hours % 12 + (12 if half.lower() == "pm" else 0)
    fraction = alike.number("fraction") / 10 ** len(alike.match["fraction"] or "")
    return np.where(valid, HOUR * hours + MINUTE * minutes + seconds + fraction, np.nan)


def _unwrapped(seconds: pd.Series, period: int) -> pd.Series:
    """Count on where a clock comes round: it never reaches `period`, and falls by over half of it."""
    if seconds.max() >= period:
        return seconds
    turns = (seconds.ffill().diff() < -period / 2).cumsum()
    return seconds + period * turns


def read_clocks(cells: pd.Series) -> pd.Series:
    """Clock times or durations in seconds, counting on past midnight. NaN where a cell is neither."""
    seconds = np.full(len(cells), np.nan)
    period = HOUR
    for alike in _groups(cells, CLOCK):
        seconds[alike.positions] = _clock_seconds(alike)
        if alike.match["hours"]:
            period = DAY
    return _unwrapped(pd.Series(seconds, index=cells.index), period)


def read_short_clocks(cells: pd.Series, *, has_hours: bool) -> pd.Series:
    """Times like 11:50 in seconds, as hours and minutes or else as minutes and seconds."""
    seconds = np.full(len(cells), np.nan)
    for alike in _groups(cells, SHORT_CLOCK):
        sixtieths = alike.number("seconds")
        seconds[alike.positions] = np.where(sixtieths < MINUTE, MINUTE * alike.number("minutes") + sixtieths, np.nan)
    if has_hours:
        return _unwrapped(pd.Series(MINUTE * seconds, index=cells.index), DAY)
    return _unwrapped(pd.Series(seconds, index=cells.index), HOUR)


def has_zone(date: str) -> bool:
    """Whether a date states its offset from UTC."""
    match = DATE.fullmatch(date)
    return bool(match and match["zone"])


def _midnights(alike: _Alike, order: str, *, is_given: bool) -> NDArray[np.datetime64]:
    """The days of dates, or NaT. `order` counts only where their form leaves it open."""
    first, second, third = (alike.match[field] for field in _DATE_FIELDS)
    if first.isalpha():
        order = "mdy"
    elif len(first) == _YEAR_DIGITS:
        order = "ymd"
    elif not (is_given and order == "ymd") and (second.isalpha() or (alike.match["mark"] == "." and not is_given)):
        order = "dmy"
    codes = [
        "%b" if text.isalpha() else "%Y" if len(text) == _YEAR_DIGITS else f"%{part}"
        for part, text in zip(order, (first, second, third), strict=True)
    ]
    if sorted(code.lower().replace("b", "m") for code in codes) != ["%d", "%m", "%y"]:
        return np.full(len(alike.positions), np.datetime64("NaT", "ns"))
    which, days = alike.distinct(_DATE_FIELDS)
    midnights = pd.to_datetime(days, format=" ".join(codes), errors="coerce")
    return (
        midnights.where((midnights.year >= _YEARS[0]) & (midnights.year <= _YEARS[1])).as_unit("ns").to_numpy()[which]
    )


def _utc_seconds(alike: _Alike) -> Array:
    """The time of day of dates, less their offset from UTC."""
    seconds = _clock_seconds(alike)
    offset = HOUR * alike.number("zone_hours") + MINUTE * alike.number("zone_minutes")
    if alike.match["sign"] == "-":
        offset = -offset
    return np.where(seconds <= DAY, seconds - offset, np.nan)


def read_dates(cells: pd.Series, order: str | None) -> pd.Series:
    """Dates as timestamps, in UTC if they state an offset. NaT where a cell is no date.

    With no `order`, day and month must be told apart by the values, unless their order changes no interval.
    """
    orders = [order] if order else ["dmy", "mdy"]
    stamps = np.full((len(orders), len(cells)), np.datetime64("NaT", "ns"))
    for alike in _groups(cells, DATE):
        times = np.round(_utc_seconds(alike) * 1e9).astype("timedelta64[ns]")
        for reading, tried in zip(stamps, orders, strict=True):
            reading[alike.positions] = _midnights(alike, tried, is_given=order is not None) + times
    dates, swapped = (pd.Series(stamps[position], index=cells.index) for position in (0, -1))
    if swapped.count() != dates.count():
        return max(dates, swapped, key=pd.Series.count)
    if not dates.equals(swapped) and not dates.dropna().diff().equals(swapped.dropna().diff()):
        line = dates.first_valid_index()
        raise FuzzyctlError(
            f"line {line}: in dates like {cells[line]!r}, either the day or the month may be first. Say which, with "
            'date_order="dmy" or "mdy" (--date-order on the command line).'
        )
    return dates
