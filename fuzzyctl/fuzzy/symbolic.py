"""Fuzzy partitions and systems as formulas, whose parameters may be symbols."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from fuzzyctl.formula import Number, Value, apply, as_value, clip, named, pick, select


def ramp(x: Number, low: Number, high: Number) -> Value:
    """0 up to `low`, 1 from `high` on, and straight between them. A loop takes the reciprocal only once."""
    return clip((x - low) * (1 / (high - low)), 0.0, 1.0)


def partition_degrees(knots: Sequence[Number], x: Number) -> list[Value]:
    """The degrees of `x` in a strong (Ruspini) partition: triangles that peak at the rising `knots` and sum to 1.

    The first and the last set stay at 1 beyond their knots.
    """
    risen = [as_value(1.0), *(ramp(x, low, high) for low, high in pairwise(knots)), as_value(0.0)]
    return [rising - falling for rising, falling in pairwise(risen)]


def blend(knots: Sequence[Number], x: Number, leaves: Sequence[Number]) -> Value:
    """The mean of one leaf for each knot, weighted by `partition_degrees`: gain scheduling by linear interpolation.

    A leaf that is repeated at two knots makes a set with a flat top, and costs nothing. Blends on the same knots
    and signal share their ramps once compiled. For sets that are mirrored about 0, give `abs(x)`.
    """
    blended = as_value(leaves[0])
    for (low, high), (before, after) in zip(pairwise(knots), pairwise(leaves), strict=True):
        blended += ramp(x, low, high) * (after - before)
    return blended


class Segment(NamedTuple):
    """Where a signal lies in a strong partition, in which at most two neighbouring sets are not 0.

    Attributes
    ----------
    place : the number of the lower set, times the stride
    degree : that of the upper set
    """

    place: Value
    degree: Value


def locate(knots: Sequence[float], x: Value, stride: int = 1) -> Segment:
    """The partition of `partition_degrees` by binary search, for code that looks its leaves up in a table."""
    segments = range(len(knots) - 1)

    def is_before(knot: int) -> Value:
        return x < knots[knot]

    segment = apply("index", select(is_before, segments))
    beyond = x - pick("knots", segment, list(knots[:-1]))
    per_width = pick("per_width", segment, [1 / (high - low) for low, high in pairwise(knots)])
    place = select(is_before, [stride * own for own in segments])
    return Segment(place, named("ramp", clip(per_width * beyond, 0.0, 1.0)))
