"""Numbers as people write them: with either decimal mark, in groups of thousands, or with a unit attached."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fuzzyctl.errors import FuzzyctlError

_UNIT = r"[A-Za-z%°µμΩ][A-Za-z%°µμΩ/²³]{0,7}"
_OTHER_MARK = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}
_SAY_WHICH = 'Say which, with decimal="," or decimal="." (--decimal on the command line).'


def _pattern(mark: str) -> re.Pattern[str]:
    group = rf"(?P<group>[{_OTHER_MARK[mark]}' \u00a0\u202f\u2009\u2019])"
    grouped = rf"[1-9][0-9]{{0,2}}{group}[0-9]{{3}}(?:(?P=group)[0-9]{{3}})*"
    digits = rf"(?:(?:{grouped}|[0-9]+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return re.compile(rf"\s*(?P<number>[-+\u2212]?(?:{digits}|(?i:inf(?:inity)?)))\s?(?P<unit>{_UNIT})?\s*")


_NUMBER = {mark: _pattern(mark) for mark in ".,"}


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def _possible_marks(cell: str) -> list[str]:
    return [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]


def evident_mark(cells: Iterable[str], separator: str) -> str | None:
    """The decimal mark that most cells call for, or None if all could be read with either."""
    votes: Counter[str] = Counter()
    for cell in cells:
        marks = _possible_marks(cell)
        if len(marks) == 1:
            votes[marks[0]] += 1
        elif marks and "." in cell and separator == ",":
            votes["."] += 1
    return max(".,", key=votes.__getitem__) if votes else None


def decimal_mark(columns: list[pd.Series], separator: str) -> str:
    """The decimal mark of columns of text that are indexed by line. Refuses where 1,234 or 1.234 could be either.

    1.234 is in doubt between semicolons, which go with decimal commas, and in a column with whole numbers like 975.
    """
    distinct = [cells.drop_duplicates() for cells in columns]
    if mark := evident_mark((cell for cells in distinct for cell in cells), separator):
        return mark
    for cells in distinct:
        numbers = {line: cell for line, cell in cells.items() if is_number(cell)}
        has_whole = any(cell.strip().lstrip("-+").isdigit() for cell in numbers.values())
        in_doubt = ",." if separator == ";" or has_whole else ","
        for line, cell in numbers.items():
            for mark in in_doubt:
                if mark in cell:
                    choices = f"a decimal {_MARK_NAMES[mark]} or a thousands separator"
                    raise FuzzyctlError(f"line {line}: {cell!r} could have {choices}. {_SAY_WHICH}")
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
    text, group = found["number"], found["group"] or ""
    doubtful = group in (".", ",", " ") and text.count(group) == 1 and mark not in text
    plain = text.replace(group, "").replace(mark, ".").replace("\u2212", "-")
    return _Reading(float(plain), found["unit"] or "", bool(group), doubtful)


@dataclass(frozen=True)
class Numbers:
    """The values of some cells, NaN where one does not fit, and the unit that is attached to most of them."""

    values: pd.Series
    unit: str


def read_numbers(cells: pd.Series, others: pd.Series, mark: str, *, mark_is_given: bool) -> Numbers:
    """Read cells of text. `others` holds the plain numbers of the rest of their column."""
    codes, distinct = pd.factorize(cells)
    readings = pd.DataFrame([_read(cell, mark) for cell in distinct], columns=_Reading._fields)
    readings["count"] = np.bincount(codes)
    unit = _usual_unit(readings, len(others))
    fits = readings["unit"].isin(["", unit])
    if readings["doubtful"].any() and not _groups_thousands(readings, others, mark_is_given):
        fits &= ~readings["doubtful"]
    values = readings["value"].where(fits).to_numpy()
    return Numbers(pd.Series(values[codes], index=cells.index), unit)


def _usual_unit(readings: pd.DataFrame, n_plain: int) -> str:
    """The unit of most numbers, which may be none. Zero and infinity often go without."""
    telling = readings[(np.isfinite(readings["value"]) & (readings["value"] != 0)) | (readings["unit"] != "")]
    counts = Counter({"": n_plain})
    counts.update(telling.groupby("unit")["count"].sum().to_dict())
    return counts.most_common(1)[0][0]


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
