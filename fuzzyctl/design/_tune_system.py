"""Tune the sets, conclusions and weights of a given system against data, or against the user's own cost."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypedDict, Unpack, overload

import numpy as np

from fuzzyctl._checks import finite, finite_array, whole
from fuzzyctl._display import Displayed, counted
from fuzzyctl._jit import Array, one_thread
from fuzzyctl._notices import announced
from fuzzyctl.design._changes import PRUNING_LOSS, changes, needless_rules, without
from fuzzyctl.design._descent import Descent, tidied
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import FuzzySystem, Variable
from fuzzyctl.fuzzy.freedoms import Freedoms, opens_gap, parts_of
from fuzzyctl.fuzzy.variables import Named, by_name
from fuzzyctl.loop.parallel import Progress

_DATA_BUDGET = 20_000
_COST_BUDGET = 4000
_LEAST_ROWS = 5
_MOST_DERIVATIVES = 50_000_000  # rows times outputs times free numbers, which take 400 MB
_ROUNDS = 8
_PROGRESS = 0.99  # A round must lower the error to this share for another to follow.
_EXACT = 1e-5  # of the range of an output
_ROUNDING = 1e-12
_ASYMMETRY_GAIN = 0.7  # Symmetry is given up only if that lowers the held-out error to this share.
_EVOLVING_SHARE = 0.9  # of the budget, before the conclusions are chosen a last time
_SMOOTH = ("centroid", "bisector", "wtaver", "wtsum")

Cost = Callable[[FuzzySystem], float]
Counter = Callable[[], None]  #: is called for each candidate


@dataclass(frozen=True, repr=False)
class TunedSystem(Displayed):
    """A tuned system, and what tuning did. Printed, it lists the changes.

    Attributes
    ----------
    before, after : the cost; or against data the RMSE on the held-out rows, or on all if none are held out. Each of
        several outputs counts as a share of its range.
    changes : a line for each set and rule that changed, or was dropped
    measure : which of these they are, in words
    held_out : the indices of those rows
    evaluations : how many candidates were tried
    """

    system: FuzzySystem
    before: float
    after: float
    changes: tuple[str, ...]
    measure: str
    held_out: tuple[int, ...]
    evaluations: int

    @property
    def summary(self) -> str:
        """The figures in one line."""
        return f"{self.measure} {self.before:.4g} -> {self.after:.4g}, with {counted(len(self.changes), 'change')}"

    def _headline(self) -> str:
        return self.summary

    def _table(self) -> dict[str, str]:
        return dict(line.rsplit(": ", 1) for line in self.changes)

    def __str__(self) -> str:
        return "\n".join([self.summary, *self.changes])


def _columns(what: str, values: Named, variables: Sequence[Variable]) -> Array:
    names = [variable.name for variable in variables]
    is_series = getattr(values, "ndim", 0) == 1 and len(names) == 1  # Its labels are those of rows.
    table = finite_array(what, values if is_series else by_name(what, values, names))
    table = table[:, None] if table.ndim == 1 and len(names) == 1 else table
    if table.ndim != 2 or table.shape[1] != len(names):
        raise FuzzyctlError(
            f"{what} needs rows with a column for each of {', '.join(names)}; it has shape {table.shape}."
        )
    return table


class _Rows(NamedTuple):
    """Some rows of the data. `scale` makes the norm of their residuals the RMSE."""

    x: Array
    y: Array
    scale: Array

    def residuals(self, outputs: Array) -> Array:
        return ((outputs - self.y) * self.scale).ravel()

    def of_candidates(self, freedoms: Freedoms) -> Callable[[Array], Array]:
        return lambda vector: self.residuals(freedoms.outputs(vector, self.x))

    def error(self, system: FuzzySystem) -> float:
        outputs = system.where_fired(self.x)
        outputs = np.where(np.isnan(outputs), [system.fallback(output) for output in system.outputs], outputs)
        return float(np.linalg.norm(self.residuals(outputs)))


class _Data:
    """The rows to `fit`, and those to `judge` by."""

    def __init__(self, system: FuzzySystem, X: Named, y: Named, held_out: float, rng: np.random.Generator) -> None:
        inputs = _columns("X", X, system.inputs)
        targets = _columns("y", y, system.outputs)
        if len(inputs) != len(targets):
            raise FuzzyctlError(f"X has {len(inputs)} rows and y has {len(targets)}; give one row of y for each.")
        if len(inputs) < _LEAST_ROWS:
            raise FuzzyctlError(f"tuning needs at least {_LEAST_ROWS} rows, and X has {len(inputs)}.")
        if not 0 <= finite("held_out", held_out) <= 0.5:
            raise FuzzyctlError(f"held_out is a share of the rows, from 0 to 0.5; not {held_out!r}.")
        spans = np.ptp([output.range for output in system.outputs], axis=1)
        units = spans if len(spans) > 1 else np.ones(1)
        self.exact = _EXACT * float((spans / units)[0])
        held, kept = map(np.sort, np.split(rng.permutation(len(inputs)), [math.ceil(held_out * len(inputs))]))
        self.held_out = tuple(held.tolist())
        self.fit, self.judge = (
            _Rows(inputs[rows], targets[rows], 1 / (units * np.sqrt(targets[rows].size)))
            for rows in (kept, held if held.size else kept)
        )
        self.evaluations = 0

    def _stages(self, descent: Descent, chooses_first: bool, rng: np.random.Generator) -> Iterator[None]:
        """Conclusions and numbers take turns. Weights come last, since they can hide what is wrong with the others."""
        freedoms = descent.freedoms
        numbers = ~freedoms.is_choice
        is_smooth = all(
            part.methods(own.name).defuzzifier in _SMOOTH for part in parts_of(freedoms.start) for own in part.outputs
        )
        if chooses_first:
            descent.choose()
            yield
        for free in [numbers & ~freedoms.is_weight, numbers][not freedoms.is_weight.any() :]:
            for _ in range(_ROUNDS):
                before = descent.cost
                descent.least_squares(free)
                if not is_smooth:
                    descent.evolve(free, rng, (descent.evaluations + descent.budget) / 2)
                yield
                descent.choose()
                yield
                if descent.cost > _PROGRESS * before:
                    break

    def fitted(self, freedoms: Freedoms, budget: int, rng: np.random.Generator, count: Counter) -> FuzzySystem:
        """Of all stages of the search, the one that does best on the held-out rows."""
        if self.fit.y.size * freedoms.size > _MOST_DERIVATIVES:
            raise FuzzyctlError(
                f"{len(self.fit.y):,} rows are too many for {freedoms.size} free numbers. Give at most "
                f"{_MOST_DERIVATIVES // self.fit.y[0].size // freedoms.size:,} of them, or name fewer in free."
            )
        of_candidate = self.fit.of_candidates(freedoms)

        def residuals(vector: Array) -> Array:
            count()
            return of_candidate(vector)

        held = self.judge.of_candidates(freedoms)
        best = np.zeros(freedoms.size)
        lowest = np.linalg.norm(held(best))
        orders = (True, False) if 0 < freedoms.is_choice.sum() < freedoms.size else (True,)
        for chooses_first in orders:
            if lowest <= self.exact:
                break
            descent = Descent(freedoms, residuals, budget // len(orders))
            for _ in self._stages(descent, chooses_first, rng):
                if (error := np.linalg.norm(held(descent.vector))) < lowest:
                    best = descent.vector
                    lowest = error
                if descent.cost <= self.exact:
                    break
            self.evaluations += descent.evaluations
        return freedoms.system(tidied(best, lambda vector: float(np.linalg.norm(residuals(vector))), self.exact / 10))


def _checked(cost: Cost, start: FuzzySystem) -> Cost:
    """The user's function, whose failures name the system at which they came."""
    if not callable(cost):
        raise FuzzyctlError(f"cost must be a function from a system to a number, not {cost!r}.")

    def where(system: FuzzySystem) -> str:
        if system.n_rules < start.n_rules:
            return "for a candidate with fewer rules"
        lines = changes(start, system)
        return f"for a candidate with {counted(len(lines), 'change')}, first {lines[0]}" if lines else "at the start"

    def checked(system: FuzzySystem) -> float:
        try:
            value = cost(system)
        except Exception as error:
            raise FuzzyctlError(f"the cost raised {type(error).__name__}: {error}, {where(system)}.") from error
        try:
            return finite("the cost", value)
        except FuzzyctlError:
            raise FuzzyctlError(
                f"the cost is {value!r} {where(system)}. It must be one finite number; give a bad system a large one."
            ) from None

    return checked


