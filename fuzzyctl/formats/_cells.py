"""What kind of thing a cell of a log holds: a number, a time, nothing, or words."""

import re

from fuzzyctl.formats._clocks import CLOCK, DATE, SHORT_CLOCK
from fuzzyctl.formats._numbers import is_number

# pandas is told of the usual spellings, so that they do not slow it down. `is_missing` knows them all.
USUAL_MISSING = ["-", "--", "---", "?", "NAN", "#DIV/0!", "#VALUE!", "#NV"]
_MISSING = re.compile(
    r"|[-+]?nan|n/?a|<na>|nat|null|none|\?|[-\u2013\u2014]{1,3}|-?1\.#(ind|qnan)0*"
    r"|#(n/a|nv|div/0!|value!|wert!|ref!|num!|name\?|null!)",
    re.IGNORECASE,
)


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or holds a mark for a missing value such as NaN, a dash or Excel's #N/A."""
    return bool(_MISSING.fullmatch(cell.strip()))


def is_value(cell: str) -> bool:
    """Whether a cell holds a number, a clock time or a date."""
    return is_number(cell) or any(pattern.fullmatch(cell) for pattern in (CLOCK, SHORT_CLOCK, DATE))


def is_word(cell: str) -> bool:
    """Whether a cell holds text that is neither a value nor a mark for a missing one."""
    return not is_value(cell) and not is_missing(cell)
