"""One search for every controller: many short runs of CMA-ES race, on cases that change at each generation."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import cycle
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fuzzyctl._checks import whole
from fuzzyctl._jit import Array, one_thread
from fuzzyctl.design._batch_margins import MAX_STATES, BatchMargins, Grids
from fuzzyctl.design._batch_simulation import EngineSimulator, PlantModels, Runner, VectorSimulator
from fuzzyctl.design._cost import Objective, overall
from fuzzyctl.design._family import Candidates, Family
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.design.cma_es import CMAES
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula.recurrence import LANES
from fuzzyctl.loop import Controller
from fuzzyctl.loop.named_values import unheld
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.task.cases import Cases, Stream
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.runs import Runs

_BATCHES = 12  # The generations take these in turn.
_VALIDATION = 12  # batches' worth of cases, on which a run's best must defend its place
_LAST_VALIDATION = 64  # The same once two runs are left, when it costs little to look for rare overshoots.
_GENERATIONS_PER_VALIDATION = 10
_PATIENCE = 4  # validations without a gain, plus one for each four entries
_GAIN = 0.998  # A cost counts as lower if it is below this share of the last.
_MOST_RUNS = 16
_FAIR_TRIAL = 0.5  # of its budget, before a lone run may be given up
_LEADERS = 3
_FIRST_GENERATIONS = 20  # at least, before the field is halved
_GENERATIONS_PER_ENTRY = 5  # The same for each entry beyond those of one path, since paths are tied together.
_SHORT_RUN = 150  # samples, summed over the paths
_LONG_RUN = 375  # samples, times the share of the further paths
_OPERATIONS_PER_PATH = 60  # in each sample, of a law and its metrics
_OPERATIONS_PER_DISTURBANCE = 60  # likewise, for its feedforward and its further metrics
_MARGIN_WEIGHT = 10.0  # the share added to the cost, for each share of the margin that is missing
_MISSED = 1e3  # the factor on the cost of an entrant that misses the margin, so that any that meets it wins
_LEAST_MARGIN = 0.05  # where the task asks only for stability
_NO_MARGIN = 0.01  # of the wanted one
_COARSE_IN_HAND = 1.008  # A grid can miss the top of a peak.
_FINE_IN_HAND = 1.002
_HUGE = 1e18  # Its square is still finite in single precision.
_CANDIDATES_AT_ONCE = 512
_CHECKED_CASES = 32
_ROUNDING = 0.01  # of a cost: what single precision may change


class Effort(NamedTuple):
    """How many cases a generation runs, and the default number of candidates."""

    batch: int
    budget: int


def _version(problem: Problem) -> tuple[bool, int]:
    """It changes with the plants that a search runs."""
    return problem.tracing_is_false, problem.fast_model.revision


class SearchContext:
    """What the searches on one problem share.

    Attributes
    ----------
    n_paths : through a law, from each sensor to each actuator
    further_share : the share of a law's numbers that lie beyond those of one path
    needs_double : whether single precision has misjudged a candidate
    checked_states : the most states of a law for which it has been found to suffice
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.version = _version(problem)
        self.plants = PlantModels(problem)
        self.n_paths = problem.plant.n_inputs * problem.plant.n_outputs
        self.further_share = 1 - 1 / self.n_paths
        self.has_short_runs = problem.n_samples * self.n_paths < _SHORT_RUN
        self.forget_rounding()

    def forget_rounding(self) -> None:
        self.needs_double = False
        self.checked_states = -1

    @cached_property
    def grids(self) -> Grids | None:
        """None if the plant cannot be linearised."""
        try:
            return Grids.of(self._problem.points)
        except FuzzyctlError:
            return None

    def effort(self, in_lanes: bool = True, compiled: bool = True) -> Effort:
        """Long runs and slow engines get less. A long run is finely sampled, so fewer cases will do.

        Further paths bring more numbers to find. They get more candidates, for which long runs give up cases.
        """
        n = self._problem.n_samples
        task = self._problem.task
        if in_lanes and self.plants.models:
            batch = 64 if self.has_short_runs else 32 if n * self.further_share < _LONG_RUN else 16
            operations = _OPERATIONS_PER_PATH * self.n_paths + self.plants.models[0].program.work
            least = min(5000 * (1 + self.n_paths), 25_000)
            operations += _OPERATIONS_PER_DISTURBANCE * len(task.disturbances)
            budget = int(np.clip(4e10 / (batch * n * operations), least, 40_000))
            return Effort(LANES if task.stimuli == (task.followed,) else batch, budget)  # A profile has few cases.
        if compiled and unheld(self._problem.searched(0)).kernel:
            batch = int(np.clip(4000 / n, 16, 40))
            return Effort(batch, int(np.clip(6e7 / (batch * n), 6000, 40_000)))
        return Effort(4, int(np.clip(3e5 / n, 1200, 10_000)))


