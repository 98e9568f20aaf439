"""Runs as one typed table. The search, scores, worst cases, sweeps and the proof all take their cases in this form."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from enum import Enum, IntEnum, auto
from operator import attrgetter
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fuzzyctl._jit import Array, Indices

Range = tuple[float, float]

_SEEDS = 2**52
_SIZES_ON_EDGES = 0.02  # the share of sizes that are drawn at each end of their range


class Kind(IntEnum):
    """How a case is judged.

    A STEP by its settling time and overshoot. A RETARGET, whose target changes on the way, by its settling time. An
    UPSET, a disturbance on a loop that is holding still, by its IAE and recovery. A MOVE by its following error. A
    START, away from rest, by the time until every output has come to rest.
    """

    STEP, RETARGET, UPSET, MOVE, START = range(5)


class Stream(IntEnum):
    """Independent random streams under one seed. No design step ever draws from HELD_OUT."""

    DESIGN, TRACES, HELD_OUT, SWEEP, FOLLOWING, SEARCH, STARTS, WORST, BEYOND = range(9)


class Spread(Enum):
    """How drawn cases cover a task."""

    INDEPENDENT = auto()
    EVEN = auto()  #: a Latin hypercube
    EDGES = auto()  #: the same, with many on the task's bounds and some without a load


@dataclass(frozen=True)
class Sampler:
    """Draws a value for each of `n` cases. Those `for_design` may be harder than any that the task holds."""

    n: int
    rng: np.random.Generator
    spread: Spread
    for_design: bool = False

    def share(self, on_edges: float = 0.0) -> Array:
        """From 0 to 1. With `Spread.EDGES`, about the share `on_edges` lies at each end."""
        if self.spread is Spread.INDEPENDENT:
            return self.rng.random(self.n)
        even = (self.rng.permutation(self.n) + self.rng.random(self.n)) / self.n
        return np.clip(even * (1 + 2 * on_edges) - on_edges, 0, 1) if self.spread is Spread.EDGES else even

    def among(self, choices: ArrayLike) -> Array:
        """Each of some choices as often as the others."""
        return np.asarray(choices)[np.minimum(self.share() * np.size(choices), np.size(choices) - 1).astype(int)]

    def sizes(self, ends: Range, signs: ArrayLike) -> Array:
        """Signed sizes, spread evenly in their logarithm."""
        smallest, largest = ends
        return smallest * (largest / smallest) ** self.share(_SIZES_ON_EDGES) * self.among(signs)


@dataclass(frozen=True, eq=False)
class Stimulus:
    """One kind of case: how its cases are drawn, and what drives the loop in them. A new kind is a subclass.

    By default the reference and the load jump to their final values at the first sample, and the noise is white.
    Each signal has a row for each case, and a column for each of the times `t`, or one if it is constant.

    Attributes
    ----------
    sizes : the smallest and the largest, without their sign: of the change or the load in an UPSET, else of the step
    directions : their signs
    disturbance : the name of the one that changes, if any
    """

    kind: ClassVar[Kind]
    sizes: Range = (0.0, 0.0)
    directions: tuple[int, ...] = (1, -1)
    disturbance: str = ""

    def draw(self, sampler: Sampler) -> dict[str, Array]:
        """The columns of `Cases` that it decides. The task gives the gain, the variant, the channels and any load."""
        size = sampler.sizes(self.sizes, self.directions)
        return {"load": size} if self.kind is Kind.UPSET else {"step": size, "first": size}

    def reference(self, cases: "Cases", t: Array) -> Array:
        """How far the reference of the case's `output` is from its start."""
        return cases.step[:, None]

    def load(self, cases: "Cases", t: Array) -> Array:
        """The disturbance at the case's `input`."""
        return cases.load[:, None]

    def change(self, cases: "Cases", t: Array) -> Array:
        """How far its `disturbance` is from its start."""
        return np.zeros((len(cases), 1))

    def noise(self, cases: "Cases", t: Array, n_outputs: int) -> Array:
        """The error of each sensor, along a third axis."""
        errors = np.zeros((len(cases), t.size if cases.noise.any() else 1, n_outputs))
        for i in np.flatnonzero(cases.noise):
            errors[i] = np.random.default_rng(cases.seed[i]).normal(0, cases.noise[i], errors.shape[1:])
        return errors