def _counter(progress: Progress | None, budget: int) -> Counter:
    tried = itertools.count(1)
    return (lambda: progress(min(next(tried) / budget, 1.0))) if progress else lambda: None


def _minimised(
    freedoms: Freedoms, cost: Cost, budget: int, rng: np.random.Generator, count: Counter
) -> tuple[FuzzySystem, int]:
    def of_vector(vector: Array) -> float:
        count()
        return cost(freedoms.candidate(vector))

    descent = Descent(freedoms, of_vector, budget if freedoms.is_choice.all() else budget // 3)
    descent.choose()
    descent.budget = budget
    for _ in range(_ROUNDS):
        before = descent.cost
        descent.evolve(~freedoms.is_choice, rng, _EVOLVING_SHARE * budget)
        descent.choose()
        if descent.cost > before - (1 - _PROGRESS) * abs(before):
            break
    return freedoms.system(tidied(descent.vector, of_vector)), descent.evaluations


class _Options(TypedDict, total=False):
    cost: Cost | None
    free: str | Iterable[str]
    symmetric: bool | None
    prune: bool
    held_out: float
    seed: int
    budget: int | None
    progress: Progress | None


@overload
def tune_system(
    system: FuzzySystem,
    X: Named | None = None,
    y: Named | None = None,
    *,
    full_output: Literal[False] = False,
    **options: Unpack[_Options],
) -> FuzzySystem: ...
@overload
def tune_system(
    system: FuzzySystem,
    X: Named | None = None,
    y: Named | None = None,
    *,
    full_output: Literal[True],
    **options: Unpack[_Options],
) -> TunedSystem: ...


@announced("tuning a system")
@one_thread()
def tune_system(
    system: FuzzySystem,
    X: Named | None = None,
    y: Named | None = None,
    *,
    cost: Cost | None = None,
    free: str | Iterable[str] = ("sets", "rules"),
    symmetric: bool | None = None,
    prune: bool = False,
    held_out: float = 0.2,
    seed: int = 0,
    budget: int | None = None,
    progress: Progress | None = None,
    full_output: bool = False,
) -> FuzzySystem | TunedSystem:
    """Tune a Mamdani, Takagi-Sugeno, type-2 or chained system against data or a cost, as MATLAB's `tunefis` does.

    Names, shapes and the order of the sets stay, and a partition stays one. The result is never worse than the start.

    Parameters
    ----------
    X, y : rows of inputs and of outputs. The columns of a DataFrame or dict go by the variables' names.
    cost : in their place, a function from a system to the number to minimise
    free : any of "sets", "rules" (their conclusions) and "weights"; or a variable such as "e", a term such as "e.NB",
        "rule 3" or "weight 3"
    symmetric : whether sets and rules that mirror each other go on doing so. By default they do, unless the data are
        fitted far better without.
    prune : drop rules that leave no gap, and together raise the error or cost by under 1%
    held_out : the share of the rows, drawn at random, that are not fitted. They choose among the stages of the search.
    seed : the same seed gives the same system
    budget : about the most candidates in a search; by default 20,000 against data and 4,000 against a cost
    progress : called for each candidate with the share of the budget spent
    full_output : give a `TunedSystem`, which also says what changed, and the error before and after

    Returns
    -------
    A system of the same class; or with `full_output`, a `TunedSystem`.

    Examples
    --------
    >>> from fuzzyctl.fuzzy import Sugeno
    >>> x = Variable.triangles("x", (0, 1), ["low", "high"])
    >>> system = Sugeno([x], [Variable("y", (0, 4))], ["if x is low then y = 0", "if x is high then y = 4"])
    >>> X = np.linspace(0, 1, 20)
    >>> tune_system(system, X, 3 * X, free=["rules"], full_output=True).changes
    ('y.f2: 4 -> 3',)
    """
    if not isinstance(system, FuzzySystem):
        raise FuzzyctlError(f"tune_system takes a fuzzy system, not {system!r}. For a controller in a loop, use tune.")
    if (X is None) != (y is None) or (X is None) == (cost is None):
        raise FuzzyctlError("give either both X and y, or a cost.")
    rng = np.random.default_rng(whole("seed", seed, 0))
    limit = whole("budget", budget) if budget is not None else _COST_BUDGET if cost else _DATA_BUDGET
    free = list(free) if isinstance(free, Iterator) else free
    freedoms = Freedoms(system, free, symmetric is not False)
    count = _counter(progress, limit)
    rows: tuple[int, ...] = ()
    if X is not None and y is not None:
        data = _Data(system, X, y, held_out, rng)
        judges: list[Cost] = [data.judge.error, data.fit.error]
        tuned = data.fitted(freedoms, limit, rng, count)
        if symmetric is None and data.judge.error(tuned) > data.exact:
            untied = Freedoms(system, free, symmetric=False)
            other = data.fitted(untied, limit, rng, count) if untied.size > freedoms.size else tuned
            if data.judge.error(other) < _ASYMMETRY_GAIN * data.judge.error(tuned):
                freedoms = untied
                tuned = other
        rows = data.held_out
        measure = "held-out RMSE" if rows else "RMSE"
        negligible = data.exact
        evaluations = data.evaluations
    else:
        assert cost is not None
        judges = [_checked(cost, system)]
        tuned, evaluations = _minimised(freedoms, judges[0], limit, rng, count)
        measure = "cost"
        negligible = 0.0

    starts = np.array([judge(system) for judge in judges])
    reached = np.array([judge(tuned) for judge in judges])
    if opens_gap(system, tuned) or (reached > starts).any():
        tuned = system
        reached = starts
    dropped = frozenset[int]()
    if prune:
        ceilings = np.minimum(
            reached + PRUNING_LOSS * np.abs(reached) + negligible, starts + _ROUNDING * np.abs(starts)
        )
        pairs = list(zip(judges, ceilings, strict=True))
        dropped = needless_rules(freedoms, tuned, lambda fewer: all(judge(fewer) <= most for judge, most in pairs))
    result = without(tuned, dropped)
    if not full_output:
        return result
    lines = changes(system, tuned, dropped)
    return TunedSystem(result, float(starts[0]), judges[0](result), lines, measure, rows, evaluations)
