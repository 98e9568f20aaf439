"""Runs as data. Tuning, scoring, stress and sweeps all take these."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array, Indices
from fuzzyctl.loop.channels import Channels
from fuzzyctl.task.goals import Kind
from fuzzyctl.task.specification import Task

_LATEST_RETARGET = 0.1  # of the run
SINGLE = Channels.of(1, 1)


class Stream(IntEnum):
    """Independent random streams under one seed. No design step ever draws from HELD_OUT."""

    DESIGN, TRACES, HELD_OUT, SWEEP, FOLLOWING, SEARCH, STARTS, WORST, BEYOND = range(9)


@dataclass(frozen=True, eq=False)
class Episodes:
    """Some runs of equal length. Each array has a row for each run.

    Signals are (runs, samples, channels), with one sample where they are constant.

    Attributes
    ----------
    kind : what happens in it
    variant : which of the problem's plants
    gain : the factor on that plant's input
    state : its state at the start; with no columns, its own
    reference : measured from the output at the start
    load, noise : added to the plant's input, and to the measurement
    seed : for timing faults
    """

    n_samples: int
    kind: Indices
    variant: Indices
    gain: Array
    state: Array
    reference: Array
    load: Array
    noise: Array
    seed: Indices

    def __len__(self) -> int:
        return len(self.gain)

    @property
    def step(self) -> Array:
        """Where the reference ends: (runs, outputs)."""
        return self.reference[:, -1]

    @property
    def size(self) -> Array:
        """The signed step of the one output that moves; 0 if none does."""
        return self.step.sum(axis=1)

    def moved(self, channels: Channels) -> Indices:
        """The place of the output that moves, or of the first tracked one."""
        return np.where(self.size != 0, np.abs(self.step).argmax(axis=1), channels.tracked[0])

    @property
    def last_load(self) -> Array:
        """The load at the end, on the one input that has any."""
        return self.load[:, -1].sum(axis=1)

    def _arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "n_samples"}

    def take(self, which: slice | Indices) -> Self:
        """Some of the runs."""
        return replace(self, **{name: array[which] for name, array in self._arrays().items()})  # type: ignore[arg-type]

    def lasting(self, n_samples: int) -> Self:
        """The same runs, made longer. Their signals keep their last values."""
        signals = {name: getattr(self, name) for name in ("reference", "load", "noise")}
        more = ((0, 0), (0, n_samples - self.n_samples), (0, 0))
        longer = {name: np.pad(signal, more, "edge") for name, signal in signals.items() if signal.shape[1] > 1}
        return replace(self, n_samples=n_samples, **longer)

    def quiet(self) -> Self:
        """The same runs without noise."""
        return replace(self, noise=np.zeros_like(self.noise[:, :1]))


def _on_channel(signals: Array, places: ArrayLike, n_channels: int) -> Array:
    """(runs, samples, channels), with each run's signal on one channel and 0 on the others."""
    return np.where(np.reshape(places, (-1, 1, 1)) == np.arange(n_channels), signals[..., None], 0.0)


def steps(
    n_samples: int,
    step: ArrayLike,
    *,
    gain: ArrayLike = 1.0,
    load: ArrayLike = 0.0,
    noise: ArrayLike = 0.0,
    variant: ArrayLike = 0,
    seed: ArrayLike = 0,
    channels: Channels = SINGLE,
    output: ArrayLike | None = None,
    input: ArrayLike = 0,
) -> Episodes:
    """Steps from rest. Each argument has a value for each run, or one for all; `noise` is a standard deviation.

    The step is on the `output` at that place, by default the first that is tracked, and the load on the `input`.
    """
    size, factor, push, deviation, plant, stream = np.broadcast_arrays(np.ravel(step), gain, load, noise, variant, seed)
    errors = np.zeros((size.size, n_samples if deviation.any() else 1, len(channels.outputs)))
    for i in np.flatnonzero(deviation):
        errors[i] = np.random.default_rng(stream[i]).normal(0, deviation[i], errors.shape[1:])
    reference = _on_channel(size[:, None], channels.tracked[0] if output is None else output, len(channels.outputs))
    loads = _on_channel(push[:, None], input, len(channels.inputs))
    own_state = np.zeros((size.size, 0))
    kind = np.where(size == 0, Kind.UPSET, Kind.STEP)
    return Episodes(
        n_samples, kind, plant.copy(), factor.astype(np.float64), own_state, reference, loads, errors, stream.copy()
    )


def episodes_of(task: Task, dt: float, n_samples: int, cases: Mapping[str, Array], channels: Channels) -> Episodes:
    """Runs from the arguments of `steps`, their "kind", and the "first" target of those that get a new one."""
    plain = steps(
        n_samples, channels=channels, **{name: cases[name] for name in cases.keys() - {"kind", "first", "index"}}
    )
    if "first" not in cases or task.kinds in ([Kind.STEP], [Kind.UPSET], [Kind.STEP, Kind.UPSET]):
        return plain
    kind, first, last = (np.reshape(cases[name], (-1, 1)) for name in ("kind", "first", "step"))
    t, switch = np.arange(n_samples) * dt, _LATEST_RETARGET * task.duration * (plain.seed[:, None] % 1000) / 1000
    reference = np.where((kind == Kind.RETARGET) & (t <= switch), first, last)
    if task.moves:
        moving = task.moves.profile(first, t) + task.moves.profile(last - first, t - task.moves.time(first))
        reference = np.where(kind == Kind.MOVE, moving, reference)
    moved = cases.get("output", channels.tracked[0])
    return replace(plain, kind=kind[:, 0], reference=_on_channel(reference, moved, len(channels.outputs)))
