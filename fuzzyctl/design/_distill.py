"""Distil a controller into a few readable rules: traces, clusters, least squares, and refinement in closed loop."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fuzzyctl._checks import whole
from fuzzyctl._display import Displayed, counted, margin
from fuzzyctl._jit import one_thread
from fuzzyctl._notices import announced
from fuzzyctl.analysis import Proof, Score, evaluate, prove
from fuzzyctl.design._faithful import copied
from fuzzyctl.design._filtering import Filters, with_filters
from fuzzyctl.design._growth import TreeGrower
from fuzzyctl.design._pid_space import MIDDLE_SPREAD
from fuzzyctl.design._repair import proved_among_equals
from fuzzyctl.design._rule_space import PartitionSpace, SplitByError, flat_top
from fuzzyctl.design._search import EarlyStop
from fuzzyctl.design._starts import StartGroup, even_knots, starts_for
from fuzzyctl.design._tune import Tuned, handed_over, warn_of_noise
from fuzzyctl.design.feedforward import feedforward_for
from fuzzyctl.design.initial_rules import Clusterer, InitialRules
from fuzzyctl.design.partition import MAX_LEVELS, Partition, RuleTree
from fuzzyctl.design.rule_base import RuleBase
from fuzzyctl.design.samples import Samples, samples_of
from fuzzyctl.design.teachers import Teacher, TeacherLike
from fuzzyctl.design.trials import MIN_IMPROVEMENT, Refined, Trial, Trials
from fuzzyctl.loop import Controller
from fuzzyctl.loop.mimo import scheduling_signal
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.task import Kind, Scales, Task
from fuzzyctl.task.problem import Problem, ProblemLike
from fuzzyctl.task.scales import UNEVEN

_ROUNDED_KNOTS = 20  # Three digits can place knots on y only if it rests within so many smallest steps or ranges of 0.
_MOST_MEASURED = 2  # disturbances to try a gain schedule on
_MEASURED_LEVELS = 2  # which give as many rules as a scheduled PID has points
_CLEARLY_BETTER = 0.7  # Another signal than the error must leave at most this share of its misfit,
_NEGLIGIBLE_MISFIT = 0.005  # and that must be more than this.
_DECISIVE = 0.15  # A schedule on a measured disturbance that lowers the cost by this share is not raced.
_FAR_QUICKER = 0.87  # of the mean figure
_NEAR = 0.1  # of the cost


@dataclass(frozen=True, eq=False, repr=False)
class Distillation(Displayed):
    """A distilled controller and how it came about.

    Attributes
    ----------
    controller : the result: a `FuzzyController`, or in a MIMO loop a `MultiFuzzyController`; inside a `Filtered` if
        the teacher had filters, or it has feedforward from measured disturbances
    initial_rules : the teacher's clustered samples, and rules on some of the clusters after least squares
    linear : the best single linear rule on the same signals
    origin : that of the trial which gave the result
    trials : every search, in order
    scores : on held-out cases, of the "teacher" (unless that is an optimiser or a log), the "linear" rule and the
        "refined" result. Unless `max_rules`
        allows only one rule, also of the initial rules as "fitted", and of as many refined from the "clusters";
        and with `contrast`, of as many refined from "even knots".
    disk : the result's least disk margin
    proof : what `prove` found of the result
    samples : the teacher's
    n_failed : how many of an optimiser's solves failed, and were left out of those
    fidelity : of a faithful copy, 100 (1 - RMS error / deviation) of its command against the teacher's, in percent,
        on the states that it reaches in fresh cases; else None
    """

    controller: Controller
    initial_rules: InitialRules
    linear: Controller
    origin: str
    trials: Sequence[Trial]
    scores: dict[str, Score]
    disk: float
    proof: Proof
    samples: Samples
    n_failed: int = 0
    fidelity: float | None = None

    @property
    def evaluations(self) -> int:
        """Candidates simulated, in all trials."""
        return sum(trial.evaluations for trial in self.trials)

    @property
    def holds_each_rule(self) -> bool:
        """Whether each rule's own linear law was held to the margin. In regions or in a copy, none is."""
        return self.fidelity is None and not self.initial_rules.rules.partition.is_region

    def _headline(self) -> str:
        system = self.controller.fuzzy_system
        rules = counted(system.n_rules if system else 1, "rule")
        rules += "" if self.fidelity is None else f" that copy {self.fidelity:.0f}% of the teacher's command,"
        return f"{rules} with a disk margin of {margin(self.disk)}; proof: {self.proof.status}"

    def _table(self) -> Mapping[str, object]:
        return {stage: score.summary() for stage, score in self.scores.items()}


