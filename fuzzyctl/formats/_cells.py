"""What the text in a log's cells means: numbers in any locale, units, clock times and dates."""

import re
from typing import Any

import pandas as pd

from fuzzyctl.errors import FuzzyctlError

_DIGITS = r"(?:\d+(?:[.,' \u00a0\u202f\u2019]\d+)*[.,]?|[.,]\d+)(?:[eE][-+]?\d+)?"
_UNIT = r"[A-Za-z%°µμΩ][A-Za-z%°µμΩ/²³]{0,7}"
NUMBER = re.compile(rf"(?P<number>[-+\u2212]?(?:{_DIGITS}|(?i:inf(?:inity)?)))\s?(?P<unit>{_UNIT})?")
CLOCK = re.compile(r"(?P<h>\d{1,3}):(?P<m>\d\d):(?P<s>\d\d(?:[.,]\d+)?)\s?(?P<half>[AaPp][Mm])?")
DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}(?:[ T]+\d{1,2}:\d\d.*)?")
MISSING = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "?"})

_KNOWN_UNIT = re.compile(
    r"[\[(].*[\])]|[-%1]|°\w?|[nuµμmckM]?(s|v|a|w|n|m|g|l|k|hz|pa|nm|bar|ohm)(/\w+[²2]?)?|"
    r"(sec(ond)?|min(ute)?|hour|volt|amp(ere)?|deg(ree)?|d[eé]gr[eé]|rad|rpm|count|tick|lb|psi|h|c|degc)s?(/\w+)?",
    re.IGNORECASE,
)


def is_value(cell: str) -> bool:
    """Whether a cell holds a number, a clock time or a date."""
    return any(pattern.fullmatch(cell) for pattern in (NUMBER, CLOCK, DATE))


def is_unit(cell: str) -> bool:
    """Whether a cell names a common unit."""
    return bool(_KNOWN_UNIT.fullmatch(cell))


def unit_in_name(name: str) -> str:
    """The unit of a column named like "speed (rpm)", "t [ms]", "t/s" or "time_ms"."""
    found = re.search(r"[\[(]\s*([^\[\]()]+?)\s*[\])]$", name) or re.search(r"[_/ ](n?s|ms|[uµ]s|sec|min|h)$", name)
    return found.group(1) if found else ""


def decimal_mark(numbers: Any) -> str:
    """The decimal mark, from a Series of numbers as text that is indexed by line."""
    marked = numbers[numbers.str.contains(",", regex=False)]
    if marked.empty:
        return "."
    grouped = r"[-+\u2212]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+(?:[{1}]\d*)?"
    dotted = numbers[numbers.str.contains(".", regex=False)]
    as_point = marked.str.fullmatch(grouped.format(",", "."))
    as_comma = dotted.str.fullmatch(grouped.format(".", ",")).all() and not marked.str.contains(",.*,").any()
    if as_point.all() and as_comma:
        raise FuzzyctlError(
            f"line {marked.index[0]}: {marked.iloc[0]!r} could have a decimal comma or a thousands separator. "
            'Say which, with decimal="," or decimal="." (--decimal on the command line).'
        )
    if not as_point.all() and not as_comma:
        odd = marked[~as_point]
        other = f", but line {dotted.index[0]} has {dotted.iloc[0]!r}" if len(dotted) else ""
        raise FuzzyctlError(f"line {odd.index[0]} has {odd.iloc[0]!r}{other}. Use one decimal mark throughout.")
    return "," if as_comma else "."


def as_floats(numbers: Any, decimal: str) -> Any:
    """Numbers as text, to floats; NaN where the marks make no sense."""
    plain = numbers.str.replace("." if decimal == "," else ",", "", regex=False).str.replace(",", ".", regex=False)
    plain = plain.str.replace("[' \u00a0\u202f\u2019]", "", regex=True).str.replace("\u2212", "-", regex=False)
    return plain.where(plain.str.count(r"\.") < 2).astype(float)


def as_seconds(clocks: Any) -> Any:
    """Clock times as seconds since the first day's midnight. A fall of over 12 hours is the next day."""
    parts = clocks.str.extract(CLOCK)
    hours, half = parts["h"].astype(float), parts["half"].str.lower()
    hours = hours.where(half.isna(), hours % 12 + 12 * (half == "pm"))
    seconds = 3600 * hours + 60 * parts["m"].astype(float) + as_floats(parts["s"].str.replace(",", "."), ".")
    return seconds + 86400 * (seconds.ffill().diff() < -43200).cumsum()


def as_dates(dates: Any) -> Any:
    """Dates as timestamps. Day and month must be told apart by the values, unless the order changes no interval."""
    if dates.dropna().str.match(r"\d{4}").all():
        readings = [pd.to_datetime(dates.str.replace(",", "."), format="ISO8601", errors="coerce", utc=True)]
    else:
        parts = dates.str.extract(r"(\d+)\D(\d+)\D(\d+)[ T]*(.*)")
        year, clock = parts[2].where(parts[2].str.len() > 2, "20" + parts[2]), parts[3].replace("", "0:00")
        time = pd.to_timedelta(as_seconds(clock.str.replace(r"^(\d+:\d\d)(?!:)", r"\1:00", regex=True)) % 86400, "s")
        orders = ((1, 0), (0, 1))
        days = (pd.to_datetime(year + "-" + parts[m] + "-" + parts[d], format="%Y-%m-%d", errors="coerce", utc=True)
                for m, d in orders)  # fmt: skip
        readings = [day + time for day in days]
    valid = [reading for reading in readings if reading.isna().equals(dates.isna())]
    if not valid:
        line = min(readings, key=lambda reading: reading.isna().sum())[dates.notna()].isna().idxmax()
        raise FuzzyctlError(f"line {line}: {dates[line]!r} is not a date. Write it like 2024-12-31 23:59:00.")
    if len(valid) > 1 and not valid[0].diff().equals(valid[1].diff()):
        line = dates.first_valid_index()
        raise FuzzyctlError(
            f"line {line}: in dates like {dates[line]!r}, either the day or the month may be first. Write 2024-12-31."
        )
    return valid[0].dt.tz_localize(None)
