"""The readings of a log's signals: which are missing or flagged by a quality column, and which stand until the next."""

import re
from collections.abc import Collection, Sequence
from typing import TypedDict

import numpy as np
import pandas as pd

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.logs._names import Mask, data_row, numbers_of, split_unit

_GOOD = re.compile(r"(good|gut).*|ok(ay)?|valid|normal|g", re.IGNORECASE)
_BAD = re.compile(
    r"(bad|uncertain|questionable|doubtful|suspect|invalid|stale|substituted|schlecht|unsicher).*"
    r"|(\w+[ _])?(err(or)?|fault|fail(ed|ure)?|time ?out)|not[ _]?(ok|good|valid|connected)|nok|offline|no data",
    re.IGNORECASE,
)
_NAME = re.compile(
    r"(?P<before>.*?)[\W_]*(?:opc|data|is)?[\W_]*"
    r"(?:(?P<quality>quality|qualität|qual|(?<![a-z])q[cf]|(?<=[._ ])q)|(?P<valid>(?<!in)valid|(?<![a-z])(?:ok|good))"
    r"|(?P<invalid>invalid|bad|questionable)|status)(?:[ _]?(?:code|flag))?(?:\.\d+)?(?:[ _:]+(?P<after>.+))?",
    re.IGNORECASE,
)
_OPC_DA_GOOD = range(192, 220)
_OPC_DA_USUAL = 192
_OPC_UA_UNCERTAIN = 0x40000000  # and every code above it is uncertain or bad
_OPC_UA_CODE = re.compile(r"0x[0-9a-f]{1,8}", re.IGNORECASE)
_MAX_CODES = 20  # A column with more values is a measurement.
_MAX_PLAIN_CODES = 3  # of a convention that is not known

_MAX_LISTED = 8  # runs of rows in a note
_SILENCE = 1.9  # shortest steps: a longer one has passed over a sample
_SHORTEST = 0.1  # the quantile of the steps of time that counts as the shortest
_MIN_READINGS = 10
_MIN_SILENCES = 5  # unless they are the rests at either end
_AT_REST = 2  # steps at either end
_ALIKE = 1.5  # the ratio of two changes of about one size
_MIN_AT_DEADBAND = 5  # changes
_MAX_TURNS = 0.1  # of the readings of a signal with no noise
_MAX_REPEATS = 0.005  # of the readings
_MAX_DEADBANDS = 10  # in the usual change that ends a silence


def _bad_codes(counts: pd.Series, name: re.Match[str], names_signal: bool) -> list[float] | None:
    """Those numbers that flag a reading, from how often each occurs. None if they are not codes of quality."""
    codes = counts.index.to_numpy(float)
    if not np.isfinite(codes).all() or (codes % 1).any():
        return None
    if _OPC_DA_USUAL in codes and codes.max() <= _OPC_DA_GOOD[-1]:
        return [code for code in codes if code < _OPC_DA_GOOD[0]]
    if np.abs(codes).max() >= _OPC_UA_UNCERTAIN:
        return [code for code in codes if abs(code) >= _OPC_UA_UNCERTAIN]
    if set(codes) <= {0, 1} and (name["valid"] or name["invalid"]):
        return [0 if name["valid"] else 1]
    if (name["quality"] or names_signal) and len(codes) <= _MAX_PLAIN_CODES:
        return [code for code in codes if code != counts.idxmax()]
    return None


