"""Read the table of a text log into a DataFrame, accounting for every line."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fuzzyctl.errors import FuzzyctlError, LogWarning
from fuzzyctl.formats.logs._clocks import CLOCK, DATE, has_zone, read_clocks, read_dates
from fuzzyctl.formats.logs._heading import TimeBase
from fuzzyctl.formats.logs._layout import Layout, find_layout
from fuzzyctl.formats.logs._lines import is_missing, is_no_reading, start_of_line, tidy
from fuzzyctl.formats.logs._names import unit_in_name
from fuzzyctl.formats.logs._numbers import decimal_mark, evident_mark, is_number, read_numbers
from fuzzyctl.formats.logs._rows import Broken, Rows, read_rows, sample_columns

_SAMPLED_CELLS = 200
_MAX_LISTED = 10  # broken lines in a message
_MAX_QUOTED = 60  # characters of a line in a message
_TRUTH = {"true": True, "false": False}
_NO_CELLS = pd.Series([], dtype=object, index=pd.Index([], dtype=np.int64))


@dataclass(frozen=True)
class _Values:
    """A column as it is handed over, indexed by line."""

    series: pd.Series
    unit: str = ""
    is_local_time: bool = False


def parse_text(
    text: str, *, separator: str | None, header: int | None, decimal: str | None, skip_broken: bool
) -> pd.DataFrame:
    """See `read_log`. A `header` of 0 means that there are no names."""
    text = tidy(text)
    layout = find_layout(text, separator, header, decimal)
    sample = [cells for cells in sample_columns(text, layout) if _mostly(is_number, cells)]
    mark = decimal or evident_mark(sample, layout.separator)
    rows = read_rows(text, layout, mark)
    numeric = [column.position for column in layout.columns if _holds_numbers(rows, column.position)]
    mark = mark or decimal_mark([rows.text[i] for i in numeric if i in rows.text], layout.separator)
    columns = {}
    for column, name in zip(layout.columns, _distinct_names(layout), strict=True):
        if column.position in numeric:
            values = _number_column(rows, column.position, name, mark, mark_is_given=decimal is not None)
        else:
            values = _other_column(rows, column.position, name)
        if column.name or not layout.has_header or values.series.notna().any():
            unit = values.unit or column.unit or unit_in_name(name)
            columns[name] = _Values(values.series, unit, values.is_local_time)
    if layout.time_base and "time" not in columns:
        columns["time"] = _counted_time(rows, layout.time_base)
    if rows.broken:
        _report_broken(rows.broken, text, skip_broken)
    return _assemble(columns, rows.broken, layout.has_header)


def _spread(cells: pd.Series) -> list[str]:
    """Some cells from all over a column."""
    return cells.iloc[:: len(cells) // _SAMPLED_CELLS + 1].tolist()


def _mostly(test: Callable[[str], object], cells: list[str]) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(bool(test(cell)) for cell in filled) > len(filled)


def _holds_numbers(rows: Rows, position: int) -> bool:
    """Whether most cells of a column are numbers, counting those that pandas read and those left as text."""
    cells = rows.text.get(position, _NO_CELLS)
    sample = _spread(cells)
    cells_per_sampled = len(cells) / max(len(sample), 1)
    n_numbers = rows.numbers[position].count() + cells_per_sampled * sum(map(is_number, sample))
    n_others = cells_per_sampled * sum(not is_number(cell) and not is_no_reading(cell) for cell in sample)
    return n_numbers > n_others


def _distinct_names(layout: Layout) -> list[str]:
    names: dict[str, None] = {}
    for column in layout.columns:
        number = column.position + 1
        name = column.name or f"column{number}"
        while name in names:
            name = f"{name}.{number}"
        names[name] = None
    return list(names)


def _note_misfits(cells: pd.Series, values: pd.Series, name: str, broken: Broken, mark: str | None = None) -> None:
    """Count as broken each line whose cell gave no value, though it is not marked as missing."""
    for line, cell in cells[values.isna().to_numpy()].items():
        if not is_no_reading(cell):
            reason = f"{cell.strip()!r} does not fit the column {name!r}"
            if mark and is_number(cell) and ("." in cell or "," in cell):
                reason += f", whose decimal mark is {mark!r}"
            broken.setdefault(line, reason)


def _number_column(rows: Rows, position: int, name: str, mark: str, *, mark_is_given: bool) -> _Values:
    plain, cells = rows.numbers[position], rows.text.get(position, _NO_CELLS)
    if cells.empty:
        return _Values(plain)
    numbers, unit = read_numbers(cells, plain.dropna(), mark, mark_is_given=mark_is_given)
    _note_misfits(cells, numbers, name, rows.broken, mark)
    values = plain.to_numpy(dtype=np.float64, copy=True)
    values[np.searchsorted(plain.index, cells.index)] = numbers
    return _Values(pd.Series(values, index=plain.index), unit)


def _other_column(rows: Rows, position: int, name: str) -> _Values:
    """A column of clock times, dates, true and false, or text; or one of NaN if it holds nothing."""
    cells, lines = rows.text.get(position, _NO_CELLS), rows.numbers.index
    if len(numbers := rows.numbers[position].dropna()):  # from blocks that held nothing else
        cells = pd.concat([cells, numbers.map("{:.15g}".format)]).sort_index()
    sample = _spread(cells)
    if _mostly(CLOCK.fullmatch, sample):
        seconds = read_clocks(cells)
        _note_misfits(cells, seconds, name, rows.broken)
        return _Values(seconds.reindex(lines), "s", is_local_time=True)
    if _mostly(DATE.fullmatch, sample):
        dates = read_dates(cells)
        _note_misfits(cells, dates, name, rows.broken)
        return _Values(dates.reindex(lines), is_local_time=not _mostly(has_zone, sample))
    meanings = {cell: cell.strip() for cell in cells.unique() if not is_missing(cell)}
    if not meanings:
        return _Values(pd.Series(np.nan, index=lines))
    if all(word.lower() in _TRUTH for word in meanings.values()):
        truths = cells.map({cell: _TRUTH[word.lower()] for cell, word in meanings.items()}).reindex(lines)
        return _Values(truths.astype(float if truths.hasnans else bool))
    return _Values(cells.map(meanings).reindex(lines).astype("string"))


def _counted_time(rows: Rows, base: TimeBase) -> _Values:
    """The time of each row, where a broken line takes its step like any other."""
    lines = rows.numbers.index.union(list(rows.broken))
    time = pd.Series(base.start + base.increment * np.arange(len(lines)), index=lines)
    return _Values(time.reindex(rows.numbers.index), "s")


def _quoted(text: str, number: int) -> str:
    """The start of a line, in quotes."""
    start = start_of_line(text, number)
    return repr(text[start : start + _MAX_QUOTED].partition("\n")[0])


def _report_broken(broken: Broken, text: str, skip: bool) -> None:
    """Refuse the file, or warn of what is left out."""
    lines = sorted(broken)
    listed = ", ".join(map(str, lines[:_MAX_LISTED])) + (", ..." if len(lines) > _MAX_LISTED else "")
    first = f"line {lines[0]}, {_quoted(text, lines[0])}: {broken[lines[0]]}."
    if skip:
        warnings.warn(f"skipped {len(lines)} broken line(s): {listed}. The first is {first}", LogWarning, stacklevel=4)
        return
    others = f" (Broken lines: {listed}.)" if len(lines) > 1 else ""
    raise FuzzyctlError(
        f"{first}{others} Mend or delete it, or skip broken lines with skip_broken=True (--skip-broken on the "
        "command line)."
    )


def _assemble(columns: dict[str, _Values], broken: Broken, has_header: bool) -> pd.DataFrame:
    frame = pd.DataFrame({name: values.series for name, values in columns.items()}, copy=False)
    if broken:
        frame = frame[~frame.index.isin(list(broken))]
    if frame.empty:
        raise FuzzyctlError("no line fits the table. Check the separator, the decimal mark and the header.")
    frame.index = pd.RangeIndex(len(frame))
    frame.attrs = {
        "units": {name: values.unit for name, values in columns.items() if values.unit},
        "local_times": [name for name, values in columns.items() if values.is_local_time],
        "has_header": has_header,
        "skipped": len(broken),
    }
    return frame
