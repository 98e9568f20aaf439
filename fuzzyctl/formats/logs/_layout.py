"""Find the table in a text log: where the data start, and the names and units above them, also in a scope's file."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.logs._clocks import DATE
from fuzzyctl.formats.logs._columns import Column
from fuzzyctl.formats.logs._lines import (
    MAX_COLUMNS,
    RowShape,
    filled_width,
    find_separator,
    find_shape,
    is_comment,
    is_missing,
    is_state,
    is_value,
    is_word,
    numbered,
    split,
    start_of_line,
)
from fuzzyctl.formats.logs._names import is_unit, names_time, split_unit

_MAX_PREAMBLE = 1000  # lines
_MAX_LINE = 100 * MAX_COLUMNS  # characters
_HEAD_LINES = _MAX_PREAMBLE + 50
_TAIL_LINES = 200
_PADDING = ' \t\n;,|"'

_RUN = 4  # The data start where most of this many rows are data.
_MAX_HEADING = 3  # rows of units and descriptions under the names
_RULE = re.compile(r"[-=_:+*| \t,;]*[-=_*]{3}[-=_:+*| \t,;]*")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+(?:[eE][-+]?\d+)?")
_MATLAB_COMMENT = re.compile(r"%[% \w]")
_TAG = re.compile(r"[^\W\d]\S*[\d._]\S*|\d+-?[A-Z]\S*")  # such as TT1.PV and 10-FIC-101
_DESCRIPTIONS = re.compile(r"desc(r|ription|riptor)?s?|comments?|beschreibung|long name", re.IGNORECASE)
_NAME_AND_UNIT = re.compile(r"\S+(?: +[\[(][^\])]*[\])])?")

# Tektronix gives each channel these cells, and fills the first three in the first rows only.
_SETTING, _SETTING_VALUE, _SETTING_UNIT, _TIME, _SIGNAL = range(5)
_MAX_SETTINGS = 30  # rows


@dataclass(frozen=True)
class Row:
    """A line near the start of the file. The cells of a comment are those after its mark."""

    line: int
    cells: list[str]
    is_comment: bool
    is_rule: bool


@dataclass(frozen=True)
class Heading:
    """The names and units, if any, and the number of the line where the data start."""

    start: int
    names: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    not_data: frozenset[int] = frozenset()  # positions of cells that stand beside the table


class TimeBase(NamedTuple):
    """The time of the first row and the step, in seconds, of a table that has no column for them."""

    start: float
    increment: float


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
    time_base = _rigol_time_base(heading, shape.width)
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


def _heading(head: list[str], shape: RowShape, separator: str, header: int | None) -> Heading:
    if header is None and (scope := _tektronix_heading(head, separator)):
        return scope
    rows = [_as_row(number, line, separator, shape) for number, line in numbered(head, 1, separator) if line.strip()]
    if header is None:
        return _find_heading(rows, shape, separator)
    return _heading_at(header, rows, shape, separator) if header else _no_heading(rows, shape)


def _columns(heading: Heading, width: int) -> list[Column]:
    names = dict(enumerate(heading.names))
    units = dict(enumerate(heading.units))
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


def _as_row(number: int, line: str, separator: str, shape: RowShape) -> Row:
    """Split a line that may be a heading. Between spaces, a name may itself hold a space."""
    commented = is_comment(line, separator) or bool(_MATLAB_COMMENT.match(line))
    text = line.lstrip("#% ") if commented else line
    cells = split(text, separator)
    if separator == " " and len(cells) > shape.width:
        readings = _NAME_AND_UNIT.findall(text), re.split(r"\s{2,}|\t", text.strip())
        cells = next((names for names in readings if len(names) == shape.width), cells)
    is_rule = bool(_RULE.fullmatch(line))
    return Row(number, [" ".join(cell.split()) for cell in cells], commented, is_rule)


def _find_heading(rows: list[Row], shape: RowShape, separator: str) -> Heading:
    """Go up from the first sound rows of data, past any damaged ones, to the names."""
    first = _first_data(rows, shape)
    above = [row for row in rows[:first] if any(row.cells) and not row.is_rule]
    names = _row_of_names(above, shape, separator)
    start = names or rows[first]
    _check_preamble([row for row in above if row.line < start.line and not row.is_comment], start)
    return _heading_at(names.line, rows, shape, separator) if names else Heading(start.line)


def _check_preamble(preamble: list[Row], start: Row) -> None:
    """Refuse to pass over an earlier table: numbers under the same names, or a run of lines of numbers."""
    for position, row in enumerate(preamble):
        is_numbers = [not any(map(is_word, later.cells)) for later in preamble[position : position + _RUN]]
        if sum(is_numbers) == _RUN or (row.cells == start.cells and any(is_numbers)):
            raise FuzzyctlError(
                f"line {row.line} starts one table, and line {start.line} another. Split the file, or give the line "
                "of the names with header= (--header on the command line)."
            )


def _no_heading(rows: list[Row], shape: RowShape) -> Heading:
    """The start of a table that has no names."""
    return Heading(rows[_first_data(rows, shape)].line)


def _heading_at(line: int, rows: list[Row], shape: RowShape, separator: str) -> Heading:
    """The names in a given line, with any units below them. Every later line belongs to the table."""
    names, *below = [row for row in rows if row.line >= line]
    _check_names(names, shape, separator)
    last = names.line
    units: list[str] = []
    passed_empty_row = False  # It is a missing sample, unless the units follow it.
    for row in below:
        if row.is_rule:
            last = row.line
        elif not units and _is_units(row, shape):
            units = [cell.strip("[]()") for cell in row.cells]
            last = row.line
        elif (row.is_comment or _describes(row, names, shape, are_names=True)) and not passed_empty_row:
            last = row.line
        elif not any(row.cells):
            passed_empty_row = True
        elif not row.is_comment:
            break
    return Heading(last + 1, names.cells[: filled_width(names.cells)], units)


def _check_names(names: Row, shape: RowShape, separator: str) -> None:
    """Refuse names that would stand over the wrong values."""
    if len(names.cells) < shape.width:
        raise FuzzyctlError(
            f"line {names.line} has {len(names.cells)} name(s), but the rows below it have {shape.width} values. Give "
            "each column a name; or say where the names are, with header=LINE or header=False (--header LINE or "
            "--header none on the command line)."
        )
    if separator == "\t" and "" in names.cells[1 : shape.width] and any(names.cells[shape.widest :]):
        raise FuzzyctlError(
            f"line {names.line} has a gap among its names, and a name beyond the last values. Put one tab between "
            "names, and give each column a name."
        )


def _first_data(rows: list[Row], shape: RowShape) -> int:
    """The position of the first row of data, sound or damaged."""
    first = _first_sound_data(rows, shape)
    for position in reversed(range(first)):
        if _is_damaged_data(rows[position], shape):
            first = position
        elif any(rows[position].cells):
            break
    return first


def _first_sound_data(rows: list[Row], shape: RowShape) -> int:
    """The position of the first row of data that others follow."""
    telling = [i for i, row in enumerate(rows) if not row.is_comment and not all(map(is_missing, row.cells))]
    for place, position in enumerate(telling):
        if shape.is_data(rows[position].cells):
            run = [shape.is_data(rows[i].cells) for i in telling[place : place + _RUN]]
            if 2 * sum(run) > len(run):
                return position
    raise FuzzyctlError(
        f"found no rows of numbers in the first {_MAX_PREAMBLE} lines. Give the line of the names with header= "
        "(--header on the command line)."
    )


def _is_damaged_data(row: Row, shape: RowShape) -> bool:
    """Whether a row just above the sound data is data too, with values missing or spoilt."""
    filled = [cell for cell in row.cells if cell]
    if row.is_comment or row.is_rule or not filled or _is_units(row, shape):
        return False
    if shape.is_data(row.cells) or all(map(is_missing, filled)):
        return True
    if is_value(row.cells[0]):
        return True
    if len(row.cells) >= shape.required and any(DATE.fullmatch(row.cells[i]) for i in shape.date_columns):
        return True
    # Names may be whole numbers, as a scope's channels are, but they are hardly fractions.
    has_fractions = len(row.cells) >= shape.required and any(map(_FRACTION.fullmatch, filled))
    starts_as_number = bool(re.match(r"[-+.]?\d", row.cells[0]))
    mostly_values = 2 * sum(map(is_word, filled)) <= len(filled)
    return mostly_values and (starts_as_number or has_fractions)


def _is_units(row: Row, shape: RowShape) -> bool:
    """Whether a row holds mostly units. Single letters such as u, v, w could as well be names."""
    cells = [cell for cell in row.cells[: shape.width] if cell]
    if any(is_value(cell) and cell != "1" for cell in cells) or not shape.has_words(row.cells):
        return False
    units = [cell for cell in cells if is_unit(cell)]
    unlike_names = len(set(cells)) < shape.width or any(len(unit) > 1 or unit in "s%-" for unit in units)
    return 2 * len(units) >= len(cells) and unlike_names


def _could_be_names(row: Row, shape: RowShape, separator: str) -> bool:
    """Whether a row is no title or setting. One with too few names counts, so that the mismatch is reported."""
    count = filled_width(row.cells)
    if count < min(shape.width, 2):
        return False
    if separator == " " and len(row.cells) > shape.width + 1:
        return False
    if len(row.cells) >= shape.width and count >= shape.width - 1:
        return True
    is_setting = any(is_value(cell) or cell.endswith(":") or "=" in cell for cell in row.cells)
    return not row.is_comment and not is_setting


def _row_of_names(above: list[Row], shape: RowShape, separator: str) -> Row | None:
    """The nearest row that could be names, unless it is the units or a damaged first row under the true names."""
    candidates: list[Row] = []  # from the data upwards
    passed_stray_line = False
    for row in reversed(above):
        if _could_be_names(row, shape, separator):
            candidates.append(row)
        elif row.is_comment or _is_units(row, shape):
            continue
        elif candidates or passed_stray_line:
            break
        else:
            passed_stray_line = True
    for position, (row, upper) in enumerate(pairwise(candidates)):
        higher = [other for other in candidates[position + 1 :][:_MAX_HEADING] if not _is_units(other, shape)]
        if not _belongs_under(row, upper, shape) and not any(_describes(row, names, shape) for names in higher):
            return row
    return candidates[-1] if candidates else None


def _likeness_to_names(row: Row) -> tuple[bool, float]:
    """Whether a row names the time, and how far its cells are tags and not phrases."""
    cells = [split_unit(cell)[0] for cell in row.cells if cell and not names_time(cell)]
    tags = sum(bool(_TAG.fullmatch(cell)) for cell in cells)
    phrases = sum(" " in cell for cell in cells)
    return any(map(names_time, row.cells)), (tags - phrases) / max(len(cells), 1)


def _describes(row: Row, names: Row, shape: RowShape, *, are_names: bool = False) -> bool:
    """Whether a row says in words what the columns above it are. Unless those `are_names`, they must look more so."""
    words = {cell for cell in row.cells if is_word(cell) and not is_state(cell)}
    if any(map(is_value, row.cells)) or row.cells == names.cells or len(words) < max(min(shape.width - 1, 2), 1):
        return False
    own = names.cells[: filled_width(names.cells)]
    if names.is_comment or len(own) < shape.width or filled_width(row.cells) > len(own) or shape.width == 1:
        return False
    if are_names or _DESCRIPTIONS.fullmatch(row.cells[0]):
        return True
    if not all(own[1:]) or any(is_value(cell) or cell.endswith(":") or "=" in cell for cell in own):
        return False
    (has_time, tags) = _likeness_to_names(row)
    (names_have_time, names_tags) = _likeness_to_names(names)
    if not own[0] or has_time == names_have_time:
        return names_tags >= 1 / 2 > tags or names_tags >= 0 > tags + 1 / 2
    return names_have_time and names_tags >= tags


def _belongs_under(row: Row, upper: Row, shape: RowShape) -> bool:
    """Whether a row is the units, a remark or spoilt data under the names in `upper`."""
    if filled_width(upper.cells) < min(filled_width(row.cells), shape.width):
        return False
    if _is_units(row, shape):
        return True
    if shape.has_words(row.cells) and shape.has_words(upper.cells) and len(row.cells) == len(upper.cells):
        kinds = [[is_value(cell) for cell in own.cells] for own in (row, upper)]
        if kinds[0] == kinds[1] and shape.count_values(row.cells):  # as in long form, where a tag's values are words
            return True
    if upper.is_comment or any(map(is_value, upper.cells)):
        return False
    cells = [cell for cell in row.cells if cell]
    repeats_one_word = len(cells) > 1 and len(set(cells)) == 1
    is_short = len(row.cells) < shape.width
    return (
        row.is_comment or repeats_one_word or is_short or 2 * shape.count_values(row.cells) >= len(shape.value_columns)
    )


def _rigol_time_base(heading: Heading, width: int) -> TimeBase | None:
    """The values under "Start" and "Increment", which stand beyond the last column of data."""
    beyond = dict(zip(map(str.lower, heading.names[width:]), heading.units[width:], strict=False))
    if not {"start", "increment"} <= beyond.keys():
        return None
    try:
        return TimeBase(*(float(beyond[name].replace(",", ".")) for name in TimeBase._fields))
    except ValueError:
        raise FuzzyctlError(f"line {heading.start - 1}: Start and Increment must be numbers, in seconds.") from None


def _tektronix_heading(head: list[str], separator: str) -> Heading | None:
    """The columns of a file whose settings stand beside its first rows, or None for any other file."""
    first = next((i for i, line in enumerate(head) if line.strip()), 0)
    rows = [split(line, separator) for line in head[first : first + _MAX_SETTINGS]]
    offsets = [i for i, cell in enumerate(rows[0][:-_SIGNAL]) if cell.lower() == "record length"]
    if not offsets or not all(is_value(rows[0][offset + _TIME]) for offset in offsets):
        return None
    width = offsets[-1] + _SIGNAL + 1
    names = [""] * width
    units = [""] * width
    for channel, offset in enumerate(offsets, 1):
        settings = {row[offset + _SETTING]: row[offset + _SETTING_VALUE] for row in rows if len(row) >= width}
        source = settings.get("Source") or f"CH{channel}"
        names[offset + _TIME] = "time" if channel == 1 else f"{source} axis"
        names[offset + _SIGNAL] = source
        units[offset + _TIME] = settings.get("Horizontal Units") or "s"
        units[offset + _SIGNAL] = settings.get("Vertical Units", "")
    return Heading(first + 1, names, units, frozenset(i for i, name in enumerate(names) if not name))