def flags_of(cells: pd.Series, *, names_signal: bool = False) -> Mask | None:
    """The rows that a column flags, or None if it is no quality column.

    Words such as Good and Bad count under any name. Numbers count under a name such as "Quality": as OPC DA or
    OPC UA codes, or else with the commonest as good.
    """
    name = _NAME.fullmatch(split_unit(str(cells.name))[0])
    is_text = cells.dtype.kind == "O"
    if not (is_text or (name and cells.dtype.kind in "biuf")):
        return None
    if not is_text:
        cells = cells.astype(float)
    counts = cells.value_counts()
    if not 0 < len(counts) <= _MAX_CODES:
        return None
    if name and is_text and all(_OPC_UA_CODE.fullmatch(str(word)) for word in counts.index):
        return flags_of(cells.map({word: int(word, 16) for word in counts.index}), names_signal=names_signal)
    if name and not is_text:
        codes = _bad_codes(counts, name, names_signal)
        return None if codes is None else cells.isin(codes).to_numpy()
    good = [word for word in counts.index if _GOOD.fullmatch(str(word))]
    bad = [word for word in counts.index if _BAD.fullmatch(str(word))]
    if name and name["quality"] and good:
        bad = [word for word in counts.index if word not in good]
    elif not (name or good or (bad and cells.hasnans)) or not (good or bad):
        return None
    return cells.isin(bad).to_numpy()


def _bare(name: str) -> str:
    """A name without its unit, or an ending such as ".Value"."""
    return re.sub(r"[\W_]+(value|val|pv)$", "", split_unit(name)[0].casefold())


def _named_signals(name: str, signals: list[str]) -> list[str]:
    """The signals that a name such as "TT1.Quality" belongs to."""
    match = _NAME.fullmatch(split_unit(name)[0])
    owner = match and (match["before"] or match["after"] or split_unit(name)[1])
    if not owner:
        return []
    exact = [signal for signal in signals if split_unit(signal)[0].casefold() == owner.casefold()]
    return exact or [signal for signal in signals if signal != name and _bare(signal) == _bare(owner)]


def flagged_rows(log: pd.DataFrame, taken: Collection[str], time: Collection[str]) -> dict[str, dict[str, Mask]]:
    """For each quality column, the signals that it speaks of and the rows that it flags in them.

    It speaks of the signal that it is named after. If there is none, one such column speaks of the whole row, and each
    of several of the signal beside it. The `taken` columns are signals, whatever their names.
    """
    names = [name for name in log.columns if name not in time]
    numeric = [name for name in names if log[name].dtype.kind in "biuf"]
    owners = {name: _named_signals(name, numeric) for name in names if name not in taken}
    found = {name: flags_of(log[name], names_signal=bool(own)) for name, own in owners.items()}
    flags = {name: rows for name, rows in found.items() if rows is not None}
    signals = [name for name in numeric if name not in flags]
    unnamed = [name for name in flags if not owners[name]]
    for name in unnamed:
        if len(unnamed) == 1:
            owners[name] = signals
        elif names.index(unnamed[0]) < names.index(signals[0]):
            owners[name] = [signal for signal in names[names.index(name) :] if signal in signals][:1]
        else:
            owners[name] = [signal for signal in names[: names.index(name)] if signal in signals][-1:]
    return {name: dict.fromkeys(owners[name], rows) for name, rows in flags.items()}


class TagRecord(TypedDict):
    """How a tag of a log in long form was logged, which its held column no longer shows."""

    period: float  # in seconds, or in the unit of a time that is a plain number; 0 if it was logged on change
    repeats: bool  # whether it was logged again with the same value
    missing: str  # the lines with no reading, for a note


def listed_rows(series: pd.Series, rows: Mask, noun: str = "data row") -> str:
    """Some rows of a log for a note, as in "data rows 7, 62-70"."""
    runs = np.flatnonzero(np.diff(rows, prepend=False, append=False)).reshape(-1, 2)
    spans = [sorted({data_row(series, start), data_row(series, end - 1)}) for start, end in runs[:_MAX_LISTED]]
    listed = ", ".join("-".join(map(str, span)) for span in spans)
    return f"{noun}{'s' if rows.sum() > 1 else ''} {listed}{', ...' if len(runs) > _MAX_LISTED else ''}"


