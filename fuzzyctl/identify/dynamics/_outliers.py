"""Find readings that may be false from the numbers alone: spikes, bursts and stuck error values.

A sensor fails and recovers from one sample to the next. A plant may jump too, but then it dies away, or it jumps after
each move of its input. So a suspect stretch begins and ends with a jump that no input explains.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fuzzyctl._jit import Array, Indices
from fuzzyctl.identify.dynamics.recordings import interpolated

_SIGMAS = 7.0  # of the noise: a reading that is nearer to its neighbours is no outlier
_QUARTILE = 1.15 * math.sqrt(6)  # the upper one of the size of second differences, for white noise of deviation 1
_HARMLESS = 0.02  # of a signal's range
_BULK = (0.05, 0.95)  # quantiles that give that range
_FLICKER = 1.5  # times the step between a sensor's readings
_ABRUPT = 4.0  # A jump is so many times the change just outside the stretch.
_SHEER = 1.5  # A stretch with one edge stands out by at most so many times its jump.
_LONGEST_SHARE = 0.06  # of the rows, for a stretch that is not stuck at one value
_LONGEST = 500  # samples, likewise
_SHORT = 3  # samples: a spike, and no long stretch
_FAST = 0.9  # the quantile of a signal's changes that are its own fast ones
_LEAP_LIMITS = 1.5  # A long stretch needs a jump of so many times the limit,
_LEAP_CHANGES = 3.0  # and so many times those changes.
_WIDER = 3  # from one running median to the next
_BRIDGED = 2  # Outliers with no more samples between them are one burst.
_STUCK = 3  # equal readings
_LONGEST_DELAY = 1000  # samples
_BY_CHANCE = 0.01  # the most probability that jumps follow an input's moves by chance
_ANSWERED = 0.3  # the least share of its moves that they must follow
_LARGEST_ANSWER = 10.0  # times the usual jump for a move of that size
_FIRST_MOVES = 4  # With more, a transient shows by coming after each.
_WILD = 3.0  # ranges of a signal's other values
_MOST_ROWS = 50_000  # from which a quantile is estimated


def stretches(mask: Array) -> Indices:
    """(first, end) of each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _some(values: Array) -> Array:
    return values[:: 1 + len(values) // _MOST_ROWS]


def _noise_limit(values: Array) -> float:
    return _SIGMAS * float(np.quantile(np.abs(_some(np.diff(values, 2))), 0.75)) / _QUARTILE


def _moves(u: Array) -> Array:
    """The size of each step of an input that is more than noise; otherwise 0."""
    steps = np.abs(np.diff(u, prepend=u[0]))
    return np.where(steps > max(_noise_limit(u), _HARMLESS * np.ptp(u)), steps, 0.0)


@dataclass(frozen=True, eq=False)
class OutlierSearch:
    """One signal over one recording, where it is filled in, and the inputs (samples, channels) that may move it."""

    values: Array
    missing: Array
    inputs: Array

    @cached_property
    def _changes(self) -> Array:
        """Into each sample."""
        return np.diff(self.values, prepend=self.values[0])

    @cached_property
    def _jitter(self) -> float:
        """How far the sensor's noise and rounding may move a good reading."""
        measured = self.values[~self.missing]
        sizes = np.abs(_some(np.diff(measured)))
        is_rounded = 0 < np.count_nonzero(sizes) < len(sizes)
        resolution = float(np.quantile(sizes[sizes > 0], 0.1, method="lower")) if is_rounded else 0.0
        return max(_noise_limit(measured), _FLICKER * resolution)

    @cached_property
    def limit(self) -> float:
        """How far a reading must stand out: beyond the sensor's jitter, and by enough to matter."""
        return max(self._jitter, _HARMLESS * float(np.ptp(np.quantile(_some(self.values[~self.missing]), _BULK))))

    def _abrupt(self, changes: Array, rows: Indices, side: int) -> Indices:
        """Those rows whose change is large, and is no part of a move that goes on before (-1) or after (1) them."""
        padded = np.pad(changes, 2)
        own, near, far = (padded[rows + 2 + side * distance] for distance in range(3))
        allowance = np.where(own * near > 0, self._jitter / 8, self._jitter / 2)
        outside = np.maximum(np.abs(near) - allowance, np.abs(far) - self._jitter / 2)
        return rows[np.abs(own) > np.maximum(self.limit, _ABRUPT * outside)]

    @property
    def _longest(self) -> int:
        return int(np.clip(_LONGEST_SHARE * len(self.values), _STUCK, _LONGEST))

    def _answers(self, jumps: Indices, u: Array) -> Array:
        """Which jumps come at one and the same delay after the moves of an input, more often than chance allows."""
        from scipy.signal import fftconvolve
        from scipy.special import bdtrc

        moves = _moves(u)
        has_moved = moves > 0
        n_moves = int(has_moved.sum())
        if n_moves < 2 or len(jumps) < 2:
            return np.zeros(len(jumps), dtype=bool)
        has_jumped = np.zeros(len(u))
        has_jumped[jumps] = 1.0
        # A controller passes a false reading on within the sample, so only a held input can act at once.
        earliest = 0 if np.mean(np.diff(u) == 0) > 0.5 else 1
        counts = np.rint(fftconvolve(has_jumped, has_moved[::-1])[len(u) - 1 :][earliest:_LONGEST_DELAY])
        delay = earliest + int(np.argmax(counts))
        chance = len(counts) * bdtrc(counts.max() - 1, n_moves, has_jumped.mean())
        if not chance < _BY_CHANCE or counts.max() < _ANSWERED * n_moves:
            return np.zeros(len(jumps), dtype=bool)
        causes = {age: moves[np.maximum(jumps - age, 0)] for age in range(max(delay - 1, earliest), delay + 2)}
        sizes = np.abs(self._changes[jumps])
        is_timely = causes[delay] > 0
        usual = np.median(sizes[is_timely] / causes[delay][is_timely])
        return sizes <= _LARGEST_ANSWER * usual * np.max(list(causes.values()), axis=0)

    @cached_property
    def _jumps(self) -> Indices:
        """The samples into which the signal jumps, with no input to explain it."""
        large = np.flatnonzero(np.abs(self._changes) > self.limit)
        bends = np.abs(self._changes[large] - self._changes[large - 1]) > self.limit / 2
        jumps = large[bends]
        for u in self.inputs.T:
            jumps = jumps[~self._answers(jumps, u)]
        return jumps

    @cached_property
    def _entries(self) -> Indices:
        """The rows at which a false stretch may begin."""
        return self._abrupt(self._changes, self._jumps, -1)

    @cached_property
    def _exits(self) -> Indices:
        """The rows before which one may end."""
        return self._abrupt(self._changes, np.flatnonzero(np.abs(self._changes) > self.limit), 1)

    @cached_property
    def _leap(self) -> float:
        """The jump that a long stretch needs at one end. Smaller ones pair up by chance."""
        own = float(np.quantile(np.abs(_some(self._changes)), _FAST))
        return max(_LEAP_LIMITS * self.limit, _LEAP_CHANGES * own)

    @cached_property
    def jumps_back(self) -> bool:
        """Whether a jump in is soon followed by a jump out, as at the ends of a burst."""
        entries = np.append(0, self._entries)
        exits = np.append(self._exits, len(self.values))
        first = np.append(entries, entries[np.searchsorted(entries, exits) - 1])
        end = np.append(exits[np.searchsorted(exits, entries, "right")], exits)
        edges = np.append(self._changes, 0.0)[[first, end]]
        is_spike = (end - first <= _SHORT) & (edges.prod(axis=0) <= 0)
        return bool(np.any(is_spike | ((end - first <= self._longest) & (np.abs(edges).max(axis=0) > self._leap))))

    def _between_edges(self, series: Array, spans: Indices) -> Indices:
        """Of each stretch, the part that the series enters and leaves abruptly. An end of the recording is an edge."""
        changes = np.diff(series, prepend=series[0], append=series[-1])
        n_rows = len(series)
        entries = self._abrupt(changes, self._entries, -1)
        exits = self._abrupt(changes, self._exits, 1)
        entries = np.concatenate([[0], entries, [n_rows]])
        exits = np.concatenate([[0], exits, [n_rows]])
        first = entries[np.searchsorted(entries, spans[:, 0])]
        end = exits[np.searchsorted(exits, spans[:, 1], "right") - 1]
        found = np.column_stack([first, end])[(first < end) & (end - first < n_rows)]

        def is_false(first: int, end: int) -> bool:
            """A swing of the plant stands out by far more than it moves at its ends. A slope never turns back."""
            lesser, greater = np.sort(np.abs(changes[[first, end]]))
            distance = np.median(np.abs(series[first:end] - series[first - 1 if first else end]))
            if end - first > _SHORT and greater <= self._leap:
                return False
            if not first or end == n_rows:
                return bool(greater > distance / _SHEER)
            if not np.ptp(np.sign(self._changes[first : end + 1])):
                return False
            inside = np.median(np.abs(self._changes[first + 1 : end])) if end - first > _SHORT else 0.0
            is_offset = 0 < inside < self.limit  # It follows the plant, so it must end by the jump that began it.
            return bool(greater > distance / _ABRUPT and not (is_offset and lesser < greater / 2))

        return found[np.array([is_false(*span) for span in found.tolist()], dtype=bool)]

    def _stuck(self) -> Indices:
        """Stretches of any length at one value, which lies beyond those on both sides of it."""
        if not (self._entries.size or self._exits.size):
            return np.zeros((0, 2), np.int64)
        spans = stretches(self._changes[1:] == 0) + np.array([0, 1])
        spans = self._between_edges(self.values, spans[np.ptp(spans, axis=1) >= _STUCK])
        edges = np.append(self._changes, 0.0)[spans]
        spans = spans[edges.prod(axis=1) <= 0]
        return spans[1:] if len(spans) and self._is_first_rest(*spans[0].tolist()) else spans

    def _is_first_rest(self, first: int, end: int) -> bool:
        """Whether a stretch starts the recording, lasts until an input has moved, and is near the later values."""
        has_moved = np.ptp(self.inputs[: end + 1], axis=0) > np.ptp(self.inputs, axis=0) / 4
        return not first and has_moved.any() and abs(self._changes[end]) < _WILD * np.ptp(self.values[end:])

    def _excursions(self, series: Array) -> Iterator[Indices]:
        """Stretches that stand out from ever wider running medians, as in Hampel's filter."""
        from scipy.ndimage import binary_closing, median_filter

        reach = 1
        while reach < self._longest:
            reach = min(_WIDER * reach, self._longest)
            is_far = np.abs(series - median_filter(series, 2 * reach + 1, mode="mirror")) > self.limit
            for mask in (is_far, is_far | binary_closing(is_far, np.ones(_BRIDGED + 1))):
                spans = self._between_edges(series, stretches(mask))
                yield spans[np.ptp(spans, axis=1) <= reach]

    def suspects(self, run: Array | None = None) -> Array:
        """A mask of the readings that may be false. Against a model's `run`, they also show where the signal swings."""
        mask = np.zeros(len(self.values), dtype=bool)
        series = self.values if run is None else self.values - run
        for first, end in np.vstack([self._stuck(), *(self._excursions(series) if self.jumps_back else ())]).tolist():
            mask[first:end] = True
        return mask

    def at_onsets(self, suspects: Array) -> Array:
        """A mask of those suspects with which the answer to one of an input's first moves may begin."""
        spans = stretches(suspects)
        mask = np.zeros_like(suspects)
        trusted = interpolated(self.values[:, None], suspects[:, None])[:, 0]
        for move in np.concatenate([np.flatnonzero(_moves(u))[:_FIRST_MOVES] for u in self.inputs.T]).tolist():
            later = spans[spans[:, 1] >= move]
            has_left = np.abs(trusted[move:] - trusted[move - 1]) > self.limit
            onset = move + np.argmax(has_left)
            if has_left.any():
                later = later[(later[:, 0] <= onset + 1) & (later[:, 1] >= onset - _BRIDGED)]
            for first, end in later[:1].tolist():
                mask[first:end] = True
        return mask


def wild_inputs(u: Array) -> Array:
    """A mask of the few values of an input that lie far outside all its others. Only the output can clear them."""
    low, high = np.quantile(_some(u), _BULK)
    margin = _WILD * (high - low)
    return ((u < low - margin) | (u > high + margin)) & (high - low > _noise_limit(u))
