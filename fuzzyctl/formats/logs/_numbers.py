"""Numbers as people write them: with either decimal mark, in groups of thousands, or with a unit attached."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from fuzzyctl.errors import FuzzyctlError

_UNIT = r"[A-Za-z%°µμΩ][A-Za-z%°µμΩ/²³]{0,7}"
_OTHER_MARK = {".": ",", ",": "."}
_HUNDREDS = re.compile(r"\s*[-+]?\d{3}\s*")
_PADDED = re.compile(r"\.\d\d0")


def _pattern(mark: str) -> re.Pattern[str]:
    group = rf"(?P<group>[{_OTHER_MARK[mark]}' \u00a0\u202f\u2009\u2019])"
    grouped = rf"[1-9][0-9]{{0,2}}{group}[0-9]{{3}}(?:(?P=group)[0-9]{{3}})*"
    plain = rf"(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    digits = rf"{grouped}(?:[{mark}][0-9]*)?|{plain}"
    return re.compile(rf"\s*(?P<number>[-+\u2212]?(?:{digits}|(?i:inf(?:inity)?)))\s?(?P<unit>{_UNIT})?\s*")


_NUMBER = {mark: _pattern(mark) for mark in ".,"}


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def _possible_marks(cell: str) -> list[str]:
    return [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]


def evident_mark(columns: Sequence[Sequence[str]], separator: str) -> str | None:
    """The decimal mark that the cells of some columns show, or None if they leave it open."""
    votes = Counter(marks[0] for cell in chain(*columns) if len(marks := _possible_marks(cell)) == 1)
    if separator == ",":  # Commas between cells go with decimal points.
        votes["."] = sum("." in cell and "." in _possible_marks(cell) for cell in chain(*columns))
    if votes.total():
        return max(".,", key=votes.__getitem__)
    has_points = any("." in cell and is_number(cell) for cell in chain(*columns))
    if has_points and not any(_cell_in_doubt(cells, separator) for cells in columns):
        return "."
    return None


def _cell_in_doubt(cells: Sequence[str], separator: str) -> str | None:
    """The first number like 1,234 or 1.234 that could as well be whole, in a column that shows no decimal mark."""
    numbers = [cell for cell in cells if is_number(cell)]
    marks = ",." if separator == ";" or _points_may_group(numbers) else ","  # Semicolons go with decimal commas.
    return next((cell for cell in numbers if any(mark in cell for mark in marks)), None)


def _points_may_group(numbers: list[str]) -> bool:
    """Whether a column has both 975 and 1.250. As decimals they would be 975.000 and 1.250, or 975 and 1.25."""
    return any(map(_HUNDREDS.fullmatch, numbers)) and any(map(_PADDED.search, numbers))


def decimal_mark(columns: list[pd.Series], separator: str) -> str:
    """The decimal mark of whole columns of text that are indexed by line. Refuses where it is in doubt."""
    distinct = [cells.drop_duplicates() for cells in columns]
    if mark := evident_mark([cells.tolist() for cells in distinct], separator):
        return mark
    for cells in distinct:
        if cell := _cell_in_doubt(cells.tolist(), separator):
            raise FuzzyctlError(
                f"line {cells.eq(cell).idxmax()}: {cell!r} could have a decimal {'comma' if ',' in cell else 'point'} "
                'or a thousands separator. Say which, with decimal="," or decimal="." (--decimal on the command line).'
            )
    return "."


class _Reading(NamedTuple):
    """A cell's number. One separator and nothing else, as in 1,250 or 12 345, is `doubtful`: it may be a slip."""

    value: float
    unit: str = ""
    grouped: bool = False
    doubtful: bool = False


def _read(cell: str, mark: str) -> _Reading:
    found = _NUMBER[mark].fullmatch(cell)
    if found is None:
        return _Reading(np.nan)
    text = found["number"]
    group = found["group"] or ""
    doubtful = group in (".", ",", " ") and text.count(group) == 1 and mark not in text
    plain = text.replace(group, "").replace(mark, ".").replace("\u2212", "-")
    return _Reading(float(plain), found["unit"] or "", bool(group), doubtful)


def read_numbers(cells: pd.Series, others: pd.Series, mark: str, *, mark_is_given: bool) -> tuple[pd.Series, str]:
    """The values of cells of text, NaN where one does not fit, and the unit that is attached to them.

    `others` holds the plain numbers of the rest of their column.
    """
    codes, distinct = pd.factorize(cells)
    readings = pd.DataFrame([_read(cell, mark) for cell in distinct], columns=_Reading._fields)
    readings["count"] = np.bincount(codes)
    shows_unit = _needs_unit(readings["value"]) | (readings["unit"] != "")
    counts = readings[shows_unit].groupby("unit")["count"].sum()
    unit = "" if counts.empty or _needs_unit(others).any() else str(counts.idxmax())
    fits = (readings["unit"] == unit) | ~shows_unit
    if readings["doubtful"].any() and not _groups_thousands(readings, others, mark_is_given):
        fits &= ~readings["doubtful"]
    values = readings["value"].where(fits).to_numpy()
    return pd.Series(values[codes], index=cells.index), unit


def _needs_unit(values: pd.Series) -> pd.Series:
    """Zero and infinity are the same in any unit, but 975 among numbers like 1.2k is not."""
    return np.isfinite(values) & (values != 0)


def _groups_thousands(readings: pd.DataFrame, others: pd.Series, mark_is_given: bool) -> bool:
    """Whether the rest of a column bears out that 1,250 is 1250."""
    if (readings["grouped"] & ~readings["doubtful"]).any():
        return True
    plain = np.append(others, readings["value"][~readings["grouped"]])
    plain = plain[np.isfinite(plain)]
    if (plain % 1 != 0).any() or (np.abs(plain) >= 1000).any():
        return False
    n_grouped = readings["count"][readings["grouped"]].sum()
    in_hundreds = (np.abs(plain) >= 100).sum()
    # The large values of a column that stays below 100 otherwise must be more than a few slips.
    return bool(mark_is_given or (n_grouped > 1 and in_hundreds > 0) or 10 * n_grouped >= max(len(plain), 20))
