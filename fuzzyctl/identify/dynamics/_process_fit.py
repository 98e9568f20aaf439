"""ProcessFit processes of a given form to one output, by the error of their free run. Time is in samples.

Gains, leads, offsets and start states enter linearly, so the search is over time constants and dead times alone. That
is separable least squares.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.identify.dynamics._process import Modes, Process
from fuzzyctl.identify.dynamics.recordings import BLOCKS, FOLDS
from fuzzyctl.identify.dynamics.residuals import effective_sample_size, filtered

SHORTEST_LAG = 0.05  # samples
LONGEST_LAG = 30.0  # lengths of the record
_DAMPINGS = (0.003, 0.999)
_START_ROWS = 8
_MOST_POLES = 2
_FADED = 100.0  # time constants
_EARLY = 0.05  # of a record
_CONVERGED = 1e-3  # of the output's spread: smaller errors may be those of a search that stopped early
_NEARLY_WHOLE = 0.05  # of a sample
_INSIDE = 1e-3
_NUDGE = 1e-4


class ProcessStructure(NamedTuple):
    """A process without its gain and its lead, and its dead time."""

    lags: tuple[float, ...]
    delay: float
    integrates: bool = False
    damping: float | None = None
    has_lead: bool = False
    unstable: bool = False
    is_pendulum: bool = False  # Its one lag is both an unstable and a stable pole.
    double: bool = False

    def process(self, gain: float = 1.0, lead: float = 0.0, dt: float = 1.0) -> Process:
        """For a sample time. The gain and the lead are in samples."""
        lags = [lag * dt for lag in self.lags] * (2 if self.is_pendulum else 1)
        return Process(
            gain / dt ** (self.integrates + self.double),
            tuple(lags if self.unstable else sorted(lags, reverse=True)),
            self.integrates,
            self.damping,
            lead * dt,
            self.unstable,
            self.double,
        )

    @property
    def modes(self) -> Modes:
        """Of unit gain."""
        return self.process().modes(1.0)

    @property
    def n_gains(self) -> int:
        """Of parameters that enter linearly."""
        return 2 if self.has_lead else 1

    @property
    def vector(self) -> list[float]:
        """The others: the dead time, and the logarithms of the lags and any damping."""
        return [self.delay, *np.log(self.lags), *([] if self.damping is None else [math.log(self.damping)])]

    def at(self, vector: Array) -> "ProcessStructure":
        """With another `vector`."""
        delay = float(vector[0])
        values = np.exp(vector[1:]).tolist()
        damping = None if self.damping is None else values.pop()
        return self._replace(lags=tuple(values), delay=delay, damping=damping)

    def bounds(self, rows: int) -> list[tuple[float, float]]:
        """Of its `vector`."""
        lag = math.log(SHORTEST_LAG), math.log(LONGEST_LAG * rows)
        damping = [] if self.damping is None else [(math.log(_DAMPINGS[0]), math.log(_DAMPINGS[1]))]
        return [(0.0, float(rows)), *[lag] * len(self.lags), *damping]

    def slower(self, factor: float) -> "ProcessStructure":
        """In samples that are `factor` times shorter."""
        return self._replace(lags=tuple(factor * lag for lag in self.lags), delay=factor * self.delay)


class OutputRecord(NamedTuple):
    """Part of a recording: inputs (inputs, samples) less their first values, one output, and where that is missing."""

    u: Array
    y: Array
    missing: Array


@dataclass(frozen=True, eq=False)
class OutputData:
    """What is fitted. Errors pass through the filter `taps`. Each piece has an offset of its own.

    With a `fold`, some blocks of each piece are held out.
    """

    pieces: Sequence[OutputRecord]
    taps: Array = field(default_factory=lambda: np.ones(1))
    fold: int | None = None
    _last: dict[int, tuple[ProcessStructure, list[Array]]] = field(default_factory=dict, init=False)

    @property
    def rows(self) -> int:
        """Of the longest piece."""
        return max(len(piece.y) for piece in self.pieces)

    @cached_property
    def unfiltered(self) -> "OutputData":
        """The same pieces."""
        return OutputData(self.pieces)

    @cached_property
    def outputs(self) -> list[Array]:
        """Of each piece, filtered, as one row."""
        return [filtered(piece.y[None], self.taps) for piece in self.pieces]

    @cached_property
    def measured(self) -> list[Array]:
        """For each piece, the filtered rows whose output is not missing; and the first, or its start has no bound."""
        masks = [~piece.missing[len(self.taps) - 1 :] for piece in self.pieces]
        for mask in masks:
            mask[:_MOST_POLES] = True
        return masks

    @cached_property
    def counted(self) -> list[Array]:
        """For each piece, the rows that are fitted. The first few always are, since they show its start."""
        masks = [mask.copy() for mask in self.measured]
        for mask in masks if self.fold is not None else ():
            for block in np.array_split(mask[_START_ROWS:], BLOCKS)[self.fold :: FOLDS]:
                block[:] = False
        return masks

    def responses(self, source: int, structure: ProcessStructure) -> list[Array]:
        """Of each piece to one input, filtered. The last is kept, since a search changes one structure at a time."""
        if source not in self._last or self._last[source][0] != structure:
            modes = structure.modes
            runs = (modes.bounded(piece.u[source], structure.delay)[: structure.n_gains] for piece in self.pieces)
            self._last[source] = structure, [filtered(run, self.taps) for run in runs]
        return self._last[source][1]


@dataclass(frozen=True, eq=False)
class ProcessFit:
    """A structure for each input that has one yet. If not `at_rest`, each piece starts in a state of its own."""

    data: OutputData
    structures: dict[int, ProcessStructure]
    at_rest: bool

    def _each_start(self, rows: int) -> Iterator[tuple[Array, tuple[float, float]]]:
        """The ways in which a piece's output may move without its inputs, each with its lasting offset and drift."""
        yield np.ones(rows), (1.0, 0.0)
        if self.at_rest:
            return
        if any(structure.double for structure in self.structures.values()):  # Its lasting drift is an acceleration.
            yield np.arange(rows, dtype=np.float64), (0.0, 0.0)
            yield np.arange(rows) ** 2 / 2, (0.0, 1.0)
            return
        if any(structure.integrates for structure in self.structures.values()):
            yield np.arange(rows, dtype=np.float64), (0.0, 1.0)
        for structure in self.structures.values():
            modes = structure.modes
            yield from ((decay, (0.0, 0.0)) for decay in modes.free(rows))
            if structure.unstable:  # The state at the end takes the place of that at the start.
                yield (
                    np.exp(np.arange(1 - rows, 1).clip(min=-_FADED * structure.lags[0]) / structure.lags[0]),
                    (0.0, 0.0),
                )
            # The input may have stood elsewhere before the record. If that showed late, it could feign any step.
            elif 1 <= structure.delay <= _EARLY * self.data.rows:
                lasting = (-structure.delay - sum(structure.lags), 1.0) if structure.integrates else (1.0, 0.0)
                yield modes.forced(np.ones(rows), structure.delay)[0], lasting

    def _starts(self, rows: int) -> Array:
        return np.array([start for start, _ in self._each_start(rows)])

    @property
    def _growth(self) -> float:
        """Of any unstable pole in a sample.

        A bounded response reads later inputs. An all-pass filter would turn its errors into those of a predictor that
        does not, and it changes nothing of their spectrum but this factor. Without it, feedback would bias the fit.
        """
        return math.exp(sum(1 / structure.lags[0] for structure in self.structures.values() if structure.unstable))

    @cached_property
    def _table(self) -> Array:
        """The responses and then the output, as rows, less what the starts explain of them."""
        data = self.data
        tables = []
        responses = [data.responses(source, structure) for source, structure in self.structures.items()]
        starts = filtered(self._starts(data.rows), data.taps)
        for piece, counted, *rows in zip(data.pieces, data.counted, *responses, data.outputs, strict=True):
            table = np.vstack(rows)
            own = starts[:, : table.shape[1]]
            if self._growth > 1 and len(piece.y) < data.rows:  # An unstable mode is tied to the piece's own end.
                own = filtered(self._starts(len(piece.y)), data.taps)
            table -= _least_squares(own * counted, table).T @ own
            tables.append(table)
        return np.hstack(tables)

    @cached_property
    def gains(self) -> Array:
        """For each structure its gain, and then any gain times lead."""
        return _least_squares(self._table[:-1] * np.hstack(self.data.counted), self._table[-1])

    @cached_property
    def errors(self) -> Array:
        """Of all pieces; 0 where they are held out."""
        return self.left_by(self.gains) * np.hstack(self.data.counted)

    @property
    def mean_square(self) -> float:
        """Of the errors."""
        return float(np.mean(self.errors**2))

    @property
    def n_parameters(self) -> int:
        """With the starts of the pieces."""
        own = sum(len(structure.vector) + structure.n_gains for structure in self.structures.values())
        return own + len(self.data.pieces) * len(self._starts(1))

    def drifts(self) -> tuple[Array, Array]:
        """For each piece, the offset of its output and its drift per sample, once its start has died away."""
        plain = self.data.unfiltered
        found = []
        responses = [plain.responses(source, structure) for source, structure in self.structures.items()]
        for piece, measured, *rows in zip(plain.pieces, plain.measured, *responses, strict=True):
            weights = _least_squares(self._starts(len(piece.y)) * measured, piece.y - self.gains @ np.vstack(rows))
            found.append(weights @ [lasting for _, lasting in self._each_start(1)])
        offsets, drifts = np.transpose(found)
        return offsets, drifts

    def processes(self, dt: float) -> dict[int, Process]:
        """For a sample time."""
        found = {}
        gains = self.gains.tolist()
        for source, structure in self.structures.items():
            gain = gains.pop(0)
            lead = gains.pop(0) / (gain or 1.0) if structure.has_lead else 0.0
            found[source] = structure.process(gain, lead, dt)
        return found

    def left_by(self, gains: Array) -> Array:
        """The errors under other gains."""
        return self._growth * (self._table[-1] - gains @ self._table[:-1])

    def measured_errors(self, gains: Array) -> Array:
        """Likewise, and 0 where the output is missing."""
        return self.left_by(gains) * np.hstack(self.data.measured)

    def at(self, sources: Sequence[int], vector: Array) -> "ProcessFit":
        """With other vectors for the structures of some inputs."""
        ends = np.cumsum([len(self.structures[source].vector) for source in sources])
        parts = zip(sources, np.split(vector, ends[:-1]), strict=True)
        return replace(
            self, structures=self.structures | {source: self.structures[source].at(part) for source, part in parts}
        )

    def parameters(self, sources: Sequence[int]) -> "BoundedParameters":
        """Of the structures of some inputs."""
        structures = [self.structures[source] for source in sources]
        low, high = np.transpose([pair for structure in structures for pair in structure.bounds(self.data.rows)])
        start = np.clip(np.concatenate([structure.vector for structure in structures]), low + _INSIDE, high - _INSIDE)
        reach = np.concatenate(
            [[_delay_scale(structure), *np.ones(len(structure.vector) - 1)] for structure in structures]
        )
        return BoundedParameters(start, reach, low, high)

    def refined(self, sources: Sequence[int], evaluations: int = 30) -> "ProcessFit":
        """With the best times for the structures of some inputs."""
        return self.at(
            sources, self.parameters(sources).best(lambda vector: self.at(sources, vector).errors, evaluations)
        )

    def snapped(self, source: int) -> "ProcessFit":
        """With a dead time of whole samples, if that is no worse. The error has a kink there, which slows a search."""
        structure = self.structures[source]
        parameters = self.parameters([source])
        if abs(structure.delay - round(structure.delay)) > _NEARLY_WHOLE:
            return self

        def at(times: Array) -> ProcessFit:
            return self.at([source], np.append(round(structure.delay), times))

        times = BoundedParameters(*(values[1:] for values in parameters))
        whole = at(times.best(lambda values: at(values).errors, 10) if structure.lags else times.start)
        return whole if whole.mean_square <= self.mean_square else self

    def optimism(self) -> float:
        """The RMS error on blocks that a new fit leaves out, over that of this fit."""
        squares = 0.0
        for fold in range(FOLDS):
            fit = replace(self, data=replace(self.data, fold=fold)).refined(list(self.structures), 10)
            squares += float(np.sum((fit.measured_errors(fit.gains) - fit.errors) ** 2))
        floor = _CONVERGED**2 * float(self._table[-1] @ self._table[-1]) + 1e-300
        return max(math.sqrt(squares / (self.errors @ self.errors + floor)), 1.0)

    def standard_errors(self, errors_of: Callable[["ProcessFit", Array], Array]) -> dict[int, tuple[float, float]]:
        """For each input, the standard errors of its gain and its dead time, if a fit and gains leave such errors."""
        sources = list(self.structures)
        errors = errors_of(self, self.gains)
        vector = self.parameters(sources).start
        nudges = _NUDGE * (np.abs(self.gains) + 1e-300)
        by_gain = [(errors_of(self, self.gains + nudge) - errors) / nudge.sum() for nudge in np.diag(nudges)]
        moved = [errors_of(self.at(sources, vector + nudge), self.gains) for nudge in _NUDGE * np.eye(len(vector))]
        unmoved = errors_of(self.at(sources, vector), self.gains)
        table = np.vstack([by_gain, (np.array(moved) - unmoved) / _NUDGE])
        sizes = np.linalg.norm(table, axis=1) + 1e-300
        information = (table / sizes[:, None]) @ (table / sizes[:, None]).T + 1e-12 * np.eye(len(sizes))
        variance = float(errors @ errors) / effective_sample_size(errors)
        standard_errors = np.sqrt(variance * np.abs(np.diag(np.linalg.inv(information)))) / sizes
        found = {}
        gain_at = 0
        delay_at = len(self.gains)
        for source, structure in self.structures.items():
            found[source] = float(standard_errors[gain_at]), float(standard_errors[delay_at])
            gain_at = gain_at + structure.n_gains
            delay_at = delay_at + len(structure.vector)
        return found


