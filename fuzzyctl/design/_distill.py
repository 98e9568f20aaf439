"""Distil a controller into a few Takagi-Sugeno rules: traces, clusters, least squares, closed-loop refinement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fuzzyctl._checks import whole
from fuzzyctl._jit import Array, Indices
from fuzzyctl.design._evaluate import Score, evaluate
from fuzzyctl.design._problem import Problem
from fuzzyctl.design._student import Student
from fuzzyctl.design._task import TRACES, Task
from fuzzyctl.design._tune import BUDGET, Progress, search
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Variable
from fuzzyctl.loop import Controller, FuzzyController, Trace, as_plant, limit_rows, simulate

E, DE, U_PREV, U = range(4)
_TRACED_CASES = 96


@dataclass(frozen=True, eq=False)
class Distillation:
    """A distilled controller and how it came about.

    Attributes
    ----------
    controller : the result
    fitted : the same rules after least squares, before closed-loop refinement
    samples : the teacher's (e, de, u) that were clustered, and `labels`, the cluster of each
    centres : (e, de, u) of each cluster
    mirrored : whether the samples were folded onto e >= 0, and each cluster gave a rule and its mirror image
    scores : of the "teacher", "fitted" and "refined" stages, on held-out cases
    evaluations : candidates simulated in refinement
    """

    controller: FuzzyController
    fitted: FuzzyController
    samples: Array
    labels: Indices
    centres: Array
    mirrored: bool
    scores: dict[str, Score]
    evaluations: int


def _signals(trace: Trace) -> Array:
    """(e, de, u_prev, u) at each sample, as a `FuzzyController` would have seen them."""
    de, u_prev = -np.diff(trace.y, prepend=trace.y[0]), np.append(0.0, trace.u[:-1])
    return np.column_stack([trace.r - trace.y, de, u_prev, trace.u])


def _variable(name: str, values: Array) -> Variable:
    reach = float(np.abs(values).max()) or 1.0
    return Variable(name, (-reach, reach))


def _transients(traces: Sequence[Trace], band: float) -> tuple[Array, Array]:
    """The samples until each trace has settled (the rest would swamp the density), and a weight for each.

    The weight is 1 / the trace's largest command, so that small steps count as much as large ones.
    """
    rows, weights = [], []
    for trace in traces:
        metrics = trace.metrics(band=band)
        if not metrics.diverged and trace.u.any():
            rows.append(_signals(trace.until(min(metrics.settling_time + 2 * trace.t[1], trace.t[-1]))))
            weights.append(np.full(len(rows[-1]), 1 / np.abs(trace.u).max()))
    if not rows:
        raise FuzzyctlError("the teacher diverges or does nothing in every case of the task; tune it first.")
    return np.vstack(rows), np.concatenate(weights)


def _is_symmetric(problem: Problem) -> bool:
    """Whether a step down is the mirror image of a step up."""
    low, high = limit_rows(problem.plant.input_limits, 1)[0]
    return len(problem.task.directions) == 2 and bool(low == -high)


def _cluster(points: Array, clusterer: Any, most: int, seed: int) -> Indices:
    """A label for each point. Beyond the `most` largest clusters, points join the nearest of those."""
    from fuzzyctl.cluster import KDEClustering, nearest, spread
    from fuzzyctl.identify import seeded_copy

    scaled = points / spread(points)
    model = KDEClustering(max_clusters=most, min_share=0.02) if clusterer is None else seeded_copy(clusterer, seed)
    labels = np.array(model.fit_predict(scaled))
    names, sizes = np.unique(labels[labels >= 0], return_counts=True)
    kept = names[np.argsort(-sizes, kind="stable")[:most]]
    stray = ~np.isin(labels, kept)
    if kept.size and stray.any():
        labels[stray] = kept[nearest(scaled[stray], np.array([scaled[labels == name].mean(axis=0) for name in kept]))]
    return labels


def distill(
    plant: Any,
    teacher: Controller,
    task: Task,
    *,
    max_rules: int = 8,
    clusterer: Any = None,
    n_cases: int = 400,
    seed: int = 0,
    budget: int = BUDGET,
    progress: Progress | None = None,
) -> Distillation:
    """Make a controller of at most `max_rules` rules from a teacher's behaviour, and refine it on the task.

    The rules read "if e is ... and de is ... then u = a e + b de + c u_prev + d". A difference of outputs lags
    their rate by half a sample, and the last command corrects that. On a symmetric task each rule has a mirror
    image, which is counted. `seed`, `budget` and `progress` are those of `tune`, which does the refinement.
    `clusterer` replaces KDE clustering with any other method, whose largest clusters are kept within the budget.
    Each stage is then scored on `n_cases` held-out cases.
    """
    problem = Problem(plant, task)
    mirrored = whole("max_rules", max_rules) > 1 and _is_symmetric(problem)
    cases = task.draw(_TRACED_CASES, np.random.default_rng([whole("seed", seed, 0), TRACES]), edges=True)
    rows, weights = _transients(problem.traces(teacher, cases), task.band)
    if mirrored:
        rows *= np.where(rows[:, [E]] < 0, -1.0, 1.0)
    samples = rows[:, [E, DE, U]]
    knee = np.maximum(np.quantile(np.abs(samples), 0.4, axis=0), 1e-6 * np.abs(samples).max(axis=0) + 1e-300)
    # Steps span decades, so they are clustered on a scale that is logarithmic away from zero.
    labels = _cluster(np.arcsinh(samples / knee), clusterer, max_rules // (1 + mirrored), seed)
    members = [labels == label for label in np.unique(labels)]
    members.sort(key=lambda member: rows[member, E].mean())
    centres = np.array([rows[member].mean(axis=0) for member in members])
    sizes = np.array([np.sqrt((rows[member] ** 2).mean(axis=0)) for member in members])
    sizes = np.maximum(sizes, knee[[0, 1, 2, 2]])
    widths = np.maximum([rows[member].std(axis=0) for member in members], 0.5 * sizes)
    widths[:, U_PREV if max_rules > 1 else E :] = np.inf
    offset = max_rules > 1  # One rule alone must give 0 at rest.
    student = Student(
        [_variable(name, rows[:, i]) for i, name in enumerate(("e", "de", "u_prev"))],
        _variable("u", rows[:, U]),
        centres[:, :U],
        widths[:, :U],
        np.zeros((len(members), 4)),
        mirrored,
        problem.plant.dt,
        problem.plant.input_limits,
    ).fitted(rows[:, :U], rows[:, U], weights, np.array([True, True, False, offset]), 1e-3)
    units = 0.5 * sizes[:, [U]] / np.column_stack([sizes[:, :U], np.ones(len(members))])
    units[:, -1] *= offset
    refined = search(problem, student.search_space(units), seed, budget, progress)
    assert isinstance(refined.controller, FuzzyController)
    stages = {"teacher": teacher, "fitted": student.controller(), "refined": refined.controller}
    return Distillation(
        refined.controller,
        student.controller(),
        samples,
        np.argmax(members, axis=0),
        centres[:, [E, DE, U]],
        mirrored,
        {
            name: evaluate(problem.plant, controller, task, n_cases=n_cases, seed=seed)
            for name, controller in stages.items()
        },
        refined.evaluations,
    )


def distill_one_step(plant: Any, teacher: Controller, step: float = 1.0, *, n_samples: int = 101) -> FuzzyController:
    """The recipe of Kowalski et al.: cluster (e, de, u) of one step response, and fit a rule to each cluster.

    The sets are exp(-4 d^2 / r^2) with r = 1 / clusters, on inputs scaled to [0, 1]. The result repeats that one
    step and fails on others; it is here for comparison, and `distill` is the method to use.
    """
    from fuzzyctl.cluster import KDEClustering

    plant = as_plant(plant, teacher.dt)
    start = float(np.ravel(plant.output(plant.initial_state()))[0])
    trace = simulate(plant, teacher, start + step, (whole("n_samples", n_samples, 2) - 1) * plant.dt)
    samples = _signals(trace)[:, [E, DE, U]]
    x, u = samples[:, :2], samples[:, 2]
    centres = KDEClustering(1.0).fit(samples).cluster_centers_[:, :2]
    widths = np.tile(np.maximum(np.ptp(x, axis=0), 1e-12) / (len(centres) * np.sqrt(8)), (len(centres), 1))
    student = Student(
        [_variable("e", x[:, E]), _variable("de", x[:, DE])],
        _variable("u", u),
        centres,
        widths,
        np.zeros((len(centres), 3)),
        False,
        plant.dt,
        plant.input_limits,
    )
    solution = np.linalg.lstsq(student.regressors(x), u, rcond=1e-10)[0]
    return replace(student, coefficients=solution.reshape(-1, 3)).controller()
