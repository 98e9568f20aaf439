"""The readings of a log's signals: which are missing, and which stand until the next."""

from collections.abc import Collection, Sequence
from typing import TypedDict

import numpy as np
import pandas as pd

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.logs._quality import Mask, flagged_rows
from fuzzyctl.formats.logs._read import data_row, numbers_of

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
