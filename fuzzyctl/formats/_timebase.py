"""The time axis of a log, and its signals on an even grid."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuzzyctl._checks import choice, positive
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats._log import column, find_column

UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
_SPELLINGS = {
    "ns": "nanosec.*", "us": "[µμ]s(ec)?|usec|micros(ec.*)?", "ms": "msec|millis(ec.*)?", "s": "sec.*|sek.*",
    "min": "minut.*|mins", "h": "hrs?|hours?",
}  # fmt: skip
_TIME = re.compile(
    r"(t|tps|temps|tiempo|tempo|zeit|время|tout|x.?axis|elapsed.*|date.*|.*time|time.*|millis|micros|ms|sec(ond)?s?)"
    r"([_/ ]\w{1,3})?"
)
_MAX_GAP = 50  # usual steps


@dataclass(frozen=True, eq=False)
class Sampled:
    """Signals on an even grid, by column name, and a note on each thing that was assumed or changed."""

    dt: float
    signals: dict[str, Array]
    notes: list[str]


def _time_column(log: Any, taken: Sequence[str]) -> str | None:
    names = [name for name in log.columns if name not in taken]
    found = [n for n in names if _TIME.fullmatch(re.split(r"[\[(]", n.lower())[0].strip()) or log[n].dtype.kind == "M"]
    if len(found) > 1:
        raise FuzzyctlError(f"time could be any of {', '.join(found)}; choose with --time.")
    return found[0] if found else None


def _seconds(log: Any, name: str, unit: str | None, notes: list[str]) -> Array:
    if log[name].dtype.kind == "M":
        return column(log.assign(**{name: (log[name] - log[name].iloc[0]).dt.total_seconds()}), name)
    values, stated = column(log, name), (log.attrs["units"].get(name) or name).lower()
    unit = unit or next((key for key, more in _SPELLINGS.items() if re.fullmatch(f"{key}|{more}", stated)), None)
    if unit is None:
        steps = np.diff(values)
        # Whole numbers in large or uneven steps are typical of a millisecond counter.
        if name in log.attrs["units"] or (
            not (values % 1).any() and (np.median(steps) >= 5 or np.ptp(steps)) and steps.min() > 0
        ):
            raise FuzzyctlError(
                f"the time column {name!r} steps by about {np.median(steps):g}, in a unit that is not stated or not "
                f"known. Give it with --time-unit ({', '.join(UNITS)})."
            )
        notes.append(f"The time column {name!r} states no unit, and is taken as seconds; --time-unit changes that.")
    return (values - values[0]) * UNITS[choice("time unit", unit or "s", UNITS)]


def resample(
    log: Any, held: Sequence[str], smooth: Sequence[str], *, time: str | None = None, unit: str | None = None,
    dt: float | None = None,
) -> Sampled:  # fmt: skip
    """Columns of a log on an even grid: `held` ones as the mean of a zero-order hold, `smooth` ones interpolated.

    `dt` is the grid's spacing in seconds: by default the log's median step, and needed if it has no time column.
    """
    signals = {find_column(log, name): column(log, name) for name in (*held, *smooth)}
    if len(signals) < len(held) + len(smooth):
        raise FuzzyctlError("one column is named for two signals; name a different one for each.")
    if len(log) < 3:
        raise FuzzyctlError(f"the log has too few rows ({len(log)}); record for longer.")
    name = _time_column(log, list(signals)) if time is None else find_column(log, time)
    if name is None:
        note = "The log has no time column, so time is counted in samples; --dt gives the sample time in seconds."
        return Sampled(1.0 if dt is None else positive("dt", dt), signals, [note] if dt is None else [])
    notes: list[str] = []
    t = _seconds(log, name, unit, notes)
    steps = np.diff(t)
    if (steps <= 0).any():
        row = int(np.argmax(steps <= 0))
        fault = "runs backwards" if steps[row] < 0 else "stands still"
        raise FuzzyctlError(
            f"time ({name!r}) {fault} at data row {row + 2}, from {log[name].iloc[row]} to {log[name].iloc[row + 1]}. "
            "Sort or split the log, or delete that column and give --dt."
        )
    usual = float(np.median(steps))
    if steps.max() > _MAX_GAP * usual:
        row = int(steps.argmax()) + 2
        raise FuzzyctlError(
            f"time jumps by {steps.max():g} s at data row {row}, against {usual:g} s usually; split the log."
        )
    period = float(f"{usual:.6g}") if dt is None else positive("dt", dt)
    if np.abs(steps - period).max() <= 0.03 * period:
        return Sampled(period, signals, notes)
    if not usual / 10 <= period <= t[-1] / 3:
        raise FuzzyctlError(f"dt = {period:g} s does not suit a log of {t[-1]:g} s in steps of {usual:g} s.")
    edges = np.arange(int(t[-1] / period) + 2) * period
    for i, (key, values) in enumerate(signals.items()):
        area = np.append(0.0, np.cumsum((values - values[0]) * np.append(steps, period)))
        means = values[0] + np.diff(np.interp(edges, np.append(t, t[-1] + period), area)) / period
        signals[key] = np.clip(means, values.min(), values.max()) if i < len(held) else np.interp(edges[:-1], t, values)
    notes.append(
        f"Time steps run from {steps.min():.4g} to {steps.max():.4g} s, so the log was resampled at {period:.4g} s."
    )
    return Sampled(period, signals, notes)
