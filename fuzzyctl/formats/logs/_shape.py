"""The separator of a text log and the shape of its rows, judged by its last lines."""

from collections import Counter
from dataclasses import dataclass

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.logs._clocks import DATE
from fuzzyctl.formats.logs._lines import filled_width, is_state, is_value, is_word, split
from fuzzyctl.formats.logs._numbers import is_number

MAX_COLUMNS = 2000
MAX_CELLS = 100_000_000  # of a table that may be far larger than its file
ONE_COLUMN = "\x1f"  # as a separator: one that no line holds
_SEPARATORS = ("\t", ";", "|", ",", " ")  # The last two come late, as they also occur within cells.
_NEARLY_AS_EVEN = 0.7
_MAX_WORDS_IN_NAME = 4


@dataclass(frozen=True)
class Shape:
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


def find_shape(tail: list[str], separator: str) -> Shape:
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
    return Shape(
        width=widths[len(widths) // 2],
        widest=widths[-1],
        required=usually_valued[-1] + 1,
        value_columns=value_columns,
        date_columns=[i for i in usually_valued if DATE.fullmatch(columns[i][-1])],
        wordless_columns=leading_empty + value_columns,
    )
