"""The ways to draw a task's cases."""

from collections.abc import Mapping
from enum import Enum, auto
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array, Indices
from fuzzyctl.loop.channels import Channels
from fuzzyctl.task.goals import Kind
from fuzzyctl.task.reach import Reach
from fuzzyctl.task.specification import Task

_UNLOADED = 0.15  # the share of design's episodes that have no load
_SEEDS = 2**52

#: Cases as columns, which `episodes_of` makes runs of.
Cases = Mapping[str, Array]


class Spread(Enum):
    """How drawn episodes cover a task."""

    INDEPENDENT = auto()
    EVEN = auto()  #: a Latin hypercube
    EDGES = auto()  #: the same, with many on the task's bounds and some without a load


class _Draws:
    """Values for `n` runs, which cover their ranges in one of the ways to `Spread`."""

    def __init__(self, n: int, rng: np.random.Generator, spread: Spread) -> None:
        self.n, self.rng, self.spread = n, rng, spread

    def share(self, on_edges: float = 0.0) -> Array:
        if self.spread is Spread.INDEPENDENT:
            return self.rng.random(self.n)
        even = (self.rng.permutation(self.n) + self.rng.random(self.n)) / self.n
        return np.clip(even * (1 + 2 * on_edges) - on_edges, 0, 1) if self.spread is Spread.EDGES else even

    def among(self, choices: ArrayLike) -> Array:
        return np.asarray(choices)[np.minimum(self.share() * np.size(choices), np.size(choices) - 1).astype(int)]

    def sizes(self, ends: tuple[float, float], signs: ArrayLike) -> Array:
        return ends[0] * (ends[1] / ends[0]) ** self.share(0.02) * self.among(signs)


def taken(cases: Cases, which: Array | slice | list[int]) -> dict[str, Array]:
    """Some of the cases."""
    return {name: values[which] for name, values in cases.items()}


def joined(*parts: Cases) -> dict[str, Array]:
    """The cases of all parts, in order."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def kinds_of(cases: Cases) -> Array:
    """A task of steps alone has no column for them."""
    return cases.get("kind", np.full(len(cases["step"]), Kind.STEP))


def reseeded(cases: Cases, rng: np.random.Generator) -> dict[str, Array]:
    """The same cases under other noise and timing faults."""
    return {**cases, "seed": rng.integers(1, _SEEDS, len(cases["step"]))}


def _distances(cases: Cases) -> Array:
    """How far each reference goes: to its target, or for a move to where it may turn round."""
    return np.where(kinds_of(cases) == Kind.MOVE, cases.get("first", 0.0), cases["step"])


def within_reach(cases: Cases, channels: Channels, reach: Reach) -> Array:
    """Whether each case keeps to the set-points, and is not one that the actuator rules out."""
    return reach.allows(kinds_of(cases), _distances(cases), cases["variant"], cases.get("output", channels.tracked[0]))


def _fitted(
    cases: Cases, task: Task, channels: Channels, variants: Indices, reach: Reach, rng: np.random.Generator
) -> dict[str, Array]:
    """A case that is out of reach gets a start from which it is not; or else a distance that is within reach."""
    found = {name: values.copy() for name, values in cases.items()}
    kinds = kinds_of(cases)
    distances = _distances(cases)
    outputs = cases.get("output", np.full(len(kinds), channels.tracked[0]))
    for i in np.flatnonzero(~within_reach(cases, channels, reach)):
        starts = variants[reach.allows(kinds[i], distances[i], variants, outputs[i])]
        if starts.size:
            found["variant"][i] = rng.choice(starts)
            continue
        for direction in np.sign(distances[i]) * np.array([1, -1]):
            shortest, longest = reach.sizes(task, Kind(kinds[i]), direction, variants, outputs[i])
            if (places := np.flatnonzero(shortest <= longest)).size:
                place = rng.choice(places)
                distance = direction * shortest[place] * (longest[place] / shortest[place]) ** rng.random()
                found["variant"][i] = variants[place]
                for name in found.keys() & {"step", "first"}:
                    found[name][i] *= distance / distances[i]
                break
    if task.setpoints:
        origins = reach.starts[found["variant"], outputs]
        for name in found.keys() & {"step", "first"}:
            within = np.clip(found[name], *(end - origins for end in task.setpoints))
            found[name] = np.where(kinds == Kind.UPSET, 0.0, within)
    return found


def _as_columns(task: Task, channels: Channels, columns: Cases) -> dict[str, Array]:
    """Without those in which the task's cases cannot differ."""
    unused = [*(["kind", "first"] if task.kinds == [Kind.STEP] else []), *(["output", "input"] * channels.is_single)]
    return {name: values for name, values in columns.items() if name not in unused}


