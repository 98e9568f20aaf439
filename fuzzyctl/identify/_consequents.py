"""Least squares for Takagi-Sugeno consequents. Each fit returns (rules, outputs, inputs + 1), the offset last."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from scipy.spatial.distance import cdist
from scipy.special import softmax

from fuzzyctl._jit import Array, compiled
from fuzzyctl.errors import FuzzyctlError

MAX_COEFFICIENTS = 8000


def gaussian_shares(x: Array, centres: Array, widths: Array) -> Array:
    """Normalised firing strengths, (rows, rules)."""
    squared = [cdist(x / width, [centre / width], "sqeuclidean") for centre, width in zip(centres, widths, strict=True)]
    return softmax(-0.5 * np.hstack(squared), axis=1)


def with_ones(x: Array) -> Array:
    """The regressors of one rule."""
    return np.column_stack([x, np.ones(len(x))])


def regressors(shares: Array, x: Array) -> Array:
    """Every rule's regressors times its share, (rows, rules * (inputs + 1))."""
    return (shares[:, :, None] * with_ones(x)[:, None]).reshape(len(x), -1)


def solver(matrix: Array) -> Callable[[Array], Array]:
    """Solves with a symmetric matrix that is positive definite, or nearly."""
    try:
        factor = cho_factor(matrix, check_finite=False)
    except LinAlgError:
        return np.linalg.pinv(matrix, hermitian=True).__matmul__
    return lambda right: cho_solve(factor, right, check_finite=False)


def by_rule(solution: Array, n_rules: int) -> Array:
    """Stacked coefficients (rules * (inputs + 1), outputs) as (rules, outputs, inputs + 1)."""
    return solution.reshape(n_rules, -1, solution.shape[1]).transpose(0, 2, 1)


def chunks(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Slices of rows small enough that their regressors take little memory."""
    size = max(1, 2_000_000 // n_columns)
    return (slice(first, first + size) for first in range(0, n_rows, size))


def _check_size(n_coefficients: int) -> None:
    if n_coefficients > MAX_COEFFICIENTS:
        raise FuzzyctlError(
            f"the rules have {n_coefficients} coefficients, over the limit of {MAX_COEFFICIENTS}; use fewer rules."
        )


def fit_global(shares: Array, x: Array, y: Array, ridge: float) -> Array:
    """One ridge regression over all rules: the best fit, though a rule alone may mean little."""
    n_rules = shares.shape[1]
    n_coefficients = shares.shape[1] * (x.shape[1] + 1)
    _check_size(min(n_coefficients, len(x)))
    if n_coefficients > len(x):  # The dual problem is the smaller one.
        gram = (shares @ shares.T) * (with_ones(x) @ with_ones(x).T)
        dual = solver(gram + ridge * np.eye(len(x)))(y)
        return np.stack([(shares * column[:, None]).T @ with_ones(x) for column in dual.T], axis=1)
    gram = ridge * np.eye(n_coefficients)
    moment = np.zeros((n_coefficients, y.shape[1]))
    for rows in chunks(len(x), n_coefficients):
        columns = regressors(shares[rows], x[rows])
        gram += columns.T @ columns
        moment += columns.T @ y[rows]
    return by_rule(solver(gram)(moment), n_rules)


def fit_local(weights: Array, x: Array, y: Array, ridge: float) -> Array:
    """A weighted regression for each rule alone, so that each is a local linear model."""
    z = with_ones(x)
    penalty = ridge * np.eye(x.shape[1] + 1)
    return np.array([solver((z.T * w) @ z + penalty)((z.T * w) @ y).T for w in weights.T])


def fit_robust(weights: Array, x: Array, y: Array, ridge: float) -> tuple[Array, Array]:
    """`fit_local`, reweighted by Tukey's biweight of each rule's residuals. Also returns the final weights."""
    trusted = weights
    for _ in range(10):
        coefficients = fit_local(trusted, x, y, ridge)
        residuals = np.linalg.norm(y[:, None] - np.einsum("roj,nj->nro", coefficients, with_ones(x)), axis=2)
        typical = np.median(residuals[np.arange(len(x)), weights.argmax(axis=1)]) / 0.6745
        trusted = weights * np.maximum(1 - (residuals / (4.685 * typical + 1e-12)) ** 2, 0) ** 2
    return coefficients, trusted


@compiled
def _recurse(columns: Array, y: Array, solution: Array, covariance: Array) -> None:
    for k in range(len(columns)):
        z = columns[k]
        direction = covariance @ z
        scale = 1.0 / (1.0 + z @ direction)
        error = y[k] - z @ solution
        for i in range(z.size):
            for o in range(error.size):
                solution[i, o] += scale * direction[i] * error[o]
            for j in range(z.size):
                covariance[i, j] -= scale * (direction[i] * direction[j])


def fit_recursive(shares: Array, x: Array, y: Array, ridge: float) -> Array:
    """Recursive least squares, one row at a time, from a covariance of I / ridge. It ends where `fit_global` does."""
    n_coefficients = shares.shape[1] * (x.shape[1] + 1)
    _check_size(n_coefficients)
    solution = np.zeros((n_coefficients, y.shape[1]))
    covariance = np.eye(n_coefficients) / ridge
    for rows in chunks(len(x), n_coefficients):
        _recurse(regressors(shares[rows], x[rows]), y[rows], solution, covariance)
    return by_rule(solution, shares.shape[1])
