"""How near each of some cases comes to failing, and one such case in words."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.analysis.score import joined, judged
from fuzzyctl.loop import Controller, Plant, Timing, Trace, simulate
from fuzzyctl.loop.metrics import diverged, overshoot, recovery_band, settling_time
from fuzzyctl.task import Goal, Kind
from fuzzyctl.task.cases import Cases
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.runs import Bench, Runs

LONG = 8  # times the task's duration
SETTLES = "Settles"
STAYS_SETTLED = "Stays settled"
_NEVER = 2.0  # stands for the share of the duration that a case takes if it does not settle
_OVERFLOWED = 1e150
_VALUES_AT_ONCE = 20_000_000


def case_in_words(
    kind: Kind,
    step: float,
    load: float,
    gain: float,
    shown: Callable[[float], str],
    place: str = "",
    change: tuple[str, float] = ("", 0.0),
    starts: Mapping[str, float] = MappingProxyType({}),
) -> str:
    """Such as "a step of 2 at a gain of 0.9". Any `place` follows the size, and each number is as `shown` gives it."""
    name, size = change
    if name:
        return f"a change of {shown(size)} in {name}{place} at a gain of {shown(gain)}"
    if kind == Kind.UPSET:
        return f"an upset of {shown(load)}{place} at a gain of {shown(gain)}"
    text = f"a {'move' if kind == Kind.MOVE else 'step'} of {shown(step)}{place} at a gain of {shown(gain)}"
    if kind == Kind.START:
        state = " and ".join(f"{name} = {shown(value)}" for name, value in starts.items())
        text = f"a start from {state} at a gain of {shown(gain)}"
    return f"{text} with a load of {shown(load)}" if load else text


@dataclass(frozen=True)
class Case:
    """One case of a task, and what the controller does wrong in it, if anything.

    Attributes
    ----------
    step, load : signed sizes, on the `output` and the `input` at those places
    change : the name of the disturbance that changes, if any, and by how much
    starts : the named states, if it starts away from rest
    duration : the task's, or longer if the fault shows only later
    missed : for the title of each requirement that it misses, a phrase whose subject is the controller
    where : the set-point and the variant in words, if the task has several
    plant, reference, disturbance, initial_state, noise, seed, timing : as `simulate` takes them. If the fault
        lies between the samples, `timing` records the output there.
    """

    step: float
    gain: float
    load: float
    kind: Kind
    variant: int
    output: int
    input: int
    duration: float
    missed: Mapping[str, str] = field(hash=False)
    where: str
    change: tuple[str, float]
    starts: Mapping[str, float] = field(hash=False)
    initial_state: Array | None = field(repr=False, compare=False)
    noise: float = field(repr=False)
    seed: int = field(repr=False)
    timing: Timing | None = field(repr=False)
    plant: Plant = field(repr=False, compare=False)
    nominal: Plant = field(repr=False, compare=False)
    reference: Array = field(repr=False, compare=False)
    disturbance: Array | Mapping[str, Array] = field(repr=False, compare=False)
    row: Cases = field(repr=False, compare=False)

    @property
    def finding(self) -> str:
        """The first phrase of `missed`; empty if the case passes."""
        return next(iter(self.missed.values()), "")

    def trace(self, controller: Controller) -> Trace:
        """The case, run again."""
        return simulate(
            self.plant,
            controller.placed(self.nominal),
            self.reference,
            self.duration,
            gain=self.gain,
            disturbance=self.disturbance,
            initial_state=self.initial_state,
            noise=self.noise,
            seed=self.seed,
            timing=self.timing,
        )

    def summary(self) -> dict[str, object]:
        """As plain values."""
        names = ("step", "gain", "load", "variant", "output", "input", "duration", "noise", "seed", "where", "finding")
        more = ["change"] * bool(self.change[0]) + ["starts"] * bool(self.starts)
        return {name: getattr(self, name) for name in (*names, *more)}

    def __str__(self) -> str:
        text = case_in_words(self.kind, self.step, self.load, self.gain, "{:.8g}".format, "", self.change, self.starts)
        return f"{text}, {self.where}" if self.where else text


class CaseMetrics(NamedTuple):
    """The figures of some cases.

    Attributes
    ----------
    at_samples, figures : by name. The second has the worse of those and of the figures between the samples.
    late : the largest error after the task's duration, in bands
    shares : (requirements, cases): how near each case comes to failing each requirement. Above 1 it fails.
    """

    at_samples: Mapping[str, Array]
    figures: Mapping[str, Array]
    late: Array
    shares: Array

    @property
    def severity(self) -> Array:
        """The largest of each case's `shares`."""
        return self.shares.max(axis=0)

    def hardest(self, count: int) -> Array:
        """The places of so many cases: the hardest for each requirement in turn, the one that is nearest first."""
        rows = self.shares[np.argsort(-self.shares.max(axis=1), kind="stable")]
        ranked = np.argsort(-rows[np.ptp(np.minimum(rows, _OVERFLOWED), axis=1) > 0], axis=1, kind="stable")
        places = [int(self.severity.argmax()), *ranked.T.ravel().tolist(), *range(len(self.late))]
        return np.array(list(dict.fromkeys(places))[:count])

    def then(self, *others: "CaseMetrics") -> "CaseMetrics":
        """With those of further cases."""
        at_samples, figures, late, shares = zip(self, *others, strict=True)
        return CaseMetrics(joined(at_samples), joined(figures), np.concatenate(late), np.hstack(shares))

    def take(self, places: Array) -> "CaseMetrics":
        """Those of some of the cases."""
        at_samples, figures = ({name: own[name][places] for name in own} for own in (self.at_samples, self.figures))
        return CaseMetrics(at_samples, figures, self.late[places], self.shares[:, places])


