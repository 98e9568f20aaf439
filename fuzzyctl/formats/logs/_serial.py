"""What comes over a serial line: a terminal's stamp before each line, and lines of `name:value` or `name=value`."""

import re
from collections import Counter, defaultdict

import pandas as pd

from fuzzyctl.formats.logs._columns import Broken, Column, Rows
from fuzzyctl.formats.logs._layout import last_lines
from fuzzyctl.formats.logs._lines import check_size, is_value
from fuzzyctl.formats.logs._numbers import is_number

_MAX_LINE = 20_000  # characters of a line that is tried
_DAY = r"(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[ T])?"
_STAMP = rf"(?P<stamp>{_DAY}\d\d?:\d\d:\d\d(?:[.,]\d+)?(?: ?[AP]M|Z|[-+]\d\d:?\d\d)?)"
_MARKED = re.compile(rf"[ \t]*[\[(]?{_STAMP}(?:[\])]:?(?![,;|])| ?(?:->|>+|\u2192)|:(?= )| -(?= ))[ \t]?")
_UNMARKED = re.compile(rf"[ \t]*{_STAMP}[ \t]+")
_FIRST_VALUE = re.compile(r"(?!-0\d)-?\d[\d.]*[,;]")  # and not an offset from UTC

_UNIT = r"(?: ?[\[(][^\])]{1,12}[\])])?"
_WORD = r"[^\W\d][\w./%°-]{0,60}"
_LABEL = re.compile(
    rf"(?:(?:^[>{{]?|[,;|\t]) {{0,9}}\"?({_WORD}(?: {_WORD}){{0,3}}{_UNIT})| ({_WORD}{_UNIT}))\"? ?[:=] *"
)
_PADDING = ' \t,;|"}'
_REMARK = re.compile(r"[,;|\t] ?(?=[^\W\d]+$)")  # a word with no name, such as the OK of "y:25,OK"
_LEADING = "time"  # the name of a value that stands before the first label


def _last_lines(text: str) -> list[str]:
    return [line[:_MAX_LINE] for line in last_lines(text, 0, len(text))]


def _is_stamped_table(line: str) -> bool:
    """Whether a line is like "10:00:00 20,25.1", in which the space is not the table's separator."""
    stamp = _UNMARKED.match(line)
    if stamp is None:
        return False
    rest = line[stamp.end() :]
    if _is_labelled(rest):
        return True
    return bool(_FIRST_VALUE.match(rest)) and not (is_number(rest.split()[0]) and not rest.split()[0].endswith(","))


def without_stamps(text: str) -> tuple[str, pd.Series | None]:
    """A text without a terminal's stamps, and those by the number of their line. None if it has none."""
    tail = _last_lines(text)
    if 2 * sum(bool(_MARKED.match(line)) for line in tail) > len(tail):
        pattern = _MARKED
    elif 2 * sum(map(_is_stamped_table, tail)) > len(tail):
        pattern = _UNMARKED
    else:
        return text, None
    lines = text.split("\n")
    stamps = {}
    for position, line in enumerate(lines):
        if match := pattern.match(line):
            stamps[position + 1] = match["stamp"]
            lines[position] = line[match.end() :]
    return "\n".join(lines), pd.Series(stamps, dtype=object)


def _pairs(line: str) -> list[tuple[str, str]]:
    """The names and values of a line; none unless it is made of those alone, after any one value with no name."""
    lead, *parts = _LABEL.split(line.strip())
    triples = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    pairs = []
    for phrase, word, cell in triples:
        value, *remark = _REMARK.split(cell.strip(_PADDING), maxsplit=1)
        pairs += [(phrase or word, value), *((f"after {phrase or word}", text) for text in remark)]
    if not lead:
        return pairs
    return [("", lead.strip(_PADDING)), *pairs] if len(pairs) > 1 and is_value(lead.strip(_PADDING)) else []


def _is_labelled(line: str) -> bool:
    return any(name and is_number(value) for name, value in _pairs(line))


def is_labelled(text: str) -> bool:
    """Whether most of the last lines are like "u:20,y:25.1"."""
    tail = _last_lines(text)
    return 2 * sum(map(_is_labelled, tail)) > len(tail)


def _records(text: str, broken: Broken) -> list[dict[str, tuple[int, str]]]:
    """Each name's line and value in each row. A row ends when a name comes again, so it may span several lines."""
    records: list[dict[str, tuple[int, str]]] = [{}]
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip(_PADDING) or line.startswith("#"):
            continue
        pairs = _pairs(line) if len(line) <= _MAX_LINE else []
        record = {name: (number, value) for name, value in pairs}
        if not pairs or len(record) < len(pairs):
            if len(records) > 1:  # What comes before is the device's greeting, or half a line.
                broken[number] = "it names a value twice" if pairs else "it is not made of name:value pairs"
        elif records[-1].keys().isdisjoint(record):
            records[-1] |= record
        else:
            records.append(record)
    return records


def labelled_rows(text: str) -> tuple[Rows, list[Column]]:
    """The cells of labelled lines, as text, with a column for each name."""
    broken: Broken = {}
    records = _records(text, broken)
    counts = Counter(name for record in records for name in record)
    check_size(len(counts), len(records), "different names", "Log fewer signals.")
    commonest = max(counts, key=counts.__getitem__)
    lines = [(record.get(commonest) or min(record.values()))[0] for record in records]
    cells: dict[str, dict[int, str]] = defaultdict(dict)
    for line, record in zip(lines, records, strict=True):
        for name, (_, value) in record.items():
            cells[name][line] = value
    text_cells = {position: pd.Series(own, dtype=object) for position, own in enumerate(cells.values())}
    numbers = pd.DataFrame(float("nan"), index=pd.Index(lines), columns=list(text_cells))
    columns = [Column(position, name or _LEADING, "") for position, name in enumerate(cells)]
    return Rows(numbers, text_cells, broken), columns
