"""The headings of oscilloscopes that do not write a plain table."""

from typing import NamedTuple

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats._cells import is_value
from fuzzyctl.formats._heading import Heading
from fuzzyctl.formats._lines import split

# Tektronix gives each channel these cells, and fills the first three in the first rows only.
_SETTING, _SETTING_VALUE, _SETTING_UNIT, _TIME, _SIGNAL = range(5)
_MAX_SETTINGS = 30  # rows


class TimeBase(NamedTuple):
    """The time of the first row and the step, in seconds, of a table that has no column for them."""

    start: float
    increment: float


def rigol_time_base(heading: Heading, width: int) -> TimeBase | None:
    """The values under "Start" and "Increment", which stand beyond the last column of data."""
    beyond = dict(zip(map(str.lower, heading.names[width:]), heading.units[width:], strict=False))
    if not {"start", "increment"} <= beyond.keys():
        return None
    try:
        return TimeBase(*(float(beyond[name].replace(",", ".")) for name in TimeBase._fields))
    except ValueError:
        raise FuzzyctlError(f"line {heading.start - 1}: Start and Increment must be numbers, in seconds.") from None


def tektronix_heading(head: list[str], separator: str) -> Heading | None:
    """The columns of a file whose settings stand beside its first rows, or None for any other file."""
    first = next((i for i, line in enumerate(head) if line.strip()), 0)
    rows = [split(line, separator) for line in head[first : first + _MAX_SETTINGS]]
    offsets = [i for i, cell in enumerate(rows[0][:-_SIGNAL]) if cell.lower() == "record length"]
    if not offsets or not all(is_value(rows[0][offset + _TIME]) for offset in offsets):
        return None
    width = offsets[-1] + _SIGNAL + 1
    names, units = [""] * width, [""] * width
    for channel, offset in enumerate(offsets, 1):
        settings = {row[offset + _SETTING]: row[offset + _SETTING_VALUE] for row in rows if len(row) >= width}
        source = settings.get("Source") or f"CH{channel}"
        names[offset + _TIME] = "time" if channel == 1 else f"{source} axis"
        names[offset + _SIGNAL] = source
        units[offset + _TIME] = settings.get("Horizontal Units") or "s"
        units[offset + _SIGNAL] = settings.get("Vertical Units", "")
    return Heading(first + 1, names, units, frozenset(i for i, name in enumerate(names) if not name))
