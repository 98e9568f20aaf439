"""What a failed verdict rests on, as charts: the case that misses a requirement, and the bounds that it must keep."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.analysis import Requirement, Verdict
from fuzzyctl.analysis.score import held_out_cases
from fuzzyctl.analysis.severity import SETTLES, Case, case_of
from fuzzyctl.analysis.stability_margins import linear_loop_at
from fuzzyctl.analysis.sweep_plan import Spec
from fuzzyctl.analysis.verdict import margin_title, passing_sweep
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Trace
from fuzzyctl.loop.metrics import recovery_band
from fuzzyctl.report.drawing import busy_until, thinned
from fuzzyctl.report.page import time_unit, timed_in, with_unit
from fuzzyctl.scenario.live import LiveScenario
from fuzzyctl.scenario.user_code import users_errors
from fuzzyctl.task import Kind
from fuzzyctl.task.cases import Cases

_ROOM = 1.4  # A chart goes on to this multiple of the last time that matters.
_CLOSE_UP = 4.0  # bands to each side, in the chart of an error that settles late
_LATE = 0.75  # of the duration
_BAND = "settling band"
_DECADES = 3.0  # of frequency, below that of the least margin
_HIGHEST_MARGIN = 2.0  # The disk margin of a loop with no gain; more is of no interest.


class Bound(NamedTuple):
    """What a signal must stay within: two lines, of which one may be infinitely far. Each is a number or a signal."""

    name: str
    low: Array | float = -math.inf
    high: Array | float = math.inf


@dataclass(frozen=True)
class Chart:
    """Lines and bounds as (name, x, y), and the time by which it must have settled. x may be a logarithm.

    With a `y_range`, it is a close-up.
    """

    x_label: str
    y_label: str
    lines: list[tuple[str, Array, Array]]
    bounds: list[tuple[str, Array, Array]]
    deadline: float | None = None
    is_held: bool = False
    is_logarithmic: bool = False
    y_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class FailingCase:
    """`caption` says what the `charts` show of the `requirement`."""

    requirement: str
    caption: str
    charts: list[Chart]


class _Signal(NamedTuple):
    label: str
    lines: dict[str, Array]
    bounds: list[Bound]
    must_settle: bool = False
    is_held: bool = False
    y_range: tuple[float, float] | None = None


def _step_bounds(y: Array, r: Array, overshoot: float, undershoot: float) -> Iterator[Bound]:
    step = r[-1] - y[0]
    limits = {"overshoot": (overshoot, r[-1], step), "undershoot": (undershoot, y[0], -step)}
    for name, (percent, origin, way) in limits.items():
        if percent < math.inf:
            level = origin + way * percent / 100
            yield Bound(f"{name} of {percent:g}%", *((-math.inf, level) if way > 0 else (level, math.inf)))


def _deadline(scenario: LiveScenario, spec: Spec) -> float:
    return min(scenario.problem.task.settling_time or math.inf, spec.settling_time)


def _signals(scenario: LiveScenario, trace: Trace, kind: Kind, spec: Spec) -> Iterator[_Signal]:
    problem = scenario.problem
    task = problem.task
    channels = problem.channels
    units = scenario.study.units
    r, y, u = (signal.reshape(trace.t.size, -1) for signal in (trace.r, trace.y, trace.u))
    steps = r[-1] - y[0, list(channels.tracked)]
    moved = int(np.abs(steps).argmax())
    is_step = kind in (Kind.STEP, Kind.MOVE, Kind.RETARGET)
    band = float(task.bands(np.array(steps[moved] if is_step else 0.0)))

    def required(name: str) -> list[Bound]:
        return [Bound(f"bounds of {name}", *task.bounds[name])] if name in task.bounds else []

    for place, (name, unit) in enumerate(zip(channels.outputs, units.outputs, strict=True)):
        if place not in channels.tracked:
            yield _Signal(with_unit(name, unit), {"response": y[:, place]}, required(name))
            continue
        reference = r[:, channels.tracked.index(place)]
        error = reference - y[:, place]
        peak = np.nanmax(np.abs(error[trace.t <= task.duration]))
        width = recovery_band(band, peak) if kind is Kind.UPSET else band
        bounds = [*required(name), Bound(_BAND, reference - width, reference + width)]
        if kind in (Kind.STEP, Kind.MOVE) and place == channels.tracked[moved]:
            overshoot = min(task.overshoot or math.inf, spec.overshoot)
            bounds += _step_bounds(y[:, place], reference, overshoot, task.undershoot or math.inf)
        lines = {"reference": reference, "response": y[:, place]}
        yield _Signal(with_unit(name, unit), lines, bounds, must_settle=True)
        late = np.abs(error[trace.t >= min(_deadline(scenario, spec), _LATE * task.duration)])
        if late.max() > width and late.min() < _CLOSE_UP * width < peak:
            close_up = (-_CLOSE_UP * width, _CLOSE_UP * width)
            label = with_unit(f"error of {name}", unit)
            yield _Signal(label, {"response": error}, [Bound(_BAND, -width, width)], must_settle=True, y_range=close_up)
    for name, values in trace.states.items():
        if name in task.bounds and name not in channels.outputs:
            yield _Signal(name, {"response": values}, required(name))
    for place, label in enumerate(map(with_unit, channels.inputs, units.inputs)):
        yield _Signal(label, {"response": u[:, place]}, [], is_held=True)


def _charts(scenario: LiveScenario, trace: Trace, kind: Kind, spec: Spec) -> list[Chart]:
    """Up to somewhat past the last time at which any bound is crossed. A deadline that is far beyond is left out."""
    signals = list(_signals(scenario, trace, kind, spec))
    last = 0.0
    for signal in signals:
        for _, low, high in signal.bounds:
            is_within = (low <= signal.lines["response"]) & (signal.lines["response"] <= high)
            last = max(last, trace.t[~is_within].max(initial=0.0))
    end = max(_ROOM * last, busy_until(trace))
    deadline = _deadline(scenario, spec)
    has_deadline = deadline <= _ROOM * end and kind in (Kind.STEP, Kind.START)
    shown = trace.t <= max(end, _ROOM * deadline if has_deadline else 0.0)
    with timed_in(scenario.study.units.time):
        size, unit = time_unit(float(trace.t[shown][-1]))

    def line(name: str, values: Array | float) -> tuple[str, Array, Array]:
        return name, *thinned(trace.t[shown] / size, np.broadcast_to(values, shown.shape)[shown])

    return [
        Chart(
            x_label=f"time ({unit})",
            y_label=signal.label,
            lines=[line(name, values) for name, values in signal.lines.items()],
            bounds=[line(name, end) for name, *ends in signal.bounds for end in ends if np.isfinite(end).all()],
            deadline=deadline / size if has_deadline and signal.must_settle else None,
            is_held=signal.is_held,
            y_range=signal.y_range,
        )
        for signal in signals
    ]


def _margin_chart(scenario: LiveScenario, controller: Controller, verdict: Verdict) -> tuple[str, list[Chart]]:
    problem = scenario.problem
    where = verdict.robustness.where
    loop = linear_loop_at(next(point for point in problem.points if point.where == where), controller)
    gains = np.column_stack([loop.broken_at(place).gains for place in range(loop.n_inputs)])
    disks = 1 / np.abs(1 / (1 + gains) - 0.5)
    x = np.log10(loop.angles / (2 * np.pi * controller.dt))
    shown = x >= x[disks.min(axis=1).argmin()] - _DECADES
    names = ["disk margin"] if disks.shape[1] == 1 else problem.channels.inputs
    lines = [
        (name, x[shown], np.minimum(own[shown], _HIGHEST_MARGIN)) for name, own in zip(names, disks.T, strict=True)
    ]
    wanted = problem.task.margin
    bound = f"required, {wanted:g}", x[shown][[0, -1]], np.full(2, wanted)
    caption = f"The disk margin at each frequency, of the loop at rest {where}".rstrip()
    caption += "." if len(lines) == 1 else ", for one input at a time. All together have less."
    return caption, [Chart("frequency (Hz)", "disk margin", lines, [bound], is_logarithmic=True)]


def _held_out_case(scenario: LiveScenario, controller: Controller, verdict: Verdict, name: str) -> Case:
    """The worst for a required goal, and else the slowest."""
    score = verdict.score
    goal = next((goal for goal in score.goals if goal.title == name), None)
    figures = score.column(goal.name if goal else "settling_time")
    counts = np.isin(score.column("kind"), goal.kinds if goal else tuple(Kind))
    assessor = scenario.study.assessor
    cases = Cases.joined(*held_out_cases(scenario.problem, assessor.n_cases, assessor.seed))
    return case_of(scenario.problem, controller, cases, int(np.where(counts, figures, -np.inf).argmax()))


def _case_for(scenario: LiveScenario, controller: Controller, verdict: Verdict, missed: Requirement) -> Case:
    """The one that the requirement's finding names; or if it names none, the hardest that is known."""
    stress = verdict.robustness.stress
    found = [*(stress.failures if stress else ()), verdict.proof and verdict.proof.counterexample]
    failures = [case for case in found if case]
    if named := [case for case in failures if missed.finding.endswith(str(case))]:
        return named[0]
    is_held_out = missed.name in (SETTLES, *(goal.title for goal in verdict.score.goals))
    return _held_out_case(scenario, controller, verdict, missed.name) if is_held_out or not failures else failures[0]


