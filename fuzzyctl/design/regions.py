"""Trees whose rules each hold in a region of the measured signals: how one may grow, and what a teacher suggests."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design.initial_rules import InitialRules, RuleFitter, fitted
from fuzzyctl.design.partition import LOWER, MAX_LEVELS, UPPER, Partition, Path, RuleTree
from fuzzyctl.design.rule_base import Gains, RuleBase
from fuzzyctl.design.samples import MEASURED, Samples
from fuzzyctl.loop.mimo import rule_inputs

_STEEP = 1.3  # the ratio of the knots of a narrow blend
_NARROWEST = 0.03  # of a signal's reach: the least flat top
_NEAR_ZERO = 5.0  # Three digits can place knots on an output only if it rests within so many reaches of 0.


def region_signals(samples: Samples, origin: Sequence[float], wraps: Sequence[bool], *, rates: bool) -> list[Partition]:
    """A partition of each signal that a region may be bounded by.

    An output that has no reference goes by its own value where that reads well, as in "if y_current is high".
    """
    channels = samples.channels
    names = rule_inputs(channels)
    found = []
    for i, (error, output) in enumerate(zip(names["e"], names["y"], strict=True)):
        is_plain = i in channels.untracked and not wraps[i]
        if is_plain and abs(origin[i]) <= _NEAR_ZERO * np.abs(samples.signal(error)).max():
            found.append(Partition(output, 1, mirrored=False, centre=origin[i], is_region=True))
        else:
            found.append(Partition(error, 1, mirrored=False, is_region=True))
    found += [Partition(name, 1, mirrored=False, is_region=True) for name in names["de"] if rates]
    for name in (name.removeprefix(MEASURED) for name in samples.signals if name.startswith(MEASURED)):
        centre = float(np.median(samples.signal(name)))
        found.append(Partition(name, 1, mirrored=False, centre=centre, is_measured=True, is_region=True))
    return [own for own in found if np.ptp(samples.signal(own.signal))]


def _with_split(tree: RuleTree, paths: Sequence[Path], partition: Partition) -> RuleTree:
    """The tree in which the leaves at the ends of some paths are split."""
    if not paths or tree.is_leaf:
        return RuleTree(partition) if paths else tree
    levels = tree.partition.branch_levels
    onward = ([path[1:] for path in paths if path[0].level == level] for level in levels)
    return replace(tree, subtrees=tuple(map(_with_split, tree.branches, onward, [partition] * len(levels))))


def _deepened(tree: RuleTree, signal: str, *, split_alike: bool) -> RuleTree:
    """With one more set on each side of a signal, inside the outermost. It is one leaf, or is split as that is."""
    if tree.is_leaf:
        return tree
    branches = [_deepened(branch, signal, split_alike=split_alike) for branch in tree.branches]
    if tree.partition.signal != signal:
        return replace(tree, subtrees=tuple(branches))
    levels = tree.partition.levels
    middle, *outer = branches
    sides = [
        [*side[:-1], side[-1] if split_alike else RuleTree(), side[-1]] for side in (outer[:levels], outer[levels:])
    ]
    return RuleTree(replace(tree.partition, levels=levels + 1), (middle, *sides[UPPER], *sides[LOWER]))


def larger_trees(tree: RuleTree, signals: Sequence[Partition], *, symmetric: bool) -> Iterator[tuple[RuleTree, str]]:
    """Each tree that is one step larger, and the signal on which it has grown. Mirror images grow together."""
    known = {partition.signal: partition for partition in tree.partitions}
    for leaf, (path, image) in enumerate(zip(tree.paths, tree.mirror_images(symmetric), strict=True)):
        unused = (own for own in signals if own.signal not in {step.partition.signal for step in path})
        for partition in unused if image >= leaf else ():
            yield _with_split(tree, [path, tree.paths[image]], known.get(partition.signal, partition)), partition.signal
    for signal in (signal for signal, partition in known.items() if partition.levels < MAX_LEVELS):
        yield from {(_deepened(tree, signal, split_alike=alike), signal): None for alike in (False, True)}


def inherited(rules: RuleBase, tree: RuleTree, knots: Mapping[str, Array], samples: Samples) -> RuleBase:
    """Another tree, in which each leaf has the law of the old leaf with which it shares most samples."""
    new = tree.degrees(knots, samples.signal)
    parents = (new[:, :, None] * rules.tree.degrees(rules.knots, samples.signal)[:, None]).sum(axis=0).argmax(axis=1)
    parents[0] = 0
    return RuleBase(tree, knots, Gains(*(part[parents] for part in rules.gains)), rules.feedforward)


class Proposal(NamedTuple):
    """A larger tree, fitted to the teacher with each of several choices of knots. The best fit comes first."""

    signal: str
    fits: list[InitialRules]


class RegionFitter:
    """Proposes how a tree should grow: the clusters of the teacher's samples give knots, and least squares ranks them.

    Parameters
    ----------
    kinds : the terms of the laws, as in `fitted`
    symmetric : whether the sides of each signal share their knots. The samples must then hold their mirror images.
    """

    def __init__(
        self,
        samples: Samples,
        clusters: RuleFitter,
        signals: Sequence[Partition],
        kinds: Sequence[str],
        symmetric: bool,
    ) -> None:
        self.samples = samples
        self.symmetric = symmetric
        self._clusters = clusters
        self.signals = signals
        self._kinds = kinds

    def fit(self, tree: RuleTree, knots: Mapping[str, Array]) -> InitialRules:
        """The laws of one tree."""
        root = self.signals[0] if tree.is_leaf else tree.partition
        points, labels, _ = self._clusters.clusters(root.signal, root.centre)
        return InitialRules(points, labels, *fitted(self.samples, tree, knots, self._kinds))

    def _places(self, partition: Partition, side: int) -> list[float]:
        """The clusters' centres on one side, and the borders between them."""
        distances = (self.samples.signal(partition.signal) - partition.centre) * (1 if side == UPPER else -1)
        least = _NARROWEST * np.abs(distances).max()
        farthest = max(distances.max(), _STEEP**3 * least)
        centres = self._clusters.clusters(partition.signal, partition.centre).centres
        ends = [0.0, *(centre for centre in centres if centre < farthest), farthest]
        places = {*ends[1:], *(0.5 * (low + high) for low, high in pairwise(ends))}
        return sorted(place for place in places if place > _STEEP * least)

    def _choices(self, partition: Partition, side: int, known: Array | None) -> list[Array]:
        """For one side: the knots of a new partition, or those that are `known` and one more."""
        places = self._places(partition, side)
        if known is None:
            return [np.array(pair) for pair in (*((place / _STEEP, place) for place in places), *pairwise(places))]
        apart = [place for place in places if np.abs(np.log(place / known)).min() > np.log(_STEEP) / 2]
        return [np.sort(np.append(known, place)) for place in apart or [_STEEP * known[-1]]]

    def _proposal(self, rules: RuleBase, tree: RuleTree, signal: str) -> Proposal:
        """Without symmetry, the knots of the upper side are chosen first, and then those of the lower."""
        partition = next(own for own in tree.partitions if own.signal == signal)
        known = rules.knots.get(signal)
        if known is not None and known.shape[1] > partition.levels:
            return Proposal(signal, [self.fit(tree, rules.knots)])

        def fits(choices: Sequence[Sequence[Array]]) -> list[InitialRules]:
            found = (self.fit(tree, {**rules.knots, signal: np.array(sides)}) for sides in choices)
            return sorted(found, key=lambda initial: initial.misfit)

        upper, lower = (
            self._choices(partition, side, None if known is None else known[side]) for side in (UPPER, LOWER)
        )
        if self.symmetric and not partition.is_measured:
            return Proposal(signal, fits([(knots, knots) for knots in upper]))
        first = fits([(knots, lower[-1]) for knots in upper])
        second = fits([(first[0].rules.knots[signal][UPPER], knots) for knots in lower[:-1]])
        return Proposal(signal, sorted([*first, *second], key=lambda initial: initial.misfit))

    def proposals(self, rules: RuleBase, max_rules: int) -> list[Proposal]:
        """Each way in which some rules can grow, the best fit first."""
        trees = larger_trees(rules.tree, self.signals, symmetric=self.symmetric)
        found = [self._proposal(rules, tree, signal) for tree, signal in trees if tree.n_rules <= max_rules]
        return sorted(found, key=lambda proposal: proposal.fits[0].misfit)
