"""The shape of a rule base: strong fuzzy partitions of single signals, and a small tree of those."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, repeat
from typing import NamedTuple, TypeVar

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import rounded
from fuzzyctl.formula import Number, Value
from fuzzyctl.fuzzy import FuzzySet, trapmf, trimf
from fuzzyctl.fuzzy.symbolic import blend
from fuzzyctl.loop.mimo import LARGEST_ERROR, signal_kind

T = TypeVar("T")

MAX_LEVELS = 4
KNOT_RATIO = 1.5  # Closer knots would make a switch, not a blend.
KNOT_SPACING = 1.1 * KNOT_RATIO  # the least ratio of knots at the start of a search
FAR = 1e30  # the outer corners of the outermost sets, which so hold beyond the range too
UPPER, LOWER = range(2)  # the sides of a partition

_SIZES = {1: ["large"], 2: ["medium", "large"], 3: ["medium", "large", "very large"]}
_SIZES[4] = ["fairly small", *_SIZES[3]]
_HEIGHTS = {1: ["{}"], 2: ["{}", "very {}"], 3: ["fairly {}", "{}", "very {}"]}
_HEIGHTS[4] = ["slightly {}", *_HEIGHTS[3]]


class NamedSet(NamedTuple):
    """A set of a partition: its membership function, the branch that holds in it, and the sign of that offset."""

    name: str
    shape: FuzzySet
    branch: int
    sign: float


@dataclass(frozen=True)
class Partition:
    """A middle set with a flat top, where the loop rests, and `levels` further sets on each side. They sum to 1.

    Its knots are an array (sides, levels + 1): how far from the centre the flat top ends, and each further set peaks.
    Its branches are numbered from the middle one outwards, on the upper side first.

    Parameters
    ----------
    signal : the name of an input of the rules. An error or a rate rests at 0, and an output or reference at `centre`.
    mirrored : whether the two sides share their knots and their branches, with opposite offsets
    is_measured : whether the signal is a measured disturbance
    is_region : whether it bounds regions of a transient. Every law away from rest then has an offset of its own, and
        only the blend at rest has a margin.
    """

    signal: str = "e"
    levels: int = 0
    mirrored: bool = True
    centre: float = 0.0
    is_measured: bool = False
    is_region: bool = False

    @property
    def kind(self) -> str:
        """That of the signal: "e", "de", "dr", "y", "r", or "w" if it is measured."""
        return "w" if self.is_measured else signal_kind(self.signal)

    @property
    def is_operating_point(self) -> bool:
        """Whether the partition is for gain scheduling on the output, the reference or a measured disturbance."""
        return self.kind in ("y", "r", "w") and not self.is_region

    @property
    def is_signed(self) -> bool:
        """The size of the largest error has no lower side."""
        return self.signal != LARGEST_ERROR

    @property
    def has_offsets(self) -> bool:
        """On an error they shape a braking curve, and on dr they make up for friction."""
        return (self.is_region or self.kind in ("e", "dr")) and self.is_signed and self.levels > 0

    @property
    def n_sets(self) -> int:
        return 1 + (2 if self.is_signed else 1) * self.levels

    @property
    def n_sides(self) -> int:
        """How many sides have knots and branches of their own."""
        return 0 if not self.levels else 1 if self.mirrored else 2

    @property
    def n_branches(self) -> int:
        return 1 + self.n_sides * self.levels

    @property
    def branch_levels(self) -> list[int]:
        """For each branch, how many sets it lies from the middle one; negative on a lower side of its own."""
        return [0, *(way * level for way in (1, -1)[: self.n_sides] for level in range(1, self.levels + 1))]

    def _branches_on(self, side: int) -> list[int]:
        """From the middle outwards."""
        first = 1 if self.mirrored else 1 + side * self.levels
        return [0, *range(first, first + self.levels)]

    def _names_on(self, side: int) -> list[str]:
        """Of the sets from the middle outwards."""
        if self.kind in ("y", "r", "w"):
            return ["middle", *(name.format(("high", "low")[side]) for name in _HEIGHTS[self.levels])]
        sign = (" positive", " negative")[side] if self.is_signed else ""
        return ["small", *(name + sign for name in _SIZES[self.levels])]

    def peaks(self, knots: Array) -> Array:
        """The value of the signal at which each branch holds alone."""
        return self.centre + np.concatenate([[0.0], *knots[:1, 1:], *-knots[1:, 1:]])

    def degrees(self, knots: Array, values: Array) -> Array:
        """Each branch's degree at some values of the signal: (values, branches)."""
        if not self.levels:
            return np.ones((len(values), 1))
        places = np.append(-knots[-1, ::-1], knots[UPPER])
        branches = np.array([*reversed(self._branches_on(LOWER)), *self._branches_on(UPPER)])
        return np.column_stack([np.interp(values - self.centre, places, branches == i) for i in range(self.n_branches)])

    def sets(self, knots: Array) -> list[NamedSet]:
        """From the lowest. Their corners have three digits."""
        upper = [*rounded(self.centre + knots[UPPER]).tolist(), FAR]
        lower = [*rounded(self.centre - knots[-1]).tolist(), -FAR]

        def outer_sets(side: int, points: list[float], sign: float) -> list[NamedSet]:
            shapes = [trimf(*sorted(points[level - 1 : level + 2])) for level in range(1, self.levels)]
            shapes.append(trapmf(*sorted([*points[-3:], points[-1]])))
            named = zip(self._names_on(side)[1:], shapes, self._branches_on(side)[1:], strict=True)
            return [NamedSet(*entry, sign) for entry in named]

        middle = NamedSet(self._names_on(UPPER)[0], trapmf(lower[1], lower[0], upper[0], upper[1]), 0, 0.0)
        below = outer_sets(LOWER, lower, 1.0 if self.is_region else -1.0) if self.is_signed else []
        return [*reversed(below), middle, *outer_sets(UPPER, upper, 1.0)]

    def blended(self, knots: Sequence[Sequence[Number]], signal: Value, branches: Sequence[Number]) -> Value:
        """As a formula, the mean of one number for each branch, weighted by the degrees at the signal."""
        distance = signal - self.centre
        if self.mirrored:
            return blend(knots[UPPER], abs(distance), branches)
        places = [*(-knot for knot in reversed(knots[LOWER])), *knots[UPPER]]
        order = [*reversed(self._branches_on(LOWER)), *self._branches_on(UPPER)]
        return blend(places, distance, [branches[i] for i in order])


