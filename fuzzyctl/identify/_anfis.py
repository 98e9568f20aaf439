"""Jang's adaptive-network-based fuzzy inference system."""

import itertools
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from fuzzyctl._checks import choice, positive, whole
from fuzzyctl._jit import Array
from fuzzyctl._notices import announced
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Clause, Rule, Sugeno, Variable, gaussmf, gbellmf, linear
from fuzzyctl.identify._consequents import fit_global, with_ones
from fuzzyctl.identify._table import FuzzyRegressor, ScaledData

MAX_RULES = 4096


def log_degrees(x: Array, sets: Array, bell: bool) -> tuple[Array, Array]:
    """Log-membership (rows, inputs, sets), and its derivatives in `sets`: the widths, exponents and centres."""
    a, b, c = sets
    z = (x[:, :, None] - c) / a
    if not bell:
        return -0.5 * z * z, np.stack([z * z / a, np.zeros_like(z), z / a])
    z = np.where(z == 0, 1e-100, z)
    power = 2 * b * np.log(np.abs(z))
    log_mu = -np.logaddexp(0, power)
    outside = np.exp(power + log_mu)
    return log_mu, np.stack([2 * b * outside / a, -outside * power / b, 2 * b * outside / (a * z)])


def forward(x: Array, y: Array, sets: Array, grid: Array, bell: bool, ridge: float) -> tuple[Array, float, Array]:
    """Least-squares consequents, the squared error, and its gradient in the sets with the consequents held."""
    log_mu, derivatives = log_degrees(x, sets, bell)
    uses = (grid[:, :, None] == np.arange(sets.shape[2])).reshape(len(grid), -1).astype(np.float64)
    shares = softmax(log_mu.reshape(len(x), -1) @ uses.T, axis=1)
    coefficients = fit_global(shares, x, y, ridge)
    pull = np.zeros_like(shares)
    error = 0.0
    for o, target in enumerate(y.T):
        local = with_ones(x) @ coefficients[:, o].T
        output = (shares * local).sum(axis=1)
        pull += 2 * (output - target)[:, None] * shares * (local - output[:, None])
        error += float(((output - target) ** 2).sum())
    return coefficients, error, ((pull @ uses).reshape(log_mu.shape) * derivatives).sum(axis=1)


@dataclass(repr=False, eq=False)
class ANFIS(FuzzyRegressor):
    """A grid of first-order rules, trained by hybrid learning (Jang 1993).

    Each epoch solves the consequents by least squares, and moves the sets a fixed distance down the gradient.
    That distance grows by 10% after four falls of the error in a row, and shrinks by 10% when the error zigzags.
    The epoch with the lowest training error is kept. There are n_sets^inputs rules, and at most 4,096.

    Parameters
    ----------
    n_sets : sets on each input, evenly spread at the start
    shape : "gbellmf" or "gaussmf"
    epochs : the most epochs; training ends sooner if the fit is exact
    step : the first distance, with each input scaled onto [0, 1]
    ridge : regularises the least squares

    Attributes
    ----------
    system_ : the `Sugeno` system
    loss_curve_ : the training MSE at each epoch, with each output scaled onto [0, 1]

    Examples
    --------
    >>> x = np.linspace(-1, 1, 50)[:, None]
    >>> model = ANFIS(n_sets=5, epochs=5).fit(x, x[:, 0] ** 2)
    >>> model.system_.n_rules, round(model.score(x, x[:, 0] ** 2), 2)
    (5, 1.0)
    """

    n_sets: int = 2
    _: KW_ONLY
    shape: str = "gbellmf"
    epochs: int = 100
    step: float = 0.01
    ridge: float = 1e-6

    @announced("fitting rules")
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        bell = choice("shape", self.shape, ("gbellmf", "gaussmf")) == "gbellmf"
        data = self._scaled(X, y, "unit")
        k = whole("n_sets", self.n_sets, 2)
        n = data.x.shape[1]
        if k**n > MAX_RULES or k**n * len(data.x) > 100_000_000:
            raise FuzzyctlError(
                f"{k} sets on each of {n} inputs make {k**n} rules, too many for ANFIS (at most {MAX_RULES}, and "
                "100 million rules x rows). Use fewer inputs or sets, or TSKRegressor."
            )
        grid = np.array(list(itertools.product(range(k), repeat=n)), dtype=np.int64)
        sets = np.empty((3, n, k))
        sets[0] = 0.5 / (k - 1) / (1 if bell else np.sqrt(2 * np.log(2)))
        sets[1] = 2
        sets[2] = np.linspace(0, 1, k)
        step = positive("step", self.step)
        ridge = positive("ridge", self.ridge)
        errors = list[float]()
        with threadpool_limits(1):
            for _ in range(whole("epochs", self.epochs)):
                coefficients, error, gradient = forward(data.x, data.y, sets, grid, bell, ridge)
                if error < min(errors, default=np.inf):
                    best = sets, coefficients
                errors.append(error)
                if error < 1e-9 * data.y.size or not gradient.any():
                    break
                trend = np.sign(np.diff(errors[-5:])).tolist()
                step *= 1.1 if trend == [-1] * 4 else 0.9 if trend == [1, -1, 1, -1] else 1.0
                sets = sets - step * gradient / np.linalg.norm(gradient)
                sets[:2] = np.maximum(sets[:2], 1e-3)
        self.loss_curve_ = np.array(errors) / data.y.size
        self.system_ = self._system(data, grid, *best)
        return self

    def _system(self, data: ScaledData, grid: Array, sets: Array, coefficients: Array) -> Sugeno:
        k = self.n_sets
        labels = {2: ["low", "high"], 3: ["low", "medium", "high"]}.get(k, [f"level{i + 1}" for i in range(k)])
        inputs = list(data.inputs)
        used = np.flatnonzero(data.varying).tolist()
        for i, (column, own) in enumerate(zip(used, sets.transpose(1, 2, 0), strict=True)):
            placed = own * [data.scale[i], 1, data.scale[i]] + [0, 0, data.origin[i]]
            terms = [gbellmf(a, b, c) if self.shape == "gbellmf" else gaussmf(a, c) for a, b, c in placed]
            inputs[column] = Variable(inputs[column].name, inputs[column].range, dict(zip(labels, terms, strict=True)))
        rows = data.coefficients(coefficients)
        outputs = [
            Variable(v.name, v.range, {f"f{r}": linear(row[:-1], row[-1]) for r, row in enumerate(rows[:, o], 1)})
            for o, v in enumerate(data.outputs)
        ]
        rules = [
            Rule(
                tuple(Clause(inputs[column].name, labels[j]) for column, j in zip(used, cell, strict=True)),
                tuple(Clause(output.name, f"f{r}") for output in outputs),
            )
            for r, cell in enumerate(grid.tolist(), 1)
        ]
        return Sugeno(inputs, outputs, rules, outside="extend")
