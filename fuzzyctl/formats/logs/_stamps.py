"""Time stamps that do not simply rise: repeated, coarser than the samples, or set back by the clock."""

import numpy as np
import pandas as pd

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.logs._clocks import HOUR
from fuzzyctl.formats.logs._read import data_row

_SUMMER_TIME_STARTS = (0, 1, 2, 3)  # the hours of the day that some country skips
_MIN_STAMPS = 3
_COARSE_SHARE = 0.1  # of the steps: if so many stand still while the outputs move, the stamps are coarse
_MOSTLY_REPEATED = 0.6  # of the steps: more than if each row were written twice
_MAX_LAG = 1.5  # samples between a stamp's first row and an even clock
_SKIPPED_STAMP = 1.9  # usual steps between stamps


def where(time: pd.Series, before: int, after: int) -> str:
    """The step from one row to a later one, for a message."""
    return f"at data row {data_row(time, after)}, from {time.iloc[before]} to {time.iloc[after]}"


def check_order(t: Array, time: pd.Series) -> None:
    """Refuse time that runs backwards, or that hardly ever advances."""
    steps = np.diff(t)
    if (steps < 0).any():
        step = int(np.argmax(steps < 0))
        raise FuzzyctlError(
            f"time ({time.name!r}) runs backwards {where(time, step, step + 1)}. Sort or split the log, or delete "
            "that column and give --dt."
        )
    if (stamps := np.count_nonzero(steps) + 1) < _MIN_STAMPS:
        raise FuzzyctlError(
            f"time ({time.name!r}) stands still: it has {stamps} different value(s) in {len(t)} rows. Choose another "
            "column with --time, or delete that one and give --dt."
        )


def check_clock_change(clock: Array, usual: float, time: pd.Series) -> None:
    """Refuse a step that skips one whole hour of the night: summer time and a gap look the same."""
    an_hour_too_long = np.abs(np.diff(clock) - usual - HOUR) <= min(usual, HOUR) / 2
    for step in np.flatnonzero(an_hour_too_long).tolist():
        whole_hours = range(int(clock[step] // HOUR) + 1, int(clock[step + 1] // HOUR))
        if any(hour % 24 in _SUMMER_TIME_STARTS for hour in whole_hours):
            raise FuzzyctlError(
                f"time ({time.name!r}) skips an hour {where(time, step, step + 1)}. If the clock changed to summer "
                "time, log UTC or an offset like +01:00, or delete that column and give --dt. If it is a gap, split "
                "the log."
            )


def are_coarse(t: Array, outputs: list[Array]) -> bool:
    """Whether rows that share a stamp are successive samples, and not one instant that is written again."""
    is_repeat = np.diff(t) == 0
    is_new = np.any([np.abs(np.diff(values)) > 0 for values in outputs], axis=0)
    if is_repeat.mean() > _MOSTLY_REPEATED:
        return bool((is_repeat & is_new).any())
    return bool(is_repeat.mean() > _COARSE_SHARE and (is_repeat & is_new).mean() > is_new.mean() * is_repeat.mean() / 2)


def spread(t: Array) -> Array:
    """The times of rows with coarse stamps: those of one even clock if that fits, or else even within each stamp."""
    stamps, firsts, counts = np.unique(t, return_index=True, return_counts=True)
    rows = np.arange(len(t))
    period = np.polyfit(firsts[1:], stamps[1:], 1)[0]  # The log may begin in the middle of its first stamp.
    lags = stamps[1:] - period * firsts[1:]
    if np.ptp(lags) <= _MAX_LAG * period:
        return period * rows
    intervals = np.diff(stamps)
    resolution = np.median(intervals)
    period = np.median(intervals / counts[:-1])
    is_whole = np.append(intervals < _SKIPPED_STAMP * resolution, False)
    periods = np.append(intervals, np.inf) / counts
    periods = np.where(is_whole, periods, np.minimum(periods, period))
    periods[0] = min(periods[0], period)
    if is_whole[0]:
        stamps[0] = stamps[1] - counts[0] * periods[0]
    return np.repeat(stamps, counts) + (rows - np.repeat(firsts, counts)) * np.repeat(periods, counts) - stamps[0]
