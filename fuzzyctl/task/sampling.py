"""Which cases a task holds: random ones, those at its corners, and those near some others."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from fuzzyctl._jit import Array, Indices
from fuzzyctl.loop.channels import Channels
from fuzzyctl.task.cases import Cases, Kind, Sampler, Spread
from fuzzyctl.task.disturbances import DisturbanceChange
from fuzzyctl.task.reach import Reach
from fuzzyctl.task.specification import Task

_UNLOADED = 0.15  # the share of design's cases that have no load
_LOADS_ON_EDGES = 0.1
_GAINS_ON_EDGES = 0.25
_SAME_START = 1e-4  # of a profile's span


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
    state_names: tuple[str, ...] = ()

    def draw(self, sampler: Sampler) -> Cases:
        """Some at random."""
        task = self.task
        load = task.load * (2 * sampler.share(_LOADS_ON_EDGES) - 1)
        if sampler.spread is Spread.EDGES:
            load[sampler.rng.random(sampler.n) < _UNLOADED] = 0.0
        repeats = max(len(task.changes) // 2, 1)  # Many disturbances must not crowd out the other kinds.
        shares = [1 if stimulus.disturbance else repeats for stimulus in task.stimuli]
        chosen = _one_of(np.repeat(np.array(task.stimuli), shares), sampler)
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
        cases = self._within_setpoints(self._within_reach(cases, sampler.rng))
        cases = self._within_ranges(self._at_profile_start(cases, sampler.rng))
        if self.reach.late_step:
            cases = self._late(cases, sampler.share() < 0.5)
        return self._started(cases, task.from_start.states(sampler, self.state_names)) if task.from_start else cases

    def _late(self, cases: Cases, which: Array | bool) -> Cases:
        return cases.replace(switch=np.where(which & (cases.kind == Kind.STEP), self.reach.late_step, cases.switch))

    @staticmethod
    def _started(cases: Cases, states: Array) -> Cases:
        return cases.replace(state=np.where(cases.kind[:, None] == Kind.START, states, np.nan))

    @property
    def _profile_starts(self) -> Indices:
        """The variants that rest where the profile begins."""
        assert self.task.followed
        distances = np.abs(self.reach.starts[self.variants, self.channels.tracked[0]] - self.task.followed.values[0])
        return self.variants[distances <= distances.min() + _SAME_START * abs(self.task.followed.farthest)]

    def _at_profile_start(self, cases: Cases, rng: np.random.Generator) -> Cases:
        if not self.task.followed:
            return cases
        starts = rng.choice(self._profile_starts, len(cases))
        return cases.replace(variant=np.where(cases.stimulus == self.task.followed, starts, cases.variant))

    def _within_ranges(self, cases: Cases) -> Cases:
        change = cases.change.copy()
        for stimulus in self.task.changes:
            own = cases.stimulus == stimulus
            change[own] = stimulus.within_range(
                change[own], self.reach.values[stimulus.disturbance][cases.variant[own]]
            )
        return cases.replace(change=change)

    def _within_reach(self, cases: Cases, rng: np.random.Generator) -> Cases:
        """A case that is out of reach gets a start from which it is not; or else a distance that is within reach."""
        variant = cases.variant.copy()
        distance = cases.distance
        factor = np.ones(len(cases))
        for i in np.flatnonzero(~self.reach.holds(cases) & (cases.stimulus != self.task.followed)):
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
        given = [cases.step, cases.first]
        is_as_given = (cases.kind == Kind.UPSET) | (cases.stimulus == self.task.followed)
        step, first = np.where(is_as_given, given, np.clip(given, down, up))
        return cases.replace(step=step, first=first)

    def corners(self) -> Cases:
        """Every one that has its size, gain and load at an end of their ranges, or no load."""
        task = self.task
        inputs = range(len(self.channels.inputs))
        loads = [(0.0, 0), *product((task.load, -task.load) if task.load else (), inputs)]
        held = self.channels.tracked[0]
        rows: list[tuple[object, ...]] = []
        for stimulus in task.stimuli:
            if isinstance(stimulus, DisturbanceChange):
                starts = self.reach.values[stimulus.disturbance][self.variants]
                changes = np.transpose([stimulus.within_range(way * stimulus.sizes[1], starts) for way in (1, -1)])
                for variant, own in zip(self.variants, changes.tolist(), strict=True):
                    rows += [(stimulus, 0.0, variant, held, 0.0, 0, change) for change in dict.fromkeys(own)]
            elif task.followed and stimulus is task.followed:
                starts_and_loads = product(self._profile_starts, loads)
                rows += [
                    (stimulus, task.followed.farthest, start, held, *load, 0.0) for start, load in starts_and_loads
                ]
            elif stimulus.kind is Kind.START:
                rows += [(stimulus, 0.0, variant, held, *load, 0.0) for variant, load in product(self.variants, loads)]
            elif stimulus.kind is Kind.UPSET:
                upsets = product(self.variants, dict.fromkeys(stimulus.sizes), stimulus.directions, inputs)
                rows += [(stimulus, 0.0, variant, held, sign * size, i, 0.0) for variant, size, sign, i in upsets]
            elif stimulus.kind is not Kind.RETARGET:  # Its corners are those of a step.
                for direction, output in product(stimulus.directions, self.channels.tracked):
                    spans = self.reach.sizes(task, stimulus.kind, direction, self.variants, output)
                    for variant, shortest, longest in zip(self.variants, *spans, strict=True):
                        ends = product(dict.fromkeys((shortest, longest)) if shortest <= longest else (), loads)
                        rows += [(stimulus, direction * size, variant, output, *load, 0.0) for size, load in ends]
        table = np.array([(*row, gain) for row, gain in product(rows, dict.fromkeys(task.gain))])
        names = ("step", "variant", "output", "load", "input", "change", "gain")
        stimuli, *columns = table.reshape(-1, 1 + len(names)).T
        cases = Cases.of(self.n_samples, stimuli, noise=task.noise, **dict(zip(names, columns, strict=True)))
        if self.reach.late_step:
            cases = Cases.joined(cases, self._late(cases.take(cases.kind == Kind.STEP), True))
        if not task.from_start:
            return cases
        states = task.from_start.corners(self.state_names)
        starts = np.flatnonzero(cases.kind == Kind.START)
        started = cases.take(starts.repeat(len(states))).replace(state=np.tile(states, (starts.size, 1)))
        return Cases.joined(cases.take(cases.kind != Kind.START), started)

    def nearby(self, cases: Cases, stride: float, rng: np.random.Generator) -> Cases:
        """Others with the same stimuli, variants and signs. `stride` is the usual change, as a share of each range."""
        is_profile = cases.stimulus == self.task.followed
        smallest, largest = np.where(
            is_profile, np.abs(cases.step), np.transpose([own.sizes for own in cases.stimulus])
        )

        def resized(values: Array) -> Array:
            factor = (largest / smallest) ** rng.normal(0, stride, len(cases))
            return np.sign(values) * np.clip(np.abs(values) * factor, smallest, largest)

        def shifted(values: Array, low: float, high: float) -> Array:
            return np.clip(values + (high - low) * rng.normal(0, stride, len(cases)), low, high)

        step = resized(cases.step)
        fits = (cases.first == cases.step) & self.reach.holds(cases.replace(step=step, first=step))
        upset = resized(cases.load)
        load = shifted(cases.load, -self.task.load, self.task.load)
        if self.task.from_start:
            cases = self._started(cases, self.task.from_start.nearby(cases, stride, rng, self.state_names))
        if self.task.changes:
            cases = self._within_ranges(cases.replace(change=resized(cases.change)))
        return cases.replace(
            step=np.where(fits, step, cases.step),
            first=np.where(fits, step, cases.first),
            gain=shifted(cases.gain, *self.task.gain),
            load=np.where(cases.kind == Kind.UPSET, upset, load),
        )
