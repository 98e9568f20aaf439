"""A log's columns by name: the unit, whether it is the time, the numbers; and places in a log, for messages."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError, unknown

if TYPE_CHECKING:
    import pandas as pd

Mask = NDArray[np.bool_]

SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
PICK = "sheet= (--sheet), which takes names such as u,y"
RECEIVED = "received"  # the column of a terminal's stamps, in a log that has a time of its own
_SPELLINGS = {
    "ns": r"ns(ecs?)?|nanos(e[ck]\w*)?",
    "us": r"[uµμ]s(ecs?)?|mi[ck]ros(e[ck]\w*)?|мкс",
    "ms": r"ms(e[ck]s?)?|millis(e[ck]\w*)?|мс",
    "s": r"s|se[ck]s?|se[ckg][ou]nd\w*|\u0441|\u0441\u0435\u043a",
    "min": r"mins?|minut\w*|мин",
    "h": r"h|hrs?|hours?|std|stunden?|heures?|horas?|ч",
    "d": r"d|days?|tage?|jours?",
}
_TIME_STEMS = "timestamp|datetime|time|elapsed|zeitstempel|zeit"  # These count even within a word, as in "timems".
_TIME_WORD = re.compile(f"{_TIME_STEMS}|stamp|temps|tiempo|tempo|время|datum|date")
_LEADING_UNIT = re.compile(r"[nuµm]s|\w*(secs?|seconds|millis|micros|minutes|hours)")  # but not the min of "min_time"
_TIME_NAME = re.compile(r"t|tps|tout|x ?axis|x value|millis|micros|ms|sec(ond)?s?|minutes|hours")
_BRACKETS = re.compile(r"[\[(](?P<inside>[^\[\]()]*(?:\([^()]*\)[^\[\]()]*)*)[\])]$")
_INDEX = re.compile(r"[\d\s,:]*")
_KNOWN_UNIT = re.compile(
    r"[\[(].*[\])]|[-%1]|°\w?|[nuµμmckM]?(s|v|a|w|n|m|g|l|k|hz|pa|nm|bar|ohm)[23²³]?(/\w+(\^?2)?)?|"
    r"(sec(ond)?|min(ute)?|hour|volt|amp(ere)?|deg(ree)?|d[eé]gr[eé]|rad|rpm|count|tick|lb|psi|h|c|deg[cf]|"
    r"[gl]pm|ppm|inch|ft)s?(/\w+)?",
    re.IGNORECASE,
)


def is_unit(cell: str) -> bool:
    """Whether a cell names a common unit."""
    return bool(_KNOWN_UNIT.fullmatch(cell))


def split_unit(name: str) -> tuple[str, str]:
    """A name like "speed (rpm)" without its unit in brackets, and that unit. The 0 of "drive[0]" is no unit."""
    found = _BRACKETS.search(name)
    if found is None or _INDEX.fullmatch(found["inside"]):
        return name, ""
    return name[: found.start()].rstrip(), found["inside"].strip()


def time_unit(text: str) -> str | None:
    """The key of `SECONDS_IN` for a unit such as "msec" or "in hours"."""
    plain = text.lower().removeprefix("in ").rstrip(".")
    return next((unit for unit, spelling in _SPELLINGS.items() if re.fullmatch(spelling, plain)), None)


def last_part(name: str) -> str:
    """The field of a name like "data.t", as MATLAB's structures give them."""
    return re.sub(r"^(?:\w+\.)+(?=[^\W\d])", "", name)


def _words(name: str) -> list[str]:
    """The words of a name such as "timeMs" or "data.elapsed_s", without any unit in brackets."""
    field = last_part(name)
    text = split_unit(name if time_unit(field) else field)[0]
    text = re.sub(r"(?i)(?<=time)[_ ]?of[_ ]?day", "", text)
    text = re.sub(r"(?<=[a-z])(?=[A-Z])(?!S$)", " ", text)  # The S of "mS" starts no word.
    return re.findall(r"[^\W\d_]+|\d+", re.sub(_TIME_STEMS, r" \g<0> ", text.lower()))


def _ending(name: str) -> str:
    """What follows the word for time in a name: "ms" in "time_ms" and "t/ms", and nothing in "sim time"."""
    words = _words(name)
    if words[:1] == ["t"]:
        return " ".join(words[1:])
    for position in reversed(range(len(words))):
        if _TIME_WORD.fullmatch(words[position]):
            return " ".join(words[position + 1 :])
    return ""


