"""Process models: a transfer function with dead time from each input to each output, as a plant.

An unstable plant or a double integrator cannot run freely, so it is judged by its prediction error. With the plant
A(q) y = B(q) u + c, its observer has the poles M(q): those of the plant, with each unstable one mirrored into the unit
circle. The observer's errors (A y - B u - c) / M then stay bounded.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np

from fuzzyctl._checks import assign
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Sugeno, Variable
from fuzzyctl.identify.dynamics._process import Process
from fuzzyctl.identify.dynamics.learnt_plant import LearntPlant
from fuzzyctl.loop import LinearPlant

_MARGINAL_POLE = 0.9  # where the observer has the poles of a double integrator
_ON_CIRCLE = 1e-9
_START_ROWS = 2000  # the most from which the observer's start is fitted
_ROWS_PER_STATE = 5
_FARTHEST = 1e100  # where a free run is stopped

Matrix = tuple[tuple[float, ...], ...]
_STATE_ROWS = 50_000  # A process model has so few states that it may find them from so many.
_TELLING_ROWS = 10  # Fewer first outputs cannot show that they differ from a rest by noise alone.
_EVIDENCE = 3.0  # times the usual price of a parameter: a wrong start lasts as long as the plant's response


class Observer(NamedTuple):
    """For one output, over one record. `forcing` is B u + c, and its first `unknown` rows read inputs before that."""

    denominator: Array
    observer: Array
    forcing: Array
    unknown: int

    @classmethod
    def of(cls, poles: Array, forcing: Array, dead_samples: int) -> Self:
        """From the poles of the sampled plant."""
        mirrored = np.where(np.abs(poles) > 1, 1 / np.conj(poles), poles)
        mirrored = np.where(np.abs(poles - 1) < _ON_CIRCLE, _MARGINAL_POLE, mirrored)
        return cls(np.poly(poles).real, np.poly(mirrored).real, forcing, len(poles) + dead_samples)

    def stabilised(self, y: Array) -> Array:
        """An output through A / M, as the observer's errors see it."""
        from scipy.signal import lfilter

        return lfilter(self.denominator, self.observer, y - y[0])

    def errors(self, y: Array, first: int = _START_ROWS) -> Array:
        """Of the observer, whose start is fitted to the `first` outputs."""
        from scipy.signal import lfilter

        misfit = np.convolve(self.denominator, y)[: len(y)] - self.forcing[: len(y)]
        misfit[: self.unknown] = 0.0
        errors = lfilter([1.0], self.observer, misfit)
        order = len(self.observer) - 1
        first = min(first, len(y), _START_ROWS)
        if first - self.unknown < _ROWS_PER_STATE * order:
            return errors
        kicks = np.eye(len(y), order, -self.unknown)
        starts = lfilter([1.0], self.observer, kicks, axis=0)
        return errors - starts @ np.linalg.lstsq(starts[:first], errors[:first])[0]

    def run(self, given: Array) -> Array:
        """The free run that goes on from some outputs."""
        from scipy.signal import lfilter, lfiltic

        order = len(self.observer) - 1
        errors = np.append(self.errors(given), np.zeros(order))
        carried = np.append(np.convolve(self.observer, errors)[len(given) :], np.zeros(len(self.forcing)))
        forcing = self.forcing[len(given) :] + carried[: len(self.forcing) - len(given)]
        state = lfiltic([1.0], self.denominator, np.pad(given, (order, 0), "edge")[::-1][:order])
        later = lfilter([1.0], self.denominator, forcing, zi=state)[0] if forcing.size else forcing
        return np.append(given, np.clip(np.nan_to_num(later, nan=_FARTHEST), -_FARTHEST, _FARTHEST))

    def ahead(self, y: Array, taps: Array, steps: int, first: int) -> Array:
        """Each output as foreseen `steps` samples earlier: itself, less what the innovations since then have added."""
        from scipy.signal import lfilter

        innovations = lfilter(taps, [1.0], self.errors(y, first))
        pulse = np.eye(1, min(steps, len(y)))[0]
        effects = lfilter(self.observer, np.convolve(self.denominator, taps), pulse)
        foreseen = y - np.convolve(innovations, effects)[: len(y)]
        foreseen[:first] = y[:first]
        return np.clip(np.nan_to_num(foreseen, nan=_FARTHEST), -_FARTHEST, _FARTHEST)


