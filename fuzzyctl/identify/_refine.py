"""Refine Gaussian rules by variable projection, and choose the regularisation by leave-one-out validation.

The centres and log-widths move by Levenberg-Marquardt steps; inside each evaluation the consequents are solved
by ridge regression. One weight holds the consequents near their common mean and the sets near where they began,
so that a strongly regularised model is a linear one. Data are standardised.
"""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.identify._consequents import by_rule, chunks, gaussian_shares, regressors, solver, with_ones
from fuzzyctl.identify._levenberg_marquardt import Damping, Quadratic, levenberg_marquardt

MAX_PARAMETERS = 1500
RIDGES = 10.0 ** np.arange(1, -8, -1)
_LOG_WIDTHS = (np.log(0.02), np.log(50.0))
_DAMPING = Damping(first=1e-3, up=5, down=5, tries=8)
_CONVERGED = 1e-3  # of the cost


def consequent_penalty(n_rules: int, n_inputs: int, ridge: float) -> Array:
    """The quadratic form of the penalty on stacked consequents."""
    spread = np.eye(n_rules) - (1 - 1e-3) / n_rules
    return ridge * np.kron(spread, np.eye(n_inputs + 1))


@dataclass(frozen=True, eq=False)
class GaussianRules:
    """Gaussian rules: `sets` is (2, rules, inputs), centres then log-widths."""

    sets: Array
    coefficients: Array
    ridge: float
    error: float  #: the mean squared leave-one-out error
    score: float  #: that error, raised for the effective number of parameters; the lowest is chosen

    @property
    def premises(self) -> tuple[Array, Array]:
        """Centres and widths."""
        return self.sets[0], np.exp(self.sets[1])


class _Projection:
    """The best consequents for given sets."""

    def __init__(self, x: Array, y: Array, weights: Array, sets: Array, home: Array, ridge: float) -> None:
        self.data = (x, y, weights)
        self.sets = sets
        self.home = home
        self.ridge = ridge
        self.shares = gaussian_shares(x, sets[0], np.exp(sets[1]))
        self.columns = regressors(self.shares * weights[:, None], x)
        penalty = consequent_penalty(sets.shape[1], sets.shape[2], ridge)
        self.solve = solver(self.columns.T @ self.columns + penalty)
        self.solution = self.solve(self.columns.T @ (y * weights[:, None]))
        self.residuals = y * weights[:, None] - self.columns @ self.solution
        self.cost = (self.residuals**2).sum() + (self.solution * (penalty @ self.solution)).sum()
        self.cost += ridge * ((sets - home) ** 2).sum()

    def linearised(self) -> tuple[list[tuple[Array, Array]], Array, Array]:
        """For each output, its Jacobian in the sets and the part that consequents absorb; the Hessian; -gradient."""
        x, _, weights = self.data
        z = (x[:, None] - self.sets[0]) * np.exp(-self.sets[1])
        log_derivatives = np.stack([z * np.exp(-self.sets[1]), z * z], axis=1)
        hessian = self.ridge * np.eye(self.sets.size)
        descent = self.ridge * (self.home - self.sets).ravel()
        parts = []
        for column, residual in zip(self.solution.T, self.residuals.T, strict=True):
            local = with_ones(x) @ column.reshape(self.sets.shape[1], -1).T
            pull = weights[:, None] * self.shares * (local - (self.shares * local).sum(axis=1, keepdims=True))
            jacobian = (log_derivatives * pull[:, None, :, None]).reshape(len(x), -1)
            overlap = self.columns.T @ jacobian
            parts.append((jacobian, self.solve(overlap)))
            hessian += jacobian.T @ jacobian - overlap.T @ parts[-1][1]
            descent += jacobian.T @ residual
        return parts, hessian, descent

    def validated(self, moving: bool) -> GaussianRules:
        """With the leave-one-out error of the model linearised here: each residual over 1 less its leverage."""
        leverage = np.tile((self.columns * self.solve(self.columns.T).T).sum(axis=1), (self.residuals.shape[1], 1))
        if moving:
            parts, hessian, _ = self.linearised()
            solve = solver(hessian)
            for o, (jacobian, absorbed) in enumerate(parts):
                free = jacobian - self.columns @ absorbed
                leverage[o] += (free * solve(free.T).T).sum(axis=1)
        error = float(np.mean((self.residuals / np.clip(1 - leverage.T, 1e-4, 1)) ** 2))
        # The linearisation flatters a flexible model on noisy data, so it is charged as in Schwarz's criterion.
        charge = np.exp(max(np.log(leverage.shape[1]) - 2, 0) * leverage.mean())
        return GaussianRules(self.sets, by_rule(self.solution, self.sets.shape[1]), self.ridge, error, error * charge)


def _descend(fit: _Projection, n_steps: int) -> _Projection:
    def linearised(fit: _Projection, damping: float) -> Quadratic:
        _, hessian, descent = fit.linearised()
        return Quadratic(fit.cost, hessian, -descent, np.full(len(hessian), np.sqrt(np.diag(hessian).mean())))

    def moved(fit: _Projection, step: Array) -> tuple[_Projection, float]:
        sets = fit.sets + step.reshape(fit.sets.shape)
        sets[1] = np.clip(sets[1], *_LOG_WIDTHS)
        trial = _Projection(*fit.data, sets, fit.home, fit.ridge)
        return trial, trial.cost

    for found in islice(levenberg_marquardt(fit, linearised, moved, _DAMPING), n_steps):
        fit = found.model
        if 1 - found.after / found.before < _CONVERGED:
            break
    return fit


def refine(
    x: Array, y: Array, weights: Array, centres: Array, widths: Array, ridges: Array, moving: bool
) -> GaussianRules:
    """Follow the path from strong to weak regularisation, and return the rules that validate best."""
    home = sets = np.array([centres, np.clip(np.log(widths), *_LOG_WIDTHS)])
    moving = moving and len(centres) > 1
    path: list[GaussianRules] = []
    for ridge in ridges:
        fit = _Projection(x, y, weights, sets, home, float(ridge))
        fit = _descend(fit, max(10, 60 // len(ridges))) if moving else fit
        sets = fit.sets
        path.append(fit.validated(moving))
        if len(path) > 2 and min(rules.score for rules in path[-2:]) > path[-3].score:
            break
    return min(path, key=lambda rules: rules.score)


def refit(x: Array, y: Array, weights: Array, rules: GaussianRules) -> Array:
    """The consequents of refined rules from more rows than refinement could use."""
    gram = consequent_penalty(rules.sets.shape[1], rules.sets.shape[2], rules.ridge)
    moment = np.zeros((len(gram), y.shape[1]))
    for rows in chunks(len(x), len(gram)):
        columns = regressors(gaussian_shares(x[rows], *rules.premises) * weights[rows, None], x[rows])
        gram += columns.T @ columns
        moment += columns.T @ (y[rows] * weights[rows, None])
    return by_rule(solver(gram)(moment), rules.sets.shape[1])
