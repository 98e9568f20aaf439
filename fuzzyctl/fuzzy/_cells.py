"""Tabulate the sets of a Mamdani output once, so that a call seldom has to evaluate one.

The range is cut into cells. Within one, every set is monotonic and smooth enough for one step of quadrature, and
under max aggregation no two sets cross. A cell's record is its ends and its number of entries. An entry follows for
each set that is not 0 there, the highest first. In `complete` cells every set has one, in their own order.

Under min and max, most of a curved aggregate is a few long pieces. So neighbouring cells also form groups, and those
larger groups. Their records follow the cells', and their entries hold bounds in place of degrees.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, Indices, tiered
from fuzzyctl.fuzzy._membership import DEGREE_STEPS, degree
from fuzzyctl.fuzzy._overlaps import Line
from fuzzyctl.fuzzy.rules import Clause
from fuzzyctl.fuzzy.variables import Variable

# An output with more has no cells.
MAX_SETS = 64
MAX_ENTRIES = 50_000

# Lobatto's rule of four points, and Kronrod's extension of it to seven, on a cell from 0 to 1.
NODES = (0.0, *(0.5 + 0.5 * x for x in (-math.sqrt(2 / 3), -math.sqrt(0.2), 0, math.sqrt(0.2), math.sqrt(2 / 3))), 1.0)
WEIGHTS = tuple(weight / 2940 for weight in (77, 432, 625, 672, 625, 432, 77))
ROUGH_WEIGHTS = tuple(weight / 12 for weight in (1, 0, 5, 0, 5, 0, 1))

# LENGTH is that of the records of its cells. GROUP is the way to the largest group that starts with a cell, or from a
# group to the next smaller one; 0 if there is none.
CELL_A, CELL_B, N_ENTRIES, LENGTH, GROUP, ENTRIES = range(6)
# An entry: the number of its set; 1 if that is curved here; its mean and its moment about the middle, on a cell from
# 0 to 1; its degrees at the nodes; and the polynomial through those, in rising powers of the way from the middle.
OF_SET, CURVED, MEAN, TILT, DEGREES = range(5)
LAST_DEGREE = DEGREES + len(NODES) - 1
POWERS = DEGREES + len(NODES)
ENTRY = POWERS + len(NODES)
LEAST, MOST, BOUNDS = range(DEGREES, DEGREES + 3)  # of a group's entry, and its size
_GROUP_SIZES = (4, 16, 64)  # cells
_TO_POWERS = np.linalg.inv(np.vander(np.subtract(NODES, 0.5), increasing=True)).T
_HALVES = (*(0.5 * t for t in NODES), *(0.5 + 0.5 * t for t in NODES))  # the nodes of a cell's two halves
_TO_HALVES = _TO_POWERS @ np.vander(np.subtract(_HALVES, 0.5), len(NODES), increasing=True).T

#: The table may be off by this much in a degree, beside a share of about 1e-8 of it.
NEGLIGIBLE = 2e-15
_SMOOTH = 1e-8  # how far a cell's mean may differ from that of its halves, as a share of the degree
_FITS = 1e-5  # the same for its polynomial, between the nodes
_HALVINGS = 30  # of a cell, which only a cusp needs
_BISECTIONS = 53
_PROBES = 32  # steps across a curved cell in the search for crossings
_AT_END = 1e-9  # A crossing within this share of a cell from its end is that end.


class Cells(NamedTuple):
    """The records, and for each set the stretch of them in which it is not 0, its area and its greatest degree."""

    records: Array
    starts: Array
    ends: Array
    areas: Array
    peaks: Array

    def lines(self) -> list[dict[int, Line]]:
        """For each cell of straight-sided sets, those by number, the highest first."""
        records = self.records.tolist()
        at = 0
        cells = []
        while at < len(records):
            a, b, count = records[at : at + LENGTH]
            entries = [
                records[own : own + ENTRY] for own in range(at + ENTRIES, at + ENTRIES + ENTRY * int(count), ENTRY)
            ]
            cells.append({int(entry[OF_SET]): Line(a, b, entry[DEGREES], entry[LAST_DEGREE]) for entry in entries})
            at += ENTRIES + ENTRY * len(entries)
        return cells


@tiered(lambda p, places, a, b, steps, out: DEGREE_STEPS * out.size)
def _sample(p: Array, places: Indices, a: Array, b: Array, steps: Array, out: Array) -> None:
    """Degrees by (cell, set, step), at the ends as the limits from within the cell."""
    for c in range(a.size):
        for s in range(places.size):
            for k in range(steps.size):
                x = b[c] if steps[k] == 1.0 else a[c] + (b[c] - a[c]) * steps[k]
                out[c, s, k] = degree(p, places[s], x, 0.5 * (a[c] + b[c]))


@tiered(lambda p, first, others, lows, highs, out: 2 * _BISECTIONS * DEGREE_STEPS * out.size)
def _bisect(p: Array, first: int, others: Indices, lows: Array, highs: Array, out: Array) -> None:
    """Where one stored set crosses another within each interval."""
    for i in range(out.size):
        low = lows[i]
        high = highs[i]
        side = 0.5 * (low + high)
        is_above = degree(p, first, low, side) > degree(p, others[i], low, side)
        for _ in range(_BISECTIONS):
            x = 0.5 * (low + high)
            if (degree(p, first, x, side) > degree(p, others[i], x, side)) == is_above:
                low = x
            else:
                high = x
        out[i] = low


class _Sets:
    """The concluded sets, stored one after another."""

    def __init__(self, output: Variable, clauses: Sequence[Clause]) -> None:
        records = [output.sets[clause.term].record(clause.negated, clause.power) for clause in clauses]
        self._stored = np.concatenate(records)
        self._places = np.cumsum([0, *map(len, records[:-1])])
        self.are_curved = np.array([not output.sets[c.term].is_linear or c.power != 1 for c in clauses])

    def sample(self, a: Array, b: Array, steps: Sequence[float]) -> Array:
        degrees = np.empty((a.size, self._places.size, len(steps)))
        _sample(self._stored, self._places, a, b, np.array(steps), degrees)
        return degrees

    def are_too_many(self, knots: Array) -> bool:
        return knots.size * self._places.size > MAX_ENTRIES

    def refined(self, knots: Array, clipped: bool) -> Array:
        """With further knots, which halve each cell until its curves are smooth. `clipped` ones need polynomials."""
        a = knots[:-1]
        b = knots[1:]
        for _ in range(_HALVINGS):
            if not a.size or self.are_too_many(knots):
                break
            degrees = self.sample(a, b, (*NODES, *_HALVES))
            errors = np.abs(degrees @ np.kron([1, -0.5, -0.5], WEIGHTS))
            if clipped:
                whole, halves = np.split(degrees, [len(NODES)], axis=2)
                errors = np.maximum(errors, _SMOOTH / _FITS * np.abs(whole @ _TO_HALVES - halves).max(axis=2))
            rough = (errors > _SMOOTH * degrees.max(axis=2) + NEGLIGIBLE).any(axis=1)
            middles = 0.5 * (a + b)[rough]
            a = np.append(a[rough], middles)
            b = np.append(middles, b[rough])
            knots = np.union1d(knots, middles)
        return knots

    def crossings(self, knots: Array) -> Array:
        """Where one set rises above another."""
        a = knots[:-1]
        b = knots[1:]
        steps = np.linspace(0, 1, _PROBES + 1 if self.are_curved.any() else 2)
        degrees = self.sample(a, b, steps.tolist())
        found = [np.empty(0)]
        for first in range(1, self._places.size):
            leads = degrees[:, first, None] - degrees[:, :first]
            is_clear = np.maximum(np.abs(leads[..., :-1]), np.abs(leads[..., 1:])) > NEGLIGIBLE
            cell, second, step = np.nonzero(np.diff(leads > 0) & is_clear)
            width = (b - a)[cell]
            low = a[cell] + width * steps[step]
            high = a[cell] + width * steps[step + 1]
            at = np.empty(cell.size)
            _bisect(self._stored, self._places[first], self._places[second], low, high, at)
            found.append(at[np.minimum(at - a[cell], b[cell] - at) > _AT_END * width])
        return np.concatenate(found)


def _group(a: Array, b: Array, entries: Array, length: int) -> Array:
    """The record of some neighbouring cells, from their ends and their entries for every set."""
    shares = (b - a) / (b[-1] - a[0])
    ways = np.cumsum(shares) - shares / 2 - 0.5  # from the group's middle to each cell's
    bounds = np.zeros((entries.shape[1], BOUNDS))
    bounds[:, OF_SET] = entries[0, :, OF_SET]
    bounds[:, MEAN] = shares @ entries[..., MEAN]
    bounds[:, TILT] = (shares * ways) @ entries[..., MEAN] + shares**2 @ entries[..., TILT]
    bounds[:, LEAST] = entries[..., DEGREES:POWERS].min(axis=(0, 2))
    bounds[:, MOST] = entries[..., DEGREES:POWERS].max(axis=(0, 2))
    order = np.argsort(-bounds[:, MOST], kind="stable")[: np.count_nonzero(bounds[:, MOST])]
    return np.append([a[0], b[-1], order.size, length, 0], bounds[order])


def _add_groups(records: dict[int, Array], a: Array, b: Array, entries: Array, sizes: Indices) -> list[Array]:
    """The records of the cells, which are given by their numbers, and then those of their groups."""
    groups = []
    end = int(sizes.sum())
    for first, place in enumerate((np.cumsum(sizes) - sizes).tolist()):
        last = records.get(first)
        for count in reversed(_GROUP_SIZES):
            members = slice(first, first + count)
            if last is not None and first % count == 0 and first + count // 2 < a.size:
                last[GROUP] = end - place
                last = _group(a[members], b[members], entries[members], int(sizes[members].sum()))
                groups.append(last)
                place = end
                end += last.size
    return [*records.values(), *groups]


def _records(a: Array, b: Array, degrees: Array, are_curved: Array, grouped: bool, complete: bool) -> Cells:
    entries = np.empty((*degrees.shape[:2], ENTRY))
    entries[..., OF_SET] = np.arange(degrees.shape[1])
    entries[..., DEGREES:POWERS] = degrees
    entries[..., POWERS:] = degrees @ _TO_POWERS
    entries[..., CURVED] = are_curved & (degrees[..., 0] != degrees[..., -1])
    entries[..., MEAN] = degrees @ WEIGHTS
    entries[..., TILT] = degrees @ (np.subtract(NODES, 0.5) * WEIGHTS)
    is_present = degrees.max(axis=2) > 0
    counts = is_present.any(axis=1) * degrees.shape[1] if complete else is_present.sum(axis=1)
    sizes = np.where(counts > 0, ENTRIES + ENTRY * counts, 0)
    ends = np.cumsum(sizes)
    cells = {}
    for c in np.flatnonzero(counts).tolist():
        own = entries[c, is_present[c]]
        own = entries[c] if complete else own[np.argsort(-own[:, MEAN], kind="stable")]
        cells[c] = np.append([a[c], b[c], len(own), sizes[c], 0], own)
    records = _add_groups(cells, a, b, entries, sizes) if grouped and are_curved.any() else cells.values()
    return Cells(
        np.concatenate([np.empty(0), *records]),
        np.where(is_present, (ends - sizes)[:, None], ends[-1]).min(axis=0),
        np.where(is_present, ends[:, None], 0).max(axis=0),
        (b - a) @ entries[..., MEAN],
        degrees[..., [0, -1]].max(axis=(0, 2)),
    )


def tabulate(
    output: Variable, clauses: Sequence[Clause], in_order: bool, clipped: bool = False, complete: bool = False
) -> Cells | None:
    """The cells for some conclusions, or None if they are too many.

    With `in_order`, no sets cross within a cell. Under min implication they are `clipped`.
    """
    if not 0 < len(clauses) <= MAX_SETS:
        return None
    sets = _Sets(output, clauses)
    knots = np.unique(np.concatenate([output.sets[clause.term].knots_within(*output.range) for clause in clauses]))
    if sets.are_curved.any():
        knots = sets.refined(knots, clipped)
    if in_order and not sets.are_too_many(knots):
        knots = np.union1d(knots, sets.crossings(knots))
    a = knots[:-1]
    b = knots[1:]
    has_width = (a < 0.5 * (a + b)) & (0.5 * (a + b) < b)
    if sets.are_too_many(knots) or not has_width.any():
        return None
    a = a[has_width]
    b = b[has_width]
    return _records(a, b, sets.sample(a, b, NODES), sets.are_curved, in_order and clipped, complete)
