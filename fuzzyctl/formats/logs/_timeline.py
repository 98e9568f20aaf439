"""The signals of a log along its own time, and the recordings into which its gaps split it."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.logs._names import Mask, where
from fuzzyctl.formats.logs._readings import Readings, TagRecord, forward_filled, is_logged_on_change, listed_rows
from fuzzyctl.formats.logs._time import Time, are_coarse, check_clock_change, check_order, spread

MIN_ROWS = 3
_SHORT_GAP = 10  # usual steps: a gap up to this never splits the log
_MAX_BRIDGED = 50  # usual steps: one up to this is bridged if a split will not do
_MIN_RECORDING = 40  # samples, as identification needs
_FAST = 0.1  # the quantile of the intervals of a signal logged on change that gives its sample time
_MAX_FINER = 4  # That is at most so many times shorter than their median.
_MAX_GROWTH = 20  # Its grid has up to so many samples for each row,
_SMALL_GRID = 20_000  # or else so many in all.
_JUMP = 3.0  # of the changes around it: a signal that comes back so far from its last value was not being logged
_NOISE = 0.05  # of an input's range
_NEARLY = 0.9  # of a period
_MAX_LISTED = 5  # gaps in a note


class Timeline:
    """`held` signals stand between rows; `smooth` ones are NaN where they were not measured. `t` rises strictly.

    `before` has the values that the first held signals had before the log. `usual` is the usual step in seconds.
    `is_known` is false in the rows in which a held signal was lost.
    """

    def __init__(
        self, log: pd.DataFrame, held: Sequence[str], smooth: Sequence[str], time: Time, before: Sequence[float]
    ) -> None:
        self.notes = [time.note] if time.note else []
        self._time = time
        self._readings = Readings(log, [*held, *smooth], [str(time.stamps.name)])
        inputs = {name: self._readings.required(name, 1) for name in held}
        outputs = {name: self._readings.required(name, MIN_ROWS) for name in smooth}
        self._is_spread = False
        self._kept = self._distinct_rows(list(outputs.values()))
        self.is_known = np.ones(len(self.t), bool)
        earlier = dict(zip(held, before, strict=False))
        self.held = {name: self._hold(name, values, earlier.get(name)) for name, values in inputs.items()}
        self.smooth = {name: self._at_stamps(values) for name, values in outputs.items()}
        self.on_change = [name for name in smooth if self._is_on_change(name)]
        for name, values in outputs.items():
            self._find_missing(name, values)
        self.usual = min(map(self._usual_step, smooth), default=0.0) or float(np.median(np.diff(self.t)))

    def _distinct_rows(self, outputs: list[Array]) -> Mask | None:
        """Sets `t`. Gives the rows that count, if not all do: the last of those with the same stamp."""
        self.t = self._time.seconds
        self.stamps = self._time.stamps
        check_order(self.t, self.stamps)
        is_last = np.diff(self.t, append=np.inf) > 0
        if is_last.all():
            return None
        if outputs and are_coarse(self.t, outputs):
            self.t = spread(self.t)
            self._is_spread = True
            self.notes.append("The time stamps are coarser than the samples, so rows that share one are spread evenly.")
            return None
        rows = listed_rows(self.stamps, ~is_last)
        self.notes.append(f"The time stamp of {rows} comes again in the next row, whose values count.")
        self.t = self.t[is_last]
        self.stamps = self.stamps[is_last]
        return is_last

    def _at_stamps(self, values: Array) -> Array:
        """A column's last reading at each of the times `t`."""
        return values if self._kept is None else pd.Series(values).groupby(self._time.seconds).last().to_numpy()

    def _hold(self, name: str, readings: Array, earlier: float | None) -> Array:
        """An input with no holes after its first value. It is not known in those that were not left for no change."""
        values = self._at_stamps(readings)
        is_missing = np.isnan(readings)
        if not is_missing.any():
            return values
        is_flagged = self._readings.flagged(name)
        is_sparse = name not in self._readings.tags and self._is_sparse(values)
        if is_sparse and (is_missing & ~is_flagged).any():
            self.notes.append(f"{name!r} is not logged in every row, and is held between its values.")
        is_lost = is_flagged if is_sparse else is_missing
        self.notes += self._readings.note(name, is_lost, "It is held at the value before.")
        self.is_known &= ~(is_lost if self._kept is None else is_lost[self._kept])
        values = forward_filled(values)
        return values if earlier is None else np.nan_to_num(values, nan=earlier)

    def _is_sparse(self, values: Array) -> bool:
        """Whether an input's blanks are there by design: it is logged on change, or at a slower rate."""
        is_read = ~np.isnan(values)
        is_mostly_alone = 2 * np.sum(is_read[1:] & is_read[:-1]) < is_read.sum()
        never_repeats = 2 * is_read.sum() < len(values) and np.diff(values[is_read]).all()
        return bool(is_mostly_alone or never_repeats or is_logged_on_change(self.t[is_read], values[is_read]))

    def _is_on_change(self, name: str) -> bool:
        if tag := self._readings.tags.get(name):
            return not tag["period"]
        is_measured = ~np.isnan(self.smooth[name])
        is_event = np.zeros(is_measured.sum(), bool)
        for values in self.held.values():
            is_event[1:] |= np.diff(values[is_measured]) != 0
        return is_logged_on_change(self.t[is_measured], self.smooth[name][is_measured], is_event)

    def _find_missing(self, name: str, readings: Array) -> None:
        """Leave NaN in an output just where it was not measured, and name those rows."""
        tag = self._readings.tags.get(name)
        if name in self.on_change:
            self.notes.append(f"{name!r} is logged on change, and is held between its values.")
        if name in self.on_change and not tag:
            readings = forward_filled(np.where(self._readings.flagged(name), np.inf, readings))
            readings = np.where(np.isinf(readings), np.nan, readings)
            self.smooth[name] = self._at_stamps(readings)
        elif tag and tag["period"]:
            self.smooth[name] = self._unheld(name, tag)
            self._note_outages(name, tag)
        self.notes += self._readings.note(name, np.isnan(readings), "It is interpolated there.")

    def _note_outages(self, name: str, tag: TagRecord) -> None:
        """Name the longest time for which a periodic tag was silent while others went on."""
        rows = np.flatnonzero(~np.isnan(self.smooth[name]))
        silences = np.diff(self.t[rows]) * (np.diff(rows) > 1)
        if count := np.sum(silences > _SHORT_GAP * self._tag_period(tag)):
            longest = where(self.stamps, *rows[silences.argmax() :][:2])
            self.notes.append(f"{name!r} is missing in {count} gap(s) of its own, the longest {longest}.")

    def _unheld(self, name: str, tag: TagRecord) -> Array:
        """A periodic tag's own readings, and its values between equal ones. Elsewhere its column only holds it."""
        values = self.smooth[name]
        is_change = self._changes(name)
        if not tag["repeats"]:
            return np.where(is_change, values, np.nan)
        period = 0.0 if self._is_spread else self._tag_period(tag)
        change_times = np.append(self.t[is_change], np.inf)
        until_change = change_times[np.cumsum(is_change)] - self.t
        return np.where(is_change | (until_change > _NEARLY * period), values, np.nan)

    def _tag_period(self, tag: TagRecord) -> float:
        """In seconds."""
        stamps = self._time.stamps
        seconds = self._time.seconds
        return tag["period"] * (1 if stamps.dtype.kind == "M" else seconds[-1] / (stamps.iloc[-1] - stamps.iloc[0]))

    def _changes(self, name: str) -> Mask:
        """The rows in which a signal that is logged on change takes a new value."""
        values = self.smooth[name]
        return (np.diff(values, prepend=np.nan) != 0) & ~np.isnan(values)

    def _usual_step(self, name: str) -> float:
        tag = self._readings.tags.get(name)
        if tag and tag["period"] and not self._is_spread:
            return self._tag_period(tag)
        if name not in self.on_change:
            times = self.t[~np.isnan(self.smooth[name])]
            return float(np.median(np.diff(times))) if len(times) > 1 else 0.0
        intervals = np.diff(self.t[self._changes(name)])
        if not intervals.size:
            return 0.0
        finest = max(np.median(intervals) / _MAX_FINER, intervals.sum() / max(_MAX_GROWTH * len(self.t), _SMALL_GRID))
        return max(float(np.quantile(intervals, _FAST, method="lower")), float(finest))

    def other_signals(self) -> dict[str, Array]:
        """The log's other columns of numbers, held like inputs, and from the start at their first value."""
        found = {name: self._at_stamps(self._readings.values(name)) for name in self._readings.others()}
        return {name: pd.Series(v).ffill().bfill().to_numpy() for name, v in found.items() if not np.isnan(v).all()}

    def _usable_rows(self, step: float) -> Array:
        """Those in which the inputs are known, without a long stretch before or after all readings of the outputs."""
        standing = [*self.held.values(), *(self.smooth[name] for name in self.on_change)]
        start = max((int(np.isnan(values).argmin()) for values in standing), default=0)
        stop = len(self.t)
        if self.smooth:
            is_unread = np.all([np.isnan(values) for values in self.smooth.values()], axis=0)
            first = int(is_unread.argmin())
            last = stop - 1 - int(is_unread[::-1].argmin())
            if self.t[first] - self.t[start] > _SHORT_GAP * step and not self._moves(slice(start, first + 1)):
                start = first
            if self.t[-1] - self.t[last] > _SHORT_GAP * step:
                stop = last + 1
        rows = start + np.flatnonzero(self.is_known[start:stop])
        if len(rows) < MIN_ROWS:
            raise FuzzyctlError("there are too few rows in which every signal has a value; record them together.")
        if rows[0] > 0 or rows[-1] < len(self.t) - 1:
            span = f"from {self.stamps.iloc[rows[0]]} to {self.stamps.iloc[rows[-1]]}"
            self.notes.append(f"The log is used {span}, as a signal has no value outside that time.")
        return rows

    def _is_silence(self, before: Array, after: Array) -> Mask:
        """For long steps between rows, whether the outputs are logged on change and go on from where they stood."""
        is_silence = np.full(len(before), bool(self.smooth) and len(self.on_change) == len(self.smooth))
        for name in self.on_change:
            values = forward_filled(self.smooth[name])
            rows = np.flatnonzero(self._changes(name))
            sizes = np.abs(np.diff(values[rows]))
            if sizes.size:
                large = np.quantile(sizes, 1 - _FAST)
                padded = np.pad(np.maximum(sizes, large), 2, constant_values=large)
                ending = np.searchsorted(rows, after)
                around = np.maximum(padded[ending], padded[ending + 2])
                is_silence &= np.abs(values[after] - values[before]) <= _JUMP * around
        return is_silence

    def recordings(self, period: float, *, may_split: bool) -> list[slice]:
        """The rows of each stretch without a long gap. Notes name the gaps, and the rows that are left out."""
        step = max(self.usual, period, float(np.median(np.diff(self.t))) if self.on_change else 0.0)
        rows = self._usable_rows(step)
        long = np.flatnonzero(np.diff(self.t[rows]) > _SHORT_GAP * step)
        long = long[~self._is_silence(rows[long], rows[long + 1])]
        ends = rows[[*long, -1]].tolist()
        starts = rows[[0, *(long + 1)]].tolist()
        pieces = self._joined(starts, ends, step, may_split)
        if self._time.clock_start is not None and not self.on_change:
            for piece in pieces if may_split else [slice(None)]:  # A split is right whether or not the clock changed.
                check_clock_change(self._time.clock_start + self.t[piece], self.usual, self.stamps.iloc[piece])
        return self._long_enough(pieces, period, may_split) if len(pieces) > 1 else pieces

    def _joined(self, starts: list[int], ends: list[int], step: float, may_split: bool) -> list[slice]:
        """The stretches between gaps; but as one, with its samples missing, across a gap that can be bridged."""
        pieces = [slice(starts[0], ends[0] + 1)]
        for start, end in zip(starts[1:], ends[1:], strict=True):
            earlier = pieces[-1]
            later = slice(start, end + 1)
            n_steps = (self.t[start] - self.t[earlier.stop - 1]) / step
            if self._needs_bridge(earlier, later, n_steps, step) if may_split else n_steps <= _MAX_BRIDGED:
                pieces[-1] = slice(earlier.start, later.stop)
            else:
                pieces.append(later)
        return pieces

    def _needs_bridge(self, earlier: slice, later: slice, n_steps: float, step: float) -> bool:
        """Whether a split would lose a short stretch, and the inputs come out of the gap as they went in."""
        lengths = [(self.t[piece.stop - 1] - self.t[piece.start]) / step + 1 for piece in (earlier, later)]
        if min(lengths) >= _MIN_RECORDING or self._changed_between(earlier, later):
            return False
        shorter = earlier if lengths[0] < lengths[1] else later
        return bool(n_steps <= _MAX_BRIDGED or (n_steps <= sum(lengths) and self._moves(shorter)))

    def _changed_between(self, earlier: slice, later: slice) -> bool:
        """Whether an input is not the same after a gap."""
        edges = [earlier.stop - 1, later.start]
        return any(self._differ(name, values[edges]) for name, values in self.held.items())

    def _moves(self, piece: slice) -> bool:
        return any(self._differ(name, values[piece]) for name, values in self.held.items())

    def _differ(self, name: str, values: Array) -> bool:
        """Whether some values of an input differ by more than noise."""
        return bool(np.ptp(values) > _NOISE * self._spans[name])

    @cached_property
    def _spans(self) -> dict[str, float]:
        return {name: np.nanmax(values) - np.nanmin(values) for name, values in self.held.items()}

    def _long_enough(self, pieces: list[slice], period: float, may_split: bool) -> list[slice]:
        t = self.t
        gaps = [
            f"{t[later.start] - t[earlier.stop - 1]:g} s {where(self.stamps, earlier.stop - 1, later.start)}"
            for earlier, later in pairwise(pieces[: _MAX_LISTED + 1])
        ]
        kept = [piece for piece in pieces if t[piece.stop - 1] - t[piece.start] >= (_MIN_RECORDING - 1) * period]
        if not kept or (len(kept) > 1 and not may_split):
            remedy = "split the log" if kept else f"record at least {_MIN_RECORDING} samples without a gap"
            raise FuzzyctlError(f"time jumps by {gaps[0]}, against {self.usual:g} s usually; {remedy}.")
        if self.held and self._moves(slice(pieces[0].start, None)) and not any(map(self._moves, kept)):
            raise FuzzyctlError(
                f"the input moves only within a gap, or too near one: time jumps by {gaps[0]}. Record the step again, "
                f"with at least {_MIN_RECORDING} samples and no gap."
            )
        more = "; ..." if len(pieces) > _MAX_LISTED + 1 else ""
        self.notes.append(f"{len(pieces) - 1} gap(s) split the log into recordings: {'; '.join(gaps)}{more}.")
        if len(kept) < len(pieces):
            is_left_out = np.zeros(len(t), bool)
            for piece in pieces:
                is_left_out[piece] = True
            for piece in kept:
                is_left_out[piece] = False
            self.notes.append(f"Too short to be a recording, and left out: {listed_rows(self.stamps, is_left_out)}.")
        return kept
