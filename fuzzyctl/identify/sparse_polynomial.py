"""A function of several variables as a few products of powers and hinges, chosen one by one.

This is orthogonal forward regression and then backward elimination, as in multivariate adaptive regression splines.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.formula import Number, Value, as_value, clip, most, total

_KNOTS = np.linspace(0.06, 0.94, 9)  # as quantiles
_HINGE_WORTH = 0.3  # of its gain. A kink that the function lacks would give wrong slopes.
_LEAST_GAIN = 0.005  # of the squared error, which a term must save to be kept
_ACCURACY = 2e-4  # of the target's RMS
_INDEPENDENT = 1e-11  # The share of a candidate's square that the terms so far must leave.
_MOST_PRODUCTS = 30
_TRIED_PRODUCTS = 60


class Factor(NamedTuple):
    """A variable itself if `side` is 0, and else how far it lies above (1) or below (-1) a knot."""

    variable: int
    side: int = 0
    knot: float = 0.0


Term = tuple[Factor, ...]


class SparsePolynomial(NamedTuple):
    """A weighted sum of terms, of variables that are scaled to lie between -1 and 1.

    Beyond that range only the linear terms go on. The last variable is the `direction` in which the function changes
    most, as a weighted sum of the others.
    """

    terms: tuple[Term, ...]
    coefficients: tuple[float, ...]
    direction: tuple[float, ...]

    def formula(self, variables: Sequence[Number]) -> Value:
        """Its value, as a formula of the variables."""
        free = [*variables, total(weight * own for weight, own in zip(self.direction, variables, strict=True))]
        held = [clip(own, -1.0, 1.0) for own in free]

        def product(term: Term) -> Number:
            if len(term) == 1 and not term[0].side:
                return free[term[0].variable]
            value = as_value(1.0)
            for variable, side, knot in term:
                value *= most(side * (held[variable] - knot), 0.0) if side else held[variable]
            return value

        return total(weight * product(term) for weight, term in zip(self.coefficients, self.terms, strict=True))


def _direction(variables: Array, target: Array, weights: Array) -> Array:
    slopes = np.linalg.lstsq(np.column_stack([variables, np.ones(len(target))]) * weights[:, None], target * weights)[0]
    slopes = slopes[:-1] * (np.abs(slopes[:-1]) > 1e-6 * np.abs(slopes[:-1]).max())
    return slopes / max(np.abs(variables @ slopes).max(), 1e-300)


def _factors(variables: Array, knots: Sequence[Sequence[float] | None]) -> tuple[list[Factor], Array]:
    factors = [Factor(variable) for variable in range(variables.shape[1])]
    for variable, given in enumerate(knots):
        if given is not None:
            places = np.unique([*given, *np.quantile(variables[:, variable], _KNOTS)]).tolist()
            factors += [Factor(variable, side, knot) for knot in places for side in (-1, 1)]
    columns = [np.maximum(side * (variables[:, i] - knot), 0) if side else variables[:, i] for i, side, knot in factors]
    return factors, np.column_stack(columns)


def _grown(
    variables: Array, target: Array, weights: Array, knots: Sequence[Sequence[float] | None], enough: float
) -> tuple[list[Term], Array]:
    """The linear terms and then those that save the most, with their weighted columns, until the error is `enough`."""
    n_linear = variables.shape[1] - 1
    factors, values = _factors(variables, [*knots, ()])
    worth = np.array([_HINGE_WORTH if own.side or own.variable == n_linear else 1.0 for own in factors])

    # A candidate is a parent times a factor. The parents are 1, the variables, and the terms so far.
    parents: list[Term] = [(), *((factor,) for factor in factors[: n_linear + 1])]
    columns = weights * np.vstack([np.ones(len(target)), variables.T])
    squares = columns**2 @ values**2
    terms: list[Term] = [()]
    chosen = [weights]
    basis = weights[None] / np.linalg.norm(weights)
    explained = ((columns * basis[0]) @ values) ** 2
    residual = weights * target - basis[0] * (basis[0] @ (weights * target))
    for turn in range(n_linear + _TRIED_PRODUCTS):
        left = squares - explained
        gains = ((columns * residual) @ values) ** 2 / np.where(left > _INDEPENDENT * squares, left, np.inf)
        parent, factor = (0, turn) if turn < n_linear else divmod(int((gains * worth).argmax()), len(factors))
        if turn >= n_linear and residual @ residual <= enough:
            break
        if not gains[parent, factor]:
            continue
        column = columns[parent] * values[:, factor]
        unit = column
        for _ in range(2):  # Once is not enough for columns that are nearly dependent.
            unit = unit - basis.T @ (basis @ unit)
        unit /= np.linalg.norm(unit)
        residual -= unit * (unit @ residual)
        basis = np.vstack([basis, unit])
        terms.append((*parents[parent], factors[factor]))
        chosen.append(column)
        explained += ((columns * unit) @ values) ** 2
        if parent or factor > n_linear:
            parents.append(terms[-1])
            explained = np.vstack([explained, (((basis * column) @ values) ** 2).sum(axis=0)])
            squares = np.vstack([squares, column**2 @ values**2])
            columns = np.vstack([columns, column])
    return terms, np.transpose(chosen)


def _pruned(columns: Array, target: Array, most_terms: int, enough: float) -> tuple[list[int], Array]:
    """The columns that are left after backward elimination, and their coefficients. The first always stays."""
    sizes = np.linalg.norm(columns, axis=0)
    triangle = np.asarray(np.linalg.qr(np.column_stack([columns / sizes, target]), mode="r"))
    kept = list(range(sizes.size))
    while True:
        inverse = np.linalg.pinv(triangle[:, kept])
        coefficients = inverse @ triangle[:, -1]
        error = np.sum((triangle[:, kept] @ coefficients - triangle[:, -1]) ** 2)
        losses = np.append(np.inf, (coefficients**2 / (inverse**2).sum(axis=1))[1:])
        if len(kept) <= most_terms and losses.min() > _LEAST_GAIN * max(error, enough):
            return kept, coefficients / sizes[kept]
        del kept[losses.argmin()]


def fit_sparse(
    variables: Array, target: Array, weights: Array, knots: Sequence[Sequence[float] | None]
) -> SparsePolynomial:
    """By weighted least squares, from rows of variables between -1 and 1.

    `knots` has for each variable the places where a kink is likely, or None if it is to have none.
    """
    direction = _direction(variables, target, weights)
    spread = np.linalg.norm(weights * (target - np.average(target, weights=weights**2)))
    enough = float((_ACCURACY * spread) ** 2 + (1e-12 * np.linalg.norm(weights * target)) ** 2)
    terms, columns = _grown(np.column_stack([variables, variables @ direction]), target, weights, knots, enough)
    kept, coefficients = _pruned(columns, weights * target, variables.shape[1] + _MOST_PRODUCTS, enough)
    return SparsePolynomial(tuple(terms[i] for i in kept), tuple(coefficients.tolist()), tuple(direction.tolist()))