def _on_error(problem: Problem, levels: int) -> Partition:
    """The partition of the tracked error, or of the largest. Its sides mirror each other."""
    return Partition(scheduling_signal(problem.channels, "e") or "", levels)


def _schedule_centre(scales: Scales, signal: str) -> float | None:
    """The middle of a gain schedule on the output or a measured disturbance, if one may pay and can be written."""
    low, centre, high = scales.operating_points(3, signal)[0].tolist()
    return centre if scales.unevenness(signal) > UNEVEN and abs(centre) < _ROUNDED_KNOTS * (high - low) else None


def _partitions(problem: Problem, levels: int) -> list[Partition]:
    """On the error; on the operating point and measured disturbances, if the plant's answer depends on them; and for
    moves, on their speed.
    """
    scales = problem.scales
    task = problem.task

    def on(kinds: Sequence[str], *, mirrored: bool = True, centre: float = 0.0) -> list[Partition]:
        signals = (scheduling_signal(problem.channels, kind) for kind in kinds)
        return [Partition(signal, levels, mirrored, centre) for signal in signals if signal]

    error = _on_error(problem, levels)
    found = [replace(error, mirrored=not error.is_signed or len(task.directions) == 1 or problem.is_symmetric)]
    if scales.schedule:
        if (centre := _schedule_centre(scales, "y")) is not None:
            schedules = on(["y", "r"] if task.steps else ["y"], mirrored=False, centre=centre)
            found = schedules if task.kinds == [Kind.UPSET] else [*schedules, *found]
    elif task.steps and not problem.is_symmetric:
        centre = float(problem.rest_outputs[0, list(problem.channels.tracked)].mean())
        if abs(centre) < _ROUNDED_KNOTS * scales.steps[0]:
            found += on(["y"], mirrored=False, centre=centre)
    centres = {name: _schedule_centre(scales, name) for name in scales.scheduling_signals if name in task.measured}
    measured = [Partition(name, levels, False, at, is_measured=True) for name, at in centres.items() if at is not None]
    return found + measured[: _MOST_MEASURED * (levels <= _MEASURED_LEVELS)] + on(["dr"] if task.moves else [])


def _cost(result: Refined) -> float:
    return result.trial.cost


