"""Distil a controller into a few readable rules: traces, clusters, least squares, and refinement in closed loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fuzzyctl._checks import whole
from fuzzyctl._jit import one_thread
from fuzzyctl.analysis import Problem, ProblemLike, Progress, Score, Task, evaluate
from fuzzyctl.design._crossed import CROSSED_RULES
from fuzzyctl.design._distiller import EARNS, Distiller, Trial, partitions_for
from fuzzyctl.design._filtering import Filters
from fuzzyctl.design._rule_space import flat_top, frame_of
from fuzzyctl.design._rules import MAX_LEVELS, Partition
from fuzzyctl.design._samples import transients
from fuzzyctl.design._sketch import Clusterer, Sketch, Sketcher
from fuzzyctl.design._tune import Tuned, handed_over
from fuzzyctl.loop import Controller


@dataclass(frozen=True, eq=False)
class Distillation:
    """A distilled controller and how it came about.

    Attributes
    ----------
    controller : the result: a `FuzzyController`, inside a `Filtered` if the teacher had filters
    sketch : the teacher's clustered samples, and rules on some of the clusters after least squares
    linear : the best single linear rule on the same signals
    origin : that of the trial which gave the result
    trials : every search, in order
    scores : on held-out cases, of the "teacher", the "linear" rule and the "refined" result. Unless `max_rules`
        allows only one rule, also of the sketch's rules as "fitted", and of as many refined from the "clusters";
        and with `contrast`, of as many refined from "even knots".
    disk : the result's least disk margin
    """

    controller: Controller
    sketch: Sketch
    linear: Controller
    origin: str
    trials: Sequence[Trial]
    scores: dict[str, Score]
    disk: float

    @property
    def evaluations(self) -> int:
        """Candidates simulated, in all trials."""
        return sum(trial.evaluations for trial in self.trials)


@one_thread()
def distill(
    plant: ProblemLike,
    teacher: Controller,
    task: Task,
    *,
    max_rules: int = 9,
    clusterer: Clusterer | None = None,
    n_cases: int = 400,
    seed: int = 0,
    budget: int | None = None,
    progress: Progress | None = None,
    strict: bool = True,
    linear: Tuned | None = None,
    contrast: bool = False,
) -> Distillation:
    """Make a few readable rules from a teacher's behaviour, and refine them on the task.

    The rules read "if e is small then u = a e + b de + c u_prev + w dr". Where the task needs an integral, each also
    gives its change, du = k e. There are 1, 3, 5, 7 or 9: two more are added for as long as they earn their place.
    Every number has three digits, and every rule's own linear law has the task's margin. The teacher's filters, if
    it has any, are kept and tuned again.

    Parameters
    ----------
    clusterer : replaces KDE clustering with any other method, whose largest clusters are kept
    n_cases : how many held-out cases score each stage
    seed, budget, progress, strict : as in `tune`; each of its searches gets 0.3 to 0.6 of the budget
    linear : what `tune` gave for `LinearRule` on this task, which spares finding it again
    contrast : also refine from evenly spaced knots and the linear rule, which shows what the teacher adds
    """
    problem, most_levels = Problem.of(plant, task), min((whole("max_rules", max_rules) - 1) // 2, MAX_LEVELS)
    limit = None if budget is None else whole("budget", budget)
    distiller, frame = Distiller(problem, whole("seed", seed, 0), limit, progress), frame_of(problem.scales)
    sketcher = Sketcher(
        transients(problem, teacher, seed), frame, partial(flat_top, scales=problem.scales), clusterer, seed
    )
    best = single = distiller.linear(Filters.of(teacher), linear)
    drawn, stages = sketcher.on(Partition())[0], {"teacher": teacher, "linear": single.controller}
    for levels in range(1, most_levels + 1):
        partitions, share = partitions_for(problem, levels), distiller.share_to_gain(best, teacher)
        # A teacher that is not scheduled cannot show which signal helps with set-points or moves, so each is tried.
        is_plain = not (problem.task.setpoints or problem.task.moves)
        choices = [sketcher.best_of(partitions)] if is_plain else [sketcher.on(partition) for partition in partitions]
        refined = distiller.from_clusters(choices, best, share)
        sketches = next(own for own in choices if own[0].table.partition == refined.table.partition)
        earns = refined.gains_on(best, share)
        if earns or levels == 1:
            drawn = min(sketches, key=lambda sketch: np.abs(np.log(sketch.table.knots / refined.table.knots)).sum())
            stages["fitted"] = Filters.of(teacher).around(drawn.table.controller(frame)).placed(problem.plant)
            stages["clusters"] = refined.controller
        if not earns:
            break
        best = refined
    if contrast and most_levels:
        even = distiller.from_even_knots(drawn.table.partition, single)
        stages["even knots"] = even.controller
        if even.gains_on(best, 0.0 if best.trial.n_rules > 1 else EARNS):
            best = even
    if max_rules >= CROSSED_RULES:
        best = distiller.crossed(best)
    stages["refined"] = best.controller
    by_law = {id(law): law for law in stages.values()}
    scored = {key: evaluate(problem, law, problem.task, n_cases=n_cases, seed=seed) for key, law in by_law.items()}
    scores = {name: scored[id(law)] for name, law in stages.items()}
    disk = handed_over(problem, best.controller, strict)
    return Distillation(best.controller, drawn, single.controller, best.trial.origin, distiller.trials, scores, disk)
