"""Read the table of a text log into a DataFrame, accounting for every line."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from fuzzyctl.errors import FuzzyctlError, LogWarning
from fuzzyctl.formats.logs._columns import ColumnReader, Values, find_mark, mostly
from fuzzyctl.formats.logs._heading import TimeBase
from fuzzyctl.formats.logs._layout import find_layout
from fuzzyctl.formats.logs._lines import start_of_line, tidy
from fuzzyctl.formats.logs._numbers import evident_mark, is_number
from fuzzyctl.formats.logs._rows import Broken, Rows, read_rows, sample_columns
from fuzzyctl.formats.logs._serial import is_labelled, labelled_rows, without_stamps
from fuzzyctl.formats.logs._table import Source, as_table

_MAX_LISTED = 10  # broken lines in a message
_MAX_QUOTED = 60  # characters of a line in a message


def parse_text(
    text: str, *, separator: str | None, header: int | None, decimal: str | None, date_order: str | None,
    tags: str | None, skip_broken: bool,
) -> pd.DataFrame:  # fmt: skip
    """See `read_log`. A `header` of 0 means that there are no names."""
    text = tidy(text)
    body, stamps = without_stamps(text)
    if separator is None and not header and is_labelled(body):
        rows, columns = labelled_rows(body)
        reader = ColumnReader(rows, decimal or find_mark(rows, ","), decimal is not None, date_order)
        source = Source(reader, columns)
    else:
        source = _separated(body, separator, header, decimal, date_order)
    if stamps is not None:
        source = replace(source, stamps=_terminal_time(stamps, source.reader))
    frame = as_table(source, tags)
    if broken := source.reader.rows.broken:
        _report_broken(broken, text, skip_broken)
    if frame.empty:
        raise FuzzyctlError("no line fits the table. Check the separator, the decimal mark and the header.")
    return frame


def _separated(
    text: str, separator: str | None, header: int | None, decimal: str | None, date_order: str | None
) -> Source:
    """The cells of lines in which a separator parts the columns."""
    layout = find_layout(text, separator, header, decimal)
    sample = [cells for cells in sample_columns(text, layout) if mostly(is_number, cells)]
    mark = decimal or evident_mark(sample, layout.separator)
    rows = read_rows(text, layout, mark)
    reader = ColumnReader(rows, mark or find_mark(rows, layout.separator), decimal is not None, date_order)
    return Source(reader, layout.columns, layout.has_header, layout.time_base and _counted_time(rows, layout.time_base))


def _terminal_time(stamps: pd.Series, reader: ColumnReader) -> Values | None:
    """The time at which each row was received."""
    cells = stamps.reindex(reader.rows.numbers.index)
    for line in cells.index[cells.isna()]:
        reader.rows.broken.setdefault(line, "it has no time stamp, as the other lines have")
    values = reader.times(cells.dropna(), "time")
    return values and replace(values, series=values.series.reindex(cells.index))


def _counted_time(rows: Rows, base: TimeBase) -> Values:
    """The time of each row, where a broken line takes its step like any other."""
    lines = rows.numbers.index.union(list(rows.broken))
    time = pd.Series(base.start + base.increment * np.arange(len(lines)), index=lines)
    return Values(time.reindex(rows.numbers.index), "s")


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