_contexts: WeakKeyDictionary[Problem, SearchContext] = WeakKeyDictionary()


def search_context(problem: Problem) -> SearchContext:
    """The problem's own, made anew once its compiled copies or its fast model have changed."""
    if problem not in _contexts or _contexts[problem].version != _version(problem):
        _contexts[problem] = SearchContext(problem)
    return _contexts[problem]


class Found(NamedTuple):
    """The winner of a search, its cost, and how many candidates were simulated."""

    controller: Controller
    vector: Array
    cost: float
    evaluations: int


class EarlyStop(NamedTuple):
    """A search is given up once it is not on course to lower a known `cost` by the share `gain`."""

    cost: float
    gain: float


class _RoundingError(Exception):
    """A race must start again in double precision."""


class CostEvaluator:
    """Gives the costs of a family's candidates, and counts them.

    If `margin_first`, a share more of margin is worth as much far below the wanted one as it is just below.
    If it `may_round`, it simulates in single precision until that has misjudged a candidate for this problem.
    """

    def __init__(
        self,
        problem: Problem,
        family: Family,
        objective: Objective,
        *,
        margin_first: bool = False,
        may_round: bool = False,
    ) -> None:
        context = self._context = search_context(problem)
        self.margin_first = margin_first
        self.family = family
        self.objective = objective
        self.evaluations = 0
        self.further_share = context.further_share
        in_lanes = family.law is not None and family.law.inner is None and bool(context.plants.models)
        self.effort = context.effort(in_lanes, family.is_compiled)
        self.engine: VectorSimulator | EngineSimulator
        self._in_double: VectorSimulator | None = None
        if in_lanes:
            lanes = partial(
                VectorSimulator, context.plants, family, objective.figures, objective.rest_tolerance, objective.shortens
            )
            self.engine = lanes()
            if may_round and not context.needs_double:
                self._in_double = self.engine if family.example.n_states > context.checked_states else None
                self.engine = lanes(is_single=True)
        else:
            self.engine = EngineSimulator(problem, family, objective.figures, objective.rest_tolerance)
        self.margins = None
        if objective.margin is not None and family.example.n_states <= MAX_STATES and context.grids:
            self.margins = BatchMargins(problem, family, context.grids, objective.near)

    def prepare(self, cases: Cases, for_training: bool = False) -> Callable[[Candidates, bool], Array]:
        """The function from candidates, and whether runs may end at rest, to their cost in each case."""
        return self._priced(self.engine.prepare(cases, for_training), cases)

    def _priced(self, run: Runner, cases: Cases) -> Callable[[Candidates, bool], Array]:
        price = self.objective.price(cases)

        def costs(candidates: Candidates, stop_at_rest: bool) -> Array:
            # Single precision ranks candidates as well, and its logarithms take half the time.
            values = np.ascontiguousarray(run(candidates, stop_at_rest).transpose(1, 0, 2), dtype=np.float32)
            np.fmax(np.fmin(values, _HUGE, out=values), -_HUGE, out=values)
            return price({figure.__name__: row for figure, row in zip(self.objective.figures, values, strict=True)})

        return costs

    def check_rounding(self, vectors: Array, cases: Cases) -> None:
        """Give up single precision if it changes the costs of most of some candidates."""
        if self._in_double is None:
            return
        candidates = Candidates(self.family, vectors)
        single, double = (
            self._priced(engine.prepare(cases, for_training=True), cases)(candidates, False).mean(axis=1)
            for engine in (self.engine, self._in_double)
        )
        if not np.median(np.abs(single - double) - _ROUNDING * np.abs(double)) <= 0:
            self._context.needs_double = True
            raise _RoundingError
        self._context.checked_states = self.family.example.n_states

    def candidates(self, vectors: Array) -> Candidates:
        self.evaluations += len(vectors)
        return Candidates(self.family, vectors)

    def total(self, candidates: Candidates, costs: Array, *, final: bool = False) -> Array:
        """Each candidate's overall cost, with its margin. In a `final` choice, the margin comes first."""
        totals = costs.astype(np.float64)
        if self.family.space.restraint:
            totals *= 1 + self.family.space.restraint * (candidates.vectors**2).mean(axis=1)
        if self.margins is None or self.objective.margin is None:
            return totals
        disks, ringing = self.margins(candidates, fine=final)
        wanted = max(self.objective.margin, _LEAST_MARGIN) * (_FINE_IN_HAND if final else _COARSE_IN_HAND)
        missing = np.maximum(1 - np.fmax(disks, -2.0) / wanted, 0) + np.fmax(ringing, 0)
        totals *= 1 + _MARGIN_WEIGHT * missing
        if self.margin_first:
            totals /= np.clip(np.fmax(disks, 0) / wanted, _NO_MARGIN, 1) ** _MARGIN_WEIGHT
        return np.where(missing > 0, _MISSED * totals, totals) if final else totals

    def confirmed(self, candidates: Candidates, costs: Array) -> Array:
        """The final `total`, in which the leaders' margins are those at their worst points."""
        totals = self.total(candidates, costs, final=True)
        leaders = Candidates(self.family, candidates.vectors[np.argsort(totals, kind="stable")[:_LEADERS]])
        return (
            self.total(candidates, costs, final=True) if self.margins and self.margins.watch_worst(leaders) else totals
        )

    def misses_margin(self, vector: Array) -> bool:
        if self.margins is None or not self.objective.margin:
            return False
        disks, _ = self.margins(Candidates(self.family, vector[None]), everywhere=True)
        return not disks[0] >= self.objective.margin


