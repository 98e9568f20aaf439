"""An export beside its original on made-up signals, with no plant to close the loop.

Here `y` has a column for each sensor: the outputs, and then the measured disturbances. `spans` has a row for each.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numba import typeof

from fuzzyctl._jit import Array, Indices, compiled, contiguous
from fuzzyctl.codegen._fixed_point import FixedStep
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Law
from fuzzyctl.loop.engine import guard_of, guarded_step
from fuzzyctl.loop.kernels import KERNEL, Kernel, as_pointer, controller_kernel, start_state
from fuzzyctl.loop.tick import FOLLOW, GIVEN, MODE, state_names

LastBit = Callable[[Array], Array | float]  #: from some values, the steps in which an export holds them

_MOVES = 200
_SAMPLES_PER_MOVE = 24
_ALL = slice(None)
_DECADES = 4  # below the span, that the sizes of the moves cover
_MEASURED_DECADES = 1  # the same for a measured disturbance, so that a few moves cross a whole schedule
_OFF_SEAM = 1e-3  # of its span, that an output which wraps keeps from the ends, where rounding may pick the short way
_KICK = 1e-7  # a step in y, as a share of its span
_KICK_SAMPLES = 8  # for which its effect is watched
_ANY_SIZE = np.logspace(-12, 12, 49)
_BANDS = 4  # times the step that has half of the largest effect
_MOST_DIFFERENCE = 0.01  # of the command's swing
_LEAST_SWING = 0.01  # of its size, for a command that hardly moves
_LEEWAY = 10  # times what rounding the signals alone does


def _play(
    kernel: Kernel, p: Array, x: Array, guard: Array, at: Indices, signals: Array, manual: Array, u: Array, repeats: int
) -> None:
    """`at` has the places of the given commands in the state, and then that of the mode."""
    for _ in range(repeats):
        for k in range(len(signals)):
            if not math.isnan(manual[k, 0]):
                x[at[-1]] = FOLLOW
                for i in range(len(guard)):
                    x[at[i]] = manual[k, i]
            guarded_step(kernel, p, x, signals[k], u[k], guard)


@cache
def _compiled_play() -> Callable[..., None]:
    vector = np.zeros(1)
    matrix = np.zeros((1, 1))
    examples = (vector, vector, matrix, np.zeros(1, np.int64), matrix, matrix, matrix, 1)
    return compiled(_play).compile((KERNEL, *map(typeof, examples)))  # type: ignore[attr-defined]


class Player:
    """A law, or the bit-exact model of its export, with a state."""

    def __init__(self, controller: Controller) -> None:
        self.controller = controller
        self._parameters = np.array(controller.parameters(), dtype=np.float64)
        self._memory = start_state(controller)
        self._guard = guard_of(controller)

    @property
    def states(self) -> dict[str, float]:
        return {name: self._memory[place].item() for name, place in self.controller.state_places.items()}

    def play(self, r: Array, y: Array, manual: Array | None = None, repeats: int = 1) -> Array:
        """The commands of the last repeat, as (samples, commands). It follows each row of `manual` that is not NaN."""
        controller = self.controller
        places = controller.state_places
        at = np.array([places[name] for name in (*state_names(controller, GIVEN), MODE)], dtype=np.int64)
        u = np.empty((len(y), controller.n_commands))
        given = np.full_like(u, np.nan) if manual is None else contiguous(manual)
        kernel = as_pointer(controller_kernel(controller))
        signals = contiguous(np.hstack([r, y]))
        _compiled_play()(kernel, self._parameters, self._memory, self._guard, at, signals, given, u, repeats)
        return u


def replay(controller: Controller, r: Array, y: Array, manual: Array | None = None) -> Array:
    """The commands, as (samples, commands). Awkward samples give no warning, since they are compared like any."""
    return Player(controller).play(r, y, manual)


def _kicked(law: Controller, resting: Array, sensor: int, sizes: Iterable[float]) -> Array:
    """(sizes, commands): the most that each command moves soon after a step in one sensor."""
    y = np.tile(resting, (_KICK_SAMPLES, 1))
    r = y[:, list(law.named_channels.tracked)]
    usual = replay(law, r, y)
    found = []
    for size in sizes:
        y[1:, sensor] = resting[sensor] + size
        found.append(np.abs(replay(law, r, y) - usual).max(axis=0))
    return np.array(found)


def sensitivity(law: Law, spans: Array) -> Array:
    """(sensors, commands): how far a command moves for each unit of a small step in mid-span.

    For an output that is before any filter.
    """
    feedback = law.unfiltered.unlimited()
    middles = spans.mean(axis=1)
    found = []
    for sensor, kick in enumerate(_KICK * np.ptp(spans, axis=1)):
        free = feedback if sensor < law.n_measurements else law.unlimited()
        found.append(_kicked(free, middles[: law.n_measurements + len(free.measured)], sensor, [kick]) / kick)
    return np.vstack(found)


def periods(law: Law) -> Array:
    """Of each sensor, or 0 if it does not wrap."""
    return np.append(law.wrap_periods, np.zeros(len(law.measured)))


def usual_spans(law: Law, known: Mapping[int, tuple[float, float]]) -> Array:
    """For each sensor, a range about its operating point: some times the step that has half of the effect that any has.

    A linear law without limits has no such step, and any range will do for it. Some are `known`, by their place.
    """
    origins = np.zeros(law.n_measurements) + getattr(law.unfiltered, "origin", 0.0)
    centres = np.append(origins, [law.measured_origins.get(name, 0.0) for name in law.measured])
    centres[list(known)] = [sum(ends) / 2 for ends in known.values()]

    def span(sensor: int, period: float) -> Array:
        effects = _kicked(law, centres, sensor, _ANY_SIZE).max(axis=1)
        telling = _ANY_SIZE[np.argmax(effects >= effects.max() / 2)]
        reach = _BANDS * telling if _ANY_SIZE[0] < telling < _ANY_SIZE[-1] else 1.0
        return centres[sensor] + min(reach, period or np.inf) * np.array([-1, 1])

    return np.array([known.get(sensor) or span(sensor, period) for sensor, period in enumerate(periods(law))])


class InputSignals(NamedTuple):
    """References, sensors and manual commands, a row for each sample. The last are NaN in automatic."""

    r: Array
    y: Array
    manual: Array

    @classmethod
    def automatic(cls, r: Array, y: Array, n_commands: int) -> Self:
        return cls(r, y, np.full((len(y), n_commands), np.nan))

    @classmethod
    def joined(cls, *parts: Self) -> Self:
        return cls(*map(np.vstack, zip(*parts, strict=True)))

    def first(self, n_samples: int) -> Self:
        """So many samples, for which it starts again if need be."""
        return type(self)(*(np.resize(signal, (n_samples, signal.shape[1])) for signal in self))

    def following(self, commands: Array, samples: slice = _ALL) -> Self:
        """In manual."""
        manual = self.manual.copy()
        manual[samples] = commands
        return self._replace(manual=manual)

    def failed(self, sensor: int, samples: slice = _ALL) -> Self:
        """Without one of the sensors."""
        y = self.y.copy()
        y[samples, sensor] = np.nan
        return self._replace(y=y)

    @classmethod
    def within(cls, spans: Array, law: Law, rounded: Callable[[Array], Array]) -> Self:
        """The sensors swing towards targets near and far. All signals are `rounded` to what the export can hold."""
        rng = np.random.default_rng(0)
        inset = _OFF_SEAM * np.ptp(spans, axis=1) * (periods(law) > 0)
        low = spans[:, 0] + inset
        high = spans[:, 1] - inset
        level = spans.mean(axis=1)
        time = np.arange(_SAMPLES_PER_MOVE)[:, None]
        decades = np.repeat([_DECADES, _MEASURED_DECADES], [law.n_measurements, len(law.measured)])
        targets = []
        outputs = []
        for _ in range(_MOVES):
            size = (high - low) * 10 ** (decades * rng.uniform(-1, 0))
            target = np.clip(level + size * rng.uniform(-1, 1, level.size), low, high)
            left = (level - target) * rng.uniform(0.5, 0.95) ** time * np.cos(rng.uniform(0, 0.5) * time)
            targets.append(np.broadcast_to(target, left.shape))
            outputs.append(np.clip(target + left, low, high))
            level = outputs[-1][-1]
        r = rounded(np.vstack(targets))[:, list(law.named_channels.tracked)]
        return cls.automatic(r, rounded(np.vstack(outputs)), law.n_commands)


class Precision(NamedTuple):
    """How an export holds its signals, and what to do if that is too coarse."""

    name: str
    rounded: Callable[[Array], Array]
    y_bit: LastBit
    u_bit: LastBit
    remedy: str = ""

    @classmethod
    def in_counts(cls, fixed: FixedStep) -> Self:
        count = 1 / fixed.sensor_scales
        remedy = "Check that the span holds the task's r and y, and that it and the limits are no wider than need be."
        if measured := fixed.step.law.measured:
            remedy += f" Check the range of {', '.join(measured)} too."
        return cls("fixed", lambda y: count * np.rint(y / count), lambda y: count, lambda u: 1 / fixed.u_scale, remedy)


@np.errstate(invalid="ignore")
def _last_single_bit(values: Array) -> Array:
    return np.spacing(np.abs(values).astype(np.float32))


@np.errstate(invalid="ignore")
def _last_double_bit(values: Array) -> Array:
    return np.spacing(np.abs(values))


DOUBLE = Precision("double", np.asarray, _last_double_bit, _last_double_bit)
SINGLE = Precision(
    "float",
    lambda values: values.astype(np.float32).astype(np.float64),
    _last_single_bit,
    _last_single_bit,
    "Measure r and y from a nearer origin, or export in double.",
)


class OpenLoopCheck(NamedTuple):
    """An export and its original on the same signals, which the export can represent exactly.

    Attributes
    ----------
    swing : how far each of the original's commands moves
    rounding_error : its last bit, and how far it moves when y changes in its own; far if the law alone is unstable
    """

    stimulus: InputSignals
    original: Array
    exported: Array
    swing: Array
    rounding_error: Array
    precision: Precision

    @classmethod
    def of(cls, law: Law, model: Controller, stimulus: InputSignals, precision: Precision) -> Self:
        original = replay(law, *stimulus)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], stimulus.y.shape)
        sizes = np.maximum(np.abs(stimulus.y), periods(law))  # An output that wraps may be anywhere in its period.
        nudged = stimulus._replace(y=stimulus.y + signs * precision.y_bit(sizes))
        rounding_error = np.abs(replay(law, *nudged) - original) + precision.u_bit(original)
        swing = np.maximum(np.ptp(original, axis=0), _LEAST_SWING * np.abs(original).max(axis=0))
        exported = original if model is law else replay(model, *stimulus)
        return cls(stimulus, original, exported, swing, rounding_error.max(axis=0), precision)

    @property
    def difference(self) -> Array:
        """The largest, for each command."""
        return np.abs(self.exported - self.original).max(axis=0)

    def tolerance(self, share: float) -> Array:
        """For each command: a share of its swing, or more if the signals' own rounding does more."""
        return np.maximum(share * self.swing, _LEEWAY * self.rounding_error)

    @property
    def usual_command(self) -> Array:
        """One within the limits, to follow in manual."""
        return np.median(self.original, axis=0)

    def check(self, when: str = "on the same signals") -> None:
        if not (self.difference <= self.tolerance(_MOST_DIFFERENCE)).all():
            difference = self.difference.max()
            raise FuzzyctlError(f"{when}, its command would be off by {difference:.3g}. {self.precision.remedy}")
