"""The metrics of many candidates on many cases: from the closed loop's formula, or else in the reference engine."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, Indices
from fuzzyctl.design._family import Candidates, Family
from fuzzyctl.formula import Memory, Number, most, symbols, where
from fuzzyctl.formula.recurrence import Recurrence, in_lanes
from fuzzyctl.loop.batch import Loop
from fuzzyctl.loop.closed_loop import CaseInputs, ControllerModel, Faults, PlantModel, close_loop
from fuzzyctl.loop.contracts import split_delay
from fuzzyctl.loop.discretise import SCHEMES, Scheme, discretised, good_scheme
from fuzzyctl.loop.engine import LATE, LOST, SKEW, Rollouts, Signals, patience
from fuzzyctl.loop.events import Timing
from fuzzyctl.loop.metrics import BAND, N_SIZES, START, Figure, measure, peak_error, recovery_band, worst_of
from fuzzyctl.loop.named_values import unheld
from fuzzyctl.loop.open_loop import playback
from fuzzyctl.loop.parallel import share
from fuzzyctl.loop.tick import nearest_turn
from fuzzyctl.task.cases import Cases, Kind
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.runs import sizes_of

#: From candidates, and whether their runs may end at rest, to their metrics: (candidates, metrics, cases).
Runner = Callable[[Candidates, bool], Array]

_ACCURACY = 1e-3  # of a state's largest move in a sample
_DISTURBED_ACCURACY = 3e-3  # Disturbances make many long searches, which also get a cheaper method.
_ROUGH_ACCURACY = 0.1
_AFTER_SETTLING = 1.3  # times the slowest case of the best candidate, so that the last eighth is at rest
_SHORTEST = 0.25  # of a run
_PROBING_SAMPLES = 200
_PROBING_HOLD = 4  # samples
_OPERATIONS_PER_KERNEL_STEP = 50_000  # `share` counts in steps of the reference engine, which take as long as these.


def _scheme_for(problem: Problem, variant: int, tolerance: float) -> Scheme | None:
    """How to discretise one variant, found along some open-loop runs within reach of the task."""
    plant = problem.searched(variant)
    scales = problem.scales
    output = problem.channels.tracked[0]
    n = min(problem.n_samples, _PROBING_SAMPLES) + split_delay(plant.delay, plant.dt)[0]
    levels = np.random.default_rng(0).uniform(-1, 1, (n // _PROBING_HOLD + 1, plant.n_inputs))
    commands = np.array(scales.commands) * levels.repeat(_PROBING_HOLD, axis=0)[:n]
    visits = []
    following = []
    for size in (0.1, 1.0):
        loop = Loop(plant, playback(plant, plant.rest_input() + size * commands))
        out = loop.run(Signals.at_rest(n, plant), visits=True)
        near = np.abs(out.y[0, 0, :-1, output] - problem.rest_outputs[variant, output]) <= 2 * scales.steps[1]
        visits.append(out.visits[0, 0, :-1][near])
        following.append(out.visits[0, 0, 1:, : loop.starts.shape[1]][near])
    schemes = SCHEMES if problem.task.disturbances else SCHEMES[1:]
    return good_scheme(unheld(plant), np.vstack(visits), np.vstack(following), tolerance, schemes)


def scheme_of(problem: Problem) -> Scheme | None:
    """One that suits the plant itself, and roughly its fastest variant too."""
    accuracy = _DISTURBED_ACCURACY if problem.task.disturbances else _ACCURACY
    if unheld(problem.searched(0)).kernel is None or (nominal := _scheme_for(problem, 0, accuracy)) is None:
        return None
    fastest = problem.fastest_variant
    rough = _scheme_for(problem, fastest, _ROUGH_ACCURACY) if fastest else None
    return max(nominal, rough or nominal, key=SCHEMES.index)


class PlantModels:
    """A problem's variants as formulas, where they have one."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @cached_property
    def models(self) -> list[PlantModel]:
        """One for each variant that design uses, or none at all."""
        scheme = scheme_of(self.problem)
        if scheme is None:
            return []
        plants = map(self.problem.searched, range(self.problem.n_for_design))
        found = [discretised(plant, scheme, list(self.problem.disturbances)) for plant in plants]
        return [model for model in found if model] if all(found) else []

    @cached_property
    def structures(self) -> Indices:
        """For each variant, the first one with which it shares a formula."""
        first: dict[Hashable, int] = {}
        return np.array([first.setdefault(model.structure, variant) for variant, model in enumerate(self.models)])

    def uncertain(self, structure: int) -> Array:
        """Which parameters differ between the variants of one structure."""
        rows = np.array([self.models[variant].parameters for variant in np.flatnonzero(self.structures == structure)])
        return (rows != rows[0]).any(axis=0)


