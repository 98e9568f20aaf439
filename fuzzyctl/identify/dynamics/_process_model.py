"""Processes with dead time, as a plant."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from fuzzyctl._checks import assign
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Sugeno, Variable
from fuzzyctl.identify.dynamics._learnt import LearntPlant
from fuzzyctl.identify.dynamics._predictor import Predictor
from fuzzyctl.identify.dynamics._process import Process
from fuzzyctl.loop import LinearPlant

Matrix = tuple[tuple[float, ...], ...]
_TELLING_ROWS = 10  # Fewer first outputs cannot show that they differ from a rest by noise alone.
_EVIDENCE = 3.0  # times the usual price of a parameter: a wrong start lasts as long as the plant's response


def _best_start(misfit: Array, choices: Sequence[Array], skip: int) -> Array:
    """The simplest of some sets of shapes, each (shapes, samples), that explains the first samples after `skip`."""
    rows, best, least = slice(skip, len(misfit)), np.zeros(choices[0].shape[1]), math.inf
    n, floor = len(misfit) - skip, 1e-24 * np.mean(misfit**2) + 1e-300
    for shapes in (shapes for shapes in choices if len(shapes) <= max(n // 3, 1)):
        sizes = np.abs(shapes).max(axis=1) + 1e-300
        start = np.linalg.lstsq(shapes[:, rows].T / sizes, misfit[rows], rcond=1e-9)[0] / sizes @ shapes
        cost = n * math.log(np.mean((misfit[rows] - start[rows]) ** 2) + floor) + _EVIDENCE * len(shapes) * math.log(n)
        if cost < least:
            best, least = start, cost
    return best


@dataclass(frozen=True, kw_only=True)
class ProcessModel(LinearPlant, LearntPlant):
    """A `Process` and a dead time from each input to each output. `NARX` makes one, and `print` shows it.

    Parameters
    ----------
    processes : by [output][input]
    names : of the outputs and of the inputs, in the log
    delay, offsets : as a `LinearPlant`'s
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
        spread, gather = np.tile(np.eye(len(inputs)), (len(outputs), 1)), np.eye(len(outputs)).repeat(len(inputs), 1)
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
        (outputs, inputs), (u_rest, y_rest) = self.names, self._rest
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

    def predictors(self, u: Array) -> list[Predictor]:
        """One for each output, under the inputs of a record."""
        found = []
        for i, row in enumerate(self.processes):
            law, constant = self._difference_equation(i)
            forcing = np.full(len(u), constant)
            for (name, age), weight in law.items():
                if name in self.names[1]:
                    forcing += weight * np.pad(u[:, self.names[1].index(name)], (age, 0), "edge")[: len(u)]
            poles = np.exp(np.concatenate([process.modes(self.dt).poles for process in row]))
            found.append(Predictor.of(poles, forcing, self.dead_samples))
        return found

    def run(self, u: Array, given: Array) -> Array:
        if self.needs_feedback:
            return np.column_stack([own.run(y) for own, y in zip(self.predictors(u), given.T, strict=True)])
        (u_rest, y_rest), y = self._rest, np.empty((len(u), self.n_outputs))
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

    def _starts(self, output: int, samples: int, skip: int) -> list[Array]:
        """How an output may differ from a start at rest: by having stood elsewhere, or in every state."""
        row, steady = self.processes[output], np.ones((1, samples))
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
        laws = [self._difference_equation(i) for i in range(self.n_outputs)]
        read = list(dict.fromkeys(name for law, _ in laws for name in law))
        input_ranges = self.quality.inputs if self.quality else ()
        known = dict(zip(self.names[0], self.covered, strict=False)) | dict(
            zip(self.names[1], input_ranges, strict=False)
        )
        inputs = [Variable(f"{name}(k-{age})", known.get(name, (-1, 1))) for name, age in read]
        outputs = [Variable(f"{name}(k)", known.get(name, (-1, 1))) for name in self.names[0]]
        rows = [[*(law.get(name, 0.0) for name in read), offset] for law, offset in laws]
        nowhere = np.zeros((1, len(read)))
        return Sugeno.from_gaussians(inputs, outputs, nowhere, nowhere + np.inf, [rows], name="NARX")

    def _difference_equation(self, output: int) -> tuple[dict[tuple[str, int], float], float]:
        """The coefficient of each signal by its name and age, and the constant."""
        row, (u_rest, y_rest) = self.processes[output], self._rest
        below = reduce(np.convolve, (np.poly(np.exp(process.modes(self.dt).poles)).real for process in row))
        law = {(self.names[0][output], age): -value for age, value in enumerate(below.tolist()) if age}
        constant, pulse = y_rest[output] * below.sum(), np.eye(len(below) + 1)[0]
        for name, process, delay, rest in zip(self.names[1], row, self.dead_times[output], u_rest, strict=True):
            whole = math.floor(delay / self.dt + 1e-9)
            late = max(delay - whole * self.dt, 0.0)
            above = np.convolve(below, process.response(pulse, late, self.dt))[1 : len(below) + (late > 0)]
            law |= {(name, whole + age): value for age, value in enumerate(above.tolist(), 1)}
            constant -= rest * above.sum()
        return law, float(constant)
