"""The lines of a text log: their cells, what a cell holds, the separator, and the shape of a row of data."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from fuzzyctl.errors import FuzzyctlError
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

MAX_COLUMNS = 2000
_MAX_CELLS = 100_000_000  # of a table that may be far larger than its file
ONE_COLUMN = "\x1f"  # as a separator: one that no line holds
_SEPARATORS = ("\t", ";", "|", ",", " ")  # The last two come late, as they also occur within cells.
_NEARLY_AS_EVEN = 0.7
_MAX_WORDS_IN_NAME = 4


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


@dataclass(frozen=True)
class RowShape:
    """What a row of data looks like."""

    width: int  # cells, up to the last that is usually filled
    widest: int  # cells, up to the last that is ever filled
    required: int  # cells, up to the last that usually holds a value
    value_columns: list[int]
    date_columns: list[int]
    wordless_columns: list[int]  # the value columns, and any empty ones in front of them

    def is_data(self, cells: list[str]) -> bool:
        """Whether a row has values, and no words where values belong."""
        return len(cells) >= self.required and not self.has_words(cells) and self.count_values(cells) > 0

    def has_words(self, cells: list[str]) -> bool:
        """Whether a row has words where values belong."""
        return any(is_word(cells[i]) and not is_state(cells[i]) for i in self.wordless_columns if i < len(cells))

    def count_values(self, cells: list[str]) -> int:
        """How many values a row has where values belong."""
        return sum(is_value(cells[i]) for i in self.value_columns if i < len(cells))


def _usual_rows(rows: list[list[str]]) -> list[list[str]]:
    """The rows of the length that holds the most values."""
    values_by_length: Counter[int] = Counter()
    with_values = []
    for row in rows:
        if count := sum(map(is_value, row)):
            values_by_length[len(row)] += count
            with_values.append(row)
    length = max(values_by_length, key=lambda n: (values_by_length[n], n), default=0)
    return [row for row in with_values if len(row) == length]


def _evenness(lines: list[str], separator: str) -> float:
    """The share of lines that a separator splits into rows of values of one length."""
    usual = _usual_rows([split(line, separator) for line in lines])
    if not usual or (len(usual[0]) == 1 and separator != ONE_COLUMN):
        return 0.0
    return len(usual) / len(lines)


def _spaces_part_numbers(lines: list[str]) -> bool:
    """Whether lines are like "0,5 1,25", and not like "0, 5, 1"."""
    rows = [split(line, " ") for line in lines]
    numeric = [row for row in rows if len(row) > 1 and all(is_number(c) and c == c.strip(",") for c in row)]
    return 2 * len(numeric) > len(rows)


def _has_one_name(head: list[str], separator: str) -> bool:
    """Whether the line above the first value is a single name, so that "1,5" under it is one number."""
    above: list[str] = []
    for line in head:
        if is_value(split(line, ONE_COLUMN)[0]):
            break
        above.append(line)
    if not above or len(above[-1].split()) > _MAX_WORDS_IN_NAME:
        return False
    return all(len(split(line, separator)) == 1 for line in above[-2:])


def _could_be_fractions(lines: list[str]) -> bool:
    """Whether what follows the commas is written as decimals are: all of one length, or else not padded with 0."""
    endings = [line.strip().partition(",")[2] for line in lines if is_number(line)]
    digits = [ending for ending in endings if ending.isdigit()]
    is_padded = any(len(ending) > 1 and ending.endswith("0") for ending in digits)
    return len(set(map(len, digits))) <= 1 or not is_padded


def find_separator(head: list[str], tail: list[str], decimal: str | None) -> str:
    """The first separator that splits the last lines about as evenly as any. No line is blank."""
    evenness = {separator: _evenness(tail, separator) for separator in (*_SEPARATORS, ONE_COLUMN)}
    enough = _NEARLY_AS_EVEN * max(evenness.values())
    fitting = [separator for separator, share in evenness.items() if share >= enough]
    best = fitting[0]
    if best in ", " and " " in fitting and _spaces_part_numbers(tail):
        return " "
    could_be_one_value = best in ", " and ONE_COLUMN in fitting
    if could_be_one_value and (best == decimal or (_has_one_name(head, best) and _could_be_fractions(head + tail))):
        return ONE_COLUMN
    return best


def check_size(n_columns: int, n_rows: int, columns: str, remedy: str) -> None:
    """Refuse a table before it is built. `columns` says what they are."""
    if n_columns > MAX_COLUMNS or n_columns * n_rows > _MAX_CELLS:
        raise FuzzyctlError(
            f"its {n_columns:,} {columns} make too large a table; the limits are {MAX_COLUMNS:,} columns and "
            f"{_MAX_CELLS:,} cells. {remedy}"
        )


def find_shape(tail: list[str], separator: str) -> RowShape:
    """The shape of the usual row among some lines."""
    rows = _usual_rows([split(line, separator) for line in tail])
    columns = list(zip(*rows, strict=True))
    values = [sum(map(is_value, column)) for column in columns]
    words = [sum(map(is_word, column)) for column in columns]
    value_columns = [i for i in range(len(columns)) if values[i] > words[i]]
    if not value_columns or len(columns) > MAX_COLUMNS + 1:  # A separator may end the line.
        raise FuzzyctlError(
            f"found no table of numbers, with one row on each line and 1 to {MAX_COLUMNS} columns. If there is one, "
            "give its separator= or encoding= (--separator, --encoding on the command line)."
        )
    widths = sorted(map(filled_width, rows))
    usually_valued = [i for i in value_columns if 2 * values[i] > len(rows)] or value_columns[:1]
    leading_empty = [i for i in range(value_columns[0]) if not any(columns[i])]
    return RowShape(
        width=widths[len(widths) // 2],
        widest=widths[-1],
        required=usually_valued[-1] + 1,
        value_columns=value_columns,
        date_columns=[i for i in usually_valued if DATE.fullmatch(columns[i][-1])],
        wordless_columns=leading_empty + value_columns,
    )
