"""Clock times and dates in a log's cells."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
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
_N_DIGITS = 10
_BATCH = 100_000  # cells
_LONGEST = 200  # characters of a cell that may be a time


@dataclass(frozen=True)
class _Alike:
    """Cells that differ only in their digits, so that one match tells where the fields of all of them lie."""

    match: re.Match[str]
    positions: np.ndarray
    characters: np.ndarray

    def number(self, field: str) -> Array:
        """A field's digits as a number in each cell; zero if the field is absent."""
        start, stop = self.match.span(field)
        number = np.zeros(len(self.characters))
        for place in range(start, stop):
            number *= 10
            number += self.characters[:, place] - ord("0")
        return number

    @cached_property
    def dates(self) -> tuple[np.ndarray, list[str]]:
        """Which date each cell has, and those dates. A space parts the fields; names are cut short."""
        spans = [self.match.span(field) for field in _DATE_FIELDS]
        spans = [(a, a + _MONTH_LETTERS if self.match.string[a].isalpha() else b) for a, b in spans]
        which, firsts = _runs(self.characters[:, : spans[-1][1]])
        texts = (self.characters[row].tobytes().decode("latin-1") for row in firsts)
        return which, [" ".join(text[a:b] for a, b in spans) for text in texts]


def _runs(characters: NDArray[np.uint8]) -> tuple[np.ndarray, np.ndarray]:
    """To which stretch of equal rows each row belongs, and the first row of each stretch."""
    is_new = np.zeros(len(characters), np.bool_)
    is_new[0] = True
    is_new[1 + np.flatnonzero(characters[1:] != characters[:-1]) // characters.shape[1]] = True
    return np.cumsum(is_new) - 1, np.flatnonzero(is_new)


def _by_length(texts: Sequence[str]) -> Iterator[tuple[np.ndarray, NDArray[np.uint8]]]:
    """The places of the texts of each length, and a row with a byte for each of their characters."""
    characters = np.frombuffer("\n".join(texts).encode("latin-1", errors="replace"), np.uint8)
    ends = np.append(np.flatnonzero(characters == ord("\n")), characters.size)
    lengths = np.diff(ends, prepend=-1) - 1
    for length in pd.unique(lengths[(lengths > 0) & (lengths <= _LONGEST)]).tolist():
        rows = np.flatnonzero(lengths == length)
        cells = sliding_window_view(characters, length).view(f"V{length}")  # Such items are copied in one move.
        yield rows, cells[ends[rows] - length].view(np.uint8)


def _groups(cells: pd.Series, pattern: re.Pattern[str]) -> Iterator[_Alike]:
    """The texts that follow a pattern. This is twenty times as fast as matching each."""
    for start in range(0, len(cells), _BATCH):
        texts = cells.iloc[start : start + _BATCH].tolist()
        for rows, characters in _by_length(texts):
            digits = characters - np.uint8(ord("0"))
            digits *= digits < _N_DIGITS
            zeroed = np.subtract(characters, digits, out=digits)
            stretches, firsts = _runs(zeroed)
            forms = zeroed[firsts].view(f"S{zeroed.shape[1]}").ravel()
            _, examples, codes = np.unique(forms, return_index=True, return_inverse=True)
            for code, example in enumerate(rows[firsts[examples]].tolist()):
                if match := pattern.fullmatch(texts[example].translate(_ALL_DIGITS_ZERO)):
                    own = np.flatnonzero(codes[stretches] == code) if len(examples) > 1 else slice(None)
                    yield _Alike(match, start + rows[own], characters[own])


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
    for alike in _groups(cells.fillna(""), SHORT_CLOCK):
        sixtieths = alike.number("seconds")
        seconds[alike.positions] = np.where(sixtieths < MINUTE, MINUTE * alike.number("minutes") + sixtieths, np.nan)
    if has_hours:
        return _unwrapped(pd.Series(MINUTE * seconds, index=cells.index), DAY)
    return _unwrapped(pd.Series(seconds, index=cells.index), HOUR)


def has_zone(date: str) -> bool:
    """Whether a date states its offset from UTC."""
    match = DATE.fullmatch(date)
    return bool(match and match["zone"])


def _date_format(alike: _Alike, order: str, *, is_given: bool) -> str:
    """As for `strptime`, or empty if the dates can have none. `order` counts only where their form leaves it open."""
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
    return " ".join(codes) if sorted(code.lower().replace("b", "m") for code in codes) == ["%d", "%m", "%y"] else ""


def _midnights(alike: _Alike, date_format: str) -> NDArray[np.datetime64]:
    """The days of dates, or NaT."""
    if not date_format:
        return np.full(len(alike.positions), np.datetime64("NaT", "ns"))
    which, days = alike.dates
    midnights = pd.to_datetime(days, format=date_format, errors="coerce")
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
        formats = [_date_format(alike, tried, is_given=order is not None) for tried in orders]
        found = {own: _midnights(alike, own) + times for own in set(formats)}
        for reading, own in zip(stamps, formats, strict=True):
            reading[alike.positions] = found[own]
    dates, swapped = (pd.Series(stamps[position], index=cells.index, copy=False) for position in (0, -1))
    if swapped.count() != dates.count():
        return max(dates, swapped, key=pd.Series.count)
    if not dates.equals(swapped) and not dates.dropna().diff().equals(swapped.dropna().diff()):
        line = dates.first_valid_index()
        raise FuzzyctlError(
            f"line {line}: in dates like {cells[line]!r}, either the day or the month may be first. Say which, with "
            'date_order="dmy" or "mdy" (--date-order on the command line).'
        )
    return dates
