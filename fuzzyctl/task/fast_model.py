"""A fast model of a plant that cannot be traced: x+ = f(x, u, d; p) and y = h(x, d; p), identified from its own step.

It serves the search alone. Every figure comes from the plant itself.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, one_thread
from fuzzyctl.formula import Number, Program, symbols
from fuzzyctl.identify.sparse_polynomial import fit_sparse
from fuzzyctl.loop import Controller, Plant, limit_rows
from fuzzyctl.loop.contracts import HARDWARE, loop_keys, split_delay
from fuzzyctl.loop.hardware import settings_of
from fuzzyctl.loop.named_values import HeldInputs, changeable, differences, held_inputs, unheld, value_of
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.loop.traced_plant import TracedPlant, evaluated, field_values
from fuzzyctl.loop.tracing import is_numeric, with_numbers
from fuzzyctl.task.cases import Cases, Stream
from fuzzyctl.task.exploration import Visits, disturbances_of, explore, sampler_of
from fuzzyctl.task.runs import Bench, Runs
from fuzzyctl.task.scales import Scales

MAX_VARIABLES = 40  # states, inputs and values that vary
_EXPLORED_SAMPLES = 20_000
_RUNS = (24, 160)  # the fewest and the most
_ROWS = 2500  # from each exploration, and as many beside them
_BESIDE = 0.15  # of the spread of a run's states
_EXPLORING = 0.7  # of the time
_MOST_REFITS = 2
_CLOSE = 0.05  # of the plant's tracking error, by which the model's output may miss
_FAR = 0.25
_LEAST_ERROR = 0.5  # of the band. Feedforward may leave none.
_MISLEADING = 1.25  # the cost on the plant over that on the model


@dataclass(frozen=True, eq=False)
class FittedPlant(TracedPlant):
    """Its `law` is a whole sample of the source, and only an approximation."""

    @property
    def is_integrated(self) -> bool:
        return False


class _Rows(NamedTuple):
    """Samples of a plant. `variables` are its state, all its inputs, its own values and its disturbances."""

    variables: Array
    following: Array
    y: Array
    weights: Array


def _settings(plant: Plant) -> set[str]:
    """What the loop applies, and the equations do not read."""
    return {own.name for own in fields(Plant)}.difference(HARDWARE).union(loop_keys(plant))


def _are_alike(plant: Plant, other: Plant) -> bool:
    """Whether one model serves both, since they differ only in numbers."""
    if type(plant) is not type(other) or np.size(plant.initial_state()) != np.size(other.initial_state()):
        return False
    names = differences(plant, other).intersection(changeable(plant)) - _settings(plant)
    pairs = ((value_of(plant, name), value_of(other, name)) for name in names)
    return all(is_numeric(own) and is_numeric(theirs) and np.shape(own) == np.shape(theirs) for own, theirs in pairs)


class _Family:
    """Variants that are alike, their samples, and the model of those."""

    def __init__(self, bench: Bench, scales: Scales, variants: Sequence[int]) -> None:
        self._bench = bench
        self._scales = scales
        self.variants = list(variants)
        first = bench.plants[variants[0]]
        sources = [unheld(bench.plants[variant]) for variant in variants]
        self.n_states = np.size(first.initial_state())
        self._n_inputs = sources[0].n_inputs
        self._fields = [name for name in bench.disturbances if name not in held_inputs(first)]
        differing = {name for source in sources for name in differences(source, sources[0])}
        names = sorted(differing.intersection(changeable(sources[0])) - _settings(first) - set(self._fields))
        values = np.array([[*field_values(own, names), split_delay(own.delay, own.dt)[1]] for own in sources])
        self._values = dict(zip(variants, values[:, np.ptp(values, axis=0) > 0], strict=True))
        self._n_values = self._values[variants[0]].size
        self.n_variables = self.n_states + self._n_inputs + self._n_values + len(self._fields)
        self._rows: list[_Rows] = []

    def _variables(self, variant: int, x: Array, u: Array, d: Array) -> Array:
        plant = self._bench.plants[variant]
        named = dict(zip(self._bench.disturbances, d, strict=True))
        inputs = list(u)
        if isinstance(plant, HeldInputs):
            names = plant.source.named_channels.inputs
            known = dict(zip(names, plant.source.rest_input(), strict=True)) | named
            known |= dict(zip(plant.input_names, u, strict=True))
            inputs = [known[name] for name in names]
        return np.concatenate([x, inputs, self._values[variant], [named[name] for name in self._fields]])

    def _at_rest(self, variant: int) -> tuple[Array, Array, Array]:
        plant = self._bench.plants[variant]
        d = np.array([value_of(plant, name) for name in self._bench.disturbances], dtype=np.float64)
        return np.ravel(plant.initial_state()).astype(np.float64), plant.rest_input(), d

    def _points(self, runs: Sequence[Visits], rng: np.random.Generator) -> Iterator[Visits]:
        """Samples of the runs, most where they move; and as many beside those, on any variant and under any input."""
        everywhere = np.vstack([run.x for run in runs])
        spans = np.ptp(everywhere, axis=0) + 1e-300
        box = everywhere.min(axis=0), everywhere.max(axis=0)
        ranges = np.reshape(list(self._bench.disturbances.values()), (-1, 2)).T
        for run in runs:
            moves = np.linalg.norm(np.diff(run.x, axis=0, append=run.x[-1:]) / spans, axis=1)
            odds = moves + moves.mean() + 1e-300
            kept = rng.choice(odds.size, min(_ROWS // len(runs) + 1, odds.size), replace=False, p=odds / odds.sum())
            x, u, d, y = (signal[kept] for signal in (run.x, run.u, run.d, run.y))
            yield Visits(run.variant, x, u, d, y, run.size)
            variant = int(rng.choice(self.variants))
            limits = limit_rows(self._bench.plants[variant].input_limits, u.shape[1]).T
            pushes = np.sqrt(run.size) * np.array(self._scales.commands) * rng.uniform(-1, 1, u.shape)
            x = np.clip(x + _BESIDE * run.x.std(axis=0) * rng.standard_normal(x.shape), *box)
            d = np.broadcast_to(rng.uniform(*ranges), d.shape)
            yield Visits(variant, x, np.clip(u + pushes, *limits), d, y, run.size)

    def add(self, runs: Sequence[Visits], rng: np.random.Generator) -> None:
        """Ask the plant for its step along some runs, and near them."""
        tracked = list(self._bench.channels.tracked)
        for points in self._points(runs, rng):
            plant = self._bench.plants[points.variant]
            sample = sampler_of(plant, self._bench)
            rows = list(zip(points.x, points.u, points.d, strict=True))
            following, y = map(np.array, zip(*(sample(*row) for row in rows), strict=True))
            y = plant.unwrapped(y, points.y)
            is_near = (np.abs(y - points.y)[:, tracked] <= 2 * self._scales.steps[1]).all(axis=1)
            kept = is_near & np.isfinite(following).all(axis=1) & np.isfinite(y).all(axis=1)
            variables = np.array([self._variables(points.variant, *row) for row in rows])
            self._rows.append(_Rows(variables[kept], following[kept], y[kept], np.full(kept.sum(), points.size**-0.5)))

    def _fitted(
        self, variables: Array, target: Array, weights: Array, rest: Array
    ) -> Callable[[Sequence[Number]], Number]:
        """The values of a variant get no hinge, so that all variants share one formula."""
        first_value = variables.shape[1] - self._n_values - len(self._fields)
        spans = np.ptp(variables, axis=0)
        used = np.flatnonzero(spans > 1e-12 * np.abs(variables).max(axis=0))
        if not used.size:
            return lambda given: float(target.mean())
        # An uneven rim keeps a variant's values from being exactly 0, 1 or equal, which would also change the formula.
        centres = variables.min(axis=0) + spans * (0.501 + 1e-5 * np.arange(spans.size))
        factors = 1 / (0.51 * spans[used])
        knots = [
            None if 0 <= i - first_value < self._n_values else [(own - centres[i]) * factor for own in (rest[i], 0.0)]
            for i, factor in zip(used, factors, strict=True)
        ]
        knots = [own and [knot for knot in own if abs(knot) < 1] for own in knots]
        usual = np.quantile(np.abs(target - np.median(target)), 0.9) + 1e-300
        weights = weights / np.maximum(np.abs(target - np.median(target)) / usual, 1.0)
        model = fit_sparse((variables - centres)[:, used] * factors, target, weights, knots)
        scaling = list(zip(used.tolist(), centres[used].tolist(), factors.tolist(), strict=True))
        return lambda given: model.formula([(given[i] - centre) * factor for i, centre, factor in scaling])

    def _programs(self) -> tuple[Program, Program]:
        """The law and the reading. After the state and any inputs, each takes its offsets and the variables left."""
        rows = _Rows(*map(np.concatenate, zip(*self._rows, strict=True)))
        first_value = self.n_states + self._n_inputs
        rest = self._variables(self.variants[0], *self._at_rest(self.variants[0]))
        x = symbols(self.n_states)
        u = symbols(self._n_inputs)
        values = symbols(self.n_variables - first_value)
        moves = rows.following - rows.variables[:, : self.n_states]
        state_offsets = symbols(self.n_states)
        following = [
            own + (self._fitted(rows.variables, move, rows.weights, rest)([*x, *u, *values]) + offset)
            for own, move, offset in zip(x, moves.T, state_offsets, strict=True)
        ]
        read = np.hstack([rows.following, rows.variables[:, first_value:]])
        rest = np.delete(rest, np.s_[self.n_states : first_value])
        output_offsets = symbols(rows.y.shape[1])
        outputs = [
            self._fitted(read, y, rows.weights, rest)([*x, *values]) + offset
            for y, offset in zip(rows.y.T, output_offsets, strict=True)
        ]
        return Program.of([*x, *u, *state_offsets, *values], following), Program.of(
            [*x, *output_offsets, *values], outputs
        )

    def models(self) -> Iterator[tuple[int, Plant]]:
        """One for each variant, with offsets that make it exact at that variant's start."""
        law, reading = self._programs()

        def exact(program: Program, x: Array, u: Array, values: Array, wanted: Array) -> Program:
            unshifted = with_numbers(program, x.size + u.size, [*np.zeros(wanted.size), *values])
            offsets = wanted - evaluated(unshifted, x[None], u[None])[0]
            offsets += 1e-200 * np.arange(1, wanted.size + 1)  # so that none is 0
            return with_numbers(program, x.size + u.size, [*offsets.tolist(), *values.tolist()])

        for variant in self.variants:
            plant = self._bench.plants[variant]
            source = unheld(plant)
            rest = self._at_rest(variant)
            x, u, values = np.split(self._variables(variant, *rest), [self.n_states, self.n_states + self._n_inputs])
            own_law = exact(law, x, u, values, sampler_of(plant, self._bench)(*rest)[0])
            own_reading = exact(reading, x, u[:0], values, self._bench.rest_outputs[variant])
            model = FittedPlant(source, own_law, own_reading, tuple(self._fields), **settings_of(source))  # type: ignore[arg-type]
            yield variant, HeldInputs.of(model, plant.held) if isinstance(plant, HeldInputs) else model


