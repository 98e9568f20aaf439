"""Which samples of a compiled copy's runs are put to the plant's own code."""

from collections.abc import Sequence

import numpy as np

from fuzzyctl._jit import Array

_RESOLUTION = 1e-4  # A sample is checked once a state or input has moved by this share of its range in that run.
_TRUSTED_AFTER = 40_000  # samples that have agreed
_CELL = 2e-3  # of a signal's usual range; and far beyond that, of its distance
_CELLS = 2**16
_SPOT_BATCHES = 8  # One in so many gets a spot check,
_SPOT_SAMPLES = 8  # of one in so many samples.
_AT_ONCE = 2**15  # samples, which bounds the memory for a long run


def _distinct(visits: Array) -> Array:
    """The finite samples of some runs, without those that hardly differ from the one before."""
    finite = np.asarray(np.isfinite(visits).all(axis=2))
    values = np.where(finite[..., None], visits, visits[:, :1])
    # On a scale that is logarithmic beyond the first moves, so that a run which ends far away keeps its early samples.
    moved = values - values[:, :1]
    usual = np.abs(moved[:, : max(visits.shape[1] // 8, 2)]).max(axis=1, keepdims=True) + 1e-100
    with np.errstate(over="ignore", invalid="ignore"):
        cells = np.round(np.arcsinh(moved / usual) / _RESOLUTION)
        return visits[finite & (np.diff(cells, axis=1, prepend=np.inf) != 0).any(axis=2)]


class _Signal:
    """The cells of one state, input or disturbance in which it has been checked."""

    def __init__(self, values: Array) -> None:
        low, self._centre, high = np.quantile(values, [0.1, 0.5, 0.9])
        self._usual = high - low or abs(self._centre) or 1.0
        self._is_seen = np.zeros(_CELLS, dtype=bool)

    def first_in_new_cells(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            distances = np.arcsinh((values - self._centre) / self._usual) / _CELL
        cells = np.clip(distances + _CELLS / 2, 0, _CELLS - 1).astype(np.intp)
        places = np.flatnonzero(~self._is_seen[cells])
        self._is_seen[cells[places]] = True
        return places[np.unique(cells[places], return_index=True)[1]]


class Coverage:
    """What has been checked of a plant and its variants.

    At first every distinct sample is. Once very many have agreed, there remain those at which any signal takes a value
    that it has not had, and spot checks.
    """

    def __init__(self, trusted_after: int = _TRUSTED_AFTER) -> None:
        self._trusted_after = trusted_after
        self._n_checked = 0
        self._n_batches = 0
        self._signals: dict[str | int, _Signal] = {}

    @property
    def is_thorough(self) -> bool:
        """Whether the batch of runs that is next gets more than its new values checked."""
        return self._n_checked < self._trusted_after or self._n_batches % _SPOT_BATCHES == 0

    def chosen(self, visits: Array, fields: Sequence[str]) -> Array:
        """The rows to check of a batch of runs, (runs, samples, signals). The last signals are some `fields`."""
        is_finite = np.isfinite(visits)
        rows = visits.reshape(-1, visits.shape[2]) if is_finite.all() else visits[is_finite.all(axis=2)]
        places = [np.arange(0, len(rows) * self.is_thorough, _SPOT_SAMPLES)]
        names: list[str | int] = [*range(rows.shape[1] - len(fields)), *fields]
        for name, values in zip(names, rows.T, strict=True) if rows.size else ():
            if name not in self._signals:
                self._signals[name] = _Signal(values)
            for start in range(0, len(values), _AT_ONCE):
                places.append(start + self._signals[name].first_in_new_cells(values[start : start + _AT_ONCE]))
        found = _distinct(visits) if self._n_checked < self._trusted_after else rows[np.unique(np.concatenate(places))]
        self._n_checked += len(found)
        self._n_batches += 1
        return found
