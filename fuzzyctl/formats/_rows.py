"""Pass the rows of a text log to pandas in blocks, so that an odd line slows down only its own block."""

import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats._cells import USUAL_MISSING
from fuzzyctl.formats._layout import Layout
from fuzzyctl.formats._lines import filled_width, has_open_quote, is_comment, numbered, split

Broken = dict[int, str]  # why each line, by number, does not fit the table

_BLOCK = 1_000_000  # characters
_SAMPLED_LINES = 300  # from the start, and as many again from all over the file
_NO_MARK = "\x01"  # as a decimal mark: pandas reads whole numbers, and leaves all others as text


@dataclass(frozen=True)
class Rows:
    """The cells of a table, indexed by line and by position in the line."""

    numbers: pd.DataFrame  # what pandas could read; NaN elsewhere
    text: dict[int, pd.Series]  # all other cells that are not empty
    broken: Broken


def sample_columns(text: str, layout: Layout) -> dict[int, list[str]]:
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
    return {c.position: [row[c.position] for row in rows if c.position < len(row)] for c in layout.columns}


def read_rows(text: str, layout: Layout, numeric: list[int], mark: str | None) -> Rows:
    """Read every line. Only the `numeric` columns are tried as numbers, and only with the decimal `mark`."""
    broken: Broken = {}
    frames = []
    pieces = defaultdict(list)
    for first_line, block in _blocks(text, layout):
        frame = _read_block(block, first_line, layout, numeric, mark, broken)
        for position in [column.position for column in layout.columns]:
            if frame[position].dtype.kind not in "iuf":
                pieces[position].append(frame[position].dropna().astype(str).astype(object))
                frame[position] = np.nan
        frames.append(frame[numeric])
    if not frames:
        raise FuzzyctlError("it has no rows of data under its names.")
    return Rows(pd.concat(frames), {position: pd.concat(cells) for position, cells in pieces.items()}, broken)


def _end_of_line(text: str, offset: int, stop: int) -> int:
    end = text.find("\n", offset, stop)
    return stop if end < 0 else end


def _blocks(text: str, layout: Layout) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, each with the number of its first. Every line ends with a line break."""
    offset, line = layout.start, layout.first_line
    while offset < layout.stop:
        end = _end_of_line(text, offset + _BLOCK, layout.stop)
        block = text[offset:end] + "\n"
        yield line, _single_spaced(block) if layout.separator == " " else block
        offset, line = end + 1, line + block.count("\n")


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


def _count_regular_lines(block: str, data: bytes, layout: Layout) -> int:
    """The number of lines in a block if all are punctuated like the first, and that one fits; or else 0."""
    separator = layout.separator
    first = block[: block.index("\n")]
    cells = split(first, separator)
    if first.startswith("#") or len(cells) < layout.required or _fault(cells, layout):
        return 0
    others = bytes(set(range(256)) - set(f'{separator}"#\n'.encode()))
    punctuation = data.translate(None, others)
    pattern = punctuation[: punctuation.index(b"\n") + 1]
    count = len(punctuation) // len(pattern)
    if punctuation != pattern * count or (layout.width > 1 and len(cells) == 1):
        return 0
    if b"#" in pattern and "\n#" in block:
        return 0
    if '"' in first and block.count(f'{separator}"') != count * first.count(f'{separator}"'):
        return 0
    if (surplus := len(cells) - layout.width) > 0 and block.count(separator * surplus + "\n") != count:
        return 0
    return count


def _sift(block: str, first_line: int, layout: Layout, broken: Broken) -> dict[int, str]:
    """The lines of a block that are rows, by number, with no more cells than the table has."""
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
    return kept


def _read_block(
    block: str, first_line: int, layout: Layout, numeric: list[int], mark: str | None, broken: Broken
) -> pd.DataFrame:
    data = block.encode(errors="replace")
    n_cells = layout.width
    if count := _count_regular_lines(block, data, layout):
        lines = pd.RangeIndex(first_line, first_line + count)
        n_cells = max(n_cells, len(split(block[: block.index("\n")], layout.separator)))
    else:
        kept = _sift(block, first_line, layout, broken)
        lines = pd.Index(np.fromiter(kept, dtype=np.int64))
        data = "\n".join([*kept.values(), ""]).encode(errors="replace")
    try:
        frame = pd.read_csv(
            io.BytesIO(data),
            sep=layout.separator,
            decimal=mark or _NO_MARK,
            header=None,
            names=range(n_cells),
            index_col=False,
            dtype=dict.fromkeys(set(range(n_cells)) - set(numeric), object),
            na_values=USUAL_MISSING,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
        frame.index = lines
    except (ValueError, OverflowError) as error:
        raise FuzzyctlError(
            f"the lines from {first_line} on do not form a table ({str(error).strip()}). Check their quotes."
        ) from None
    return frame
