"""Read the table of a text log into a DataFrame, accounting for every line.

The rows go to pandas in blocks, so that an odd line slows down only its own block.
"""

import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fuzzyctl._notices import warn
from fuzzyctl.errors import FuzzyctlError, LogWarning
from fuzzyctl.formats.logs._columns import Broken, ColumnReader, Rows, Values, find_mark, mostly
from fuzzyctl.formats.logs._layout import Layout, TimeBase, find_layout
from fuzzyctl.formats.logs._lines import (
    USUAL_MISSING,
    filled_width,
    has_open_quote,
    is_comment,
    numbered,
    split,
    start_of_line,
    tidy,
)
from fuzzyctl.formats.logs._names import listed
from fuzzyctl.formats.logs._numbers import evident_mark, is_number
from fuzzyctl.formats.logs._serial import is_labelled, labelled_rows, without_stamps
from fuzzyctl.formats.logs._table import Source, as_table

_MAX_LISTED = 10  # broken lines in a message
_MAX_QUOTED = 60  # characters of a line in a message

_BLOCK = 2_000_000  # characters
_SAMPLED_LINES = 300  # from the start, and as many again from all over the file
_NO_MARK = "\x01"  # as a decimal mark: one that no cell holds


@dataclass(frozen=True)
class _Block:
    """Rows as UTF-8, with their line numbers. None has more than `n_cells` cells."""

    data: bytes
    lines: pd.Index
    n_cells: int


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
    numbers = listed(lines, _MAX_LISTED)
    first = f"line {lines[0]}, {_quoted(text, lines[0])}: {broken[lines[0]]}."
    if skip:
        warn(f"skipped {len(lines)} broken line(s): {numbers}. The first is {first}", LogWarning)
        return
    others = f" (Broken lines: {numbers}.)" if len(lines) > 1 else ""
    raise FuzzyctlError(
        f"{first}{others} Mend or delete it, or skip broken lines with skip_broken=True (--skip-broken on the "
        "command line)."
    )


def sample_columns(text: str, layout: Layout) -> list[list[str]]:
    """Some cells of each column, from the first lines and from all over the file."""
    lines = []
    offset = layout.start
    stride = 0
    while offset < layout.stop:
        end = _end_of_line(text, offset, layout.stop)
        lines.append(text[offset:end])
        if len(lines) == _SAMPLED_LINES:
            stride = (layout.stop - end) // _SAMPLED_LINES
        offset = 1 + (_end_of_line(text, end + stride, layout.stop) if stride else end)
    rows = [split(line, layout.separator) for line in lines if not is_comment(line, layout.separator)]
    rows = [row for row in rows if _fault(row, layout) is None]
    return [[row[c.position] for row in rows if c.position < len(row)] for c in layout.columns]


def read_rows(text: str, layout: Layout, mark: str | None) -> Rows:
    """Read every line. Without a decimal `mark`, only whole numbers are read, and all others stay text."""
    broken: Broken = {}
    frames = []
    pieces = defaultdict(list)
    for block in _sound_blocks(text, layout, broken):
        frame = _parse(block, layout.separator, mark)
        for position in frame.select_dtypes(exclude="number"):
            pieces[position].append(frame[position].dropna().astype(str))
            frame[position] = np.nan
        frames.append(frame)
    if not frames:
        first = min(broken, default=None)
        reason = "" if first is None else f" (line {first}: {broken[first]})"
        raise FuzzyctlError(f"no line under the names fits them{reason}. Check the separator and the header.")
    return Rows(pd.concat(frames), {position: pd.concat(cells) for position, cells in pieces.items()}, broken)


def _end_of_line(text: str, offset: int, stop: int) -> int:
    end = text.find("\n", offset, stop)
    return stop if end < 0 else end


