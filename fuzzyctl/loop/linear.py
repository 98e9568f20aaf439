"""Linear plants and controllers in state-space form, and the way in from python-control."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self, TypeAlias, TypeGuard

import numpy as np

from fuzzyctl._checks import assign, choice, finite_array, positive
from fuzzyctl._jit import Array, compiled, index, inlined
from fuzzyctl._views import LANES, add_scaled, floats_on_stack, part
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Value, named, total
from fuzzyctl.loop._paths import Paths, held
from fuzzyctl.loop.contracts import UNLIMITED, Limits, Plant, same_period, split_delay
from fuzzyctl.loop.kernels import Flow
from fuzzyctl.loop.law import Constants, Law
from fuzzyctl.loop.realisation import METHODS, Realisation, realised
from fuzzyctl.loop.tick import Tick

if TYPE_CHECKING:
    from control import InputOutputSystem, StateSpace, TransferFunction

LTI: TypeAlias = "StateSpace | TransferFunction"
Matrix = tuple[tuple[float, ...], ...]
Offset = float | tuple[float, ...]

_RUNGS = 41  # A span of time is a sum of so many halvings of the sample time, each with its own transition.
_SPAN, _DT, _N_OWN, _OFFSETS = range(4)  # in the parameters of `_flow`


def is_lti(system: object) -> TypeGuard[LTI]:
    """Whether `system` is a python-control transfer function or state-space system."""
    import control

    return isinstance(system, control.StateSpace | control.TransferFunction)


def sample_time(system: "InputOutputSystem", dt: float | None) -> float:
    """The period at which a python-control system runs: its own, or `dt` if it has none."""
    own = system.dt if system.dt and system.dt is not True else None
    if own is None and dt is None:
        raise FuzzyctlError("this system has no sample time of its own; give dt, in seconds.")
    period = positive("dt", own if dt is None else dt)
    if own is not None and not same_period(own, period):
        raise FuzzyctlError(f"mismatched sample times: the system's dt is {own:g} s, not {period:g} s.")
    return period


def _state_space(system: LTI) -> Realisation:
    import control

    if not is_lti(system):
        raise FuzzyctlError(f"expected a python-control transfer function or state-space system, not {system!r}.")
    if isinstance(system, control.StateSpace):
        return Realisation(system.A, system.B, system.C, system.D)
    return realised(system.num, system.den, continuous=system.isctime())


def own_names(system: "InputOutputSystem") -> dict[str, tuple[str, ...]]:
    """The labels of a python-control system with several channels, as fields of a plant, where someone set them."""
    labels = {"output_names": ("y", system.output_labels), "input_names": ("u", system.input_labels)}
    return {
        field: tuple(names)
        for field, (letter, names) in labels.items()
        if not system.issiso() and names != [f"{letter}[{i}]" for i in range(len(names))]
    }


def _check_matrices(block: "LinearPlant | LTIController") -> None:
    """Store the fields A, B, C and D as tuples of rows, whose shapes agree."""
    a, b, c, d = (finite_array(name, getattr(block, name)) for name in "ABCD")
    n = len(np.atleast_2d(a)) if a.size else 0
    try:
        if n:
            a = a.reshape(n, n)
            b = b.reshape(n, -1) if b.ndim < 2 else b
            c = np.atleast_2d(c)
            d = np.zeros((len(c), b.shape[1])) if d.size <= 1 and not d.any() else np.atleast_2d(d)
        else:
            d = np.atleast_2d(d)
            a = np.zeros((0, 0))
            b = b.reshape(0, d.shape[1])
            c = c.reshape(len(d), 0)
        if np.block([[a, b], [c, d]]).ndim != 2 or b.shape[0] != n or c.shape[1] != n or not d.size:
            raise ValueError
    except ValueError:
        shapes = ", ".join(f"{name} is {np.shape(getattr(block, name))}" for name in "ABCD")
        raise FuzzyctlError(f"A, B, C, D must be (n, n), (n, m), (p, n), (p, m), but {shapes}.") from None
    assign(block, **{name: tuple(map(tuple, m.tolist())) for name, m in zip("ABCD", (a, b, c, d), strict=True)})


def _arrays(block: "LinearPlant | LTIController") -> tuple[Array, Array, Array, Array]:
    n = len(block.A)
    (p, m) = np.shape(block.D)
    return np.reshape(block.A, (n, n)), np.reshape(block.B, (n, m)), np.reshape(block.C, (p, n)), np.array(block.D)


@inlined
def _multiply(p: Array, at: int, x: Array, out: Array) -> int:
    """out = M x, with M stored at p[at] as `_sparse` gives it. Returns where M ends."""
    totals = floats_on_stack(LANES)
    for first in range(0, out.size, LANES):
        for i in range(LANES):
            totals[i] = 0.0
        for _ in range(index(p[at])):
            add_scaled(totals, part(p, at + 2, at + 2 + LANES), x[index(p[at + 1])])
            at += 1 + LANES
        for i in range(min(LANES, out.size - first)):
            out[first + i] = totals[i]
        at += 1
    return at


def _sparse(matrix: Array) -> Array:
    """For each block of rows: in how many columns it is not 0, and then the place and the values of each of those."""
    rows = np.vstack([matrix, np.zeros((-len(matrix) % LANES, matrix.shape[1]))])
    parts = [np.zeros(0)]
    for block in rows.reshape(len(rows) // LANES, LANES, matrix.shape[1]):
        columns = np.flatnonzero(block.any(axis=0))
        parts.append(np.append(columns.size, np.column_stack([columns, block.T[columns]])))
    return np.concatenate(parts)


def _offset(given: Offset, count: int) -> Offset:
    values = finite_array("offsets", given)
    if values.shape not in ((), (count,)):
        raise FuzzyctlError(f"the operating point needs one number for each of {count} channel(s), not {given!r}.")
    return tuple(values.tolist()) if values.size > 1 else values.item()


@compiled
def _flow(p: Array, x: Array, u: Array, y: Array) -> int:
    """After the offsets, the parameters hold [A B] for each rung, and then C."""
    n_states = (x.size - u.size) // 2
    n_own = index(p[_N_OWN])
    width = n_own + u.size
    before = x[n_states:]
    for i in range(u.size):
        before[n_own + i] = u[i] - p[_OFFSETS + i]
    at = _OFFSETS + u.size + y.size
    shortest_spans = round(p[_SPAN] / p[_DT] * 2 ** (_RUNGS - 1))
    for rung in range(_RUNGS):
        if shortest_spans >> (_RUNGS - 1 - rung) & 1:
            for i in range(n_own):
                before[i] = x[i]
            for i in range(n_own):
                entry = 0.0
                for j in range(width):
                    entry += p[at + i * width + j] * before[j]
                x[i] = entry
        at += n_own * width
    for i in range(n_own, n_states):
        x[i] = before[i]
    _multiply(p, at, x, y)
    for i in range(y.size):
        y[i] += p[_OFFSETS + u.size + i]
    return 0


@dataclass(frozen=True)
class LinearPlant(Plant):
    """A linear plant. A continuous one is sampled exactly under a zero-order hold, with any dead time.

    The output is read just before the new command is applied, so with a direct term D it shows the last one.

    Parameters
    ----------
    A, B, C, D, continuous : the state-space matrices, and whether they are in continuous time
    offsets : the (input, output) of the operating point from which the matrices describe deviations; each is one
        number, or one for each channel
    delay : may also be a matrix by [output][input]. The whole samples that all share then stay here.
    path_delays : the rest of such a matrix, which is added to `delay`

    Examples
    --------
    >>> import control
    >>> fopdt = LinearPlant.from_control(control.tf(2, [5, 1]), dt=0.1, delay=0.35, input_limits=(0, 10))
    >>> fopdt.n_inputs, fopdt.delay
    (1, 0.35)
    """

    A: Matrix
    B: Matrix
    C: Matrix
    D: Matrix = ((0.0,),)
    continuous: bool = True
    offsets: tuple[Offset, Offset] = (0.0, 0.0)
    path_delays: Matrix = field(default=(), kw_only=True)

    fractional_delay = True

    def __post_init__(self) -> None:
        _check_matrices(self)
        self._check_delays()
        super().__post_init__()
        assign(self, offsets=(_offset(self.offsets[0], self.n_inputs), _offset(self.offsets[1], self.n_outputs)))
        if not self.continuous and split_delay(self.delay, self.dt)[1]:
            raise FuzzyctlError("a discrete plant can only be delayed by whole samples: make delay a multiple of dt.")
        if not self.continuous and np.any(self.D):
            raise FuzzyctlError(
                "this discrete plant's output depends on the input of the same sample, which makes an algebraic "
                "loop. Delay it by a sample (multiply it by 1/z), or give the continuous plant."
            )
        if not np.isfinite(self.sampled[0]).all():
            raise FuzzyctlError(f"the plant's response overflows within one sample; use a dt far below {self.dt:g} s.")

    def _check_delays(self) -> None:
        is_matrix = isinstance(self.delay, list | tuple) or np.ndim(self.delay) > 0
        delays = finite_array("delay", self.delay if is_matrix else self.path_delays)
        if not (is_matrix or delays.size):
            return
        if delays.shape != np.shape(self.D) or (delays < 0).any():
            raise FuzzyctlError(
                f"delay must be one number, or {self.n_outputs} row(s) of {self.n_inputs} by [output][input], each 0 "
                f"or more; but it is {delays.tolist()}."
            )
        if is_matrix:
            samples, _ = split_delay(delays.min(), positive("dt", self.dt))
            shared = delays.min() if np.ptp(delays) == 0 else min(samples * self.dt, delays.min())
            delays = delays - shared
            assign(self, delay=shared)
        if delays.any() and not self.continuous:
            raise FuzzyctlError("only a continuous plant takes a matrix of dead times; use powers of 1/z instead.")
        assign(self, path_delays=tuple(map(tuple, delays.tolist())) if delays.any() else ())

    @classmethod
    def from_control(cls, system: LTI, *, dt: float | None = None, **settings: object) -> Self:
        """From a linear python-control system; a continuous one needs `dt`. `settings` are the other fields."""
        matrices = _state_space(system)
        fields = {**own_names(system), **settings}
        return cls(*matrices, system.isctime(), dt=sample_time(system, dt), **fields)  # type: ignore[arg-type]

    def _paths(self, more_delay: float) -> Paths:
        return Paths.of(*_arrays(self), np.zeros(np.shape(self.D)) + (self.path_delays or 0.0) + more_delay)

    @cached_property
    def sampled(self) -> tuple[Array, Array, Array]:
        """Discrete (A, B, C), without the whole samples of `delay`. Past inputs that still matter end the state."""
        if not self.continuous:
            return _arrays(self)[:3]
        with np.errstate(all="ignore"):
            return self._paths(split_delay(self.delay, self.dt)[1]).sampled(self.dt)

    @cached_property
    def _readings(self) -> dict[int, Array]:
        return {}

    def readings(self, points: int) -> Array:
        """For a continuous plant, the matrices from (x, u) to y at each of so many even times up to the next sample.

        Both u and y are deviations from `offsets`.
        """
        if points not in self._readings:
            paths = self._paths(split_delay(self.delay, self.dt)[1])
            times = self.dt * np.arange(1, points + 1) / points
            self._readings[points] = np.array([paths.reading(self.dt, time) for time in times])
        return self._readings[points]

    @property
    def n_states(self) -> int:
        return len(self.sampled[0])

    @property
    def work_size(self) -> int:
        return self.n_states + self.n_inputs

    @property
    def n_inputs(self) -> int:
        return len(self.D[0])

    @property
    def n_outputs(self) -> int:
        return len(self.D)

    def output(self, x: Array) -> Array:
        return self.sampled[2] @ x + self.offsets[1]

    @property
    def is_continuous(self) -> bool:
        return self.continuous and not (self.path_delays and np.any(self.D))

    @cached_property
    def _model(self) -> Paths:
        return self._paths(0.0)

    def state_after(self, x: Array, u: Array, time: float) -> Array:
        """With `path_delays`, the state that it returns is longer: it ends with the inputs that are on their way."""
        if not self.is_continuous:
            return super().state_after(x, u, time)
        model = self._model
        push = u - self.offsets[0]
        n = len(model.a)
        if not self.path_delays:
            a, b = held(model.a, model.b, time)
            return np.append(a @ x[:n] + b @ push, push)[: len(x)]
        history = x[self.n_states :].reshape(-1, 1 + self.n_inputs)
        if not history.size:
            history = model.resting_history(self.rest_input() - self.offsets[0])
        own, history = model.state_after(x[:n], history, push, time)
        return np.concatenate([own, x[n : self.n_states], history.ravel()])

    @cached_property
    def _ladder(self) -> Array:
        """The parameters of `_flow`."""
        model = self._model
        rungs = (np.hstack(held(model.a, model.b, self.dt / 2**rung)) for rung in range(_RUNGS))
        offsets = self._packed[: self.n_inputs + self.n_outputs]
        return np.concatenate([[0.0, self.dt, len(model.a)], offsets, *map(np.ravel, rungs), _sparse(self.sampled[2])])

    def _compiled_flow(self) -> Flow | None:
        return None if self.path_delays else Flow(_flow, self._ladder)

    def rest_input(self) -> Array:
        return super().rest_input() + (0.0 if self.u0 else self.offsets[0])

    @cached_property
    def _packed(self) -> Array:
        a, b, c = self.sampled
        before, after = (np.broadcast_to(*pair) for pair in zip(self.offsets, np.shape(self.D)[::-1], strict=True))
        return np.concatenate([before, after, _sparse(np.hstack([a, b])), _sparse(c)])

    def parameters(self) -> Array:
        return self._packed.copy()

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
        n = (x.size - u.size) // 2
        following = x[n + u.size :]
        for i in range(u.size):
            x[n + i] = u[i] - p[i]
        at = _multiply(p, u.size + y.size, x, following)
        for i in range(n):
            x[i] = following[i]
        _multiply(p, at, x, y)
        for i in range(y.size):
            y[i] += p[u.size + i]
        return 0


@dataclass(frozen=True)
class LTIController(Law):
    """A discrete linear controller on the error: x' = A x + B (r - y), u = C x + D (r - y).

    It has no anti-windup: `limits` only clips its command.

    Parameters
    ----------
    A, B, C, D : the state-space matrices, at the sample time `dt`

    Examples
    --------
    >>> import control
    >>> LTIController.from_control(control.tf([2, 1], [1, 0]), dt=0.1).start().step(1.0, 0.0)
    2.0
    """

    A: Matrix
    B: Matrix
    C: Matrix
    D: Matrix

    def __post_init__(self) -> None:
        _check_matrices(self)
        super().__post_init__()

    @classmethod
    def from_control(
        cls, system: LTI, *, dt: float | None = None, limits: Limits = UNLIMITED, method: str = "zoh"
    ) -> Self:
        """From a python-control system. A continuous one is discretised at `dt` by `method`."""
        matrices = _state_space(system)
        period = sample_time(system, dt)
        choice("method", method, METHODS)
        return cls(*(matrices.sampled(period, method) if system.isctime() else matrices), dt=period, limits=limits)  # type: ignore[arg-type]

    @property
    def n_measurements(self) -> int:
        return len(self.D[0])

    @property
    def n_commands(self) -> int:
        return len(self.D)

    def constants(self) -> Constants:
        """The entries that are not 0."""
        matrices = zip("ABCD", _arrays(self), strict=True)
        entries = {f"{name}{i}_{j}": m[i, j] for name, m in matrices for i, j in np.argwhere(m).tolist()}
        return {**super().constants(), **entries}

    def equations(self, tick: Tick) -> list[Value]:
        x = [tick.recall(f"x{i}") for i in range(len(self.A))]
        e = [named("e", r - y) for r, y in zip(tick.r, tick.y, strict=True)]

        def row(i: int, on_x: str, on_e: str) -> Value:
            pairs = [
                (f"{name}{i}_{j}", value) for name, values in ((on_x, x), (on_e, e)) for j, value in enumerate(values)
            ]
            return total(getattr(tick.k, entry) * value for entry, value in pairs if hasattr(tick.k, entry))

        for i in range(len(x)):
            tick.keep(f"x{i}", row(i, "A", "B"))
        return [row(i, "C", "D") for i in range(self.n_commands)]