def _best_start(misfit: Array, choices: Sequence[Array], skip: int) -> Array:
    """The simplest of some sets of shapes, each (shapes, samples), that explains the first samples after `skip`."""
    rows = slice(skip, len(misfit))
    best = np.zeros(choices[0].shape[1])
    least = math.inf
    n = len(misfit) - skip
    floor = 1e-24 * np.mean(misfit**2) + 1e-300
    for shapes in (shapes for shapes in choices if len(shapes) <= max(n // 3, 1)):
        sizes = np.abs(shapes).max(axis=1) + 1e-300
        start = np.linalg.lstsq(shapes[:, rows].T / sizes, misfit[rows], rcond=1e-9)[0] / sizes @ shapes
        cost = n * math.log(np.mean((misfit[rows] - start[rows]) ** 2) + floor) + _EVIDENCE * len(shapes) * math.log(n)
        if cost < least:
            best = start
            least = cost
    return best


@dataclass(frozen=True, kw_only=True)
class ProcessModel(LinearPlant, LearntPlant):
    """A `Process` and a dead time from each input to each output. `NARX` makes one, and `print` shows it.

    Parameters
    ----------
    processes : by [output][input]
    names : of the outputs and of the inputs, in the log
    delay, offsets : as a `LinearPlant`'s

    Examples
    --------
    >>> print(ProcessModel(processes=[[Process(0.5, (40.0,))]], delay=4.0, dt=1.0))
    y = 0 + 0.5 e^(-4 s) / (40 s + 1) * u
    """

    processes: Sequence[Sequence[Process]]
    names: tuple[tuple[str, ...], tuple[str, ...]] = (("y",), ("u",))

    A: Matrix = field(default=(), init=False, repr=False)
    B: Matrix = field(default=(), init=False, repr=False)
    C: Matrix = field(default=(), init=False, repr=False)
    D: Matrix = field(default=(), init=False, repr=False)
    continuous: bool = field(default=True, init=False, repr=False)

    def __post_init__(self) -> None:
        from scipy.linalg import block_diag

        outputs, inputs = self.names
        if not (outputs and inputs) or [len(row) for row in self.processes] != [len(inputs)] * len(outputs):
            raise FuzzyctlError("processes needs a row for each output in names, with one process for each input.")
        if len(self.covered) not in (0, len(outputs)):
            raise FuzzyctlError("covered needs (low, high) for each output.")
        paths = [process.matrices() for row in self.processes for process in row]
        a, b, c = (block_diag(*blocks) for blocks in zip(*paths, strict=True))
        spread = np.tile(np.eye(len(inputs)), (len(outputs), 1))
        gather = np.eye(len(outputs)).repeat(len(inputs), 1)
        assign(self, processes=tuple(map(tuple, self.processes)), A=a, B=b @ spread, C=gather @ c)
        assign(self, D=np.zeros((len(outputs), len(inputs))))
        super().__post_init__()

    @property
    def dead_times(self) -> Array:
        """In seconds, by [output][input]."""
        return np.zeros(np.shape(self.D)) + (self.path_delays or 0.0) + self.delay

    @property
    def lag(self) -> int:
        """The age, in samples, of the newest input that has had an effect."""
        return math.floor(self.dead_times.min() / self.dt + 1e-9) + 1

    @property
    def dead_samples(self) -> int:
        return math.floor(self.dead_times.max() / self.dt + 1e-9) + 1

    @property
    def order(self) -> int:
        """The most poles of any process."""
        return max(process.order for row in self.processes for process in row)

    @property
    def integrates(self) -> bool:
        """Whether any process does."""
        return any(process.integrates for row in self.processes for process in row)

    @property
    def needs_feedback(self) -> bool:
        return any(process.needs_feedback for row in self.processes for process in row)

    @property
    def _rest(self) -> tuple[Array, Array]:
        return np.broadcast_to(self.offsets[0], self.n_inputs), np.broadcast_to(self.offsets[1], self.n_outputs)

    def signal_names(self) -> tuple[list[str], list[str]]:
        return list(self.names[0]), list(self.names[1])

    def equations(self) -> list[str]:
        """One for each output, in which s is Laplace's variable."""
        (outputs, inputs) = self.names
        (u_rest, y_rest) = self._rest
        moves = [
            f"({name} {'-' if rest > 0 else '+'} {abs(rest):.5g})" if rest else name
            for name, rest in zip(inputs, u_rest, strict=True)
        ]
        lines = []
        for name, rest, row, delays in zip(outputs, y_rest, self.processes, self.dead_times, strict=True):
            terms = [f"{path.written(delay)} * {move}" for path, delay, move in zip(row, delays, moves, strict=True)]
            signed = (f"- {term[1:]}" if term.startswith("-") else f"+ {term}" for term in terms)
            lines.append(f"{name} = {rest:.5g} {' '.join(signed)}")
        return lines

    def __str__(self) -> str:
        return "\n".join(self.equations())

    def observers(self, u: Array) -> list[Observer]:
        """One for each output, under the inputs of a record."""
        found = []
        for i, row in enumerate(self.processes):
            equation, constant = self._difference_equation(i)
            forcing = np.full(len(u), constant)
            for (name, age), weight in equation.items():
                if name in self.names[1]:
                    forcing += weight * np.pad(u[:, self.names[1].index(name)], (age, 0), "edge")[: len(u)]
            poles = np.exp(np.concatenate([process.modes(self.dt).poles for process in row]))
            found.append(Observer.of(poles, forcing, self.dead_samples))
        return found

    def run(self, u: Array, given: Array) -> Array:
        if self.needs_feedback:
            return np.column_stack([own.run(y) for own, y in zip(self.observers(u), given.T, strict=True)])
        (u_rest, y_rest) = self._rest
        y = np.empty((len(u), self.n_outputs))
        # At first, unknown inputs from before the record are at work. But a fit to the whole record counts every row.
        skip = min(self.dead_samples - 1, len(given) // 2) if len(given) < len(u) else 0
        for i, row in enumerate(self.processes):
            y[:, i] = y_rest[i]
            for j, process in enumerate(row):
                y[:, i] += process.response(u[:, j] - u[0, j], self.dead_times[i, j], self.dt)
                standing = process.gain * (u[0, j] - u_rest[j])
                y[:, i] += standing * self.dt * np.arange(len(u)) if process.integrates else standing
            starts = self._starts(i, len(u), skip)
            if len(given) >= _TELLING_ROWS and not any(process.integrates for process in row):
                starts.insert(0, np.zeros((0, len(u))))
            y[:, i] += _best_start(given[:, i] - y[: len(given), i], starts, skip)
        return y

    def fitted_run(self, u: Array, y: Array) -> Array:
        """A model that needs feedback is kept near the recording by its observer."""
        if self.needs_feedback:
            return y - np.column_stack([own.errors(output) for own, output in zip(self.observers(u), y.T, strict=True)])
        return np.nan_to_num(self.run(u, y[:_STATE_ROWS]))

    def _starts(self, output: int, samples: int, skip: int) -> list[Array]:
        """How an output may differ from a start at rest: by having stood elsewhere, or in every state."""
        row = self.processes[output]
        steady = np.ones((1, samples))
        free = np.vstack([process.modes(self.dt).free(samples - skip) for process in row])
        free = np.pad(free, ((0, 0), (skip, 0)), "edge")
        strongest = int(np.argmax([abs(process.gain) for process in row]))
        step = row[strongest].modes(self.dt).forced(steady[0], self.dead_times[output, strongest] / self.dt)[:1]
        if any(process.integrates for process in row):
            waiting = step - row[strongest].modes(self.dt).forced(steady[0], 0.0)[:1]
            return [steady, np.vstack([steady, free]), np.vstack([steady, free, waiting])]
        return [steady - step, free, np.vstack([steady - step, free])]

    def from_standstill(self, u: Array, y: Array) -> Array:
        return self.run(u, y[None])

    @cached_property
    def system(self) -> Sugeno:
        """The sampled model as one rule, which gives each output from past outputs and inputs."""
        equations = [self._difference_equation(i) for i in range(self.n_outputs)]
        read = list(dict.fromkeys(name for equation, _ in equations for name in equation))
        input_ranges = self.quality.inputs if self.quality else ()
        known = dict(zip(self.names[0], self.covered, strict=False)) | dict(
            zip(self.names[1], input_ranges, strict=False)
        )
        inputs = [Variable(f"{name}(k-{age})", known.get(name, (-1, 1))) for name, age in read]
        outputs = [Variable(f"{name}(k)", known.get(name, (-1, 1))) for name in self.names[0]]
        rows = [[*(equation.get(name, 0.0) for name in read), offset] for equation, offset in equations]
        nowhere = np.zeros((1, len(read)))
        return Sugeno.from_gaussians(inputs, outputs, nowhere, nowhere + np.inf, [rows], name="NARX")

    def _difference_equation(self, output: int) -> tuple[dict[tuple[str, int], float], float]:
        """The coefficient of each signal by its name and age, and the constant."""
        row = self.processes[output]
        (u_rest, y_rest) = self._rest
        below = reduce(np.convolve, (np.poly(np.exp(process.modes(self.dt).poles)).real for process in row))
        equation = {(self.names[0][output], age): -value for age, value in enumerate(below.tolist()) if age}
        constant = y_rest[output] * below.sum()
        pulse = np.eye(len(below) + 1)[0]
        for name, process, delay, rest in zip(self.names[1], row, self.dead_times[output], u_rest, strict=True):
            whole = math.floor(delay / self.dt + 1e-9)
            late = max(delay - whole * self.dt, 0.0)
            above = np.convolve(below, process.response(pulse, late, self.dt))[1 : len(below) + (late > 0)]
            equation |= {(name, whole + age): value for age, value in enumerate(above.tolist(), 1)}
            constant -= rest * above.sum()
        return equation, float(constant)