class _Streams(NamedTuple):
    """Which signals change from sample to sample."""

    reference: bool = False
    load: bool = False
    noise: bool = False
    disturbances: bool = False
    faults: bool = False


def _faults(streams: Sequence[Number], timing: Timing, dt: float) -> Faults:
    """Those that a timing does not have are no symbols."""
    lost = streams[LOST] if timing.drop else 0.0
    skew = streams[SKEW] if timing.jitter else 0.0
    return Faults(lost, skew, streams[LATE], timing.quantum, timing.command_quantum, timing.lateness(dt))


def _in_order(parts: Sequence[tuple[Indices, Runner]]) -> Runner:
    """One runner from those for some of the cases each."""
    if len(parts) == 1:
        return parts[0][1]
    order = np.argsort(np.concatenate([places for places, _ in parts]))
    return lambda *arguments: np.concatenate([run(*arguments) for _, run in parts], axis=2)[..., order]


class VectorSimulator:
    """Runs the formula of a family's law around each plant model, with the cases side by side in vector lanes.

    If it `shortens` runs, those for training last only a few times as long as the latest whole ones took to settle.
    If it `is_single`, it computes in single precision.
    """

    def __init__(
        self,
        plants: PlantModels,
        family: Family,
        figures: Sequence[Figure],
        rest_tolerance: float,
        shortens: bool = False,
        is_single: bool = False,
    ) -> None:
        self._is_single = is_single
        self._shortens = shortens
        self._training_samples = plants.problem.n_samples
        self._plants = plants
        self._family = family
        self._figures = figures
        self._rest_tolerance = rest_tolerance
        self._streams = _Streams()
        self._disturbances = list(dict.fromkeys([*plants.problem.disturbances, *family.example.measured]))
        self._uncertain = cache(plants.uncertain)
        self._recurrence = cache(self._written)

    def _written(self, structure: int, streams: _Streams) -> Recurrence:
        problem = self._plants.problem
        plant = problem.plants[structure]
        model = self._plants.models[structure]
        assert self._family.law is not None
        constants, varying = self._family.symbols()
        n_samples, rest_tolerance, wait = shared = symbols(3)
        uncertain = symbols(int(self._uncertain(structure).sum()))
        p = np.array(model.parameters.tolist(), dtype=object)
        p[self._uncertain(structure)] = uncertain
        gain, last_change, is_start = symbols(3)
        x0 = symbols(np.size(plant.initial_state()))
        n_rests = 0 if problem.rest_bands is None else plant.n_inputs + problem.n_watched
        sizes = symbols(N_SIZES * plant.n_outputs + n_rests)
        timing = problem.task.timing
        widths = plant.n_outputs, plant.n_inputs, plant.n_outputs, len(self._disturbances), LATE + 1 if timing else 0
        r, load, noise, disturbances, faults = signals = [symbols(n) for n in widths]
        d = dict(zip(self._disturbances, disturbances, strict=True))
        case = CaseInputs(
            x0=x0,
            y0=sizes[START::N_SIZES][: plant.n_outputs],
            r=r,
            noise=noise,
            gain=gain,
            load=load,
            d=d,
            p=p.tolist(),
            faults=_faults(faults, timing, plant.dt) if timing else Faults(),
        )
        memory = Memory()
        loop = close_loop(memory, model, ControllerModel.of(self._family.law, constants, plant), case)
        if problem.task.starts:
            periods = plant.wrap_periods.tolist()
            turns = zip(loop.y, r, periods, strict=True)
            y = [
                where(is_start, nearest_turn(own, rest, period), own) if period else own for own, rest, period in turns
            ]
            loop = loop._replace(y=y)

        band: Number = sizes[BAND]
        error = most(*(abs(r[i] - loop.y[i]) for i in problem.channels.tracked))
        if peak_error in self._figures:  # An upset has no step to set its band.
            band = recovery_band(band, memory.peak(error))
        quiet = memory.state()
        is_quiet = error < rest_tolerance * band
        if streams.disturbances:
            is_quiet &= memory.sample > last_change
        ran = r, loop.y, loop.u
        watched = loop.x[: problem.n_watched]
        steady, changing = (
            [value for values, varies in zip(signals, streams, strict=True) if varies == wanted for value in values]
            for wanted in (False, True)
        )
        results = worst_of(self._figures, memory, (n_samples, plant.dt), ran, sizes, problem.channels.tracked, watched)
        if self._shortens:
            results.append(memory.peak(where(error < band, last_change, memory.sample)))
        recurrence = Recurrence.of(
            memory,
            results,
            shared=[*shared, *varying],
            cases=[gain, last_change, is_start, *uncertain, *x0, *sizes, *steady],
            streams=changing,
            stop=memory.keep(quiet, where(is_quiet, quiet + 1, 0.0)) > wait,
        )
        return replace(recurrence, is_single=self._is_single)

    def _prepare(self, structure: int, cases: Cases, for_training: bool) -> Runner:
        problem = self._plants.problem
        n = cases.n_samples
        given = problem.signals(cases, problem.task.timing)
        values = np.broadcast_arrays(
            np.zeros((len(cases), 1)), *(problem.values(cases, name) for name in self._disturbances)
        )
        disturbances = np.stack(values, axis=2)[..., 1:]
        last_change = (disturbances != disturbances[:, -1:]).any(axis=2).sum(axis=1)
        faults = given.faults[..., : LATE + 1] if given.faults.size else np.zeros((len(cases), 1, 0))
        signals = given.reference, given.load, given.noise, disturbances, faults
        # A signal that has varied stays a stream, so that a few cases in which it does not need no new machine code.
        self._streams = _Streams(*(own.shape[1] > 1 or was for own, was in zip(signals, self._streams, strict=True)))
        recurrence = self._recurrence(structure, self._streams)
        variants, rows = np.unique(cases.variant, return_inverse=True)
        p = np.array([self._plants.models[variant].parameters[self._uncertain(structure)] for variant in variants])
        sizes = sizes_of(problem.origins(cases), given.reference, problem.task.bands(cases.step), problem.rests(cases))
        steady = [cases.gain, last_change, cases.kind == Kind.START, p[rows], problem.states(cases), sizes]
        changing = [np.zeros((len(cases), n, 0))]
        for signal, varies in zip(signals, self._streams, strict=True):
            if varies:
                changing.append(np.broadcast_to(signal, (len(cases), n, signal.shape[2])))
            else:
                steady.append(signal[:, 0])
        by_case = in_lanes(np.column_stack(steady))
        by_sample = in_lanes(np.concatenate(changing, axis=2))
        work = len(cases) * n * recurrence.program.work
        wait = patience(n, self._plants.models[structure].delay)

        def run(candidates: Candidates, stop_at_rest: bool) -> Array:
            shared = np.empty((len(candidates.vectors), recurrence.sizes.shared))
            length = min(self._training_samples, n) if for_training else n
            shared[:, :3] = length, self._rest_tolerance if stop_at_rest else 0.0, wait
            shared[:, 3:] = candidates.constants
            steps = len(shared) * work // _OPERATIONS_PER_KERNEL_STEP
            parts = share(
                len(shared),
                steps,
                lambda part: recurrence.run(length, shared[part], by_case, by_sample),
                together=recurrence.rows_at_once,
            )
            found = (parts[0] if len(parts) == 1 else np.concatenate(parts))[..., : len(cases)]
            if self._shortens and not for_training:
                settled = found[:, -1].max(axis=1).min()
                self._training_samples = int(max(_AFTER_SETTLING * settled + wait, _SHORTEST * n))
            return found[:, : len(self._figures)]

        return run

    def prepare(self, cases: Cases, for_training: bool = False) -> Runner:
        """Lay out some cases, to be run many times."""
        structures = self._plants.structures[cases.variant]
        groups = cases.grouped(structures)
        return _in_order(
            [(places, self._prepare(int(structures[places[0]]), own, for_training)) for places, own in groups]
        )


