"""The lines of a text log, the cells of a line, and what kind of thing a cell holds."""

import csv
import re
from collections.abc import Iterator

from fuzzyctl.formats.logs._clocks import CLOCK, DATE, SHORT_CLOCK
from fuzzyctl.formats.logs._numbers import is_number

# pandas is told of the usual spellings, so that they do not slow it down. `is_missing` knows them all.
USUAL_MISSING = ["-", "--", "---", "?", "NAN", "#DIV/0!", "#VALUE!", "#NV", "unavailable"]
_MISSING = re.compile(
    r"|[-+]?nan|n/?a|<na>|nat|null|none|unavailable|\?|[-\u2013\u2014]{1,3}|-?1\.#(ind|qnan)0*"
    r"|#(n/a|nv|div/0!|value!|wert!|ref!|num!|name\?|null!)",
    re.IGNORECASE,
)
# What historians and controllers write in place of a number. In a column of words, these are words.
_NO_READING = re.compile(
    r"unknown|undefined|missing|invalid|offline|ovf|(bad|uncertain)[\w ]*|no (data|sample|result|value)|i/o timeout"
    r"|comm fail|calc failed|scan off|pt created|not connect(ed)?|shutdown|intf shut|(over|under) ?range",
    re.IGNORECASE,
)
STATES = (  # the words for 0 and for 1
    ("false", "true"),
    ("off", "on"),
    ("no", "yes"),
    ("low", "high"),
    ("closed", "open"),
    ("close", "open"),
    ("closed", "opened"),
    ("stop", "run"),
    ("stopped", "running"),
    ("inactive", "active"),
    ("disabled", "enabled"),
    ("aus", "ein"),
    ("aus", "an"),
    ("falsch", "wahr"),
)
_STATE_WORDS = frozenset(word for pair in STATES for word in pair)
_FENCE = re.compile(r"^ *(?:```|~~~)\w* *$", re.MULTILINE)
_MAX_LINES_IN_CELL = 5


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or holds a mark for a missing value such as NaN, a dash or Excel's #N/A."""
    return bool(_MISSING.fullmatch(cell.strip()))


def is_no_reading(cell: str) -> bool:
    """Whether a cell among numbers is missing, or says why there is no reading, as "I/O Timeout" does."""
    return is_missing(cell) or bool(_NO_READING.fullmatch(cell.strip()))


def is_state(cell: str) -> bool:
    """Whether a cell is a word that may stand in place of a number, as "on" and "I/O Timeout" do."""
    return cell.strip().lower() in _STATE_WORDS or is_no_reading(cell)


def is_value(cell: str) -> bool:
    """Whether a cell holds a number, a clock time or a date."""
    return is_number(cell) or any(pattern.fullmatch(cell) for pattern in (CLOCK, SHORT_CLOCK, DATE))


def is_word(cell: str) -> bool:
    """Whether a cell holds text that is neither a value nor a mark for a missing one."""
    return not is_value(cell) and not is_missing(cell)


def tidy(text: str) -> str:
    """Text with one kind of line end, and without a Markdown fence around it or padding after it."""
    text = text.removeprefix("\ufeff")
    for line_end in ("\r\n", "\r\n", "\r"):  # Twice, as a careless writer on Windows ends lines with \r\r\n.
        if "\r" in text:
            text = text.replace(line_end, "\n")
    text = text.rstrip("\x00\x1a").replace("\x00", "\N{SYMBOL FOR NULL}")  # pandas would cut a cell at a NUL.
    if "`" in text or "~" in text:
        text = _FENCE.sub("", text)
    return text


def start_of_line(text: str, number: int) -> int:
    """The offset of a line, or the end of the text if it has fewer."""
    offset = 0
    for _ in range(number - 1):
        offset = text.find("\n", offset) + 1
        if not offset:
            return len(text)
    return offset


def split(line: str, separator: str) -> list[str]:
    """A line's cells. If a quote is left open, the last one ends with a line break."""
    if separator == " ":
        line = " ".join(line.split())
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        cells = next(csv.reader([line + "\n"], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell if cell.endswith("\n") else cell.strip() for cell in cells]


def has_open_quote(cells: list[str]) -> bool:
    """Whether the line that was split into these cells ends within quotes."""
    return cells[-1].endswith("\n")


def filled_width(cells: list[str]) -> int:
    """The number of cells, up to the last that is not empty."""
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return width


def is_comment(line: str, separator: str) -> bool:
    """Whether a line is a remark after a #, unlike a row that starts with #N/A or with a label such as #12."""
    if not line.startswith("#"):
        return False
    first, *others = split(line, separator)
    if is_missing(first):
        return False
    is_remark = re.match(r"#+\s+[^\W\d]", line)
    return bool(is_remark) or not any(map(is_value, others))


def numbered(lines: list[str], first_number: int, separator: str) -> Iterator[tuple[int, str]]:
    """Lines with their numbers. Those that a quoted cell runs over come as one, under the number of the last."""
    joined_up_to = 0
    for position, line in enumerate(lines):
        if position < joined_up_to:
            continue
        if '"' in line and line.count('"') % 2:
            rest = _rest_of_cell(line, lines[position + 1 : position + _MAX_LINES_IN_CELL], separator)
            joined_up_to = position + 1 + len(rest)
            yield first_number + position + len(rest), " ".join([line, *rest])
        else:
            yield first_number + position, line


def _rest_of_cell(line: str, following: list[str], separator: str) -> list[str]:
    """The lines that close an open quote; but none if it holds values, as it would then swallow rows."""
    for count, later in enumerate(following):
        if not has_open_quote(split(" ".join([line, *following[:count]]), separator)):
            return following[:count]
        within_quotes = later.partition('"')[0]
        if any(map(is_value, split(within_quotes, separator))):
            return []
    return []