class FastModel:
    """Stands in for some of a bench's variants during a search.

    Attributes
    ----------
    plants : the models, by variant. There are none if a plant has too many variables, or once they have misled.
    revision : counts the changes to those
    misfit : by how much a winner's outputs on the model missed those on the plant, at most, over its tracking error
    has_misled : whether it was given up, since a winner did much worse on the plant
    """

    def __init__(
        self,
        bench: Bench,
        scales: Scales,
        variants: Sequence[int],
        draw: Callable[[int, np.random.Generator], Cases],
        progress: Progress | None = None,
    ) -> None:
        self._bench = bench
        self._rng = np.random.default_rng([0, Stream.DESIGN])
        self._step = scales.steps[1]
        self.plants: dict[int, Plant] = {}
        self.revision = 0
        self.misfit = 0.0
        self.has_misled = False
        groups = defaultdict[int, list[int]](list)
        for variant in variants:
            own = unheld(bench.plants[variant])
            groups[next((i for i in groups if _are_alike(own, unheld(bench.plants[i]))), variant)].append(variant)
        self._families = [_Family(bench, scales, members) for members in groups.values()]
        self._families = [family for family in self._families if 0 < family.n_variables <= MAX_VARIABLES]
        for done, family in enumerate(self._families):
            n_runs = int(np.clip(_EXPLORED_SAMPLES // draw(1, self._rng).n_samples, *_RUNS))
            cases = draw(n_runs, self._rng)
            others = self._rng.choice(family.variants, len(cases))
            cases = cases.replace(variant=np.where(np.isin(cases.variant, family.variants), cases.variant, others))
            runs: list[Visits] = []
            with one_thread(), np.errstate(all="ignore"):
                for i in range(len(cases)):
                    runs.append(explore(bench, scales, cases.take([i]), self._rng))
                    if progress:
                        progress((done + _EXPLORING * len(runs) / len(cases)) / len(self._families))
                family.add(runs, self._rng)
                self.plants.update(family.models())

    def _refit(self, controller: Controller, cases: Cases) -> None:
        """With the runs of a controller on the plant itself."""
        for family in self._families:
            if not (own := np.flatnonzero(np.isin(cases.variant, family.variants))).size:
                continue
            watching = copy(self._bench)
            watching.n_watched = family.n_states
            runs = watching.run(controller, cases.take(own))
            visits = []
            for i, x, u, y, r in zip(own, runs.x, runs.u, runs.y, runs.r, strict=True):
                reach = np.abs(r - y[0]).max()
                is_near = np.abs(r - y)[:, list(runs.tracked)].max(axis=1) <= reach + self._step
                kept = np.logical_and.accumulate(is_near & np.isfinite(x).all(axis=1))
                d = disturbances_of(self._bench, cases.take([i]))
                size = float(np.clip(reach / self._step, 0.03, 1.0))
                visits.append(Visits(int(cases.variant[i]), x[kept], u[kept], d[kept], y[kept], size))
            family.add(visits, self._rng)
            self.plants.update(family.models())

    def check(self, controller: Controller, cases: Cases, bands: Array, cost: Callable[[Runs], float]) -> None:
        """If a winner does not do on the plant what it did on the model, fit that again; and in the end give it up."""
        real = self._bench.run(controller, cases)
        modelled = self._bench.with_copies(self.plants).run(controller, cases)
        with one_thread(), np.errstate(all="ignore"):
            errors = np.maximum(np.abs(real.errors), _LEAST_ERROR * bands[:, None, None]).sum(axis=(1, 2))
            misses = np.abs(real.errors - modelled.errors).sum(axis=(1, 2)) / errors
            both_fail = ~np.isfinite(real.y).all(axis=(1, 2)) & ~np.isfinite(modelled.y).all(axis=(1, 2))
            is_same = both_fail | (real.errors == modelled.errors).all(axis=(1, 2))
            misfit = float(np.where(is_same, 0.0, np.fmin(misses, 1.0)).mean())
            if misfit > _CLOSE and self.revision < _MOST_REFITS:
                self._refit(controller, cases)
            elif misfit > _FAR or (misfit > _CLOSE and cost(real) > _MISLEADING * cost(modelled)):
                self.plants = {}
                self.has_misled = True
            else:
                self.misfit = max(self.misfit, misfit)
                return
        self.revision += 1
