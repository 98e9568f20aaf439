"""Runs as data, and the ways to draw them. Tuning, scoring, stress and sweeps all take these."""

from dataclasses import dataclass, fields, replace
from enum import Enum, IntEnum, auto
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array, Indices
from fuzzyctl.analysis._task import Task


class Stream(IntEnum):
    """Independent random streams under one seed. No design step ever draws from HELD_OUT."""

    DESIGN, TRACES, HELD_OUT, SWEEP, FOLLOWING, SEARCH, STARTS = range(7)


class Spread(Enum):
    """How drawn episodes cover a task."""

    INDEPENDENT = auto()
    EVEN = auto()  #: a Latin hypercube
    EDGES = auto()  #: the same, with many on the task's bounds and some without a load


@dataclass(frozen=True, eq=False)
class Episodes:
    """Some runs of equal length. Each array has a row for each run.

    Signals are (runs, samples, channels), with one sample where they are constant.

    Attributes
    ----------
    variant : which of the problem's plants
    gain : the factor on that plant's input
    state : its state at the start; with no columns, its own
    reference : measured from the output at the start
    load, noise : added to the plant's input, and to the measurement
    seed : for timing faults
    """

    n_samples: int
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

    def _arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "n_samples"}

    def take(self, which: slice | Indices) -> Self:
        """Some of the runs."""
        return replace(self, **{name: array[which] for name, array in self._arrays().items()})  # type: ignore[arg-type]

    def quiet(self) -> Self:
        """The same runs without noise."""
        return replace(self, noise=np.zeros_like(self.noise[:, :1]))


def steps(
    n_samples: int,
    step: ArrayLike,
    *,
    gain: ArrayLike = 1.0,
    load: ArrayLike = 0.0,
    noise: ArrayLike = 0.0,
    variant: ArrayLike = 0,
    seed: ArrayLike = 0,
) -> Episodes:
    """Steps from rest. Each argument has a value for each run, or one for all; `noise` is a standard deviation."""
    size, factor, push, deviation, plant, stream = np.broadcast_arrays(np.ravel(step), gain, load, noise, variant, seed)
    errors = np.zeros((size.size, n_samples if deviation.any() else 1, 1))
    for i in np.flatnonzero(deviation):
        errors[i] = np.random.default_rng(stream[i]).normal(0, deviation[i], (n_samples, 1))
    reference, loads = (column.astype(np.float64).reshape(-1, 1, 1) for column in (size, push))
    own_state = np.zeros((size.size, 0))
    return Episodes(
        n_samples, plant.copy(), factor.astype(np.float64), own_state, reference, loads, errors, stream.copy()
    )


def draw_steps(task: Task, variants: Indices, n: int, rng: np.random.Generator, spread: Spread) -> dict[str, Array]:
    """The arguments of `steps` for `n` runs of a task, on some variants."""

    def share(on_edges: float) -> Array:
        if spread is Spread.INDEPENDENT:
            return rng.random(n)
        even = (rng.permutation(n) + rng.random(n)) / n
        return np.clip(even * (1 + 2 * on_edges) - on_edges, 0, 1) if spread is Spread.EDGES else even

    def among(choices: ArrayLike) -> Array:
        return np.asarray(choices)[np.minimum(share(0.0) * np.size(choices), np.size(choices) - 1).astype(int)]

    load = task.load * (2 * share(0.1) - 1)
    if spread is Spread.EDGES:
        load[rng.random(n) < 0.15] = 0.0
    return {
        "step": task.steps[0] * (task.steps[1] / task.steps[0]) ** share(0.02) * among(task.directions),
        "gain": task.gain[0] + (task.gain[1] - task.gain[0]) * share(0.25),
        "load": load,
        "noise": np.full(n, task.noise),
        "variant": among(variants),
        "seed": rng.integers(1, 2**52, n),
    }
