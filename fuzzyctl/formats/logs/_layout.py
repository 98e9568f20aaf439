"""Find the table in a text log: its separator, where the data start, and its columns."""

import re
from dataclasses import dataclass

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.logs._heading import (
    MAX_PREAMBLE,
    Heading,
    TimeBase,
    as_row,
    find_heading,
    heading_at,
    no_heading,
    rigol_time_base,
    tektronix_heading,
)
from fuzzyctl.formats.logs._lines import is_comment, numbered, start_of_line
from fuzzyctl.formats.logs._shape import MAX_COLUMNS, Shape, find_separator, find_shape

_MAX_LINE = 100 * MAX_COLUMNS  # characters
_HEAD_LINES = MAX_PREAMBLE + 50
_TAIL_LINES = 200
_PADDING = ' \t\n;,|"'


@dataclass(frozen=True)
class Column:
    """A column of the table: its place in a line, from 0, and its name and unit, which may be empty."""

    position: int
    name: str
    unit: str


@dataclass(frozen=True)
class Layout:
    """A row has from `required` to `width` cells. The rows are `text[start:stop]`, and begin at line `first_line`."""

    separator: str
    start: int
    stop: int
    first_line: int
    required: int
    width: int
    columns: list[Column]
    has_header: bool
    time_base: TimeBase | None


def find_layout(text: str, separator: str | None, header: int | None, decimal: str | None) -> Layout:
    """Study the start and the end of a text. `header` is the line of the names, 0 for none, or None if unknown."""
    stop = _end_of_rows(text)
    head = text[: min(start_of_line(text, (header or 0) + _HEAD_LINES), stop)].split("\n")
    if header and not (header < len(head) and head[header - 1].strip(_PADDING)):
        raise FuzzyctlError(
            f"line {header}, given as the header, is empty or has no rows below it. Lines count from 1."
        )
    tail = last_lines(text, start_of_line(text, (header or 0) + 1), stop)
    if any(len(line) > _MAX_LINE for line in (*head, *tail)):
        raise FuzzyctlError(f"a line is too long for a table of at most {MAX_COLUMNS} columns.")
    if separator is None:
        separator = find_separator([line for line in head if line.strip(_PADDING)], tail, decimal)
    shape = find_shape([line for line in tail if not is_comment(line, separator)], separator)
    heading = _heading(head, shape, separator, header)
    time_base = rigol_time_base(heading, shape.width)
    width = shape.width if time_base else max(len(heading.names), shape.width)
    if not heading.names:
        width = shape.widest
    return Layout(
        separator=separator,
        start=start_of_line(text, heading.start),
        stop=stop,
        first_line=heading.start,
        required=shape.required,
        width=width,
        columns=_columns(heading, width),
        has_header=bool(heading.names),
        time_base=time_base,
    )


def _heading(head: list[str], shape: Shape, separator: str, header: int | None) -> Heading:
    if header is None and (scope := tektronix_heading(head, separator)):
        return scope
    rows = [as_row(number, line, separator, shape) for number, line in numbered(head, 1, separator) if line.strip()]
    if header is None:
        return find_heading(rows, shape, separator)
    return heading_at(header, rows, shape, separator) if header else no_heading(rows, shape)


def _columns(heading: Heading, width: int) -> list[Column]:
    names, units = dict(enumerate(heading.names)), dict(enumerate(heading.units))
    return [Column(i, names.get(i, ""), units.get(i, "")) for i in range(width) if i not in heading.not_data]


def _end_of_rows(text: str) -> int:
    """The offset of the end of the last line that holds anything. Spreadsheets leave empty rows after it."""
    last = len(text)
    while last and text[last - 1] in _PADDING:
        last -= 1
    end = text.find("\n", last)
    return len(text) if end < 0 else end


def last_lines(text: str, start: int, stop: int) -> list[str]:
    """Some of the last lines that hold a digit. In a short file only the later half, which is past any preamble."""
    lines: list[str] = []
    while stop > start and len(lines) < _TAIL_LINES:
        previous_end = text.rfind("\n", 0, stop)
        if re.search(r"\d", line := text[previous_end + 1 : stop]):
            lines.append(line)
        stop = previous_end
    return lines[: len(lines) // 2 + 1]