def _sound_blocks(text: str, layout: Layout, broken: Broken) -> Iterator[_Block]:
    """The rows of a text, in blocks. Lines of the wrong form are left out, and noted in `broken`."""
    offset = layout.start
    line = layout.first_line
    while offset < layout.stop:
        end = _end_of_line(text, offset + _BLOCK, layout.stop)
        part = text[offset:end] + "\n"
        if layout.separator == " ":
            part = _single_spaced(part)
        if block := _regular_block(part, line, layout):
            line += len(block.lines)
        else:
            block = _sifted_block(part, line, layout, broken)
            line += part.count("\n")
        if len(block.lines):
            yield block
        offset = end + 1


def _single_spaced(block: str) -> str:
    block = block.replace("\t", " ")
    while "  " in block:
        block = block.replace("  ", " ")
    return block.replace("\n ", "\n").replace(" \n", "\n").removeprefix(" ")


def _fault(cells: list[str], layout: Layout) -> str | None:
    """Why a line is no row of the table. One of nothing but separators is a row of missing values."""
    count = filled_width(cells)
    if has_open_quote(cells):
        return "it opens a quote and does not close it"
    if count > layout.width or (count and len(cells) < layout.required):
        return f"it has {count} value{'' if count == 1 else 's'} where the table has {layout.width} columns"
    return None


def _regular_block(block: str, first_line: int, layout: Layout) -> _Block | None:
    """Lines as they stand, if the first is a row and all others are punctuated like it."""
    separator = layout.separator
    first = block[: block.index("\n")]
    cells = split(first, separator)
    if first.startswith("#") or len(cells) < layout.required or _fault(cells, layout):
        return None
    data = block.encode(errors="replace")
    others = bytes(set(range(256)) - set(f'{separator}"#\n'.encode()))
    punctuation = data.translate(None, others)
    pattern = punctuation[: punctuation.index(b"\n") + 1]
    count = len(punctuation) // len(pattern)
    if punctuation != pattern * count or (layout.width > 1 and len(cells) == 1):
        return None
    if b"#" in pattern and "\n#" in block:
        return None
    if '"' in first and block.count(f'{separator}"') != count * first.count(f'{separator}"'):
        return None
    if (surplus := len(cells) - layout.width) > 0 and block.count(separator * surplus + "\n") != count:
        return None
    return _Block(data, pd.RangeIndex(first_line, first_line + count), max(layout.width, len(cells)))


def _sifted_block(block: str, first_line: int, layout: Layout, broken: Broken) -> _Block:
    """Those lines that are rows, without any surplus separators at their ends."""
    separator = layout.separator
    usual_counts = range(max(layout.required - 1, 1), layout.width)
    kept = {}
    for number, line in numbered(block.split("\n")[:-1], first_line, separator):
        if line.count(separator) in usual_counts and '"' not in line and line[0] != "#":
            kept[number] = line
            continue
        is_blank = not line.strip() and separator not in line
        if is_comment(line, separator) or (is_blank and layout.width > 1):  # In one column, it is a missing value.
            continue
        cells = split(line, separator)
        if fault := _fault(cells, layout):
            broken[number] = fault
        else:
            kept[number] = line.rsplit(separator, max(len(cells) - layout.width, 0))[0]
    data = "\n".join([*kept.values(), ""]).encode(errors="replace")
    return _Block(data, pd.Index(np.fromiter(kept, dtype=np.int64)), layout.width)


def _parse(block: _Block, separator: str, mark: str | None) -> pd.DataFrame:
    """A block as a frame that is indexed by line."""
    lines = block.lines
    try:
        frame = pd.read_csv(
            io.BytesIO(block.data),
            sep=separator,
            decimal=mark or _NO_MARK,
            header=None,
            names=range(block.n_cells),
            index_col=False,
            na_values=USUAL_MISSING,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
        frame.index = lines
    except (ValueError, OverflowError) as error:
        raise FuzzyctlError(
            f"lines {lines.min()} to {lines.max()} do not form a table ({str(error).strip()}). Check their quotes."
        ) from None
    return frame