class EngineSimulator:
    """Runs one case after another, for what has no formula: other people's kernels, and plain Python."""

    def __init__(self, problem: Problem, family: Family, figures: Sequence[Figure], rest_tolerance: float) -> None:
        self._problem = problem
        self._family = family
        self._figures = tuple(figures)
        self._rest_tolerance = rest_tolerance
        self._loop = cache(self._new_loop)

    def _new_loop(self, variant: int, changing: tuple[str, ...]) -> Loop:
        ranges = {name: self._problem.disturbances[name] for name in changing}
        return Loop(self._problem.searched(variant), self._family.law or self._family.example, disturbances=ranges)

    def _prepare(self, cases: Cases) -> Runner:
        problem = self._problem
        variant = int(cases.variant[0])
        plant = problem.searched(variant)
        signals = problem.signals(cases, problem.task.timing)
        bands = problem.task.bands(cases.step)
        changing = problem.changing(cases)
        stopping = signals._replace(rest_tolerance=self._rest_tolerance * bands * (cases.change == 0))
        sizes = sizes_of(problem.origins(cases), signals.reference, bands, problem.rests(cases))
        states = problem.states(cases) if cases.state.size else None
        loop = self._loop(variant, tuple(changing))
        if states is not None:
            loop = Loop(plant, loop.controller, states, disturbances=changing)
        watches = problem.n_watched > 0

        def figures(out: Rollouts) -> Array:
            n_laws = len(out.y)
            ran = out.y, out.u, out.visits[..., : problem.n_watched]
            y, u, x = (signal.reshape(n_laws * len(cases), *signal.shape[2:]) for signal in ran)
            if problem.task.starts:
                y = problem.near_rest(y, cases.take(np.tile(np.arange(len(cases)), n_laws)))
            r = np.tile(signals.reference, (n_laws, 1, 1))
            all_sizes = np.tile(sizes, (n_laws, 1))
            found = measure(
                self._figures, r, y, u, dt=plant.dt, sizes=all_sizes, tracked=problem.channels.tracked, states=x
            )
            return found.reshape(len(found), n_laws, -1).transpose(1, 0, 2)

        def run(candidates: Candidates, stop_at_rest: bool) -> Array:
            driving = stopping if stop_at_rest else signals
            if self._family.shares_kernel:
                return loop.score(candidates.parameters, driving, figures, watches)
            loops = (Loop(plant, law, states, disturbances=changing) for law in candidates.controllers)
            return np.vstack([figures(own.run(driving, visits=watches)) for own in loops])

        return run

    def prepare(self, cases: Cases, for_training: bool = False) -> Runner:
        """Lay out some cases, to be run many times. They always last the whole run."""
        return _in_order([(places, self._prepare(own)) for places, own in cases.grouped(cases.variant)])