def _required(problem: Problem) -> list[Goal]:
    return [goal for goal in problem.goals if goal.is_required]


def _figures(problem: Problem, runs: Runs, cases: Cases, goals: list[Goal]) -> dict[str, Array]:
    figures = dict.fromkeys([diverged, settling_time, overshoot, *(goal.figure for goal in goals)])
    return judged(runs, cases.kind, problem.task.bands(cases.step), list(figures))


def _late(problem: Problem, controller: Controller, cases: Cases, bench: Bench, length: int) -> Array:
    """Without noise, which leaves any band in the end."""
    n = problem.n_samples
    runs = bench.run(controller, cases.quiet().lasting(length * n), problem.task.timing).at_samples()
    errors = np.nan_to_num(np.abs(runs.errors), nan=_OVERFLOWED)
    bands = problem.task.bands(cases.step)[:, None]
    after_upset = recovery_band(bands, errors[:, :n].max(axis=1))
    late = errors[:, n:].max(axis=1) / np.where(cases.kind[:, None] == Kind.UPSET, after_upset, bands)
    return np.maximum(late.max(axis=1), runs.unrest[:, n:].max(axis=1))


def _marks(
    problem: Problem, controller: Controller, cases: Cases, bench: Bench, length: int, between: bool
) -> CaseMetrics:
    goals = _required(problem)
    runs = bench.run(controller, cases, problem.task.timing, between=between)
    at_samples = _figures(problem, runs.at_samples(), cases, goals)
    found = dict(at_samples)
    if runs.points > 1:
        fine = _figures(problem, runs, cases, [goal for goal in goals if goal.between_samples])
        found |= {name: np.maximum(found[name], values) for name, values in fine.items()}
        found["settled"] = np.isfinite(found["settling_time"])
    late = _late(problem, controller, cases, bench, length) if length > 1 else np.zeros(len(cases))
    shares = [np.minimum(found["settling_time"] / problem.task.duration, _NEVER), late]
    shares += [np.where(np.isin(cases.kind, goal.kinds), found[goal.name] / goal.at_most, 0.0) for goal in goals]
    return CaseMetrics(at_samples, found, late, np.nan_to_num(shares, nan=np.inf, posinf=np.inf))


def measure_cases(
    problem: Problem,
    controller: Controller,
    cases: Cases,
    bench: Bench | None = None,
    length: int = LONG,
    *,
    between: bool = True,
) -> CaseMetrics:
    """From a run with the task's noise and timing, and one of `length` durations without the noise."""
    width = problem.plant.n_outputs + problem.plant.n_inputs + np.size(problem.plant.initial_state())
    at_once = max(_VALUES_AT_ONCE // (problem.n_samples * width * max(length, problem.points_between * between)), 1)
    parts = (cases.take(slice(first, first + at_once)) for first in range(0, len(cases), at_once))
    first, *others = (_marks(problem, controller, part, bench or problem, length, between) for part in parts)
    return first.then(*others)


def _missed(figures: Mapping[str, Array], goals: list[Goal], when: str = "") -> dict[str, str]:
    """What the first case does wrong within the task's duration, by the requirement's title."""
    missed = {}
    if not figures["settled"][0]:
        missed[SETTLES] = f"{'diverges' if figures['diverged'][0] else 'does not settle'}{when}"
    for goal in () if figures["diverged"][0] else goals:
        if not (value := figures[goal.name][0]) <= goal.at_most:
            missed[goal.title] = f'{goal.worded(value)}{when}, and so misses the requirement "{goal.title}"'
    return missed


def case_of(problem: Problem, controller: Controller, cases: Cases, place: int) -> Case:
    """One of some cases, judged on the plant's own code."""
    task = problem.task
    own = cases.take([place])
    marks = measure_cases(problem, controller, own)
    goals = [goal for goal in _required(problem) if own.kind[0] in goal.kinds]
    missed = _missed(marks.at_samples, goals)
    between = _missed(marks.figures, goals, " between the samples")
    timing = problem.fine_timing(task.timing or Timing()) if between and not missed else task.timing
    missed |= {title: finding for title, finding in between.items() if title not in missed}
    duration = task.duration
    noise = task.noise
    if not missed and marks.late[0] > 1:
        missed = {STAYS_SETTLED: "leaves its band again after it has settled"}
        duration = (LONG * problem.n_samples - 1) * problem.plant.dt
        noise = 0.0
        own = own.lasting(LONG * problem.n_samples)
    signals = problem.signals(own.quiet())
    variant = int(own.variant[0])
    name = own.stimulus[0].disturbance
    is_start = own.kind[0] == Kind.START
    return Case(
        step=float(own.step[0]),
        gain=float(own.gain[0]),
        load=float(own.load[0]),
        kind=Kind(own.kind[0]),
        variant=variant,
        output=int(own.output[0]),
        input=int(own.input[0] if own.load[0] else 0),
        duration=duration,
        missed=missed,
        where=problem.where(variant),
        change=(name, float(own.change[0])),
        starts={state: values.item() for state, values in problem.starts(own).items() if is_start},
        initial_state=problem.states(own)[0] if is_start else None,
        noise=float(noise),
        seed=int(own.seed[0]),
        timing=timing,
        plant=problem.plants[variant],
        nominal=problem.plant,
        reference=np.squeeze(signals.reference[0][:, list(controller.named_channels.tracked)]),
        disturbance={name: signals.disturbances[0, :, 0]} if name else np.squeeze(signals.load[0]),
        row=own.lasting(problem.n_samples),
    )
