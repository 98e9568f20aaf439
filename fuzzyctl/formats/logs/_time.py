"""Which column of a log is the time, and what it says in seconds, also if its stamps repeat or are coarse."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fuzzyctl._checks import choice
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.logs import _names
from fuzzyctl.formats.logs._clocks import DAY, EXCEL_DAYS, HOUR, SHORT_CLOCK, read_short_clocks
from fuzzyctl.formats.logs._names import finite_numbers, where

_CLOCK_FORMS = ("hh:mm", "mm:ss")
_MAX_EPOCH_SECONDS = 1e10  # in the year 2286; a larger count since 1970 is of something smaller
_COUNTER_STEP = 5
_FEW_GAPS = 0.02  # of the steps: more uneven ones are a counter's jitter

_SUMMER_TIME_STARTS = (0, 1, 2, 3)  # the hours of the day that some country skips
_MIN_STAMPS = 3
_COARSE_SHARE = 0.1  # of the steps: if so many stand still while the outputs move, the stamps are coarse
_MOSTLY_REPEATED = 0.6  # of the steps: more than if each row were written twice
_MAX_LAG = 1.5  # samples between a stamp's first row and an even clock
_SKIPPED_STAMP = 1.9  # usual steps between stamps


@dataclass(frozen=True, eq=False)
class Time:
    """Seconds since the first row. `clock_start` is that row's time of day, if read from a clock with no zone."""

    stamps: pd.Series  # as the log has them
    seconds: Array
    clock_start: float | None = None
    note: str | None = None


def find_time_column(log: pd.DataFrame, taken: Sequence[str]) -> str | None:
    """The one column, apart from the `taken` ones, whose name or dates show that it is the time."""
    free = [name for name in log.columns if name not in taken and log[name].notna().any()]
    found = [name for name in free if _is_time(log, name)]
    if len(found) > 1 and _names.RECEIVED in found:
        found.remove(_names.RECEIVED)
    if not found:
        found = [name for name in free if _names.may_name_time(str(name)) and _rises(log[name])]
    if any(not log[name].equals(log[found[0]]) for name in found):
        raise FuzzyctlError(f"time could be any of {', '.join(found)}; choose with --time.")
    return found[0] if found else None


def _rises(series: pd.Series) -> bool:
    return series.dtype.kind in "iuf" and bool((np.diff(series.dropna().to_numpy(float)) > 0).all())


def _is_time(log: pd.DataFrame, name: str) -> bool:
    if log[name].dtype.kind == "M" or (name == _names.RECEIVED and name in log.attrs.get("local_times", ())):
        return True
    is_temperature = log.attrs.get("units", {}).get(name, "").startswith(("°", "deg"))
    return _names.names_time(str(name)) and not is_temperature


def time_by_count(log: pd.DataFrame, dt: float | None) -> Time:
    """The time of a log with no column for it, in which each row is one step."""
    notes = []
    if dt is None:
        notes.append(
            "The log has no time column, so time is counted in samples; --dt gives the sample time in seconds."
        )
    if log.attrs.get("skipped"):
        notes.append("With no time column, the rows after each skipped line have moved one step earlier.")
    seconds = np.arange(len(log)) * (dt or 1.0)
    return Time(pd.Series(seconds, index=log.index, copy=False), seconds, note=" ".join(notes))


def read_time(log: pd.DataFrame, name: str, unit: str | None) -> Time:
    """A column as seconds. `unit` overrides what the column states."""
    series = log[name]
    if unit is not None:
        choice("time unit", unit, [*_names.SECONDS_IN, *_CLOCK_FORMS])
    is_local = name in log.attrs.get("local_times", ())
    if series.dtype.kind == "M":
        first = series.loc[series.first_valid_index()] if series.notna().any() else pd.Timestamp(0)
        seconds = finite_numbers((series - first).dt.total_seconds())
        return Time(series, seconds, (first - first.normalize()).total_seconds() if is_local else None)
    if SHORT_CLOCK.fullmatch(str(series.iloc[0])):
        return _short_clock(series, unit)
    if unit in _CLOCK_FORMS:
        raise FuzzyctlError(f"--time-unit {unit} is for times like 11:50, which the column {name!r} does not hold.")
    values = finite_numbers(series)
    if is_local:
        if unit not in (None, "s"):
            raise FuzzyctlError(f"the time column {name!r} holds clock times, not {unit}; leave out --time-unit.")
        return Time(series, values - values[0], values[0])
    stated = log.attrs.get("units", {}).get(name) or _names.split_unit(name)[1] or _names.stated_time_unit(name)
    return _counted(series, values, unit or _names.time_unit(stated), stated)


def _short_clock(series: pd.Series, form: str | None) -> Time:
    if form not in _CLOCK_FORMS:
        raise FuzzyctlError(
            f"the time column {series.name!r} is ambiguous: {series.iloc[0]!r} could be hours and minutes, or minutes "
            "and seconds. Say which, with --time-unit hh:mm or --time-unit mm:ss."
        )
    has_hours = form == "hh:mm"
    seconds = finite_numbers(read_short_clocks(series, has_hours=has_hours).rename(series.name))
    return Time(series, seconds - seconds[0], seconds[0] if has_hours else None)


def _counted(series: pd.Series, values: Array, unit: str | None, stated: str) -> Time:
    """Plain numbers in a `unit`, or in none that is known: then `stated` is what stands in its place, if anything."""
    name = str(series.name)
    elapsed = values - values[0]
    if _are_excel_days(values) and (unit == "d" or (unit is None and not stated and _names.names_date(name))):
        note = f"The time column {name!r} is read as Excel's count of days."
        seconds = np.round(elapsed * DAY, 3)  # Excel keeps milliseconds.
        return Time(series, seconds, values[0] % 1 * DAY, note)
    if unit is not None:
        return Time(series, elapsed * _names.SECONDS_IN[unit])
    if stated or _names.names_date(name) or _unlike_seconds(values):
        raise FuzzyctlError(
            f"the time column {name!r} steps by about {np.median(np.diff(values)):g}, in a unit that is not stated or "
            f"not known. Give it with --time-unit ({', '.join(_names.SECONDS_IN)})."
        )
    note = f"The time column {name!r} states no unit, and is taken as seconds; --time-unit changes that."
    return Time(series, elapsed, note=note)


def _are_excel_days(values: Array) -> bool:
    return bool(EXCEL_DAYS[0] <= values.min() and values.max() <= EXCEL_DAYS[1])


def _unlike_seconds(values: Array) -> bool:
    """Whether numbers with no unit look like a millisecond counter, or like a spreadsheet's days."""
    steps = np.diff(values)
    if steps.min() < 0 or not steps.any():
        return False  # No unit would mend that, and it is reported as such.
    steps = steps[steps > 0]
    usual = float(np.median(steps))
    if not (values % 1).any():
        return bool(usual >= _COUNTER_STEP or np.mean(steps != usual) > _FEW_GAPS or values[0] > _MAX_EPOCH_SECONDS)
    is_round = abs(float(f"{usual:.2g}") / usual - 1) < 1e-3
    in_seconds = usual * DAY
    is_round_as_days = abs(round(in_seconds) / in_seconds - 1) < 1e-3
    is_time_of_day = values[0] > 0 and values[-1] < 1 and is_round_as_days and not is_round
    return bool(_are_excel_days(values) or is_time_of_day or values[0] > _MAX_EPOCH_SECONDS)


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