class Readings:
    """The numbers of a log's columns, with NaN where one is missing, not finite or flagged by a quality column."""

    def __init__(self, log: pd.DataFrame, signals: Sequence[str], time: Collection[str]) -> None:
        self._log = log
        self.tags: dict[str, TagRecord] = log.attrs.get("tags", {})
        self._flags = flagged_rows(log, signals, time)
        self._not_others = {*signals, *time, *self._flags}

    def others(self) -> list[str]:
        """The columns of numbers that are not the signals, the time or a quality."""
        log = self._log
        return [name for name in log.columns if name not in self._not_others and log[name].dtype.kind in "biuf"]

    def flagged(self, name: str) -> Mask:
        """The rows in which a quality column flags this one."""
        rows = np.zeros(len(self._log), bool)
        for flags in self._flags.values():
            rows |= flags.get(name, False)
        return rows

    def values(self, name: str) -> Array:
        """A column's readings."""
        values = numbers_of(self._log[name])
        is_bad = np.isinf(values) | self.flagged(name)
        return np.where(is_bad, np.nan, values) if is_bad.any() else values

    def required(self, name: str, least: int) -> Array:
        """Likewise, of a column that needs some."""
        values = self.values(name)
        if (count := np.isfinite(values).sum()) < least:
            raise FuzzyctlError(
                f"the column {name!r} has {count} reading(s); its other rows are {self._causes(name)}. Name another "
                "column, or record again."
            )
        return values

    def _causes(self, name: str) -> str:
        flagging = [repr(by) for by, flags in self._flags.items() if np.any(flags.get(name, False))]
        causes = [f"flagged by {' and '.join(flagging)}"] if flagging else []
        if not np.isfinite(numbers_of(self._log[name])[~self.flagged(name)]).all():
            causes.append("without a value")
        return " or ".join(causes)

    def note(self, name: str, rows: Mask, treatment: str) -> list[str]:
        """What is done about the `rows` in which a column has no reading, if there are any."""
        if tag := self.tags.get(name):  # The rows of its table are not those of the file.
            return [f"{name!r} is missing or flagged in {tag['missing']}. {treatment}"] if tag["missing"] else []
        if not rows.any():
            return []
        where = listed_rows(self._log[name], rows)
        return [f"{name!r} is missing in {rows.sum()} row(s) that are {self._causes(name)}: {where}. {treatment}"]


def forward_filled(values: Array) -> Array:
    """Each missing value as the one before it."""
    return pd.Series(values).ffill().to_numpy() if np.isnan(values).any() else values


def is_logged_on_change(t: Array, values: Array, is_event: Mask | None = None) -> bool:
    """Whether readings were written only when they had moved by a deadband, as a historian reports by exception.

    Such a signal falls silent, and hardly repeats itself: only after a silence, or in a row that `is_event` of another.
    """
    intervals = np.diff(t)
    if len(t) < _MIN_READINGS or intervals.max() <= _SILENCE * intervals.min():
        return False
    is_silence = intervals > _SILENCE * np.quantile(intervals, _SHORTEST)
    moves = np.diff(values)
    changes = np.abs(moves)
    is_repeat = (changes == 0) & ~is_silence
    if is_event is not None:
        is_repeat &= ~is_event[1:]
    if not is_silence.any() or is_repeat.mean() > _MAX_REPEATS or not changes.any():
        return False
    if is_silence.sum() < _MIN_SILENCES and is_silence[_AT_REST:-_AT_REST].any():  # Those are gaps.
        return False
    following = np.maximum(np.append(changes[1:], 0), np.median(changes[changes > 0]))
    if np.median((changes / following)[is_silence]) > _ALIKE:  # It moved on while it was silent.
        return False
    deadband = changes[changes > 0].min()
    has_deadband = np.sum((changes > 0) & (changes <= _ALIKE * deadband)) >= _MIN_AT_DEADBAND
    if has_deadband and np.median(changes[is_silence]) <= _MAX_DEADBANDS * deadband:
        return True
    has_no_noise = np.mean(moves[1:] * moves[:-1] < 0) < _MAX_TURNS
    return bool(has_no_noise and np.all((changes <= _ALIKE * np.append(changes[1:], np.inf))[is_silence]))
