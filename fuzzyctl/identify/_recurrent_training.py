"""Train a recurrent fuzzy system: choose its conclusions, then tune its sets under constraints."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression
from threadpoolctl import threadpool_limits

from fuzzyctl._checks import whole
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Clause
from fuzzyctl.fuzzy.sentences import parse_rule
from fuzzyctl.identify._levenberg_marquardt import Damping, Quadratic, levenberg_marquardt
from fuzzyctl.identify._recurrent import RecurrentSystem, split_terms
from fuzzyctl.identify._recurrent_kernel import THETA, roll

COVERAGE = 0.2
_GAP = 0.02  # between centres, in half-ranges
_NARROWEST = 0.02  # in half-ranges
_WIDEST = 4.0
_DAMPING = Damping(first=0.01, up=4, down=3, tries=12)
_TRIAL_UPDATES = 30  # enough to tell whether an effect has the right sign

Effect = tuple[int, int, int]  # on a variable, of a variable, after a delay

_LESSER = 0.5  # the slope of all but a variable's main effect, which leaves them terms of their own to tune


def conclusions_of(model: RecurrentSystem, target: int) -> list[int]:
    """The terms that a rule may conclude for a variable, from low to high."""
    names = split_terms(model.variables[target])[1]
    own = [k for k, (i, name, _) in enumerate(model.terms) if i == target and name in names]
    return sorted(own, key=lambda k: model.terms[k][2].params[1])


def concluding(model: RecurrentSystem, terms: Sequence[int]) -> RecurrentSystem:
    """A copy in which each of the `links` concludes the term with the given index."""
    rules = []
    for link, term in zip(model.links, terms, strict=True):
        conclusion = Clause(model.variables[link.target].name, model.terms[term][1])
        rules.append(str(replace(parse_rule(link.sentence, [], "")[0], conclusions=(conclusion,))))
    return replace(model, rules=rules)


def effects_of(model: RecurrentSystem) -> list[Effect]:
    """Each way in which one variable acts on another."""
    return sorted({(link.target, variable, delay) for link in model.links for variable, delay, _ in link.premises})


def _position(model: RecurrentSystem, term: int) -> float:
    """Where a premise lies among those of its variable, from -1 to 1."""
    variable, name, _ = model.terms[term]
    names = split_terms(model.variables[variable])[0]
    return 2 * names.index(name) / (len(names) - 1) - 1 if name in names and len(names) > 1 else 0.0


def monotone(model: RecurrentSystem, falling: Collection[Effect]) -> RecurrentSystem:
    """A copy whose conclusions rise with each premise, except along the `falling` effects."""
    main: dict[int, Effect] = {}  # A variable's own past, or else its first effect.
    for effect in sorted(effects_of(model), key=lambda effect: effect[0] != effect[1]):
        main.setdefault(effect[0], effect)
    terms = []
    for link in model.links:
        options = conclusions_of(model, link.target) or [link.term]
        shares = []
        for variable, delay, term in link.premises:
            effect = link.target, variable, delay
            slope = 1.0 if effect == main[link.target] else _LESSER
            shares.append((-slope if effect in falling else slope) * _position(model, term))
        terms.append(options[int(np.abs(np.linspace(-1, 1, len(options)) - np.mean(shares)).argmin())])
    return concluding(model, terms)


class Constraints:
    """Keeps the sets readable. A group is the terms of one variable that are premises, or that are only concluded.

    Centres keep their order, a little apart, except in a lone pair of logistics. Widths stay within bounds. Premise
    centres stay within the range, and every value in it has a degree of at least `COVERAGE` in some premise.
    """

    def __init__(self, model: RecurrentSystem) -> None:
        premises = {term for link in model.links for _, _, term in link.premises}
        self.groups = []
        for i, variable in enumerate(model.variables):
            own = sorted((term.params[1], k) for k, (owner, _, term) in enumerate(model.terms) if owner == i)
            for is_premise in (True, False):
                if group := [k for _, k in own if (k in premises) == is_premise]:
                    sides = np.array(
                        [np.sign(t.params[0]) * (t.shape == "sigmf") for t in (model.terms[k][2] for k in group)]
                    )
                    order = np.argsort(sides, kind="stable") if is_premise else np.arange(len(group))
                    self.groups.append((np.array(group)[order], sides[order], is_premise, *variable.range))

    def project(self, theta: Array) -> Array:
        """Nearby parameters that meet every constraint."""
        centres, log_widths = theta.reshape(-1, 2).T.copy()
        for group, sides, is_premise, low, high in self.groups:
            half = (high - low) / 2
            c = centres[group]
            steps = _GAP * half * np.arange(len(group)) * (sides.tolist() != [-1, 1])
            c = isotonic_regression(c - steps).x if steps.any() else c
            centres[group] = c = (np.clip(c, low, high - steps[-1]) if is_premise else c) + steps
            s = np.exp(np.clip(log_widths[group], np.log(_NARROWEST * half), np.log(_WIDEST * half)))
            if is_premise:
                reach = np.where(sides == 0, np.sqrt(-2 * np.log(COVERAGE)), np.log(1 / COVERAGE - 1))
                s[0] = max(s[0], (c[0] - low) / reach[0] * (sides[0] >= 0))
                s[-1] = max(s[-1], (high - c[-1]) / reach[-1] * (sides[-1] <= 0))
                for j in range(len(group) - 1):
                    s[j : j + 2] *= max(1.0, (c[j + 1] - c[j]) / (reach[j : j + 2] @ s[j : j + 2]))
            log_widths[group] = np.log(s)
        return np.column_stack([centres, log_widths]).ravel()


def errors(
    model: RecurrentSystem, p: Array, tables: Sequence[Array], horizon: int, with_jacobian: bool
) -> tuple[Array, Array]:
    """Errors of the outputs in half-ranges, and their Jacobian if it is asked for, for a model packed as `p`."""
    m = len(model.outputs)
    size = 2 * len(model.terms)
    halves = np.array([np.ptp(variable.range) / 2 for variable in model.outputs])
    residuals = []
    rows = []
    for data in tables:
        out = np.empty_like(data)
        jacobian = np.empty((len(data) * with_jacobian, data.shape[1] * size))
        roll(p, data, model.known, horizon, out, jacobian)
        residuals.append(((out - data)[model.depth :, :m] / halves).ravel())
        rows.append((jacobian.reshape(-1, data.shape[1], size)[model.depth :, :m] / halves[:, None]).reshape(-1, size))
    return np.concatenate(residuals), np.vstack(rows)


def _choose_conclusions(model: RecurrentSystem, tables: Sequence[Array]) -> RecurrentSystem:
    """Give each rule in turn the conclusion with the least one-step error, until none changes."""
    p = model.parameters()
    at = THETA + 3 * len(model.terms) + 1
    places = []
    for k, link in enumerate(model.links):
        at += 2 * (k == 0 or link.target != model.links[k - 1].target)
        places.append((at, conclusions_of(model, link.target)))
        at += 2 + 3 * len(link.premises)

    def loss(at: int, term: float) -> float:
        p[at] = term
        return float(np.mean(errors(model, p, tables, 1, False)[0] ** 2))

    for _ in range(10):
        before = p.copy()
        for at, options in places:
            p[at] = min([before[at], *options], key=lambda term: loss(at, term))
        if (p == before).all():
            break
    return concluding(model, [int(p[at]) for at, _ in places])


class _Descent:
    """Levenberg-Marquardt on the sets, with centres measured in half-ranges."""

    def __init__(self, model: RecurrentSystem, tables: Sequence[Array]) -> None:
        self.model = model
        self.tables = tables
        self.constraints = Constraints(model)
        self.p = model.parameters()
        self.units = np.array([(np.ptp(model.variables[i].range) / 2, 1.0) for i, _, _ in model.terms]).ravel()
        self.theta = self.constraints.project(self.p[THETA:][: self.units.size])

    def errors(self, theta: Array, horizon: int, with_jacobian: bool = False) -> tuple[Array, Array]:
        self.p[THETA:][: theta.size] = theta
        return errors(self.model, self.p, self.tables, horizon, with_jacobian)

    def _linearised(self, horizon: int, theta: Array, damping: float) -> Quadratic:
        residuals, jacobian = self.errors(theta, horizon, True)
        jacobian *= self.units
        hessian = jacobian.T @ jacobian / residuals.size
        gradient = jacobian.T @ residuals / residuals.size

        def within(free: Array) -> Quadratic:
            own = np.where(np.outer(free, free), hessian, np.eye(free.size))
            return Quadratic(np.sum(residuals**2), own, gradient * free, np.ones(free.size))

        if not np.isfinite(gradient).all():
            return within(np.ones(gradient.size, bool))
        # A parameter whose way downhill a constraint blocks is left out, or it would spoil the others' step.
        nudge = -1e-6 * np.sign(gradient) * self.units
        free = (self.constraints.project(theta + nudge) - theta) * nudge > 0.3 * nudge**2
        # So is one that lies on a constraint across which the joint step would carry it.
        for _ in range(3):
            step = within(free).step(damping)
            nudge = 1e-6 * step / max(np.abs(step).max(), 1e-300) * self.units
            free &= (self.constraints.project(theta + nudge) - theta) * nudge >= 0.5 * nudge**2
        return within(free)

    def descend(self, horizon: int, updates: int, callback: Callable[[RecurrentSystem], None] | None = None) -> float:
        """Update until the error stops falling, or that many times. Returns the sum of the squared errors."""

        def cost(theta: Array) -> float:
            return float(np.sum(self.errors(theta, horizon)[0] ** 2))

        def moved(theta: Array, step: Array) -> tuple[Array, float]:
            trial = self.constraints.project(theta + step * self.units)
            return trial, cost(trial)

        iterates = levenberg_marquardt(self.theta, partial(self._linearised, horizon), moved, _DAMPING)
        for found in islice(iterates, updates):
            self.theta = found.model
            if callback:
                callback(self.model.with_theta(self.theta))
        return cost(self.theta)


def _choose_signs(model: RecurrentSystem, tables: Sequence[Array]) -> RecurrentSystem:
    """Monotone rules. Each effect in turn is reversed, if that lowers the one-step error after a few updates.

    Choosing rule by rule misses an effect that is smaller than the spacing of the terms; this does not.
    """

    @cache
    def loss(falling: frozenset[Effect]) -> float:
        return _Descent(monotone(model, falling), tables).descend(1, _TRIAL_UPDATES)

    falling = frozenset[Effect]()
    for effect in 2 * effects_of(model):  # An inner variable's signs can only be judged once the others are right.
        falling = min(falling, falling ^ {effect}, key=loss)
    return monotone(model, falling)


def train(
    model: RecurrentSystem,
    records: Mapping[str, ArrayLike] | Iterable[Mapping[str, ArrayLike]],
    *,
    choose_rules: bool = False,
    iterations: int = 150,
    callback: Callable[[RecurrentSystem], None] | None = None,
) -> RecurrentSystem:
    """A copy of the model, fitted to one or more records in free run.

    The gradient runs through time. The horizon grows from 1 step to 5, 20 and the whole record, since a long one
    has poor local minima. One orbit does not identify a system: give records from several starts.

    Parameters
    ----------
    records : a dict or DataFrame with the values of each output and input, or a list of them
    choose_rules : first choose the rules' conclusions, as rules from templates need
    iterations : the most updates at each horizon
    callback : is given the model after each update

    Returns
    -------
    the trained `RecurrentSystem`

    Examples
    --------
    >>> from fuzzyctl.identify import signal
    >>> x = signal("x", (-1, 1), ["neg", "pos"], ["N", "P"])
    >>> decay = {"x": 0.8 ** np.arange(20)}
    >>> model = train(RecurrentSystem([x], ["if x[t-1] is neg then x is N", "if x[t-1] is pos then x is P"]), decay)
    >>> bool(np.abs(model.run(decay)["x"] - decay["x"]).max() < 0.02)
    True
    """
    each = [records] if hasattr(records, "keys") else records
    tables = [model.table(cast(Mapping[str, ArrayLike], record)) for record in each]
    if not tables or min(map(len, tables)) <= model.depth:
        raise FuzzyctlError(f"each record needs more than {model.depth} sample(s), the model's longest delay.")
    updates = whole("iterations", iterations)
    with threadpool_limits(1):
        starts = [_choose_conclusions(model, tables), _choose_signs(model, tables)] if choose_rules else [model]
        descent = min((_Descent(start, tables) for start in starts), key=lambda d: d.descend(1, updates, callback))
        for horizon in (5, 20, max(map(len, tables))):
            descent.descend(horizon, updates, callback)
    return descent.model.with_theta(descent.theta)