class _Distiller:
    """Starts from one linear rule, and adds sets for as long as they earn their place.

    Attributes
    ----------
    stages : the controller of each stage so far, by the names of `Distillation.scores`
    initial : the initial rules from which the last kept level of sets came
    """

    def __init__(
        self, trials: Trials, teacher: Teacher, samples: Samples, clusterer: Clusterer | None, max_rules: int
    ) -> None:
        self._trials = trials
        self._problem = trials.problem
        self._teacher = teacher
        self._max_rules = max_rules
        self._starts = starts_for(self._problem.scales)(trials)
        self._fitter = self._starts.fitter(samples, teacher.rival, clusterer)
        self._samples = samples
        self._clusterer = clusterer
        self.results: list[Refined] = []
        self._first_results: list[Refined] = []
        self.stages: dict[str, Controller] = {}
        self.initial = self._fitter.on(_on_error(self._problem, 0))[0]

    def _needed_improvement(self, fewer: Refined) -> float:
        return self._trials.needed_improvement(fewer.controller, self._teacher.rival)

    def _follows_teacher(self, ours: Refined) -> bool:
        return self._starts.follows_teacher and self._needed_improvement(ours) < MIN_IMPROVEMENT

    def _space(self, partition: Partition) -> PartitionSpace:
        return self._starts.rule_space(partition, self._problem.scales)

    def _filters_of(self, like: Refined | Teacher) -> Filters:
        """With the feedforward that every tuned controller gets."""
        filters = like.filters if isinstance(like, Teacher) else Filters.of(like.controller)
        return filters._replace(feedforward=feedforward_for(self._problem, self._trials.seed))

    def _refine(
        self, groups: Sequence[StartGroup], like: Refined | Teacher, origin: str, early_stop: EarlyStop | None = None
    ) -> Refined:
        """A search from some starts on one partition, and from the filters of another controller."""
        space = self._space(groups[0].bases[0].partition)
        starts = self._starts.vectors(space, groups)
        self.results.append(
            self._trials.refine(space, space.around(starts), self._filters_of(like), origin, early_stop=early_stop)
        )
        return self.results[-1]

    def _linear(self, tuned: Tuned | None) -> Refined:
        """The best single rule."""
        single = self._space(Partition())
        if tuned is None:
            found = self._trials.refine(
                single, single.from_plant(self._problem.scales), self._filters_of(self._teacher), "linear"
            )
            self.results.append(found)
        else:
            rules = RuleBase.of_one_rule(single.wiring, tuned.controller.unfiltered)
            space = with_filters(single.around(single.vector(rules)), Filters.of(tuned.controller), tuned.controller.dt)
            found = Refined(Trial(1, "linear", tuned.cost, tuned.evaluations), rules, tuned.controller, space)
            self._trials.trials.append(found.trial)
        if not self._needs_regions and self._follows_teacher(found):  # Its lead may be that of a better linear law.
            found = min(found, self._refine([StartGroup(1, [self.initial.rules])], self._teacher, "linear"), key=_cost)
        return found

    def _choices(self, partitions: Sequence[Partition]) -> list[list[InitialRules]]:
        """The initial rules on each partition that is worth a search. The error's is preferred."""
        choices = [self._fitter.on(partition, flat_top(partition, self._problem.scales)) for partition in partitions]
        measured = [own for own in choices if own[0].rules.partition.is_measured]
        first, *others = (own for own in choices if not own[0].rules.partition.is_measured)
        if self._problem.task.setpoints or self._problem.task.moves:
            return [*measured, first, *others]  # A teacher that is not scheduled cannot show which signal helps.
        best = min(others, key=lambda own: own[0].misfit, default=first)
        is_clearly_better = max(best[0].misfit, _NEGLIGIBLE_MISFIT) < _CLEARLY_BETTER * first[0].misfit
        return [*measured, best if is_clearly_better else first]

    def _from_one_rule(self, choices: Sequence[Sequence[RuleBase]], linear: Refined, origin: str) -> Refined:
        """A search for each choice of signal, and perhaps one more around the winner."""
        results: list[Refined] = []
        for fitted in choices:
            results.append(self._refine(self._starts.first(fitted, linear), linear, origin))
            if fitted[0].partition.is_measured and results[-1].improves_on(linear, _DECISIVE):
                break
        self._first_results += results
        winner = min(results, key=_cost)
        if groups := self._starts.around_winner(winner.rules):
            return min(winner, self._refine(groups, winner, origin), key=_cost)
        return winner

    def _from_clusters(self, choices: Sequence[Sequence[InitialRules]], simpler: Refined, share: float) -> Refined:
        """Rules with one more level of sets. Beyond the first level, they must be on course to gain `share`."""
        bases = [[initial.rules for initial in choice] for choice in choices]
        if simpler.rules.tree.is_leaf:
            return self._from_one_rule(bases, simpler, "clusters")
        fitted = next((own for own in bases if own[0].partition.signal == simpler.rules.partition.signal), bases[0])
        groups = self._starts.further(fitted, simpler.rules)
        return self._refine(groups, simpler, "clusters", EarlyStop(simpler.trial.cost, share))

    def _is_far_quicker(self, more: Refined, fewer: Refined) -> bool:
        return (
            self._trials.slowness(more.controller) < _FAR_QUICKER * self._trials.slowness(fewer.controller) < math.inf
        )

    def _grown(self, best: Refined) -> Refined:
        """With as many levels of sets as earn their place.

        Rules that are far quicker on average may lose by a few cases, which a further level can then mend.
        """
        last = best
        for levels in range(1, MAX_LEVELS + 1):
            partitions = [own for own in _partitions(self._problem, levels) if own.n_sets <= self._max_rules]
            if not partitions or (best.rules.partition.is_measured and levels > _MEASURED_LEVELS):
                break
            share = self._needed_improvement(best)
            choices = self._choices(partitions)
            refined = self._from_clusters(choices, last, share)
            is_kept = refined.improves_on(best, share)
            if is_kept or levels == 1:
                self._note(choices, refined)
            if not (is_kept or (last is best and self._is_far_quicker(refined, best))):
                break
            best = refined if is_kept else best
            last = refined
        return best

    def _note(self, choices: Sequence[Sequence[InitialRules]], refined: Refined) -> None:
        """Keep some refined rules as a stage, and the initial rules whose knots are nearest to theirs."""
        partition = refined.rules.partition
        self.initial = min(
            (initial for choice in choices for initial in choice if initial.rules.partition == partition),
            key=lambda initial: np.abs(np.log(initial.rules.root_knots / refined.rules.root_knots)).sum(),
        )
        fitted = self.initial.rules.controller(self._space(partition).wiring)
        self.stages["fitted"] = self._filters_of(self._teacher).around(fitted).placed(self._problem.plant)
        self.stages["clusters"] = refined.controller

    def _against_even_knots(self, best: Refined, linear: Refined) -> Refined:
        """What the same refinement finds without the teacher, if that is better."""
        partition = self.initial.rules.partition
        rules = linear.rules.on_knots(partition, even_knots(self._problem, partition))
        even = self._from_one_rule([[rules]], linear, "even knots")
        self.stages["even knots"] = even.controller
        return even if even.improves_on(best, MIN_IMPROVEMENT if best.rules.tree.is_leaf else 0.0) else best

    def _pruned(self, best: Refined) -> Refined:
        """If the task's errors never leave the middle rule, that rule by itself: it is only a better linear law."""
        rules = best.rules
        if rules.tree.is_leaf or rules.partition.kind != "e" or rules.root_knots.min() < self._problem.scales.steps[1]:
            return best
        single = self._space(Partition())
        middle = RuleBase(RuleTree(), {}, rules.gains.at(slice(1)), rules.feedforward)
        space = replace(single.around(single.vector(middle)), spread=MIDDLE_SPREAD)
        alone = self._trials.refine(single, space, Filters.of(best.controller), "linear")
        return best if best.improves_on(alone, MIN_IMPROVEMENT) else alone

    def _split_by_error(self, best: Refined) -> Refined:
        """The best three rules on the set-points, each split by the error, if that earns its place."""
        schedules = [own for own in self._first_results if own.rules.partition.kind in ("y", "r")]
        three = min((own for own in schedules if own.rules.partition.levels == 1), key=_cost, default=None)
        if not (three and self._problem.task.steps and self._problem.task.setpoints):
            return best
        space = SplitByError(self._space(three.rules.partition), _on_error(self._problem, 1), self._problem.scales)
        if space.tree.n_rules > self._max_rules:
            return best
        starts = space.starts(three.rules, self._trials.next_rng())
        early_stop = EarlyStop(best.trial.cost, MIN_IMPROVEMENT / 2)
        more = self._trials.refine(
            space, space.around(starts), Filters.of(three.controller), "two signals", early_stop=early_stop
        )
        if more.improves_on(best, MIN_IMPROVEMENT):  # It may only have tuned the three further, which need no split.
            again = self._refine([StartGroup(16, [space.for_small_errors(more.rules)])], more, "clusters")
            best = min(best, again, key=_cost)
        return more if more.improves_on(best, MIN_IMPROVEMENT) else best

    def _level_with_teacher(self, best: Refined) -> Refined:
        """The cost is not the settling time. While the teacher settles sooner, its own basin gets a search to itself,
        and settling decides among costs that are near each other.
        """
        if not self._follows_teacher(best):
            return best
        self._refine([StartGroup(1, [self.initial.rules])], self._teacher, "the teacher's laws")
        near = [own for own in self.results if own is not best and not best.improves_on(own, _NEAR)]
        return min([best, *near], key=lambda own: self._trials.slowness(own.controller))

    @property
    def _needs_regions(self) -> bool:
        """From a start; or where a teacher that is not wired as the rules are may use outputs without a reference."""
        problem = self._problem
        is_foreign = self._teacher.rival is None or self._teacher.rival.as_law is None
        return bool(problem.task.starts or (problem.channels.untracked and is_foreign))

    def _on_regions(self, linear: Refined, contrast: bool) -> Refined:
        grower = TreeGrower(self._trials, self._samples, self._clusterer, self._filters_of(linear))
        if (best := grower.grown(self._max_rules)) is None:
            return linear
        self.initial = grower.initial
        self.stages["fitted"] = grower.fitted().placed(self._problem.plant)
        self.stages["clusters"] = best.controller
        if contrast:
            even = grower.without_teacher(best.rules.tree)
            self.stages["even knots"] = even.controller
            best = min(best, even, key=_cost)
        return best if best.improves_on(linear, self._needed_improvement(linear)) else linear

    def run(self, tuned: Tuned | None, contrast: bool) -> Refined:
        """The best rules. `tuned` is the linear rule, if that is known."""
        linear = self._linear(tuned)
        self.stages["linear"] = linear.controller
        if self._needs_regions:
            return self._on_regions(linear, contrast)
        best = self._grown(linear)
        if contrast and not self.initial.rules.tree.is_leaf:
            best = self._against_even_knots(best, linear)
        return self._level_with_teacher(self._split_by_error(self._pruned(best)))


