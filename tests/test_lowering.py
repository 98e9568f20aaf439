"""Our own way of compiling indexing, min, max and int gives what numba's does."""

import itertools
import math
import sys
from typing import NamedTuple

import numba
import numpy as np
import pytest

from fuzzyctl._jit import inner
from fuzzyctl._linking import OwnCompiler
from fuzzyctl._views import by_reference

ODD = [0.0, -0.0, 1.5, -2.5, math.inf, math.nan]


def both(function):
    return numba.njit(function, pipeline_class=OwnCompiler), numba.njit(function)


def move(source, target, i, j, k):
    target[k, j] = source[i, j, k] + source[i][j][0] + target[0, -1] + source[-2, j, -3]


@pytest.mark.parametrize(("order", "kind"), [("C", np.float64), ("C", np.float32), ("C", np.uint8), ("F", np.int64)])
def test_elements_are_read_and_written_also_at_a_constant_from_the_end(order, kind):
    source = np.array(np.random.default_rng(0).uniform(0, 9, (2, 3, 4)), order=order)
    targets = [np.zeros((4, 3), kind, order) for _ in range(2)]
    for function, target in zip(both(move), targets, strict=True):
        for place in itertools.product(range(2), range(3), range(4)):
            function(source, target, *place)
    assert targets[0].all()
    np.testing.assert_array_equal(*targets)


def extremes(a, b, n):
    return min(a, b), max(a, b), min(a, n, b), max(n, 2), min(n, np.int32(3)), max(*(a, b)), int(n * -0.7)


def arithmetic(a, b, n):
    small = np.float32(a)
    return (
        a + n,
        n - 1,
        small * 3,
        small / np.float32(2),
        a < n,
        np.uint64(7) + n,
        a != b,
        np.uint64(7) > n,
        n * n == 16,
    )


def test_arithmetic_keeps_its_types():
    ours, theirs = both(arithmetic)
    for given in itertools.product(ODD, ODD, [-4, 5]):
        assert repr(ours(*given)) == repr(theirs(*given))


def test_min_max_and_int_keep_their_types_and_their_way_with_nan():
    ours, theirs = both(extremes)
    for given in itertools.product(ODD, ODD, [-4, 5]):
        assert repr(ours(*given)) == repr(theirs(*given))


class Inner(NamedTuple):
    values: np.ndarray
    count: int


class Outer(NamedTuple):
    scale: float
    inner: Inner


def test_a_tuple_by_reference_has_its_fields_and_shares_its_arrays():
    @inner
    def scale(outer):
        for i in range(outer.inner.count):
            outer.inner.values[i + 1] = outer.scale * outer.inner.values[i]
        return outer.inner.values[-1]

    def run(outer):
        return scale(by_reference(outer))

    for function in (run, *both(run)):
        values = np.array([3.0, 0.0, 0.0])
        assert function(Outer(2.0, Inner(values, 2))) == 12.0
        assert values.tolist() == [3.0, 6.0, 12.0]


def tail_and_sum(values):
    return values[1:], values.sum()


def sum_of_tail(values):
    return values[1:].sum() + (values * 2)[1:].sum()


def test_arguments_are_borrowed_only_by_a_function_that_returns_no_array():
    values = np.arange(4.0)
    before = sys.getrefcount(values)
    assert both(sum_of_tail)[0](values) == 18 and sys.getrefcount(values) == before
    tail, _ = both(tail_and_sum)[0](values)
    assert sys.getrefcount(values) == before + 1  # The view keeps its memory alive.
    del values
    assert tail.tolist() == [1, 2, 3]