def draw_cases(
    task: Task, channels: Channels, variants: Indices, reach: Reach, n: int, rng: np.random.Generator, spread: Spread
) -> dict[str, Array]:
    """`n` cases of a task, on some variants."""
    draws = _Draws(n, rng, spread)
    load = task.load * (2 * draws.share(0.1) - 1)
    if spread is Spread.EDGES:
        load[rng.random(n) < _UNLOADED] = 0.0
    kind = draws.among(task.kinds) if len(task.kinds) > 1 else np.full(n, task.kinds[0])

    def distances() -> Array:
        found = draws.sizes(task.steps, task.directions) if task.steps else np.zeros(n)
        if task.moves:
            found = np.where(kind == Kind.MOVE, draws.sizes(task.moves.distance, task.directions), found)
        return np.where(kind == Kind.UPSET, 0.0, found)

    step = first = distances()
    if task.retarget:  # Half the moves turn round at once, and end nearer their start.
        turning = (kind == Kind.MOVE) & (rng.random(n) < 0.5)
        step = np.where(turning, first * rng.uniform(0.3, 0.7, n), first)
        first = np.where(kind == Kind.RETARGET, first * rng.uniform(-1, 1, n), first)
    if task.upsets:
        load = np.where(kind == Kind.UPSET, draws.sizes(task.upsets, (1, -1)), load)
    gain = task.gain[0] + (task.gain[1] - task.gain[0]) * draws.share(0.25)
    cases = {"kind": kind, "first": first, "step": step, "gain": gain, "load": load, "noise": np.full(n, task.noise)}
    cases = reseeded({**cases, "variant": draws.among(variants)}, rng)
    if not channels.is_single:
        cases |= {"output": draws.among(channels.tracked), "input": draws.among(range(len(channels.inputs)))}
    return _fitted(_as_columns(task, channels, cases), task, channels, variants, reach, rng)


def corner_cases(
    task: Task, channels: Channels, variants: Indices, reach: Reach, rng: np.random.Generator
) -> dict[str, Array]:
    """Every case of a task that has its size, gain and load at an end of their ranges, or no load, on some variants."""
    inputs = range(len(channels.inputs))
    loads = [(0.0, 0), *product((task.load, -task.load) if task.load else (), inputs)]
    rows = []
    for kind, direction, output in product((Kind.STEP, Kind.MOVE), task.directions, channels.tracked):
        for variant, *ends in zip(variants, *reach.sizes(task, kind, direction, variants, output), strict=True):
            sizes = dict.fromkeys(ends) if ends[0] <= ends[1] else ()
            rows += [(kind, direction * size, variant, output, *load) for size, load in product(sizes, loads)]
    upsets = product(variants, dict.fromkeys(task.upsets or ()), (1, -1), inputs)
    rows += [(Kind.UPSET, 0.0, variant, channels.tracked[0], sign * size, i) for variant, size, sign, i in upsets]
    table = [(*row, gain) for row, gain in product(rows, dict.fromkeys(task.gain))]
    names = ("kind", "step", "variant", "output", "load", "input", "gain")
    cases = {name: np.array([row[i] for row in table]) for i, name in enumerate(names)}
    cases |= {"first": cases["step"], "noise": np.full(len(table), task.noise)}
    return reseeded(_as_columns(task, channels, cases), rng)
