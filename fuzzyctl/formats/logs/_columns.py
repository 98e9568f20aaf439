"""The type of each column of a log: numbers, clock times, dates, two states or text."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fuzzyctl.formats.logs._clocks import CLOCK, DATE, has_zone, read_clocks, read_dates
from fuzzyctl.formats.logs._lines import STATES, is_missing, is_no_reading
from fuzzyctl.formats.logs._numbers import decimal_mark, is_number, read_numbers

Broken = dict[int, str]  # why each line, by number, does not fit the table

_SAMPLED_CELLS = 200
_NO_CELLS = pd.Series([], dtype=object, index=pd.Index([], dtype=np.int64))


@dataclass(frozen=True)
class Column:
    """A column of the table: its place in a line, from 0, and its name and unit, which may be empty."""

    position: int
    name: str
    unit: str


@dataclass(frozen=True)
class Rows:
    """The cells of a table, indexed by line and by position in the line."""

    numbers: pd.DataFrame  # what pandas could read; NaN elsewhere
    text: dict[int, pd.Series]  # all other cells that are not empty, in the type that pandas has for text
    broken: Broken


@dataclass(frozen=True)
class Values:
    """A column as it is handed over, indexed by line."""

    series: pd.Series
    unit: str = ""
    is_local_time: bool = False


def mostly(test: Callable[[str], object], cells: list[str]) -> bool:
    """Whether most of the cells that are not missing pass a test."""
    filled = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(bool(test(cell)) for cell in filled) > len(filled)


def _spread(cells: pd.Series) -> list[str]:
    """Some cells from all over a column."""
    texts = cells.array  # A slice with a step would first join all its blocks.
    return [texts[place] for place in range(0, len(texts), len(texts) // _SAMPLED_CELLS + 1)]


def _holds_numbers(plain: pd.Series, cells: pd.Series) -> bool:
    """Whether most cells of a column are numbers, counting those that pandas read and those left as text."""
    sample = _spread(cells)
    cells_per_sampled = len(cells) / max(len(sample), 1)
    n_numbers = plain.count() + cells_per_sampled * sum(map(is_number, sample))
    n_others = cells_per_sampled * sum(not is_number(cell) and not is_no_reading(cell) for cell in sample)
    return n_numbers > n_others


def find_mark(rows: Rows, separator: str) -> str:
    """The decimal mark of the numbers that are left as text."""
    numeric = [cells for position, cells in rows.text.items() if _holds_numbers(rows.numbers[position], cells)]
    return decimal_mark([cells.astype(object) for cells in numeric], separator)


@dataclass(frozen=True)
class ColumnReader:
    """Gives the cells of some rows their types. A cell that does not fit its column makes its line a broken one."""

    rows: Rows
    mark: str
    mark_is_given: bool
    date_order: str | None

    def apart(self) -> "ColumnReader":
        """A reader that keeps its broken lines to itself."""
        return replace(self, rows=replace(self.rows, broken={}))

    def column(self, position: int, name: str, lines: pd.Index | None = None) -> Values:
        """The cells at one position of all lines, or of some."""
        plain = self.rows.numbers[position]
        cells = self.rows.text.get(position, _NO_CELLS)
        if lines is not None:
            plain = plain.loc[lines]
            cells = cells.reindex(lines).dropna()
        if cells.empty:
            return Values(plain)
        if _holds_numbers(plain, cells):
            return self._numbers(plain, cells.astype(object), name)
        if len(numbers := plain.dropna()):  # from blocks that held nothing else
            cells = pd.concat([cells, numbers.map("{:.15g}".format)]).sort_index()
        values = self.times(cells, name) or Values(_words(cells.astype(object)))
        series = values.series.reindex(plain.index)
        return replace(values, series=series if series.dtype != object else series.astype(float))

    def times(self, cells: pd.Series, name: str) -> Values | None:
        """Cells as clock times or dates, if that is what they are."""
        sample = _spread(cells)
        if mostly(CLOCK.fullmatch, sample):
            values = Values(read_clocks(cells), "s", is_local_time=True)
        elif mostly(DATE.fullmatch, sample):
            values = Values(read_dates(cells, self.date_order), is_local_time=not mostly(has_zone, sample))
        else:
            return None
        self._note_misfits(cells, values.series, name)
        return values

    def _numbers(self, plain: pd.Series, cells: pd.Series, name: str) -> Values:
        numbers, unit = read_numbers(cells, plain.dropna(), self.mark, mark_is_given=self.mark_is_given)
        self._note_misfits(cells, numbers, name)
        values = plain.to_numpy(dtype=np.float64, copy=True)
        values[np.searchsorted(plain.index, cells.index)] = numbers
        return Values(pd.Series(values, index=plain.index), unit)

    def _note_misfits(self, cells: pd.Series, values: pd.Series, name: str) -> None:
        """Count as broken each line whose cell gave no value, though it is not marked as missing."""
        for line, cell in cells[values.isna().to_numpy()].items():
            if not is_no_reading(cell):
                reason = f"{cell.strip()!r} does not fit the column {name!r}"
                if is_number(cell) and ("." in cell or "," in cell):
                    reason += f", whose decimal mark is {self.mark!r}"
                self.rows.broken.setdefault(line, reason)


def _words(cells: pd.Series) -> pd.Series:
    """Two-state words as true and false, and other words as text. NaN if there are none."""
    words = {cell: cell.strip() for cell in cells.unique() if not is_missing(cell)}
    if not words:
        return pd.Series(np.nan, index=cells.index)
    for low, high in STATES:
        states = {cell: word.lower() == high for cell, word in words.items() if word.lower() in (low, high)}
        if states and all(cell in states or is_no_reading(word) for cell, word in words.items()):
            return cells.map(states)
    return cells.map(words).astype("string")
