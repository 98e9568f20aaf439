"""Which cases a task holds: random ones, those at its corners, and those near some others."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from fuzzyctl._jit import Array, Indices
from fuzzyctl.loop.channels import Channels
from fuzzyctl.task.cases import Cases, Kind, Sampler, Spread
from fuzzyctl.task.reach import Reach
from fuzzyctl.task.specification import Task

_UNLOADED = 0.15  # the share of design's cases that have no load
_LOADS_ON_EDGES = 0.1
_GAINS_ON_EDGES = 0.25


def _one_of(choices: Array, sampler: Sampler) -> Array:
    """Nothing is drawn where there is no choice."""
    return sampler.among(choices) if choices.size > 1 else choices.repeat(sampler.n)


@dataclass(frozen=True, eq=False)
class CaseSet:
    """All the cases of a task on some of its `variants`, as far as they are within `reach`."""

    task: Task
    n_samples: int
    channels: Channels
    variants: Indices
    reach: Reach

    def draw(self, sampler: Sampler) -> Cases:
        """Some at random."""
        task = self.task
        load = task.load * (2 * sampler.share(_LOADS_ON_EDGES) - 1)
        if sampler.spread is Spread.EDGES:
            load[sampler.rng.random(sampler.n) < _UNLOADED] = 0.0
        chosen = _one_of(np.array(task.stimuli), sampler)
        columns = {"load": load}
        for stimulus in task.stimuli:
            for name, values in stimulus.draw(sampler).items():
                columns[name] = np.where(chosen == stimulus, values, columns.get(name, 0.0))
        columns["gain"] = task.gain[0] + np.ptp(task.gain) * sampler.share(_GAINS_ON_EDGES)
        columns["variant"] = sampler.among(self.variants)
        cases = Cases.of(self.n_samples, chosen, noise=task.noise, **columns).reseeded(sampler.rng)
        tracked = np.array(self.channels.tracked)
        output = np.where(cases.kind == Kind.UPSET, tracked[0], _one_of(tracked, sampler))
        cases = cases.replace(output=output, input=_one_of(np.arange(len(self.channels.inputs)), sampler))
        return self._within_setpoints(self._within_reach(cases, sampler.rng))

    def _within_reach(self, cases: Cases, rng: np.random.Generator) -> Cases:
        """A case that is out of reach gets a start from which it is not; or else a distance that is within reach."""
        variant = cases.variant.copy()
        distance = cases.distance
        factor = np.ones(len(cases))
        for i in np.flatnonzero(~self.reach.holds(cases)):
            kind = Kind(cases.kind[i])
            starts = self.variants[self.reach.allows(kind, distance[i], self.variants, cases.output[i])]
            if starts.size:
                variant[i] = rng.choice(starts)
                continue
            for direction in np.sign(distance[i]) * np.array([1, -1]):
                shortest, longest = self.reach.sizes(self.task, kind, direction, self.variants, cases.output[i])
                if (places := np.flatnonzero(shortest <= longest)).size:
                    place = rng.choice(places)
                    size = shortest[place] * (longest[place] / shortest[place]) ** rng.random()
                    variant[i] = self.variants[place]
                    factor[i] = direction * size / distance[i]
                    break
        return cases.replace(variant=variant, step=factor * cases.step, first=factor * cases.first)

    def _within_setpoints(self, cases: Cases) -> Cases:
        if not self.task.setpoints:
            return cases
        down, up = (end - self.reach.starts[cases.variant, cases.output] for end in self.task.setpoints)
        step, first = np.where(cases.kind == Kind.UPSET, 0.0, np.clip([cases.step, cases.first], down, up))
        return cases.replace(step=step, first=first)

    def corners(self) -> Cases:
        """Every one that has its size, gain and load at an end of their ranges, or no load."""
        task = self.task
        inputs = range(len(self.channels.inputs))
        loads = [(0.0, 0), *product((task.load, -task.load) if task.load else (), inputs)]
        rows: list[tuple[object, ...]] = []
        for stimulus in task.stimuli:
            if stimulus.kind is Kind.UPSET:
                upsets = product(self.variants, dict.fromkeys(stimulus.sizes), stimulus.directions, inputs)
                held = self.channels.tracked[0]
                rows += [(stimulus, 0.0, variant, held, sign * size, i) for variant, size, sign, i in upsets]
            elif stimulus.kind is not Kind.RETARGET:  # Its corners are those of a step.
                for direction, output in product(stimulus.directions, self.channels.tracked):
                    spans = self.reach.sizes(task, stimulus.kind, direction, self.variants, output)
                    for variant, shortest, longest in zip(self.variants, *spans, strict=True):
                        ends = product(dict.fromkeys((shortest, longest)) if shortest <= longest else (), loads)
                        rows += [(stimulus, direction * size, variant, output, *load) for size, load in ends]
        table = np.array([(*row, gain) for row, gain in product(rows, dict.fromkeys(task.gain))])
        names = ("step", "variant", "output", "load", "input", "gain")
        stimuli, *columns = table.reshape(-1, 1 + len(names)).T
        return Cases.of(self.n_samples, stimuli, noise=task.noise, **dict(zip(names, columns, strict=True)))

    def nearby(self, cases: Cases, stride: float, rng: np.random.Generator) -> Cases:
        """Others with the same stimuli, variants and signs. `stride` is the usual change, as a share of each range."""
        smallest, largest = np.transpose([stimulus.sizes for stimulus in cases.stimulus])

        def resized(values: Array) -> Array:
            factor = (largest / smallest) ** rng.normal(0, stride, len(cases))
            return np.sign(values) * np.clip(np.abs(values) * factor, smallest, largest)

        def shifted(values: Array, low: float, high: float) -> Array:
            return np.clip(values + (high - low) * rng.normal(0, stride, len(cases)), low, high)

        step = resized(cases.step)
        fits = (cases.first == cases.step) & self.reach.holds(cases.replace(step=step, first=step))
        upset = resized(cases.load)
        load = shifted(cases.load, -self.task.load, self.task.load)
        return cases.replace(
            step=np.where(fits, step, cases.step),
            first=np.where(fits, step, cases.first),
            gain=shifted(cases.gain, *self.task.gain),
            load=np.where(cases.kind == Kind.UPSET, upset, load),
        )