@users_errors()
def _drawn(scenario: LiveScenario, controller: Controller, verdict: Verdict, missed: Requirement) -> FailingCase:
    if missed.name == margin_title(scenario.problem.task.margin) and verdict.robustness.least_disk:
        return FailingCase(missed.name, *_margin_chart(scenario, controller, verdict))
    if verdict.sweep and missed == passing_sweep(verdict.sweep):
        worst = verdict.sweep.worst[0]
        trace = verdict.sweep.replay(int(worst["index"]))
        kind = Kind.STEP if worst.get("step") else Kind.UPSET
        caption = f"The sweep's worst case, number {worst['index']:.0f}."
        return FailingCase(missed.name, caption, _charts(scenario, trace, kind, verdict.sweep.plan.spec))
    case = _case_for(scenario, controller, verdict, missed)
    caption = f"It {case.missed.get(missed.name, case.finding)}, in {case}."
    if not case.missed:
        caption = f"No response shows this fault. The slowest held-out case is {case}."
    return FailingCase(missed.name, caption, _charts(scenario, case.trace(controller), case.kind, Spec()))


def failing_case(scenario: LiveScenario, controller: Controller, verdict: Verdict) -> FailingCase | None:
    """For the first requirement that is missed, if any. The verdict stands even if its case cannot be run again."""
    if (missed := next((own for own in verdict.requirements if own.status == "missed"), None)) is None:
        return None
    try:
        return _drawn(scenario, controller, verdict, missed)
    except FuzzyctlError as error:
        return FailingCase(missed.name, f"Its case cannot be drawn: {error}", [])