@dataclass(frozen=True, eq=False)
class Cases:
    """Some runs of `n_samples` each. Every other field is a column, with a row for each run.

    Attributes
    ----------
    stimulus, kind : the `Stimulus` that makes its signals from the columns below, and how it is judged
    variant : which of the problem's plants, and so the values of the uncertain parameters
    state : that plant's first states at the start. Those that are NaN, or have no column, are its own.
    gain : the factor on its input
    output, step : which output's reference moves, and how far from its start it ends
    first, switch : where it heads for first; and when it gets its final target, in seconds
    input, load : which input is disturbed, and by how much
    change : by how much the stimulus's disturbance changes
    quantum : to which a profile is rounded, if at all
    noise, seed : the standard deviation of the sensors' noise; and the seed of that and of any timing faults
    """

    n_samples: int
    stimulus: NDArray[np.object_]
    kind: Indices
    variant: Indices
    state: Array
    gain: Array
    output: Indices
    step: Array
    first: Array
    switch: Array
    input: Indices
    load: Array
    change: Array
    quantum: Array
    noise: Array
    seed: Indices

    @classmethod
    def of(cls, n_samples: int, stimulus: Stimulus | NDArray[np.object_], **columns: ArrayLike) -> Self:
        """From some columns, each with a value for each case or one for all. `first` is by default the `step`."""
        real = {"gain": 1.0, "first": columns.get("step", 0.0)}
        real |= dict.fromkeys(("step", "switch", "load", "change", "quantum", "noise"), 0.0)
        whole = dict.fromkeys(("variant", "output", "input", "seed"), 0)
        given = {**real, **whole, **columns}
        stimuli, *values = np.broadcast_arrays(np.ravel(np.array(stimulus)), *map(np.ravel, given.values()))
        typed: dict[str, Array] = {
            name: column.astype(np.int64 if name in whole else np.float64)
            for name, column in zip(given, values, strict=True)
        }
        kind = np.empty(stimuli.size, np.int64)
        for own in set(stimuli):
            kind[stimuli == own] = own.kind
        return cls(n_samples, stimuli.copy(), kind, state=np.zeros((kind.size, 0)), **typed)

    @classmethod
    def joined(cls, *parts: Self) -> Self:
        """The cases of all parts, in order."""
        width = max(part.state.shape[1] for part in parts)
        alike = [part.replace(state=part.padded(width)) for part in parts]
        columns = {name: np.concatenate([getattr(part, name) for part in alike]) for name in COLUMNS}
        return cls(parts[0].n_samples, **columns)

    def __len__(self) -> int:
        return len(self.kind)

    def replace(self, **columns: Array) -> Self:
        """A copy with some other columns."""
        return replace(self, **columns)  # type: ignore[arg-type]

    def take(self, which: slice | ArrayLike) -> Self:
        """Some of the cases, by their places or by a mask."""
        return type(self)(self.n_samples, *[column[which] for column in _columns_of(self)])

    def padded(self, width: int) -> Array:
        """`state`, with so many columns."""
        return np.hstack([self.state, np.full((len(self), width - self.state.shape[1]), np.nan)])

    def lasting(self, n_samples: int) -> Self:
        """The same cases, with another length."""
        return replace(self, n_samples=n_samples)

    def quiet(self) -> Self:
        """The same cases without noise."""
        return self.replace(noise=np.zeros(len(self)))

    def reseeded(self, rng: np.random.Generator) -> Self:
        """The same cases under other noise and timing faults."""
        return self.replace(seed=rng.integers(1, _SEEDS, len(self)))

    @property
    def distance(self) -> Array:
        """How far each reference goes: to its target, or in a move to where it may turn round."""
        return np.where(self.kind == Kind.MOVE, self.first, self.step)

    @property
    def disturbance(self) -> NDArray[np.str_]:
        """The name of the one that changes in each case; empty if none does."""
        return np.array([stimulus.disturbance for stimulus in self.stimulus], dtype=np.str_)

    def grouped(self, column: Array) -> Iterator[tuple[Indices, Self]]:
        """For each value in a column, the places of the cases that have it, and those cases."""
        values = dict.fromkeys(column.tolist())
        if len(values) == 1:
            yield np.arange(len(self)), self
            return
        for value in values:
            places = np.flatnonzero(column == value)
            yield places, self.take(places)

    def by_sample(self, signal: Callable[[Stimulus, Self], Array]) -> Array:
        """One signal of each case, from its stimulus. It has a single sample if it is constant in all."""
        parts = [(places, signal(own.stimulus[0], own)) for places, own in self.grouped(self.stimulus)]
        whole = np.empty((len(self), *max(values.shape[1:] for _, values in parts)))
        for places, values in parts:
            whole[places] = values
        return whole


COLUMNS = tuple(field.name for field in fields(Cases) if field.name != "n_samples")
_columns_of = attrgetter(*COLUMNS)