class _Race:
    """Runs of CMA-ES, of which the worse half is dropped in each round (successive halving).

    Every 10 generations each run's best candidates are scored on a larger validation set, whose worst cases join the
    training batches.
    """

    def __init__(self, evaluator: CostEvaluator, seed: int, budget: int) -> None:
        self.evaluator = evaluator
        objective = evaluator.objective
        batch = evaluator.effort.batch
        self.rng, draws = (np.random.default_rng([seed, stream]) for stream in (Stream.SEARCH, Stream.DESIGN))
        n_batches = 1 if objective.is_fixed else _BATCHES
        self.batches = cycle(
            [evaluator.prepare(objective.draw(batch, draws), for_training=True) for _ in range(n_batches)]
        )
        self._draws = draws
        self.hard: Callable[[Candidates, bool], Array] | None = None

        size = evaluator.family.starts.shape[1]
        population = 16 if size < 16 else 24 if size < 32 else 32
        n_runs = _MOST_RUNS
        generations = max(_FIRST_GENERATIONS, _GENERATIONS_PER_ENTRY * size * evaluator.further_share)
        while n_runs > 1 and n_runs * population * generations * (n_runs.bit_length() - 1) > budget:
            n_runs //= 2
        self.is_wide = n_runs == _MOST_RUNS
        self.best = self._promising(budget // 10, n_runs)
        self.cma = CMAES(self.best, evaluator.family.space.spread, population, self.rng)
        self.draw_validation(min(_VALIDATION, batch))

    def draw_validation(self, n_batches: int) -> None:
        """Draw a new validation set, on which no run has a cost yet."""
        self.validation_cases = self.evaluator.objective.draw(n_batches * self.evaluator.effort.batch, self._draws)
        self._n_drawn = len(self.validation_cases)
        if corners := self.evaluator.objective.corners:
            self.validation_cases = Cases.joined(self.validation_cases, corners(self._draws))
        self.validate = self.evaluator.prepare(self.validation_cases)
        self.best_costs = np.full(len(self.best), np.inf)
        self.stalls = np.zeros(len(self.best))
        self.records = self.best_costs.copy()  # The same without the start, which a run may not match at first.

    def _costs(self, vectors: Array) -> Array:
        batch = next(self.batches)
        totals = []
        for first in range(0, len(vectors), _CANDIDATES_AT_ONCE):
            candidates = self.evaluator.candidates(vectors[first : first + _CANDIDATES_AT_ONCE])
            hard = self.hard(candidates, True) if self.hard else None
            totals.append(self.evaluator.total(candidates, overall(batch(candidates, True), hard)))
        return np.concatenate(totals)

    def _promising(self, n_tries: int, n_runs: int) -> Array:
        """The best of some random tries near each start, for the best starts."""
        family = self.evaluator.family
        if family.groups is None:
            starts = np.resize(family.starts, (max(len(family.starts), n_runs), family.starts.shape[1]))
            tries = np.repeat(starts[:, None], max(n_tries // len(starts), 1), axis=1)
            tries[:, 1:] += family.space.spread * self.rng.standard_normal(tries[:, 1:].shape)
        else:
            tries = family.groups[:, : max(n_tries // len(family.groups), 1)]
        costs = self._costs(tries.reshape(-1, tries.shape[2])).reshape(len(tries), -1)
        best = tries[np.arange(len(tries)), costs.argmin(axis=1)]
        return best[np.resize(np.argsort(costs.min(axis=1), kind="stable"), n_runs)]

    @property
    def converged(self) -> bool:
        """Whether the leading half of the runs has stopped improving."""
        leaders = np.argsort(self.records, kind="stable")[: (len(self.records) + 1) // 2]
        patience = _PATIENCE + self.best.shape[1] // 4
        return bool(((self.stalls >= patience) | (self.cma.widths < 1e-3))[leaders].all())

    def advance(self) -> None:
        """Some generations, and a validation."""
        (n_runs, size) = self.best.shape
        runs = np.arange(len(self.best))
        for _ in range(_GENERATIONS_PER_VALIDATION):
            asked = self.cma.ask()
            costs = self._costs(asked.reshape(-1, size)).reshape(n_runs, -1)
            self.cma.tell(costs)
        entrants = np.stack([self.cma.means, asked[runs, costs.argmin(axis=1)]], axis=1)
        if np.isinf(self.best_costs).all():
            entrants = np.hstack([entrants, self.best[:, None]])
        candidates = self.evaluator.candidates(entrants.reshape(-1, size))
        by_case = self.validate(candidates, True)
        drawn, corners = np.split(by_case, [self._n_drawn], axis=1)
        totals = self.evaluator.confirmed(candidates, overall(drawn, corners if corners.size else None)).reshape(
            n_runs, -1
        )
        lowest = totals.min(axis=1)
        own = totals[:, :2].min(axis=1)
        self.stalls = np.where(own < _GAIN * self.records, 0, self.stalls + 1)
        self.records = np.minimum(own, self.records)
        improved = lowest < self.best_costs
        self.best[improved] = entrants[runs, totals.argmin(axis=1)][improved]
        self.best_costs[improved] = lowest[improved]
        if not self.evaluator.objective.is_fixed:
            ranked = np.argsort(-by_case.reshape(n_runs, -1, by_case.shape[1])[:, 0], axis=1, kind="stable").T.ravel()
            hardest = list(dict.fromkeys(ranked.tolist()))[
                : max(self.evaluator.effort.batch // 4, min(16, self.evaluator.effort.batch // 2))
            ]
            self.hard = self.evaluator.prepare(self.validation_cases.take(np.sort(hardest)), for_training=True)

    def halve(self) -> None:
        order = np.argsort(self.records, kind="stable")
        champion = np.argmin(self.best_costs)
        kept = np.append(champion, order[order != champion])[: max(len(order) // 2, 1)]
        self.cma.keep(kept)
        self.best = self.best[kept]
        self.best_costs = self.best_costs[kept]
        self.stalls = self.stalls[kept]
        self.records = self.records[kept]
        if self.is_wide and len(kept) <= _MOST_RUNS // 4:  # A larger population averages out the change of cases.
            self.cma.resize(2 * self.cma.population)


def _raced(
    evaluator: CostEvaluator, seed: int, budget: int, progress: Progress | None, early_stop: EarlyStop | None
) -> Found:
    race = _Race(evaluator, seed, budget)
    n_rounds = max(len(race.best).bit_length() - 1, 1)
    checked = evaluator.objective.draw(_CHECKED_CASES, np.random.default_rng([seed, Stream.DESIGN]))
    evaluator.check_rounding(race.best, checked)

    def is_behind() -> bool:
        spent = evaluator.evaluations / budget
        return bool(early_stop and race.best_costs.min() > early_stop.cost * (1 - early_stop.gain * spent))

    for rounds_left in range(n_rounds, 0, -1):
        if rounds_left == 1 and race.is_wide:
            race.draw_validation(_LAST_VALIDATION)
        until = evaluator.evaluations + (budget - evaluator.evaluations) / rounds_left
        while np.isinf(race.best_costs).all() or (evaluator.evaluations < until and not race.converged):
            race.advance()
            if progress:
                progress(min(evaluator.evaluations / budget, 1.0))
            if n_rounds == 1 and evaluator.evaluations > _FAIR_TRIAL * budget and is_behind():
                break
        race.halve()
        if is_behind():
            break
    evaluator.check_rounding(race.best, checked)
    return Found(evaluator.family.build(race.best[0]), race.best[0], float(race.best_costs[0]), evaluator.evaluations)


def _check_on_plant(problem: Problem, controller: Controller, objective: Objective, seed: int) -> None:
    """Run a winner on the plant itself, which revises or ends any stand-in that it shows to be wrong."""
    if not problem.fast_model.plants and problem.fast(0) is problem.plant:
        return
    cases = objective.draw(_CHECKED_CASES, np.random.default_rng([seed, Stream.DESIGN]))
    bands = problem.task.bands(cases.step)

    def cost(runs: Runs) -> float:
        figures = runs.figures(objective.figures, bands)
        found = {name: np.fmax(np.fmin(values, _HUGE), -_HUGE)[None] for name, values in figures.items()}
        return float(objective.price(cases)(found).mean())

    if problem.fast_model.plants:
        problem.fast_model.check(controller, cases, bands, cost)
    else:
        problem.run(controller, cases)


def search(
    problem: Problem,
    space: SearchSpace,
    objective: Objective,
    seed: int,
    budget: int | None,
    progress: Progress | None = None,
    early_stop: EarlyStop | None = None,
) -> Found:
    """The member of a space with the least cost. If what stood in for the plant proves false, it is sought again.

    A winner that misses the margin is searched for again with the margin first, so that it shows what can be reached.
    """
    family = Family(space, problem.plant)
    spent = 0
    while True:
        version = _version(problem)
        evaluator = CostEvaluator(problem, family, objective, may_round=True)
        limit = evaluator.effort.budget if budget is None else whole("budget", budget)
        try:
            with one_thread(), np.errstate(all="ignore"):
                found = _raced(evaluator, whole("seed", seed, 0), limit, progress, early_stop)
                if (early_stop is None or found.cost < early_stop.cost) and evaluator.misses_margin(found.vector):
                    spent += found.evaluations
                    evaluator = CostEvaluator(problem, family, objective, margin_first=True, may_round=True)
                    found = _raced(evaluator, seed, limit, None, None)
        except _RoundingError:
            continue
        spent += found.evaluations
        _check_on_plant(problem, found.controller, objective, seed)
        if _version(problem) == version:
            return found._replace(evaluations=spent)
