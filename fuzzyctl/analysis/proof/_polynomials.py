"""The polynomials in a box's parameters that a form keeps, and the table by which they are multiplied.

Each is a product of Chebyshev polynomials T(k, p), one for each parameter p, and so lies in [-1, 1] as a symbol must.
Those of the first degree, which are the parameters themselves, come first.
"""

from collections.abc import Iterator
from functools import cache
from itertools import accumulate, chain, combinations_with_replacement, pairwise, product

import numpy as np

from fuzzyctl._jit import Array

CONSTANT = -1  # in place of a symbol
COUNT, START, END = range(3)  # the first columns of `products`, in its first rows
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


@cache
def products(max_parameters: int) -> Array:
    """How the polynomials multiply. It is one array, since each further one in `Forms` slows compiling.

    Row n says how many polynomials n parameters have, and where the rows of their products start and end. Each of
    those, (i, j, k, weight), says that the product of the symbols i and j holds its weight times the symbol k. A pair
    has rows only if its whole product is kept, and in only one order. Its weights sum to 1, or to 1/2 if i is j.
    """
    tables = [[*_rows(n)] for n in range(max_parameters + 1)]
    edges = pairwise(accumulate(map(len, tables), initial=len(tables)))
    heads = [(len(polynomials(n)), start, end, 0.0) for n, (start, end) in enumerate(edges)]
    return np.array([*heads, *chain(*tables)])
