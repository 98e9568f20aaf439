"""Recordings as one standardised record for NARX models, and the way back to a plant in the log's units."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Sugeno
from fuzzyctl.identify._table import variable
from fuzzyctl.identify.dynamics._narx_model import N_SIGNALS, N_STATES, NARXModel, TwoStageModel, regressor_names
from fuzzyctl.identify.dynamics._narx_training import NARXParameters, StandardRecord
from fuzzyctl.identify.dynamics._two_stage_fit import FAR_STAGE, TwoStageRules
from fuzzyctl.identify.dynamics.recordings import BLOCKS, MIN_ROWS, Recordings, ranges
from fuzzyctl.loop import trim

FAR = 20  # ranges of an output: where a free run is stopped, if the log shows no limit
_LINGERING = 5  # samples

_Plant = TypeVar("_Plant", NARXModel, TwoStageModel)


def _bounds(y: Array) -> Array:
    """An extreme at which an output lingers in several visits is a limit. Otherwise a run is only kept finite."""
    low = y.min(axis=0)
    high = y.max(axis=0)
    bounds = []
    for extreme, beyond in ((low, low - FAR * (high - low)), (high, high + FAR * (high - low))):
        held = (y[1:] == extreme) & (y[:-1] == extreme) & np.maximum.accumulate(y != y[0])[1:]
        crowd = (np.abs(y - extreme) < 0.02 * (high - low)).sum(axis=0)
        bounds.append(np.where((held.sum(axis=0) >= _LINGERING) & (held.sum(axis=0) > 0.5 * crowd), extreme, beyond))
    return np.column_stack(bounds)


def _pieces(first: int, end: int, most: int) -> list[tuple[int, int]]:
    if end - first <= most:
        return [(first, end)]
    count = max(min(BLOCKS, most // (10 * MIN_ROWS)), 1)
    length = most // count
    return [(start, start + length) for start in np.linspace(first, end - length, count).astype(int).tolist()]


class Standardiser:
    """Before each later recording stand `reach` copies of its first row, so that no lag reaches across a join."""

    def __init__(self, recordings: Recordings, dt: float, order: int, reach: int) -> None:
        self.recordings = recordings
        self.dt = dt
        self._order = order
        self._reach = reach
        self.mean, self.spread = (
            np.append(measure(recordings.y, axis=0), measure(recordings.u, axis=0)) for measure in (np.mean, np.std)
        )
        self._ny = ny = len(recordings.output_names)
        u = (self._joined([part.u for part in recordings.parts]) - self.mean[ny:]) / self.spread[ny:]
        y = self.outputs([part.y for part in recordings.parts])
        bounds = _bounds((recordings.y - self.mean[:ny]) / self.spread[:ny])
        missing = np.flatnonzero(self._joined([part.missing for part in recordings.parts]).all(axis=1))
        self._whole = StandardRecord(np.ascontiguousarray(u), y, [], bounds, missing)

    def _joined(self, tables: Sequence[Array]) -> Array:
        return np.vstack([tables[0], *(np.pad(table, ((self._reach, 0), (0, 0)), "edge") for table in tables[1:])])

    def outputs(self, tables: Sequence[Array]) -> Array:
        """Outputs for each recording, as the record holds them."""
        return np.ascontiguousarray((self._joined(tables) - self.mean[: self._ny]) / self.spread[: self._ny])

    def record(self, rows: int) -> StandardRecord:
        """Of which about so many rows are simulated, spread over all recordings."""
        pieces = []
        start = 0
        total = len(self.recordings.y)
        for part in self.recordings.parts:
            pieces += _pieces(start + self._order, start + len(part.y), max(rows * len(part.y) // total, MIN_ROWS))
            start += len(part.y) + self._reach
        return replace(self._whole, pieces=pieces)

    def narx(self, model: NARXParameters) -> NARXModel:
        """At rest at the median output, if it can be."""
        u = self.recordings.u
        y = self.recordings.y
        ny = self._ny
        bounds = self.mean[:ny, None] + self.spread[:ny, None] * self._whole.bounds
        u_middle = np.median(u, axis=0)
        y_middle = np.median(y, axis=0)
        depth = model.order + max(model.lag, 1) - 1
        plant = NARXModel(
            self._system(model),
            model.order,
            model.lag,
            tuple(map(tuple, bounds.tolist())),
            covered=ranges(y),
            dt=self.dt,
            x0=(*np.tile(y_middle, model.order), *np.tile(u_middle, depth)),
            u0=tuple(u_middle),
        )
        return self._at_rest(plant)

    def _at_rest(self, plant: _Plant) -> _Plant:
        with suppress(FuzzyctlError):  # Several channels, or no rest point there.
            return trim(plant, output=float(np.median(self.recordings.y)))
        return plant

    def two_stages(self, stages: TwoStageRules) -> TwoStageModel:
        """At rest at the median output, if it can be."""
        (y,) = self.recordings.y.T
        (u,) = self.recordings.u.T
        (y_name,) = self.recordings.output_names
        (u_name,) = self.recordings.input_names
        y_place, u_place = range(2)
        places = [u_place, y_place, u_place]  # The stage is in the input's units.
        origin = self.mean[places]
        unit = self.spread[places]
        rows = stages.coefficients * unit[:N_STATES, None]
        rows[..., :N_SIGNALS] /= unit
        rows[..., N_SIGNALS] += origin[:N_STATES] - rows[..., :N_SIGNALS] @ origin
        stage = "stage" if "stage" not in (y_name, u_name) else f"{y_name} {u_name} stage"
        system = Sugeno.from_gaussians(
            [variable(f"{stage}(k-1)", u), variable(f"{y_name}(k-1)", y), variable(f"{u_name}(k-{stages.lag})", u)],
            [variable(f"{stage}(k)", u), variable(f"{y_name}(k)", y)],
            origin + unit * stages.centres,
            unit * stages.widths,
            rows,
            name="two stages",
        )
        bounds = origin[:N_STATES, None] + unit[:N_STATES, None] * [(-FAR_STAGE, FAR_STAGE), self._whole.bounds[0]]
        plant = TwoStageModel(
            system,
            tuple(map(tuple, bounds.tolist())),
            covered=ranges(self.recordings.y),
            dt=self.dt,
            delay=(stages.lag - 1) * self.dt,
            x0=(np.median(u), np.median(y)),
            u0=(np.median(u),),
        )
        return self._at_rest(plant)

    def _system(self, model: NARXParameters) -> Sugeno:
        """The rules in the record's units, giving the next outputs themselves."""
        ny = self._ny
        order = model.order
        n = model.rows.shape[2] - 1
        names = self.recordings.output_names
        signals = [*self.recordings.y.T, *self.recordings.u.T]
        is_change = np.array([channel < ny and j > 0 for channel in range(len(signals)) for j in range(order)])
        origin = np.where(is_change, 0.0, np.repeat(self.mean, order))
        unit = np.repeat(self.spread, order) / model.scale[:n]
        rows = model.rows * (self.spread[:ny] / model.scale[n:])[:, None]
        rows[..., :n] /= unit
        rows[..., n] -= rows[..., :n] @ origin
        rows[:, np.arange(ny), np.arange(ny) * order] += 1
        centres = np.zeros((len(rows), n))
        widths = np.full((len(rows), n), np.inf)
        centres[:, model.premise] = origin[model.premise] + unit[model.premise] * model.sets[0]
        widths[:, model.premise] = unit[model.premise] * np.exp(model.sets[1])
        inputs = [
            variable(name, np.diff(signals[j // order]) if is_change[j] else signals[j // order])
            for j, name in enumerate(regressor_names(names, self.recordings.input_names, order, model.lag))
        ]
        outputs = [variable(f"{name}(k)", column) for name, column in zip(names, signals, strict=False)]
        return Sugeno.from_gaussians(inputs, outputs, centres, widths, rows, name="NARX")
