"""Plants given by a differential equation."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import whole
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import as_value
from fuzzyctl.loop.contracts import Plant, split_delay
from fuzzyctl.loop.kernels import fill, last_to_define
from fuzzyctl.loop.solver import EXPLICIT, STIFFNESS, explicit_step, implicit_step, integrator, stiffness


class _Attempts:
    """Steps of a plant in plain Python. A step that is too long may leave the domain of its equations."""

    def __init__(self, plant: "ODEPlant") -> None:
        self.plant = plant
        self.last_error: ValueError | ZeroDivisionError | None = None

    def make(self, method: int, x: Array, u: Array, work: Array) -> None:
        def rate(state: Array) -> Array:
            found = np.empty(x.size)
            fill(found, self.plant.derivative(state.copy(), u.copy()), self.plant, "derivative")
            return found

        self.last_error = None
        try:
            if method == STIFFNESS:
                work[0] = as_value(stiffness(rate, x, work[-1])).number
            else:
                step = explicit_step if method == EXPLICIT else implicit_step
                work[: x.size], work[x.size : -1] = step(rate, x, work[-1])
        except FuzzyctlError:
            raise
        except OverflowError:
            work[:-1] = np.nan
        except (ValueError, ZeroDivisionError) as error:
            work[:-1] = np.nan
            self.last_error = error


_integrate = integrator(_Attempts.make)


@dataclass(frozen=True)
class ODEPlant(Plant):
    """A continuous plant. Subclass it with `n_states`, `output(x)` and `derivative(x, u)`, in plain Python.

    It is integrated under a zero-order hold, with any dead time, by an adaptive Runge-Kutta method, or by an implicit
    method where it is stiff.

    Parameters
    ----------
    max_substeps : in each sample. It bounds the work on a plant that chatters, as one with friction does.

    Examples
    --------
    >>> class Drain(ODEPlant):
    ...     n_states = 1
    ...     def derivative(self, x, u):
    ...         return [u[0] - x[0]]
    ...     def output(self, x):
    ...         return x[0]
    >>> Drain(dt=1.0).step(np.ones(1), np.zeros(1)).round(4).tolist()
    [0.3679]
    """

    max_substeps: int = field(default=128, kw_only=True)

    fractional_delay = True
    is_continuous = True

    def __post_init__(self) -> None:
        super().__post_init__()
        whole("max_substeps", self.max_substeps)

    def derivative(self, x: Array, u: Array) -> ArrayLike:
        """dx/dt."""
        raise FuzzyctlError(f"{type(self).__name__} needs a method derivative(self, x, u).")

    def initial_state(self) -> Array:
        """`x0` or zeros. Where part of a sample's dead time needs it, the last input follows."""
        x = super().initial_state()
        return np.append(x, self.rest_input()) if split_delay(self.delay, self.dt)[1] else x

    def state_after(self, x: Array, u: Array, time: float) -> Array:
        """The plant's own states after `time` under a held input."""
        state = np.array(x[: self.n_states], dtype=np.float64)
        attempts = _Attempts(self)
        held = np.array(u, dtype=np.float64, ndmin=1)
        work = np.empty(2 * state.size + 1)
        with np.errstate(all="ignore"):
            _integrate(attempts, state, held, time, self.dt / self.max_substeps, work)
        if attempts.last_error:
            raise attempts.last_error
        return state

    def _probed(self, x: Array, u: Array) -> ArrayLike:
        """The solver is ours, and far from rest it can take thousands of steps."""
        is_integrated = last_to_define(self, "step", "state_after")[0] is ODEPlant
        return self.derivative(x[: self.n_states], u) if is_integrated else self.step(x, u)

    def step(self, x: Array, u: Array) -> ArrayLike:
        late = split_delay(self.delay, self.dt)[1]
        if not late:
            return self.state_after(x, u, self.dt)
        if len(x) == self.n_states:
            raise FuzzyctlError("with a dead time that is not whole samples, give the start as x0 = (...).")
        return np.append(self.state_after(self.state_after(x, x[self.n_states :], late), u, self.dt - late), u)