class BoundedParameters(NamedTuple):
    """Parameters as they are, a change in each that matters, and their bounds."""

    start: Array
    reach: Array
    low: Array
    high: Array

    def best(self, errors: Callable[[Array], Array], evaluations: int) -> Array:
        """Those with the least sum of squared errors."""
        from scipy.optimize import least_squares

        start, reach, low, high = self
        size = float(np.std(errors(start))) + 1e-300
        found = least_squares(
            lambda change: errors(start + reach * change) / size,
            np.zeros_like(start),
            bounds=((low - start) / reach, (high - start) / reach),
            max_nfev=evaluations,
            ftol=1e-6,
            gtol=1e-12,
        )
        return start + reach * found.x


def _delay_scale(structure: ProcessStructure) -> float:
    """The change of dead time that matters about as much as a lag's being e times longer."""
    return max(min(structure.lags, default=structure.delay / 4), 1.0)


def _least_squares(rows: Array, target: Array) -> Array:
    """The weights of some rows that best give the target, or each row of it."""
    products = rows @ rows.T
    sizes = np.sqrt(np.diag(products)) + 1e-300
    scaled = products / sizes / sizes[:, None] + 1e-13 * np.eye(len(rows))
    return (np.linalg.solve(scaled, (target @ rows.T / sizes).T).T / sizes).T