class Turn(NamedTuple):
    """On the way to a leaf: a partition, and one of its `branch_levels`."""

    partition: Partition
    level: int


Path = tuple[Turn, ...]


class TreeRule(NamedTuple):
    """One rule of a tree: the set that it asks of each signal, its leaf, and the sign of that leaf's offset."""

    sets: Mapping[str, NamedSet]
    leaf: int
    sign: float


@dataclass(frozen=True)
class RuleTree:
    """A partition, whose branches are leaves or may split again on other signals. With no levels it is one leaf.

    A signal has the same partition and knots wherever it occurs, so that "e is small" means one thing in all rules.
    Leaves are numbered depth first. A leaf's offset takes its sign from the side of the partition just above it,
    unless that bounds regions.

    Parameters
    ----------
    subtrees : one for each branch of the partition; by default they are leaves
    """

    partition: Partition = Partition()
    subtrees: tuple["RuleTree", ...] = ()

    @property
    def is_leaf(self) -> bool:
        return not self.partition.levels

    @property
    def branches(self) -> tuple["RuleTree", ...]:
        return self.subtrees or (RuleTree(),) * self.partition.n_branches

    def fold(self, leaves: Iterable[T], join: Callable[["RuleTree", list[T]], T]) -> T:
        """One result from one for each leaf. `join` makes a subtree's from those of its branches."""
        remaining: Iterator[T] = iter(leaves)
        if self.is_leaf:
            return next(remaining)
        return join(self, [branch.fold(remaining, join) for branch in self.branches])

    @cached_property
    def partitions(self) -> list[Partition]:
        """Each once, with the root's last."""
        if self.is_leaf:
            return []
        return list(dict.fromkeys([*(own for branch in self.branches for own in branch.partitions), self.partition]))

    @cached_property
    def has_offset(self) -> list[bool]:
        """For each leaf."""

        def join(tree: RuleTree, parts: list[list[bool]]) -> list[bool]:
            partition = tree.partition
            branches = enumerate(tree.branches)
            is_outer = [partition.has_offsets and i > 0 and (own.is_leaf or partition.is_region) for i, own in branches]
            return [outer or has_one for outer, part in zip(is_outer, parts, strict=True) for has_one in part]

        return self.fold(repeat([False]), join)

    @cached_property
    def paths(self) -> list[Path]:
        """For each leaf, the way to it from the root."""

        def join(tree: RuleTree, parts: list[list[Path]]) -> list[Path]:
            levels = tree.partition.branch_levels
            return [
                (Turn(tree.partition, level), *path) for level, own in zip(levels, parts, strict=True) for path in own
            ]

        return self.fold(repeat([()]), join)

    def mirror_images(self, symmetric: bool) -> list[int]:
        """For each leaf of a tree of regions, the one on the other side of the rest; without symmetry, itself."""
        turned = [
            tuple(Turn(own, level if own.is_measured or not symmetric else -level) for own, level in path)
            for path in self.paths
        ]
        return [self.paths.index(path) for path in turned]

    def degrees(self, knots: Mapping[str, Array], signal: Callable[[str], Array]) -> Array:
        """Each leaf's degree at some samples of each signal: (samples, leaves). A lone leaf has a single row."""
        of_sets = {own.signal: own.degrees(knots[own.signal], signal(own.signal)) for own in self.partitions}

        def join(tree: RuleTree, parts: list[Array]) -> Array:
            return np.hstack([of_sets[tree.partition.signal][:, [i]] * part for i, part in enumerate(parts)])

        return self.fold(repeat(np.ones((1, 1))), join)

    @property
    def n_leaves(self) -> int:
        return len(self.has_offset)

    @property
    def n_rules(self) -> int:
        def join(tree: RuleTree, counts: list[int]) -> int:
            uses = 2 if tree.partition.mirrored and tree.partition.is_signed else 1
            return counts[0] + uses * sum(counts[1:])

        return self.fold(repeat(1), join)

    def rules(self, knots: Mapping[str, Array]) -> list[TreeRule]:
        """From the lowest set of each signal. `knots` has those of each partition, by its signal."""

        def join(tree: RuleTree, parts: list[list[TreeRule]]) -> list[TreeRule]:
            signal = tree.partition.signal
            return [
                TreeRule(
                    {signal: own, **rule.sets},
                    rule.leaf,
                    1.0 if tree.partition.is_region else rule.sign if rule.sets else own.sign,
                )
                for own in tree.partition.sets(knots[signal])
                for rule in parts[own.branch]
            ]

        return self.fold(([TreeRule({}, leaf, 0.0)] for leaf in count()), join)
