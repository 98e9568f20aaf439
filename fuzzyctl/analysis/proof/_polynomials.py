"""The polynomials in a box's parameters that a form keeps, and the table by which they are multiplied.

Each is a product of Chebyshev polynomials T(k, p), one for each parameter p, and so lies in [-1, 1] as a symbol must.
Those of the first degree, which are the parameters themselves, come first.
"""

from collections.abc import Iterator
from functools import cache
from itertools import accumulate, chain, combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, Indices

CONSTANT = -1  # in place of a symbol
_MOST_CUBIC = 6  # parameters. With more, the degree is 2.

Degrees = tuple[int, ...]


def _degree(n_parameters: int) -> int:
    return 3 if n_parameters <= _MOST_CUBIC else 2


def polynomials(n_parameters: int) -> list[Degrees]:
    """For each symbol, its degree in each parameter."""
    sides = range(n_parameters)
    degrees = range(1, _degree(n_parameters) + 1)
    factors = (own for degree in degrees for own in combinations_with_replacement(sides, degree))
    return [tuple(map(own.count, sides)) for own in factors]


def _rows(n_parameters: int) -> Iterator[tuple[int, int, int, float]]:
    """T(a) T(b) = (T(a + b) + T(|a - b|)) / 2."""
    kept = polynomials(n_parameters)
    symbols = {(0,) * n_parameters: CONSTANT} | {own: symbol for symbol, own in enumerate(kept)}
    lower = [own for own in kept if sum(own) < _degree(n_parameters)]
    for (i, first), (j, second) in combinations_with_replacement(enumerate(lower), 2):
        if sum(first) + sum(second) <= _degree(n_parameters):
            parts = [*product(*(sorted({a + b, abs(a - b)}) for a, b in zip(first, second, strict=True)))]
            yield from ((i, j, symbols[part], (0.5 if i == j else 1.0) / len(parts)) for part in parts)


class Products(NamedTuple):
    """How the polynomials multiply, for each number of parameters.

    Attributes
    ----------
    counts, edges : n parameters have `counts[n]` polynomials, and the rows from `edges[n]` to `edges[n + 1]`
    symbols, weights : a row (i, j, k) says that the product of the symbols i and j holds its weight times the symbol k.
        A pair has rows only if its whole product is kept, and in only one order. Its weights sum to 1, or to 1/2 if i
        is j.
    """

    counts: Indices
    edges: Indices
    symbols: Indices
    weights: Array


@cache
def products(max_parameters: int) -> Products:
    tables = [[*_rows(n)] for n in range(max_parameters + 1)]
    counts = np.array([len(polynomials(n)) for n in range(max_parameters + 1)], np.int64)
    edges = np.array([*accumulate(map(len, tables), initial=0)], np.int64)
    symbols = np.array([row[:-1] for row in chain(*tables)], np.int64).reshape(-1, 3)
    return Products(counts, edges, symbols, np.array([row[-1] for row in chain(*tables)], np.float64))