def unit_in_name(name: str) -> str:
    """The unit of a column named like "speed (rpm)", "t [ms]", "t/s" or "timeMs"."""
    return split_unit(name)[1] or time_unit(_ending(name)) or ""


def stated_time_unit(name: str) -> str:
    """Whatever stands where the name of a time column would have its unit, known or not."""
    words = _words(name)
    if words and time_unit(words[-1]):
        return words[-1]
    ending = _ending(name)
    if words and not ending and _LEADING_UNIT.fullmatch(words[0]):
        return words[0]
    return "" if ending.isdigit() else ending


def names_time(name: str) -> bool:
    """Whether a name is one for time, like "t", "Zeit [s]", "timeMs" or "out.tout"."""
    words = _words(name)
    if _TIME_NAME.fullmatch(" ".join(words)):
        return True
    if words[:1] == ["t"]:
        return time_unit(_ending(name)) is not None
    if not any(map(_TIME_WORD.fullmatch, words)):
        return False
    ending = _ending(name)
    return not ending or time_unit(ending) is not None or bool(_TIME_WORD.fullmatch(words[0]))


def may_name_time(name: str) -> bool:
    """Whether a name is like "t_sim" or "T_in", which could as well be a temperature's."""
    return bool(re.fullmatch(r"t[_/ ]\w+", split_unit(last_part(name))[0], re.IGNORECASE))


def names_date(name: str) -> bool:
    """Whether a name says that its column holds dates."""
    return not {"date", "datetime", "datum"}.isdisjoint(_words(name))


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def _without_unit(name: str) -> str:
    return _plain(split_unit(name)[0])


def _field(name: str) -> str:
    return _without_unit(last_part(name))


def find_column(log: pd.DataFrame, name: str) -> str:
    """The column that a user means by `name`, which may differ in case and spaces, and omit a unit or a structure."""
    names = [str(column) for column in log.columns]
    bare = _without_unit(name)
    attempts: list[tuple[Callable[[str], str], str]] = [
        (str, name),
        (_plain, _plain(name)),
        (_without_unit, bare),
        (_field, bare),
    ]
    for simplified, wanted in attempts:
        found = [column for column in names if simplified(column) == wanted]
        if len(found) == 1:
            return found[0]
    raise unknown("column", name, names)


def column(log: pd.DataFrame, name: str) -> Array:
    """A column's numbers, all of which must be finite.

    Parameters
    ----------
    log : as `read_log` gives it
    name : the column's, which may differ in case and spaces, and omit its unit

    Returns
    -------
    (rows,)

    Examples
    --------
    >>> import pandas as pd
    >>> column(pd.DataFrame({"Level (m)": [1, 2]}), "level")
    array([1., 2.])
    """
    return finite_numbers(log[find_column(log, name)])


def numbers_of(series: pd.Series) -> Array:
    """The numbers of a column, with NaN for missing ones."""
    if series.dtype.kind not in "biuf":
        raise FuzzyctlError(f"the column {series.name!r} holds no numbers; it starts with {series.iloc[0]!r}.")
    return series.to_numpy(dtype=np.float64)


def finite_numbers(series: pd.Series) -> Array:
    """The numbers of a column that is indexed by its rows in the log, from 0."""
    values = numbers_of(series)
    if (bad := np.flatnonzero(~np.isfinite(values))).size:
        raise FuzzyctlError(
            f"the column {series.name!r} is empty or not finite in {bad.size} row(s), first in data row "
            f"{data_row(series, bad[0])}. Fill those in; or delete them, if a time column keeps the others in place."
        )
    return values


def data_row(series: pd.Series, position: int) -> int:
    """The number, from 1, that a row has in the log from which `series` was cut."""
    label = series.index[position]
    return int(label if isinstance(label, int | np.integer) else position) + 1


def where(time: pd.Series, before: int, after: int) -> str:
    """The step from one row to a later one, for a message."""
    return f"at data row {data_row(time, after)}, from {time.iloc[before]} to {time.iloc[after]}"


def listed(items: Sequence[object], most: int = 20) -> str:
    """The first of many items, for a message."""
    return ", ".join(map(str, items[:most])) + (", ..." if len(items) > most else "")
