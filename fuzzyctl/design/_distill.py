"""Distil a controller into a few Takagi-Sugeno rules: traces, clusters, least squares, closed-loop refinement."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fuzzyctl._checks import whole
from fuzzyctl._jit import Array
from fuzzyctl.design._evaluate import Score, evaluate
from fuzzyctl.design._filtering import filters_of, with_filters
from fuzzyctl.design._problem import Problem
from fuzzyctl.design._sketch import Sketch, U, samples_of, sketch, span
from fuzzyctl.design._student import DE, E, Student
from fuzzyctl.design._task import TRACES, Task
from fuzzyctl.design._tune import Progress, SearchSpace, Tuned, search
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import move_gaussians
from fuzzyctl.loop import Controller, Filtered, FuzzyController, Trace, as_plant, respond, simulate

_TRACED_CASES = 96


@dataclass(frozen=True, eq=False)
class Distillation:
    """A distilled controller and how it came about.

    Attributes
    ----------
    controller : the result: a `FuzzyController`, inside a `Filtered` if the teacher had filters
    sketch : the teacher's clustered samples, and the rules after least squares
    linear : the best single linear rule on the same signals
    origin : what the winning refinement started from: "fitted" (the teacher's consequents) or "linear"
    scores : of the "teacher", "fitted", "linear" and "refined" stages, on held-out cases
    evaluations : candidates simulated, for the linear rule and in refinement
    """

    controller: Any
    sketch: Sketch
    linear: Controller
    origin: str
    scores: dict[str, Score]
    evaluations: int


def _inside(teacher: Controller, trace: Trace) -> tuple[Array, Array]:
    """The reference that the teacher's law saw, and the command that it gave, inside any filters."""
    from scipy.signal import lfilter

    if teacher.core is teacher:
        return trace.r, trace.u
    r = trace.r - trace.y[0]
    for b0, b1, b2, a1, a2 in (section.coefficients(teacher.dt) for section in filters_of(teacher)[1]):
        r = lfilter([b0, b1, b2], [1, a1, a2], r)
    running = teacher.core.start()
    return r + trace.y[0], np.array([running.step(*pair) for pair in zip(r + trace.y[0], trace.y, strict=True)])


def _transients(problem: Problem, teacher: Controller, seed: int) -> tuple[Array, Array]:
    """The teacher's samples until each case has settled (the rest would swamp the density), and a weight for each.

    The weight is 1 / the case's largest command, so that small steps count as much as large ones.
    """
    cases = problem.draw(_TRACED_CASES, np.random.default_rng([seed, TRACES]), design=True)
    rows, weights = [], []
    for trace in problem.traces(teacher, cases, clean=True):
        metrics, largest = problem.metrics(trace), np.abs(trace.u - problem.scales.bias).max()
        if not metrics.diverged and largest:
            part = trace.until(min(metrics.settling_time + 2 * trace.t[1], trace.t[-1]))
            r, u = _inside(teacher, part)
            rows.append(samples_of(r, part.y, u, problem.scales.setting())[:: 1 + part.t.size // 300])
            weights.append(np.full(len(rows[-1]), 1 / largest))
    if not rows:
        raise FuzzyctlError("the teacher diverges or does nothing in every case of the task; tune it first.")
    return np.vstack(rows), np.concatenate(weights)


def _linear_space(problem: Problem, like: Student) -> SearchSpace:
    """One rule, u = a e + b de + c u_prev. With an integral it includes every PID."""
    scales, shape = problem.scales, (1, 3)
    integral = np.zeros((1, 2)) if scales.needs_integral else None
    one = Student(
        like.signals[:3],
        like.command,
        np.zeros(shape),
        np.full(shape, np.inf),
        np.zeros((1, 4)),
        False,
        scales.setting(),
        integral,
    )
    template = one.controller()
    packed = template.system.packed

    def student(theta: Array) -> Student:
        gain, td = scales.sign * np.exp(theta[0]), np.exp(theta[1])
        rule = replace(one, coefficients=np.array([[gain, gain * td / scales.dt, theta[2] / 2, 0.0]]))
        if not scales.needs_integral:
            return rule
        changes = {"tf": td * np.exp(theta[4]), "kr": gain * theta[5] / 2, "c": min(max(theta[6] / 2, 0.0), 1.0)}
        rate = gain * scales.dt / np.exp(theta[3])
        return replace(rule, integral=np.array([[rate, 0.0]]), settings={**one.settings, **changes})

    def pack(theta: Array) -> Array:
        rule = student(theta)
        return np.concatenate([template.wiring(**rule.settings), move_gaussians(packed, *rule.arrays())])

    starts = [
        [*np.log([0.3 * gain, td * time]), 0.0, np.log(ti * time), -2.3, 0.0, 0.0]
        for time, gain in scales.horizons
        for ti, td in ((2.0, 0.2), (10.0, 1.0), (3.0, 1.0))
    ]
    return SearchSpace(
        np.array(starts)[:, : 7 if scales.needs_integral else 3], lambda t: student(t).controller(), pack
    )


def _as_linear(drawn: Sketch, linear: FuzzyController) -> SearchSpace:
    """The sketch's premises with the linear rule's consequent in every rule."""
    rows = [next(iter(output.terms.values())).row(3) for output in linear.system.outputs]
    coefficients, units = np.zeros_like(drawn.units), drawn.units.copy()
    coefficients[:, :3] = rows[0][:3]
    units[:, :2] = 0.5 * np.hypot(coefficients[:, :2], 0.1 * coefficients[:, [E]])
    units[:, 2] = 0.3
    units[:, -1] = np.minimum(units[:, -1], np.abs(units[:, E] * drawn.centres[:, 0]))
    integral = np.tile(rows[1][:2], (len(units), 1)) if len(rows) > 1 else None
    settings = {**drawn.student.settings, "tf": linear.tf, "kr": linear.kr, "c": linear.c}
    student = replace(drawn.student, coefficients=coefficients, integral=integral, settings=settings)
    return replace(student.search_space(units), spread=0.15)


def _stage(progress: Progress | None, start: float, end: float) -> Progress | None:
    return progress and (lambda share: progress(start + share * (end - start)))


def distill(
    plant: Any,
    teacher: Controller,
    task: Task,
    *,
    max_rules: int = 8,
    clusterer: Any = None,
    n_cases: int = 400,
    seed: int = 0,
    budget: int | None = None,
    progress: Progress | None = None,
) -> Distillation:
    """Make a controller of at most `max_rules` rules from a teacher's behaviour, and refine it on the task.

    The rules read "if e is ... and de is ... then u = a e + b de + c u_prev + d". Where the task needs an integral,
    each also gives its change, du = k e + m de. On a symmetric task each rule has a mirror image, which is counted.

    Refinement races two starts on the same premises: the consequents fitted to the teacher, and those of the best
    linear rule. So the result does not fall behind a linear controller. Each stage is scored on `n_cases` held-out
    cases. `clusterer` replaces KDE clustering with any other method, whose largest clusters are kept. `seed`,
    `budget` and `progress` are those of `tune`; a fifth of the budget goes to the linear rule.
    The teacher's filters, if it has any, are kept and tuned again.
    """
    problem = Problem.of(plant, task)
    budget = problem.budget if budget is None else whole("budget", budget)
    drawn = sketch(
        *_transients(problem, teacher, whole("seed", seed, 0)),
        problem.scales.setting(),
        rules=whole("max_rules", max_rules),
        mirrored=max_rules > 1 and bool(problem.is_symmetric),
        integral=problem.scales.needs_integral,
        clusterer=clusterer,
        seed=seed,
    )
    filters, fitted = filters_of(teacher), drawn.student.controller()
    spaces = [_linear_space(problem, drawn.student)]
    linear: Any = search(problem, spaces, seed, 1 + budget // 5, _stage(progress, 0, 0.1), filters)
    refined: Any = Tuned(linear.controller, linear.cost, 0, 1)
    if max_rules > 1:
        spaces = [
            with_filters(drawn.student.search_space(drawn.units), filters, teacher.dt),
            with_filters(_as_linear(drawn, linear.controller.core), filters_of(linear.controller), teacher.dt),
        ]
        refined = search(problem, spaces, seed, max(budget - linear.evaluations, 1), _stage(progress, 0.1, 1))
    stages = {
        "teacher": teacher,
        "fitted": Filtered(fitted, *filters) if any(filters) else fitted,
        "linear": linear.controller,
        "refined": refined.controller,
    }
    scores = {name: evaluate(problem, law, problem.task, n_cases=n_cases, seed=seed) for name, law in stages.items()}
    origin = ("fitted", "linear")[refined.space]
    return Distillation(
        refined.controller, drawn, linear.controller, origin, scores, linear.evaluations + refined.evaluations
    )


def distill_one_step(plant: Any, teacher: Controller, step: float = 1.0, *, n_samples: int = 101) -> FuzzyController:
    """The recipe of Kowalski et al.: cluster (e, de, u) of one step response, and fit a rule to each cluster.

    The sets are exp(-4 d^2 / r^2) with r = 1 / clusters, on inputs scaled to [0, 1]. The result repeats that one
    step and fails on others; it is here for comparison, and `distill` is the method to use.
    """
    from fuzzyctl.cluster import KDEClustering

    plant = as_plant(plant, teacher.dt)
    settings = {"dt": plant.dt, "limits": plant.input_limits, "bias": 0.0}
    start = float(respond(plant, plant.rest_input())[0])
    trace = simulate(plant, teacher, start + step, (whole("n_samples", n_samples, 2) - 1) * plant.dt)
    samples = samples_of(trace.r, trace.y, trace.u, settings)[:, [E, DE, U]]
    x, u = samples[:, :2], samples[:, 2]
    centres = KDEClustering(1.0).fit(samples).cluster_centers_[:, :2]
    widths = np.tile(np.maximum(np.ptp(x, axis=0), 1e-12) / (len(centres) * np.sqrt(8)), (len(centres), 1))
    signals = [span("e", x[:, E]), span("de", x[:, DE])]
    student = Student(signals, span("u", u), centres, widths, np.zeros((len(centres), 3)), False, settings)
    solution = np.linalg.lstsq(student.regressors(x), u, rcond=1e-10)[0]
    return replace(student, coefficients=solution.reshape(-1, 3)).controller()