@announced("distilling rules")
@one_thread()
def distill(
    plant: ProblemLike,
    teacher: TeacherLike,
    task: Task,
    *,
    faithful: bool = False,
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
    gives its change, du = k e. In a MIMO loop each rule has such a row for each actuator, on the signals of all
    outputs. Rules are added for as long as they earn their place: on the error, or for gain scheduling on the operating
    point, or on both; or on a measured disturbance. Every number has three digits, and every rule's own linear law has
    the task's margin. The teacher's filters, if it has any, are kept and tuned again.

    Parameters
    ----------
    plant : a `Plant`, or a python-control system
    teacher : any controller that does the task, however slowly, such as a tuned `MPC`; a function u = f(r, y), which
        may take measured disturbances by name; a python-control system; or a log, as a `Trace`, a DataFrame with the
        columns of `Trace.to_frame`, or a list of those
    task : what the rules must do
    faithful : copy the teacher as it is, and do not redesign. It labels the states that the rules reach, and the
        result's `fidelity` says how close they come.
    max_rules : the most rules that the result may have
    clusterer : replaces KDE clustering with any other method, whose largest clusters are kept
    n_cases : how many held-out cases score each stage
    seed, budget, progress, strict : as in `tune`; each of its searches gets 0.3 to 1 times the budget
    linear : what `tune` gave for `LinearRule` on this task, which spares finding it again
    contrast : also refine from evenly spaced knots and the linear rule, which shows what the teacher adds
    proof_work : the `work` of each `prove` of the result. Up to three counterexamples go back into refinement.
        Rules that are hard to prove give way to gentler ones, if those settle at most 5% later on average.
    dt : the sample time in seconds, needed only if plant and teacher are both continuous

    Returns
    -------
    Distillation
        The rules as its `controller`, with the score of each stage, the margin and the proof.

    Examples
    --------
    >>> from fuzzyctl.controllers import PID
    >>> from fuzzyctl.plants import HDDServo
    >>> teacher = PID(0.03, kd=4e-5, dt=0.00025)
    >>> task = Task(steps=(1, 100), duration=0.02)
    >>> result = distill(HDDServo(), teacher, task, max_rules=3, budget=600, n_cases=20, proof_work=1e6)
    >>> result.scores["refined"].slowness < result.scores["teacher"].slowness
    True
    """
    problem = Problem.of(plant, task, dt, [teacher])
    trials = Trials(problem, whole("seed", seed, 0), None if budget is None else whole("budget", budget), progress)
    whole("max_rules", max_rules)
    warn_of_noise(problem, strict)
    source = Teacher(teacher, problem, seed)
    fidelity = None
    if faithful:
        controller, single, initial, samples, fidelity = copied(problem, source, clusterer, max_rules, seed, progress)
        stages = {"linear": single}
        origin = "a faithful copy"
        proof = prove(problem, controller, problem.task, seconds=math.inf, work=proof_work)
    else:
        samples = samples_of(problem, source.within_filters())
        distiller = _Distiller(trials, source, samples, clusterer, max_rules)
        best = distiller.run(linear, contrast)
        best, proof = proved_among_equals(trials, best, distiller.results, proof_work)
        controller = best.controller
        initial = distiller.initial
        stages = distiller.stages
        origin = best.trial.origin
    if source.controller and source.controller.safe_command != 0:
        controller = controller.replace(safe_command=source.controller.safe_command)
    stages = {**({"teacher": source.rival} if source.rival else {}), **stages, "refined": controller}
    distinct = {id(own): own for own in stages.values()}
    scored = {key: evaluate(problem, own, problem.task, n_cases=n_cases, seed=seed) for key, own in distinct.items()}
    return Distillation(
        controller=controller,
        initial_rules=initial,
        linear=stages["linear"],
        origin=origin,
        trials=trials.trials,
        scores={name: scored[id(own)] for name, own in stages.items()},
        disk=handed_over(problem, controller, strict),
        proof=proof,
        samples=samples,
        n_failed=source.n_failed,
        fidelity=fidelity,
    )
