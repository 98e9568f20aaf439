"""The whole loop of a search, with its figures, as one formula that runs many cases side by side."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, Indices
from fuzzyctl.design._family import Candidates, Family
from fuzzyctl.formula import Memory, Number, Program, Recurrence, Value, clip, in_lanes, most, symbols, where
from fuzzyctl.loop import Plant, limit_rows
from fuzzyctl.loop.batch import Loop, handed_over, share
from fuzzyctl.loop.contracts import UNLIMITED, split_delay
from fuzzyctl.loop.discretise import Scheme, good_scheme, unrolled
from fuzzyctl.loop.engine import Signals, actuator_of, patience
from fuzzyctl.loop.metrics import N_SIZES, worst_of
from fuzzyctl.loop.open_loop import playback
from fuzzyctl.loop.parts import Figure, Tick
from fuzzyctl.loop.tick import RUN, TAKE_OVER, Handover, nearest_turn, operate
from fuzzyctl.task.cases import Cases
from fuzzyctl.task.goals import RECOVERED, peak_error
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.runs import sizes_of

#: From candidates, and whether their runs may end at rest, to their figures: (candidates, figures, cases).
Runner = Callable[[Candidates, bool], Array]

_PROBING_SAMPLES = 200
_OPERATIONS_PER_KERNEL_STEP = 50_000  # `share` counts in steps of the general engine, which take as long as these.


def _scheme(problem: Problem) -> Scheme | None:
    """How to unroll the plant, found along some open-loop runs within reach of the task."""
    plant, scales = problem.fast(0), problem.scales
    if plant.kernel is None:
        return None
    n = min(problem.n_samples, _PROBING_SAMPLES) + split_delay(plant.delay, plant.dt)[0]
    levels = np.random.default_rng(0).uniform(-1, 1, (n // 4 + 1, plant.n_inputs)).repeat(4, axis=0)[:n]
    still, unloaded = np.zeros((1, 1, plant.n_outputs)), np.zeros((1, 1, plant.n_inputs))
    visits, following = [], []
    for size in (0.1, 1.0):
        loop = Loop(
            plant, playback(plant, plant.rest_input() + size * np.array(scales.commands or scales.command) * levels)
        )
        out = loop.run(Signals(n, np.ones(1), still, unloaded, still), visits=True)
        near = np.abs(out.y[0, 0, :-1, problem.channels.tracked[0]] - scales.origin) <= 2 * scales.steps[1]
        visits.append(out.visits[0, 0, :-1][near])
        following.append(out.visits[0, 0, 1:, : -plant.n_inputs][near])
    return good_scheme(plant, np.vstack(visits), np.vstack(following))


class LanePlants:
    """A problem's variants as formulas, where they have one."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @cached_property
    def programs(self) -> list[Program]:
        """One for each variant that design uses, or none at all."""
        scheme = None if self.problem.task.timing else _scheme(self.problem)
        if scheme is None:
            return []
        found = [unrolled(self.problem.fast(variant), scheme) for variant in range(self.problem.n_for_design)]
        return [program for program in found if program] if all(found) else []

    @cached_property
    def groups(self) -> list["_Group"]:
        """Variants that differ only in their numbers share a routine."""
        alike: dict[object, list[int]] = {}
        for variant, program in enumerate(self.programs):
            plant = self.problem.plants[variant]
            alike.setdefault((program.shape, split_delay(plant.delay, plant.dt)[0]), []).append(variant)
        return [_Group(self.problem, variants, [self.programs[v] for v in variants]) for variants in alike.values()]


class _Group:
    """Variants of one shape. Their numbers are each input's row of `actuator_of`, and then those of the program."""

    def __init__(self, problem: Problem, variants: Sequence[int], programs: Sequence[Program]) -> None:
        plants = [problem.plants[variant] for variant in variants]
        self.variants, self.plant, self.program = np.array(variants), plants[0], programs[0]
        actuators = [actuator_of(plant) for plant in plants]
        self.numbers = np.array([[*a.ravel(), *p.numbers] for a, p in zip(actuators, programs, strict=True)])
        self.differs = (self.numbers != self.numbers[0]).any(axis=0)
        self.tracked = problem.channels.tracked
        self.states = np.array([np.ravel(plant.initial_state()) for plant in plants])


class _Actuator(NamedTuple):
    low: Number
    high: Number
    rest: Number
    down: Number
    up: Number


