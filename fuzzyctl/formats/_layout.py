"""Find the table in a text log: its separator, where the data start, and the names and units above them."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats._cells import MISSING, NUMBER, is_unit, is_value

MAX_COLUMNS = 2000
MAX_PREAMBLE = 1000  # lines
_SEPARATORS = ("\t", ";", "|", ",", " ")


@dataclass(frozen=True)
class Layout:
    """`start` counts lines from 0. `extra` holds named values of the units row that stand beyond the data."""

    separator: str
    start: int
    names: list[str]
    units: list[str]
    extra: dict[str, str]
    has_header: bool


def split(line: str, separator: str) -> list[str]:
    """A line's cells, without the empty ones at its end."""
    try:
        text = re.sub(r"[ \t]+", " ", line.strip()) if separator == " " else line
        cells = [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return [line]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _fit(rows: list[list[str]]) -> tuple[float, int]:
    """How well rows form a table of values, and its usual width."""
    filled = [row for row in rows if any(map(is_value, row))]
    if not filled:
        return 0.0, 0
    width = max(Counter(map(len, filled)).items(), key=lambda item: item[::-1])[0]
    alike = [row for row in filled if len(row) == width]
    return len(alike) / len(filled) * (len(alike) / len(rows)) ** 0.5, width


def _separator(lines: list[str], head: list[str]) -> str:
    """The first separator that splits the last lines evenly. The comma comes late, as it is also a decimal mark."""
    fits = {separator: _fit([split(line, separator) for line in lines]) for separator in _SEPARATORS}
    best = max((score for score, width in fits.values() if width > 1), default=0.0)
    alone = _fit([[line.strip().strip('"')] for line in lines])[0]
    chosen = next((s for s, (score, width) in fits.items() if width > 1 and score >= 0.7 * max(best, alone)), ";")
    if chosen == "," and alone >= 0.7 * best:  # "1,5" is one number if the name above it is one name.
        words = [line for line in head if not NUMBER.fullmatch(line.strip().strip('"'))]
        return ";" if words and len(split(words[-1], ",")) == 1 else ","
    return chosen


def _is_data(row: list[str], numeric: list[int]) -> bool:
    cells = [row[i] for i in numeric if i < len(row) and row[i].lower() not in MISSING]
    return bool(cells) and all(map(is_value, cells)) and 2 * len(cells) > len(numeric)


def _looks_broken(above: list[str], row: list[str], numeric: list[int]) -> bool:
    """Whether a row just above the data is a damaged row of data, rather than a heading."""
    under_names = len(above) == len(row) > max(numeric, default=0) and not any(map(is_value, above))
    if under_names and 2 * sum(is_value(row[i]) for i in numeric) >= len(numeric) > 0:
        return True
    return bool(re.match(r"[-+.]?\d", row[0])) and 2 * sum(map(is_value, row)) >= min(len(row), len(numeric))


def _distinct(names: list[str]) -> list[str]:
    found: dict[str, None] = {}
    for i, name in enumerate(names, 1):
        name = name or f"column{i}"
        found[f"{name}.{i}" if name in found else name] = None
    return list(found)


def find_layout(lines: list[str]) -> Layout:
    """Study the start and the end of a file's lines."""
    head = [(i, line) for i, line in enumerate(lines[: MAX_PREAMBLE + 200]) if line.strip(' \t;,|"')]
    tail = [line for line in lines[-300:] if line.strip(' \t;,|"') and not line.startswith("#")]
    tail = tail[len(tail) // 2 :]
    if any(len(line) > 100 * MAX_COLUMNS for line in (*tail, *(line for _, line in head))):
        raise FuzzyctlError(f"a line is too long for a table of at most {MAX_COLUMNS} columns.")
    separator = _separator(tail, [line for _, line in head]) if tail else ","
    last_rows = [split(line, separator) for line in tail]
    width = _fit(last_rows)[1]
    if not 0 < width <= MAX_COLUMNS:
        raise FuzzyctlError(f"found no table of numbers, with one row on each line and 1 to {MAX_COLUMNS} columns.")
    alike = [row for row in last_rows if len(row) == width and any(map(is_value, row))]
    numeric = [i for i in range(width) if 2 * sum(is_value(row[i]) for row in alike) > len(alike)]
    rows = [(i, split(line.lstrip("#% ") if line[0] in "#%" else line, separator)) for i, line in head]
    rows = [(i, row) for i, row in rows if row]
    is_data = [_is_data(row, numeric) and lines[i][0] not in "#%" for i, row in rows]
    runs = [k for k, data in enumerate(is_data) if data and 2 * sum(is_data[k : k + 4]) > len(is_data[k : k + 4])]
    if not runs:
        raise FuzzyctlError(f"found no rows of numbers in the first {MAX_PREAMBLE} lines.")
    first = runs[0]
    while first and (is_data[first - 1] or _looks_broken(rows[max(first - 2, 0)][1], rows[first - 1][1], numeric)):
        first -= 1
    above = [row for _, row in rows[:first] if not all(re.fullmatch(r"[-=_:+ ]*", cell) for cell in row)][-2:]
    names, units = _heading(above, width, separator)
    extra = {}
    if {"start", "increment"} <= {name.lower() for name in names[width:]}:  # An oscilloscope's time base.
        extra = {name.lower(): value for name, value in zip(names[width:], units[width:], strict=False)}
        names = names[:width]
    size = max(width, len(names))
    padded_names, padded_units = ([*row, *[""] * size][:size] for row in (names, units))
    return Layout(separator, rows[first][0], _distinct(padded_names), padded_units, extra, bool(names))


def _is_units_row(row: list[str], width: int) -> bool:
    """Whether a row holds mostly units. Single letters such as u, v, w could as well be names."""
    cells = [cell for cell in row[:width] if cell]
    units = [cell for cell in cells if is_unit(cell)]
    unlike_names = len(set(cells)) < width or any(len(unit) > 1 or unit in "s%-" for unit in units)
    return 2 * len(units) >= len(cells) and unlike_names


def _heading(above: list[list[str]], width: int, separator: str) -> tuple[list[str], list[str]]:
    """The names and the units, from the last rows above the data. A title is too short or too long to be either."""
    if separator == " ":  # A unit in brackets belongs to the name before it.
        joined = (re.findall(r"\S+(?: [\[(][^\])]*[\])])?", " ".join(row)) for row in above)
        above = [row if len(row) == width else other for row, other in zip(above, joined, strict=True)]

    def fits(row: list[str]) -> bool:
        return len(row) == width if separator == " " else len(row) >= min(width, max(2, width - 1))

    if len(above) == 2 and fits(above[0]) and _is_units_row(above[1], width):
        return above[0], [cell.strip("[]()") for cell in above[1]]
    return (above[-1] if above and fits(above[-1]) else []), []
