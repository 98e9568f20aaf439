"""Distil a controller into a few readable rules: traces, clusters, least squares, and refinement in closed loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fuzzyctl._checks import whole
from fuzzyctl._display import Displayed, counted, margin
from fuzzyctl._jit import one_thread
from fuzzyctl.analysis import Proof, Score, evaluate
from fuzzyctl.design._distiller import Distiller
from fuzzyctl.design._sketch import Clusterer, Sketch, Table
from fuzzyctl.design._trials import Trial
from fuzzyctl.design._tune import Tuned, handed_over, warn_of_noise
from fuzzyctl.design.coupled._distiller import RowDistiller
from fuzzyctl.loop import Controller
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.loop.simulation import ControllerLike
from fuzzyctl.task import Task
from fuzzyctl.task.problem import Problem, ProblemLike


@dataclass(frozen=True, eq=False, repr=False)
class Distillation(Displayed):
    """A distilled controller and how it came about.

    Attributes
    ----------
    controller : the result: a `FuzzyController`, inside a `Filtered` if the teacher had filters; or for several
        channels a `MultiFuzzyController`
    sketch : the teacher's clustered samples, and rules on some of the clusters after least squares
    linear : the best single linear rule on the same signals
    origin : that of the trial which gave the result
    trials : every search, in order
    scores : on held-out cases, of the "teacher", the "linear" rule and the "refined" result. Unless `max_rules`
        allows only one rule, also of the sketch's rules as "fitted", and of as many refined from the "clusters";
        and with `contrast`, of as many refined from "even knots".
    disk : the result's least disk margin
    proof : what `prove` found of the result
    """

    controller: Controller
    sketch: Sketch[Table]
    linear: Controller
    origin: str
    trials: Sequence[Trial]
    scores: dict[str, Score]
    disk: float
    proof: Proof

    @property
    def evaluations(self) -> int:
        """Candidates simulated, in all trials."""
        return sum(trial.evaluations for trial in self.trials)

    def _headline(self) -> str:
        system = self.controller.fuzzy_system
        rules = counted(system.n_rules if system else 1, "rule")
        return f"{rules} with a disk margin of {margin(self.disk)}; proof: {self.proof.status}"

    def _table(self) -> Mapping[str, object]:
        return {stage: score.summary() for stage, score in self.scores.items()}


@one_thread()
def distill(
    plant: ProblemLike,
    teacher: ControllerLike,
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
    proof_work: float = 5e9,
    dt: float | None = None,
) -> Distillation:
    """Make a few readable rules from a teacher's behaviour, and refine them on the task.

    The rules read "if e is small then u = a e + b de + c u_prev + w dr". Where the task needs an integral, each also
    gives its change, du = k e. There are 1, 3, 5, 7 or 9: two more are added for as long as they earn their place.
    Every number has three digits, and every rule's own linear law has the task's margin. The teacher's filters, if
    it has any, are kept and tuned again.

    With several channels the rules share one partition, and each has a row of gains for each actuator. The partition is
    on the tracked error; with several of those it is on the size of the largest, and there are 1 to 5 rules.

    Parameters
    ----------
    clusterer : replaces KDE clustering with any other method, whose largest clusters are kept
    n_cases : how many held-out cases score each stage
    seed, budget, progress, strict : as in `tune`; each of its searches gets 0.3 to 0.6 of the budget
    linear : what `tune` gave for `LinearRule` on this task, which spares finding it again
    contrast : also refine from evenly spaced knots and the linear rule, which shows what the teacher adds
    proof_work : the `work` of each `prove` of the result. Up to three counterexamples go back into refinement.
    dt : the sample time in seconds, needed only if plant and teacher are both continuous
    """
    problem, teacher = Problem.with_controller(plant, teacher, task, dt)
    limit = None if budget is None else whole("budget", budget)
    warn_of_noise(problem, strict)
    distiller = (RowDistiller if problem.scales.coupling else Distiller)(
        problem, whole("seed", seed, 0), limit, progress
    )
    laws, sketch, origin = distiller.stages(teacher, whole("max_rules", max_rules), clusterer, linear, contrast)
    laws["refined"], proof = distiller.proved(laws["refined"], proof_work)
    if teacher.safe_command != 0:
        laws["refined"] = laws["refined"].replace(safe_command=teacher.safe_command)
    by_law = {id(law): law for law in laws.values()}
    scored = {key: evaluate(problem, law, problem.task, n_cases=n_cases, seed=seed) for key, law in by_law.items()}
    scores = {name: scored[id(law)] for name, law in laws.items()}
    disk = handed_over(problem, laws["refined"], strict)
    return Distillation(laws["refined"], sketch, laws["linear"], origin, distiller.trials, scores, disk, proof)
