"""An identified input-output model, which is also a plant."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fuzzyctl._checks import assign, interval, whole
from fuzzyctl._jit import Array, borrow, compiled, index, inlined, inner
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Value, apply, clip, least, total
from fuzzyctl.fuzzy import FuzzySystem, infer
from fuzzyctl.identify.dynamics._learnt import LearntPlant

NY, NU, ORDER, LAG, BOUNDS = range(5)  # parameters: then (low, high) for each output, and the packed system
MAX_ORDER, MAX_LAG = 50, 100_000
_STATE_ROWS = 200  # the most first outputs to which a run's state is fitted


@inlined
def regressors(y: Array, at: int, u: Array, u_at: int, order: int, phi: Array) -> None:
    """The regressors for y[at]: for each output its last value and its changes before that, then the inputs.

    `y` and `u` are (samples, channels), and u[u_at] is the newest input that has had an effect.
    """
    for c in range(y.shape[1]):
        phi[c * order] = y[at - 1, c]
        for j in range(1, order):
            phi[c * order + j] = y[at - j, c] - y[at - j - 1, c]
    for c in range(u.shape[1]):
        for j in range(order):
            phi[(y.shape[1] + c) * order + j] = u[max(u_at - j, 0), c]


def regressor_names(outputs: Sequence[str], inputs: Sequence[str], order: int, lag: int) -> list[str]:
    """Such as y(k-1), dy(k-1) and u(k-1), where dy(k) = y(k) - y(k-1)."""
    past = [f"{'d' * (j > 0)}{name}(k-{max(j, 1)})" for name in outputs for j in range(order)]
    return past + [f"{name}(k{-lag - j or ''})" for name in inputs for j in range(order)]


@inner
def _bounded(p: Array, phi: Array, out: Array, work: Array) -> None:
    infer(p[BOUNDS + 2 * out.size :], phi, out, work)
    for c in range(out.size):
        out[c] = min(max(out[c], p[BOUNDS + 2 * c]), p[BOUNDS + 2 * c + 1]) if not math.isnan(out[c]) else out[c]


@compiled
def _free_run(p: Array, u: Array, y: Array, first: int, phi: Array, work: Array) -> None:
    p, u, y, phi, work = borrow(p), borrow(u), borrow(y), borrow(phi), borrow(work)
    for k in range(first, len(y)):
        regressors(y, k, u, k - index(p[LAG]), index(p[ORDER]), phi)
        _bounded(p, phi, y[k], work)


def gaussian_rules(system: FuzzySystem, phi: Array) -> list[Value]:
    """Takagi-Sugeno rules whose premises are products of Gaussian sets, as formulas."""
    variables = {variable.name: (variable, value) for variable, value in zip(system.inputs, phi, strict=True)}
    distances, laws = [], []
    for rule in system.rules:
        sets = [
            (variables[own.variable][1], *variables[own.variable][0].sets[own.term].params) for own in rule.premises
        ]
        distances.append(total(((value - centre) * (1 / width)) ** 2 for value, width, centre in sets))
        terms = {clause.variable: clause.term for clause in rule.conclusions}
        laws.append([np.append(phi, 1.0) @ output.terms[terms[output.name]].row(phi.size) for output in system.outputs])
    if len(laws) == 1:
        return laws[0]
    strengths = [apply("exp", 0.5 * (least(*distances) - distance)) for distance in distances]
    share = 1 / total(strengths)
    return [
        share * total(w * value for w, value in zip(strengths, values, strict=True))
        for values in zip(*laws, strict=True)
    ]


@dataclass(frozen=True)
class NARXModel(LearntPlant):
    """y(k) = system(past outputs, past inputs), held within `bounds`. `NARX` makes one.

    Parameters
    ----------
    system : its inputs are as `regressor_names` lists them
    order : how many past values of each signal it reads
    lag : the newest input that it reads is u(k - lag). As a plant, a lag of 0 acts as 1.
    bounds : (low, high) for each output: a limit that the data showed, or one far outside them
    """

    system: FuzzySystem
    order: int
    lag: int
    bounds: tuple[tuple[float, float], ...]
    dt: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if whole("order", self.order) > MAX_ORDER or whole("lag", self.lag, 0) > MAX_LAG:
            raise FuzzyctlError(f"order is at most {MAX_ORDER}, and lag at most {MAX_LAG}.")
        ny = len(self.system.outputs)
        if len(self.system.inputs) % self.order or self.n_inputs < 1 or {len(self.bounds), len(self.covered)} != {ny}:
            raise FuzzyctlError("the system needs `order` inputs for each signal, and bounds for each output.")
        assign(self, bounds=tuple(interval("bounds", pair, point=True) for pair in self.bounds))

    @property
    def n_outputs(self) -> int:
        return len(self.system.outputs)

    @property
    def n_inputs(self) -> int:
        return len(self.system.inputs) // self.order - self.n_outputs

    @property
    def n_states(self) -> int:
        return self.order * self.n_outputs + (self.order + max(self.lag, 1) - 1) * self.n_inputs  # oldest first

    @property
    def is_linear(self) -> bool:
        """Whether it is ARX, which is one linear rule, within its `bounds`."""
        return self.system.n_rules == 1

    @property
    def work_size(self) -> int:
        return len(self.system.inputs) + self.system.work_size

    def output(self, x: Array) -> Array:
        return x[(self.order - 1) * self.n_outputs : self.order * self.n_outputs]

    @cached_property
    def _packed(self) -> Array:
        head = [self.n_outputs, self.n_inputs, self.order, self.lag, *np.ravel(self.bounds)]
        return np.concatenate([head, self.system.packed])

    def parameters(self) -> Array:
        return self._packed.copy()

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
        order, ny, nu = index(p[ORDER]), y.size, u.size
        depth, n = order + max(index(p[LAG]), 1) - 1, order * (ny + nu)
        outputs, inputs, work = x[: order * ny], x[order * ny : order * ny + depth * nu], x[order * ny + depth * nu :]
        for i in range(inputs.size):
            inputs[i] = inputs[i + nu] if i + nu < inputs.size else u[i + nu - inputs.size]
        regressors(outputs.reshape((order, ny)), order, inputs.reshape((depth, nu)), order - 1, order, work)
        _bounded(p, work[:n], y, work[n:])
        for i in range(outputs.size):
            outputs[i] = outputs[i + ny] if i + ny < outputs.size else y[i + ny - outputs.size]
        return 0

    def formula(self, x: Sequence[Value], u: Sequence[Value]) -> list[Value]:
        """The next state and the output, for a search to run in vector lanes. It suits the rules that `NARX` makes."""
        ny, nu = self.n_outputs, self.n_inputs
        outputs, inputs = list(x[: self.order * ny]), [*x[self.order * ny + nu :], *u]
        phi, (y, past) = np.empty(len(self.system.inputs), object), (np.array(v, object) for v in (outputs, inputs))
        regressors.py_func(y.reshape(-1, ny), self.order, past.reshape(-1, nu), self.order - 1, self.order, phi)  # type: ignore[attr-defined]
        found = [clip(value, *ends) for value, ends in zip(gaussian_rules(self.system, phi), self.bounds, strict=True)]
        return [*outputs[ny:], *found, *inputs, *found]

    @property
    def dead_samples(self) -> int:
        return self.lag + round(self.delay / self.dt)

    def signal_names(self) -> tuple[list[str], list[str]]:
        """Those of their first regressors, less the time."""
        names = [re.sub(r"\(k(-\d+)?\)$", "", variable.name) for variable in self.system.inputs[:: self.order]]
        return names[: self.n_outputs], names[self.n_outputs :]

    def _run(self, u: Array, start: Array) -> Array:
        y = np.empty((len(u), self.n_outputs))
        y[: self.order] = start.reshape(self.order, -1)
        _free_run(self._packed, u, y, self.order, np.empty(len(self.system.inputs)), np.empty(self.system.work_size))
        return y

    def _first_computed(self, n_given: int) -> int:
        """The row at which a run starts. If there are outputs enough, it reads nothing from before the record."""
        with_known_inputs = self.order + self.dead_samples - 1
        return max(min(with_known_inputs, n_given // 2), min(self.order, n_given))

    def run(self, u: Array, given: Array) -> Array:
        from scipy.optimize import least_squares

        lag = self.dead_samples
        pad = self.order + lag
        inputs, y = (np.pad(values, ((pad, 0), (0, 0)), mode="edge") for values in (u, given))
        skip = max(len(y) - _STATE_ROWS, lag + self._first_computed(len(given)))
        shifted, model = np.ascontiguousarray(inputs[skip - lag :]), self.replace(lag=0, x0=())
        scale = np.ptp(self.covered, axis=1) + 1e-300

        def start(change: Array) -> Array:
            return y[skip : skip + self.order] + change.reshape(self.order, -1) * scale

        def misfit(change: Array) -> Array:
            return ((model._run(shifted[: len(y) - skip], start(change)) - y[skip:]) / scale).ravel()

        change = least_squares(misfit, np.zeros(self.order * self.n_outputs), max_nfev=20).x
        return np.vstack([y[:skip], model._run(shifted[: len(inputs) - skip], start(change))])[pad:]

    def from_standstill(self, u: Array, y: Array) -> Array:
        return self._run(np.pad(u, ((self.order - 1, 0), (0, 0)), "edge"), np.tile(y, self.order))[self.order - 1 :]

    def __str__(self) -> str:
        return str(self.system)
