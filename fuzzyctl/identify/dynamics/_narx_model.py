"""Identified models that are rules on past signals, and also plants: NARX, and two stages in series."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from fuzzyctl._checks import assign, interval, whole
from fuzzyctl._jit import Array, compiled, contiguous, index, inlined, inner
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Value, clip
from fuzzyctl.fuzzy import FuzzySystem, symbolic
from fuzzyctl.fuzzy.inference import Inference, infer_closed_form
from fuzzyctl.identify.dynamics.learnt_plant import LearntPlant
from fuzzyctl.loop.kernels import Kernel

ORDER, LAG, PACKED = range(3)  # the parameters of a NARX kernel
MAX_ORDER = 50
MAX_LAG = 100_000
_STATE_ROWS = 200  # the most first outputs to which a run's state is fitted
# What the rules of two stages read. The first two are the state, which they also give.
STAGE, OUTPUT, INPUT, N_SIGNALS = range(4)
N_STATES = 2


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
def _clip(packed: Array, out: Array) -> None:
    for c in range(out.size):
        if not math.isnan(out[c]):
            out[c] = min(max(out[c], packed[2 * c]), packed[2 * c + 1])


@cache
def _simulation_with(inference: Inference) -> Callable[..., None]:
    @compiled
    def simulate(p: Array, u: Array, lag: int, y: Array, order: int, phi: Array, work: Array) -> None:
        for k in range(order, len(y)):
            regressors(y, k, u, k - lag, order, phi)
            inference(p[2 * y.shape[1] :], phi, y[k], work)
            _clip(p, y[k])

    return simulate


@cache
def _kernel_with(inference: Inference) -> Kernel:
    @compiled
    def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
        order = index(p[ORDER])
        ny = y.size
        nu = u.size
        depth = order + max(index(p[LAG]), 1) - 1
        n = order * (ny + nu)
        outputs = x[: order * ny]
        inputs = x[order * ny : order * ny + depth * nu]
        work = x[order * ny + depth * nu :]
        for i in range(inputs.size):
            inputs[i] = inputs[i + nu] if i + nu < inputs.size else u[i + nu - inputs.size]
        regressors(outputs.reshape((order, ny)), order, inputs.reshape((depth, nu)), order - 1, order, work)
        inference(p[PACKED + 2 * ny :], work[:n], y, work[n:])
        _clip(p[PACKED:], y)
        for i in range(outputs.size):
            outputs[i] = outputs[i + ny] if i + ny < outputs.size else y[i + ny - outputs.size]
        return 0

    return kernel


class _RuleModel(LearntPlant):
    """Rules give some signals from their last values and the inputs. The last of those signals are the outputs."""

    system: FuzzySystem
    bounds: tuple[tuple[float, float], ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.system.path == "tree":
            raise FuzzyctlError("a model of a plant takes one fuzzy system, not a FuzzyTree.")
        assign(self, bounds=tuple(interval("bounds", pair, point=True) for pair in self.bounds))

    @property
    def work_size(self) -> int:
        return len(self.system.inputs) + self.system.work_size

    @cached_property
    def _packed(self) -> Array:
        """(low, high) for each signal that the rules give, and then the rules."""
        return np.append(self.bounds, self.system.packed)

    def parameters(self) -> Array:
        return self._packed.copy()

    def _rule_inputs(self) -> list[str]:
        """Their names, less the time."""
        return [re.sub(r"\(k(-\d+)?\)$", "", variable.name) for variable in self.system.inputs]

    def _rule_outputs(self, phi: Sequence[Value] | Array) -> list[Value]:
        values = symbolic.outputs(self.system, list(phi))
        return [clip(value, *ends) for value, ends in zip(values, self.bounds, strict=True)]

    def _free_run(self, u: Array, lag: int, start: Array) -> Array:
        """All that the rules give, from its first rows. The newest input that acts on row k is u[k - lag]."""
        y = np.empty((len(u), len(self.bounds)))
        y[: len(start)] = start
        phi, work = np.split(np.empty(self.work_size), [len(self.system.inputs)])
        _simulation_with(self.system.inference)(self._packed, contiguous(u), lag, y, len(start), phi, work)
        return y

    def _fitted_run(self, u: Array, lag: int, guess: Array, scale: Array, given: Array) -> Array:
        """The outputs of the free run that begins most like the `given` ones. Its start is sought near a `guess`."""
        from scipy.optimize import least_squares

        outputs = slice(-self.n_outputs, None)

        def run(change: Array, samples: int) -> Array:
            return self._free_run(u[:samples], lag, guess + change.reshape(guess.shape) * scale)[:, outputs]

        def residuals(change: Array) -> Array:
            return ((run(change, len(given)) - given) / scale[outputs]).ravel()

        return run(least_squares(residuals, np.zeros(guess.size), max_nfev=20).x, len(u))

    def __str__(self) -> str:
        return str(self.system)


@dataclass(frozen=True)
class NARXModel(_RuleModel):
    """y(k) = system(past outputs, past inputs), held within `bounds`. `NARX` makes one.

    That is a nonlinear autoregressive model with exogenous inputs. With one rule it is linear ARX.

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

    def output(self, x: Array) -> Array:
        return x[(self.order - 1) * self.n_outputs : self.order * self.n_outputs]

    def parameters(self) -> Array:
        return np.append([self.order, self.lag], self._packed)

    @property
    def kernel(self) -> Kernel:
        return _kernel_with(self.system.inference)

    def formula(self, x: Sequence[Value], u: Sequence[Value]) -> list[Value]:
        """The next state and the output, for a search to run in vector lanes. It suits the rules that `NARX` makes."""
        ny = self.n_outputs
        nu = self.n_inputs
        outputs = list(x[: self.order * ny])
        inputs = [*x[self.order * ny + nu :], *u]
        phi = np.empty(len(self.system.inputs), object)
        (y, past) = (np.array(v, object) for v in (outputs, inputs))
        regressors(y.reshape(-1, ny), self.order, past.reshape(-1, nu), self.order - 1, self.order, phi)
        found = self._rule_outputs(phi)
        return [*outputs[ny:], *found, *inputs, *found]

    @property
    def dead_samples(self) -> int:
        return self.lag + round(self.delay / self.dt)

    def signal_names(self) -> tuple[list[str], list[str]]:
        names = self._rule_inputs()[:: self.order]
        return names[: self.n_outputs], names[self.n_outputs :]

    def run(self, u: Array, given: Array) -> Array:
        lag = self.dead_samples
        pad = self.order + lag
        inputs, y = (np.pad(values, ((pad, 0), (0, 0)), mode="edge") for values in (u, given))
        # If there are outputs enough, the run reads nothing from before the record.
        first_computed = max(min(pad - 1, len(given) // 2), min(self.order, len(given)))
        skip = max(len(y) - _STATE_ROWS, lag + first_computed)
        shifted = inputs[skip - lag : len(inputs) - lag]
        scale = np.ptp(self.covered, axis=1) + 1e-300
        return np.vstack([y[:skip], self._fitted_run(shifted, 0, y[skip : skip + self.order], scale, y[skip:])])[pad:]

    def from_standstill(self, u: Array, y: Array) -> Array:
        inputs = np.pad(u, ((self.order - 1, 0), (0, 0)), "edge")
        return self._free_run(inputs, self.lag, np.tile(y, (self.order, 1)))[self.order - 1 :]


@dataclass(frozen=True)
class TwoStageModel(_RuleModel):
    """An unmeasured stage follows the input, and the output follows that stage. `NARX` makes one.

    Its rules say how each moves when the stage is low or high, and when the output is. So it can hold a limit inside
    the plant, such as a tank that overflows. The stage is in the input's units. It is like a Wiener-Hammerstein model,
    whose nonlinearity also lies between two linear blocks, but here the blocks' own dynamics may change too.

    Parameters
    ----------
    system : from the stage, the output and the input, to the next stage and output
    bounds : (low, high) of the stage and of the output
    """

    system: FuzzySystem
    bounds: tuple[tuple[float, float], ...]
    dt: float = field(default=1.0, kw_only=True)

    n_states = order = N_STATES

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = len(self.system.inputs), len(self.system.outputs), len(self.bounds), len(self.covered)
        if sizes != (N_SIGNALS, N_STATES, N_STATES, 1) or self.system.path != "gaussian":
            raise FuzzyctlError(
                "a TwoStageModel needs Gaussian Sugeno rules from (stage, output, input) to (stage, output), "
                "bounds for those two, and the range that it covered."
            )

    @property
    def lag(self) -> int:
        """The age, in samples, of the newest input that has had an effect."""
        return 1 + round(self.delay / self.dt)

    @property
    def dead_samples(self) -> int:
        return self.lag

    def output(self, x: Array) -> Array:
        return x[OUTPUT : OUTPUT + 1]

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
        state = x[:N_STATES]
        work = x[N_STATES:]
        work[STAGE] = state[STAGE]
        work[OUTPUT] = state[OUTPUT]
        work[INPUT] = u[0]
        infer_closed_form(p[2 * N_STATES :], work[:N_SIGNALS], state, work[N_SIGNALS:])
        _clip(p, state)
        y[0] = x[OUTPUT]
        return 0

    def formula(self, x: Sequence[Value], u: Sequence[Value]) -> list[Value]:
        """The next state and the output, for a search to run in vector lanes."""
        state = self._rule_outputs([*x, *u])
        return [*state, state[OUTPUT]]

    def signal_names(self) -> tuple[list[str], list[str]]:
        names = self._rule_inputs()
        return [names[OUTPUT]], [names[INPUT]]

    def run(self, u: Array, given: Array) -> Array:
        skip = max(len(given) - _STATE_ROWS, min(self.lag - 1, len(given) // 2))
        delayed = np.pad(u, ((self.lag - 1, 0), (0, 0)), "edge")[skip : len(u)]
        guess = np.array([[delayed[0, 0], given[skip, 0]]])
        spans = np.array([np.ptp(self.system.inputs[signal].range) for signal in (INPUT, OUTPUT)])
        return np.vstack([given[:skip], self._fitted_run(delayed, 1, guess, spans, given[skip:])])

    def from_standstill(self, u: Array, y: Array) -> Array:
        return self._free_run(u, self.lag, np.array([[u[0, 0], y[0]]]))[:, [OUTPUT]]
