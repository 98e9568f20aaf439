"""A function of several variables as a few products of powers and hinges, chosen one by one.

This is orthogonal forward regression, on the terms of Friedman's multivariate adaptive regression splines.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.formula import Number, Value, as_value, clip, most, total

_KNOTS = np.linspace(0.06, 0.94, 9)  # as quantiles
_HINGE_WORTH = 0.3  # of its gain. A kink that the function lacks would give wrong slopes.
_LEAST_GAIN = 0.01  # of the squared error that is left
_ACCURACY = 2e-4  # of the target's RMS
_INDEPENDENT = 1e-11  # The share of a candidate's square that the terms so far must leave.
_MOST_PRODUCTS = 32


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


def fit_sparse(
    variables: Array, target: Array, weights: Array, knots: Sequence[Sequence[float] | None]
) -> SparsePolynomial:
    """By weighted least squares, from rows of variables between -1 and 1.

    `knots` has for each variable the places where a kink is likely, or None if it is to have none.
    """
    direction = _direction(variables, target, weights)
    variables = np.column_stack([variables, variables @ direction])
    factors, values = _factors(variables, [*knots, ()])
    worth = np.array([_HINGE_WORTH if factor.side else 1.0 for factor in factors])
    worth[variables.shape[1] - 1] = _HINGE_WORTH
    most_terms = variables.shape[1] + _MOST_PRODUCTS

    # A candidate is a parent times a factor. The parents are 1, the variables, and the terms so far.
    parents: list[Term] = [(), *((factor,) for factor in factors[: variables.shape[1]])]
    columns = weights * np.vstack([np.ones(len(target)), variables.T])
    squares = columns**2 @ values**2
    terms: list[Term] = [()]
    chosen = [weights]
    basis = weights[None] / np.linalg.norm(weights)
    explained = ((columns * basis[0]) @ values) ** 2
    residual = weights * target - basis[0] * (basis[0] @ (weights * target))
    enough = (_ACCURACY * np.linalg.norm(residual)) ** 2 + (1e-12 * np.linalg.norm(weights * target)) ** 2
    while len(terms) < most_terms and (error := residual @ residual) > enough:
        left = squares - explained
        gains = ((columns * residual) @ values) ** 2 / np.where(left > _INDEPENDENT * squares, left, np.inf)
        parent, factor = np.unravel_index((gains * worth).argmax(), gains.shape)
        if gains[parent, factor] <= _LEAST_GAIN * error:
            break
        column = columns[parent] * values[:, factor]
        unit = column
        for _ in range(2):  # Once is not enough for columns that are nearly dependent.
            unit = unit - basis.T @ (basis @ unit)
        unit /= np.linalg.norm(unit)
        residual -= unit * (unit @ residual)
        basis = np.vstack([basis, unit])
        terms.append((*parents[parent], factors[factor]))
        chosen.append(column)
        parents.append(terms[-1])
        explained += ((columns * unit) @ values) ** 2
        explained = np.vstack([explained, (((basis * column) @ values) ** 2).sum(axis=0)])
        squares = np.vstack([squares, column**2 @ values**2])
        columns = np.vstack([columns, column])
    sizes = np.linalg.norm(chosen, axis=1)
    coefficients = np.linalg.lstsq(np.transpose(chosen) / sizes, weights * target)[0] / sizes
    return SparsePolynomial(tuple(terms), tuple(coefficients.tolist()), tuple(direction.tolist()))