class _Loop:
    """The formula of a family's law around a group's plant. `streaming` says which of r, load and noise vary."""

    def __init__(self, group: _Group, family: Family, figures: Sequence[Figure], streaming: Sequence[bool]) -> None:
        plant, memory = group.plant, Memory()
        constants, varying = family.symbols()
        n_samples, rest_tolerance, wait = shared = symbols(3)
        own = symbols(int(group.differs.sum()))
        numbers = np.array(group.numbers[0], dtype=object)
        numbers[group.differs] = own
        rows, numbers = np.split(numbers, [len(_Actuator._fields) * plant.n_inputs])
        actuators = [_Actuator(*row) for row in rows.reshape(plant.n_inputs, -1)]
        (gain,), start, sizes = symbols(1), symbols(group.states.shape[1]), symbols(N_SIZES * plant.n_outputs)
        r, load, noise = signals = [symbols(n) for n in (plant.n_outputs, plant.n_inputs, plant.n_outputs)]

        x = [memory.state(start=value) for value in start]
        y = [memory.state(start=value) for value in sizes[::N_SIZES]]
        measured = [true + error for true, error in zip(y, noise, strict=True)]
        references = [r[i] for i in family.example.named_channels.tracked]
        u = self._control(plant, family, Tick(constants, memory, references, measured, lambda inputs: ()), actuators)
        delay, applied = split_delay(plant.delay, plant.dt)[0], []
        for command, push, rest in zip(u, load, (actuator.rest for actuator in actuators), strict=True):
            applied.append(rest + gain * (memory.delayed(command, delay, rest) + push - rest))
        following = group.program([*x, *applied], list(numbers))
        for state, value in zip(x, following, strict=False):
            memory.keep(state, value)
        for state, value in zip(y, following[len(x) :], strict=True):
            memory.keep(state, nearest_turn(value, state, plant.wrap) if plant.wrap else value)

        band: Number = sizes[N_SIZES - 1]
        error = most(*(abs(r[i] - y[i]) for i in group.tracked))
        if peak_error in figures:  # An upset has no step to set its band.
            band = most(band, RECOVERED * memory.peak(error))
        is_quiet, quiet = error < rest_tolerance * band, memory.state()
        steady = [value for values, varies in zip(signals, streaming, strict=True) if not varies for value in values]
        self.recurrence = Recurrence.of(
            memory,
            worst_of(figures, memory, (n_samples, plant.dt), (r, y, u), sizes, group.tracked),
            shared=[*shared, *varying],
            cases=[gain, *own, *start, *sizes, *steady],
            streams=[value for values, varies in zip(signals, streaming, strict=True) if varies for value in values],
            stop=memory.keep(quiet, where(is_quiet, quiet + 1, 0.0)) > wait,
        )

    @staticmethod
    def _control(plant: Plant, family: Family, tick: Tick, actuators: Sequence[_Actuator]) -> list[Value]:
        law, memory = family.law, tick.memory
        assert law is not None
        given: Sequence[Number] = law.rest_command().tolist()
        if handed_over(plant, law) is not None:
            given = [actuator.rest for actuator in actuators]
        mode = where(memory.sample <= 0, TAKE_OVER, RUN) if law.integrates else RUN
        wanted = operate(law, law.equations, tick, Handover(mode, given, tick.consult))
        commands = []
        for own, limits, actuator in zip(wanted, limit_rows(law.limits, len(wanted)).tolist(), actuators, strict=True):
            command, last = clip(own, *limits), memory.state(start=actuator.rest)
            if plant.rate_limits != UNLIMITED:
                command = clip(command, last + actuator.down, last + actuator.up)
            if limits != [actuator.low, actuator.high]:
                command = clip(command, actuator.low, actuator.high)
            commands.append(memory.keep(last, command))
        return commands


class Lanes:
    """Runs a family's candidates in vector lanes."""

    def __init__(self, plants: LanePlants, family: Family, figures: Sequence[Figure], rest_tolerance: float) -> None:
        self._plants, self._family, self._figures, self._rest_tolerance = plants, family, figures, rest_tolerance
        self._streaming: tuple[bool, ...] = (False, False, False)
        self.recurrences: dict[tuple[_Group, tuple[bool, ...]], Recurrence] = {}

    def _prepare(self, group: _Group, cases: Cases) -> Runner:
        problem, n = self._plants.problem, cases.n_samples
        origins, rows = problem.origins(cases), np.searchsorted(group.variants, cases.variant)
        signals = problem.signals(cases)[2:5]
        # Once a signal has varied it stays a stream, so that a few cases in which it does not need no new routine.
        self._streaming = streaming = tuple(
            s.shape[1] > 1 or was for s, was in zip(signals, self._streaming, strict=True)
        )
        if (group, streaming) not in self.recurrences:
            self.recurrences[group, streaming] = _Loop(group, self._family, self._figures, streaming).recurrence
        recurrence = self.recurrences[group, streaming]
        sizes = sizes_of(origins, signals[0], problem.task.bands(cases.step)).reshape(len(rows), -1)
        start = cases.state if cases.state.size else group.states[rows]
        steady = [signal[:, 0] for signal, varies in zip(signals, streaming, strict=True) if not varies]
        lanes = in_lanes(np.column_stack([cases.gain, group.numbers[rows][:, group.differs], start, sizes, *steady]))
        varying = [
            np.zeros((len(rows), n, 0)),
            *(
                np.broadcast_to(s, (len(s), n, s.shape[2]))
                for s, varies in zip(signals, streaming, strict=True)
                if varies
            ),
        ]
        streams = in_lanes(np.concatenate(varying, axis=2))
        work = recurrence.program.work
        wait = patience(n, split_delay(group.plant.delay, group.plant.dt)[0])

        def run(candidates: Candidates, stop_at_rest: bool) -> Array:
            shared = np.empty((len(candidates.vectors), recurrence.sizes.shared))
            shared[:, :3], shared[:, 3:] = (
                (n, self._rest_tolerance if stop_at_rest else 0.0, wait),
                candidates.constants,
            )
            steps = len(shared) * len(rows) * n * work // _OPERATIONS_PER_KERNEL_STEP
            parts = share(len(shared), steps, lambda part: recurrence.run(n, shared[part], lanes, streams))
            return (parts[0] if len(parts) == 1 else np.concatenate(parts))[..., : len(rows)]

        return run

    def prepare(self, cases: Cases) -> Runner:
        """Lay out some cases, to be run many times."""
        members = [(group, np.flatnonzero(np.isin(cases.variant, group.variants))) for group in self._plants.groups]
        return joined([(own, self._prepare(group, cases.take(own))) for group, own in members if own.size])


def joined(parts: Sequence[tuple[Indices, Runner]]) -> Runner:
    """One runner from those for some of the cases each."""
    if len(parts) == 1:
        return parts[0][1]
    order = np.argsort(np.concatenate([own for own, _ in parts]))
    return lambda *arguments: np.concatenate([run(*arguments) for _, run in parts], axis=2)[..., order]
