"""The verdict: each thing that a task requires of a controller, and whether it was checked and holds.

This is the only place that decides it. Reports, the explorer and the exit status read it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._display import Displayed, margin, number
from fuzzyctl._jit import one_thread
from fuzzyctl._notices import announced
from fuzzyctl.analysis.monte_carlo import Sweep, sweep
from fuzzyctl.analysis.proof._prove import Proof, prove
from fuzzyctl.analysis.robustness import Robustness
from fuzzyctl.analysis.score import STARTS, Score, evaluate
from fuzzyctl.analysis.severity import LONG, SETTLES, STAYS_SETTLED, Case, case_in_words
from fuzzyctl.analysis.sweep_plan import Spec
from fuzzyctl.analysis.worst_case_search import worst_cases
from fuzzyctl.errors import unknown
from fuzzyctl.identify import LearntPlant
from fuzzyctl.loop import Array, Controller, Plant, Trace, simulate
from fuzzyctl.loop.named_values import unheld
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.loop.simulation import ControllerLike
from fuzzyctl.task import Kind, Task
from fuzzyctl.task.problem import Problem, ProblemLike

if TYPE_CHECKING:
    from pandas import DataFrame

PROOF_WORK = 2e10  #: operations, which take about five seconds

_EVERY_CASE = "Holds in every case"
_AT_REST = {
    "unstable": "is unstable at rest",
    "marginal": "is not stable at rest, since it has a pole on the unit circle",
    "runs away": "runs away, although its linearisation is stable",
}
_LEAST_FIT = 50.0  # percent
_MOST_TRACKING_ERROR = 1.5  # times that of the log


class Requirement(NamedTuple):
    """One thing that is asked of a controller.

    Attributes
    ----------
    name : such as "Disk margin at least 0.5"
    status : "met", "missed" or "not checked"
    finding : what was found, as a phrase whose subject is the controller
    """

    name: str
    status: Literal["met", "missed", "not checked"]
    finding: str

    @property
    def met(self) -> bool:
        """Whether it was checked and holds."""
        return self.status == "met"


def _checked(name: str, holds: bool, finding: str) -> Requirement:
    return Requirement(name, "met" if holds else "missed", finding)


def _worst_case(score: Score, figure: str) -> str:
    """The case in which a figure is worst, in words."""
    worst = int(np.argmax(score.column(figure)))
    kind, start, step, gain, load = (score.column(name)[worst] for name in ("kind", "start", "step", "gain", "load"))
    change = score.column("disturbance")[worst], score.column("change")[worst]
    starts = {name.removeprefix(STARTS): own[worst] for name, own in score.figures.items() if name.startswith(STARTS)}
    place = "at" if kind == Kind.UPSET else "from"
    if len(score.channels.tracked) > 1 and kind != Kind.UPSET:
        place = f"in {score.channels.outputs[score.column('output')[worst]]} from"
    text = case_in_words(kind, step, load, gain, number, f" {place} {number(start, 4)},", change, starts)
    variant = score.variants[score.column("variant")[worst]]
    return f"{text}, on {variant}" if variant else text


def _settling(score: Score, problem: Problem) -> Requirement:
    failed = len(score) - score.column("settled").sum()
    finding = f"settles in all {len(score)} held-out cases; the slowest is {_worst_case(score, 'settling_time')}"
    if failed:
        finding = f"fails to settle in {failed} of {len(score)} held-out cases"
    if diverged := score.column("diverged").sum():
        finding += f", and diverges in {diverged}"
    if causes := problem.narrowest_band.causes:
        finding += f" (with {causes}, and a tolerance of {problem.task.tolerance:.3g})"
    return _checked(SETTLES, not failed, finding)


def _goals(score: Score) -> Iterator[Requirement]:
    for goal in score.goals:
        if not goal.is_required:
            continue
        if not len(counted := score.of(*goal.kinds)):
            yield Requirement(goal.title, "not checked", f"had no held-out case that could show this: {goal.title}")
            continue
        finding = f"{goal.worded(score.worst(goal))} in its worst held-out case, {_worst_case(counted, goal.name)}"
        if goal in score.missed:
            finding += f', and so misses the requirement "{goal.title}"'
        yield _checked(goal.title, goal not in score.missed, finding)


def stability(robustness: Robustness) -> Requirement:
    """The loop must be stable at rest, on every listed variant."""
    name = "Stable at rest"
    if robustness.margins is None:
        return Requirement(name, "not checked", f"could not be checked for stability: {robustness.why.rstrip('.')}")
    if not robustness.margins.stable:
        return Requirement(name, "missed", _AT_REST[robustness.margins.status])
    if not robustness.least_disk:
        return Requirement(name, "missed", f"is unstable at rest {robustness.where}")
    return Requirement(name, "met", "has every pole inside the unit circle")


def margin_title(wanted: float) -> str:
    """The name of the requirement on the disk margin."""
    return f"Disk margin at least {wanted:g}"


def _disk_margin(robustness: Robustness, wanted: float) -> Requirement:
    name = margin_title(wanted)
    if robustness.margins is None:
        return Requirement(name, "not checked", "has no known margin; to go by simulation alone, set margin = 0")
    disk = robustness.least_disk
    kind = "a" if robustness.margins.smooth else "an estimated"
    finding = f"has {kind} disk margin of {margin(disk)}" if disk else "has no disk margin"
    if robustness.where:
        finding += f" {robustness.where}"
    if disk < wanted:
        finding += f", and the task asks for {wanted:g}"
    return _checked(name, disk >= wanted, finding)


def _staying_settled(unsettled: float | None) -> Requirement:
    finding = f"stays settled in runs {LONG} times as long"
    if unsettled is not None:
        finding = f"does not stay settled after a case of size {number(unsettled)}, in a run {LONG} times as long"
    return _checked(STAYS_SETTLED, unsettled is None, finding)


def passing_sweep(result: Sweep) -> Requirement:
    """Every case of a sweep must pass."""
    finding = f"passes {result.passed:,} of the sweep's {result.cases:,} cases"
    return _checked("Passes the sweep", result.passed == result.cases, finding)


def valid_model(plant: Plant | None) -> list[Requirement]:
    """An identified model must have passed its validation. Nothing is required of one that never had any."""
    model = plant and unheld(plant)
    if not isinstance(model, LearntPlant) or (quality := model.quality) is None:
        return []
    finding = f"was designed on a model that misses by {quality.error:.1%}, beyond the noise, on {quality.method}"
    if not quality.passed:
        finding = f"was designed on a model that failed its own validation. {' '.join(quality.faults).rstrip('.')}"
    return [_checked("The model is valid", quality.passed, finding)]


def _overruled(listed: Sequence[Requirement], failures: Sequence[Case]) -> list[Requirement]:
    """A counterexample overrules the held-out cases."""
    findings = {title: f"{phrase}, in {case}" for case in reversed(failures) for title, phrase in case.missed.items()}
    return [
        Requirement(item.name, "missed", findings[item.name]) if item.met and item.name in findings else item
        for item in listed
    ]


def _every_case(proof: Proof, fails_already: bool) -> list[Requirement]:
    """With neither a proof nor a counterexample, the verdict rests on the held-out cases and the search."""
    if (case := proof.counterexample) and not fails_already:
        return [Requirement(_EVERY_CASE, "missed", f"{case.finding}, in {case}")]
    if proof.status != "proved":
        return []
    finding = f"is proved to hold in every case{' that is not left out' if proof.left_out else ''}"
    if proof.noise:
        finding += f", for noise within ±{proof.noise:.3g}"
    return [Requirement(_EVERY_CASE, "met", finding)]


@dataclass(frozen=True, eq=False, repr=False)
class Verdict(Displayed):
    """Whether a controller does a task, and the evidence. `assess` gives one.

    Attributes
    ----------
    requirements : each `Requirement`, with its status and what was found
    score : the results on the held-out cases
    robustness : the margins, and what the long runs and the search for the worst case found
    sweep : the robustness sweep, if one was asked for
    proof : what `prove` found; None if it has not been tried, as for the rivals in a comparison
    """

    requirements: Sequence[Requirement]
    score: Score
    robustness: Robustness
    sweep: Sweep | None = None
    proof: Proof | None = None

    @property
    def unmet(self) -> list[Requirement]:
        """The requirements that were missed or could not be checked."""
        return [requirement for requirement in self.requirements if not requirement.met]

    @property
    def status(self) -> Literal["passes", "fails", "open"]:
        """It is "open" if nothing is missed so far, but the proof, which may find a counterexample, is to come."""
        return "fails" if self.unmet else "passes" if self.proof else "open"

    @property
    def passed(self) -> bool:
        """Whether every requirement was checked and holds."""
        return self.status == "passes"

    def _headline(self) -> str:
        if self.unmet:
            return f"fails on {', '.join(repr(requirement.name) for requirement in self.unmet)}"
        return f"{self.status}, with {len(self.requirements)} requirements met"

    def _table(self) -> "DataFrame":
        import pandas as pd

        return pd.DataFrame(self.requirements).set_index("name").rename_axis(None)


class SweepSettings(TypedDict, total=False):
    """The arguments of `sweep` that say which cases it runs, and which of them pass."""

    spec: Spec
    cases: int
    uniform: Mapping[str, ArrayLike]
    grid: Mapping[str, ArrayLike]


def _silent(share: float) -> None:
    """Shows no progress."""


@dataclass(frozen=True)
class Assessor:
    """The stages of a verdict on one problem, in order of cost. Each can only add to what a controller misses."""

    problem: Problem
    n_cases: int = 400
    seed: int = 0
    sweep: SweepSettings | None = None
    jobs: int | None = None  #: cores for the sweep

    def __post_init__(self) -> None:
        for key in self.sweep or ():
            if key not in SweepSettings.__annotations__:
                raise unknown("key of sweep,", key, SweepSettings.__annotations__)

    def score(self, controller: Controller) -> Score:
        """On the held-out cases, which are the same for every controller."""
        return evaluate(self.problem, controller, self.problem.task, n_cases=self.n_cases, seed=self.seed)

    def verdict(self, score: Score, robustness: Robustness, swept: Sweep | None = None) -> Verdict:
        """From the evidence so far. With no margin required, long runs are check enough on a plant with no Jacobian."""
        wanted = self.problem.task.margin
        listed = [*valid_model(self.problem.plant), _settling(score, self.problem), *_goals(score)]
        if wanted or robustness.margins:
            listed.append(stability(robustness))
        if wanted:
            listed.append(_disk_margin(robustness, wanted))
        if robustness.stress:
            listed = _overruled([*listed, _staying_settled(robustness.stress.unsettled)], robustness.stress.failures)
        if swept:
            listed.append(passing_sweep(swept))
        return Verdict(listed, score, robustness, swept)

    def time_domain(self, controller: Controller, score: Score) -> list[Requirement]:
        """Only what the held-out cases and the worst case show, for a controller that has no Jacobian."""
        listed = [_settling(score, self.problem), *_goals(score), _staying_settled(None)]
        return _overruled(listed, worst_cases(self.problem, controller).failures)

    def simulated(self, controller: Controller, score: Score, progress: Progress = _silent) -> Verdict:
        """With the margins, the long runs, the worst case and any sweep: all but the proof."""
        problem = self.problem
        progress(0.0)
        robustness = Robustness.measure(problem, controller, diverges=score.any_diverged)
        progress(0.0)
        if self.sweep is None:
            return self.verdict(score, robustness)
        swept = sweep(
            problem, controller, problem.task, **self.sweep, seed=self.seed, jobs=self.jobs, progress=progress
        )
        return self.verdict(score, robustness, swept)

    def proof(self, controller: Controller, progress: Progress | None = None) -> Proof:
        """Its budget is a count of operations, so the answer is the same on any machine."""
        return prove(self.problem, controller, self.problem.task, seconds=math.inf, work=PROOF_WORK, progress=progress)

    def full(self, controller: Controller, score: Score, progress: Progress = _silent) -> Verdict:
        """Every stage. `progress` is called now and then within each."""
        return with_proof(self.simulated(controller, score, progress), self.proof(controller, progress))


def with_proof(verdict: Verdict, proof: Proof) -> Verdict:
    """The last stage, which closes a verdict that was open."""
    return replace(verdict, requirements=[*verdict.requirements, *_every_case(proof, bool(verdict.unmet))], proof=proof)


@announced("assessing a controller")
@one_thread()
def assess(
    plant: ProblemLike,
    controller: ControllerLike,
    task: Task,
    *,
    n_cases: int = 400,
    seed: int = 0,
    sweep: SweepSettings | None = None,
    dt: float | None = None,
) -> Verdict:
    """Decide whether a controller does a task, as `fuzzyctl run` does.

    It must settle, and meet the task's requirements, in held-out cases and in the worst case that a search finds; be
    stable with the task's disk margin; stay settled in long runs; and have no counterexample in a proof.

    Parameters
    ----------
    plant : a `Plant` or a python-control system
    controller : a `Controller`, or a linear python-control system that acts on the error
    n_cases, seed : how many held-out cases, and the seed from which they are drawn
    sweep : arguments of `sweep`, such as {"cases": 500}. Every case of that sweep must then pass too.
    dt : the sample time in seconds, needed only if plant and controller are both continuous

    Returns
    -------
    A `Verdict`, with `passed` and `requirements`.

    Examples
    --------
    >>> import control
    >>> from fuzzyctl.controllers import PID
    >>> lag = control.tf(2, [5, 1])
    >>> assess(lag, PID(2.0, 0.4, dt=0.1), Task(steps=(1, 2), duration=20, settling_time=2), n_cases=20).passed
    False
    """
    problem, controller = Problem.with_controller(plant, controller, task, dt)
    assessor = Assessor(problem, n_cases, seed, sweep)
    return assessor.full(controller, assessor.score(controller))


class ImitationVerdict(NamedTuple):
    """Whether rules that were fitted to a controller's log may be used.

    Attributes
    ----------
    trace, robustness : if there is a plant, its run under the rules and the logged reference, and their margins
    requirements, score : those of the task; or with no task, stability if that can be judged
    """

    passed: bool
    logged_rmse: float
    trace: Trace | None = None
    robustness: Robustness | None = None
    requirements: Sequence[Requirement] = ()
    score: Score | None = None


def assess_imitation(
    controller: Controller, fit: float, r: Array, y: Array, plant: Plant | None, task: Task | None, seed: int
) -> ImitationVerdict:
    """The rules must `fit` the logged command, in percent, and on a plant track about as well as the logged r and y."""
    logged_rmse = float(np.sqrt(np.mean((r - y) ** 2)))
    if plant is None:
        return ImitationVerdict(fit >= _LEAST_FIT, logged_rmse)
    trace = simulate(plant, controller, r)
    score = None
    if task is None:
        robustness = Robustness.measure(plant, controller, diverges=trace.metrics().diverged)
        listed = [stability(robustness)] if robustness.margins else []
    else:
        verdict = assess(plant, controller, task, seed=seed)
        robustness = verdict.robustness
        score = verdict.score
        listed = [item for item in verdict.requirements if item not in valid_model(plant)]
    tracks = trace.metrics().rmse <= _MOST_TRACKING_ERROR * logged_rmse
    passed = fit >= _LEAST_FIT and tracks and all(item.met for item in [*listed, *valid_model(plant)])
    return ImitationVerdict(passed, logged_rmse, trace, robustness, listed, score)
