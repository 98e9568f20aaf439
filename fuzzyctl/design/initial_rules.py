"""From samples of a controller at work to initial rules: clusters give the knots, and least squares the laws."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array, Indices
from fuzzyctl.design.partition import KNOT_SPACING, Partition, RuleTree
from fuzzyctl.design.rule_base import NO_KNOTS, Gains, RuleBase
from fuzzyctl.design.samples import Samples

MIMO_POLES = (-0.3, 0.97)  # of the weight on u_prev. Lower ones buy a little speed with many times the noise.
_RIDGE = 1e-4
_TIED_RIDGE = 1e-9
_MOST_REFITS = 20
_POINTS = 1500
_MOST_CLUSTERS = 6


class Clusterer(Protocol):
    """Any clustering method with scikit-learn's conventions."""

    def fit_predict(self, X: Array) -> ArrayLike:
        """The number of each row's cluster."""


@dataclass(frozen=True, eq=False)
class InitialRules:
    """Clustered samples, and the rules that sit on the clusters.

    Attributes
    ----------
    points : the scheduling signal and the first command, less its bias, of some samples
    labels : each point's cluster, from the inside out
    rules : the knots from the clusters, and the laws from least squares
    misfit : the share of the commands' RMS that those leave
    """

    points: Array
    labels: Indices
    rules: RuleBase
    misfit: float


def _labels(points: Array, clusterer: Clusterer | None, seed: int) -> Indices:
    """A label for each point. Beyond the largest few clusters, points join the nearest of those."""
    from fuzzyctl.cluster.density_peaks import kde_labels
    from fuzzyctl.cluster.points import nearest, spread

    # Steps span decades, so they are clustered on a scale that is logarithmic away from zero.
    knee = np.maximum(np.quantile(np.abs(points), 0.4, axis=0), 1e-4 * np.abs(points).max(axis=0) + 1e-300)
    scaled = np.arcsinh(points / knee)
    scaled /= spread(scaled)
    if clusterer is None:
        labels = kde_labels(scaled, _MOST_CLUSTERS, min_share=0.02, max_points=200)
    else:
        from fuzzyctl.cluster.estimator import seeded_copy

        labels = np.array(seeded_copy(clusterer, seed).fit_predict(scaled))
    names, sizes = np.unique(labels[labels >= 0], return_counts=True)
    kept = names[np.argsort(-sizes, kind="stable")[:_MOST_CLUSTERS]]
    stray = ~np.isin(labels, kept)
    if kept.size and stray.any():
        labels[stray] = kept[nearest(scaled[stray], np.array([scaled[labels == name].mean(axis=0) for name in kept]))]
    return np.unique(labels, return_inverse=True)[1]


def _spaced(knots: Sequence[float], count: int, least: float, farthest: float) -> list[float]:
    """At least `count` rising knots, none too near the last. Where some are missing, the widest gap is split."""
    found: list[float] = []
    for knot in sorted(max(knot, least) for knot in knots):
        if not found or knot > KNOT_SPACING * found[-1]:
            found.append(knot)
    while len(found) < count:
        ends = np.array([least, *found, max(farthest, least)])
        widest = int(np.argmax(ends[1:] / ends[:-1]))
        found.insert(widest, float(np.sqrt(ends[widest] * ends[widest + 1])))
    for i in range(1, len(found)):
        found[i] = max(found[i], KNOT_SPACING * found[i - 1])
    return found


def _censored_fit(columns: Array, target: Array, saturation: Array, ridge: float) -> tuple[Array, float]:
    """The coefficients by ridge regression, and the share of the target's RMS that they leave.

    A command at a limit shows only that the law was at least that large, so such a sample counts only while the fit
    falls short of the limit.
    """
    all_norms = np.linalg.norm(columns, axis=0)
    is_used = all_norms > 0
    norms = all_norms[is_used]
    columns = columns[:, is_used] / norms
    counted = np.ones(len(target), dtype=bool)
    for _ in range(_MOST_REFITS):
        rows = columns[counted]
        solution = np.linalg.solve(rows.T @ rows + ridge * np.eye(norms.size), rows.T @ target[counted])
        errors = columns @ solution - target
        before = counted
        counted = saturation * errors <= 0
        if (counted == before).all():
            break
    coefficients = np.zeros(is_used.size)
    coefficients[is_used] = solution / norms
    return coefficients, float(np.linalg.norm(errors[counted]) / (np.linalg.norm(target) or 1.0))


def terms(*, has_integral: bool, tied: bool) -> list[str]:
    """Those of a fit on one partition.

    With an integral, a part of the samples' u_prev cannot be seen, so it is left out unless the laws are `tied`.
    """
    return ["e", "de", "dr", *["du", "kr"] * has_integral, *["u_prev"] * (tied or not has_integral)]


def fitted(
    samples: Samples, tree: RuleTree, knots: Mapping[str, Array], kinds: Collection[str], *, tied: bool = False
) -> tuple[RuleBase, float]:
    """The laws of a tree by weighted least squares, for one command at a time, and their mean misfit.

    `kinds` are the fields of `Gains` that they have beside their offsets, and perhaps "kr". If the laws are `tied`,
    they differ only in their offsets and their gains on the tracked errors, which leaves few enough unknowns to fit
    u_prev beside an integral. Samples at a limit, where anti-windup changes that, are then left out.
    """
    signals = {**samples.signals, "du": samples.signals["sum"], "kr": samples.signals["moved"]}
    n_samples = len(samples.u)
    degrees = tree.degrees(knots, samples.signal)
    blocks = {kind: (kind in kinds) * signals[kind] for kind in ("e", "de", "dr", "du", "kr")}
    blocks["u_prev"] = np.zeros((n_samples, 1))
    blocks["offset"] = np.ones((n_samples, 1))
    if not (tree.is_leaf or tree.partition.is_region):
        blocks["offset"][samples.signal(tree.partition.signal) < tree.partition.centre] = -1.0
    parts = np.repeat(list(blocks), [block.shape[1] for block in blocks.values()])
    is_own = np.isin(parts, "offset" if tied else ("e", "de", "dr", "u_prev", "offset"))  # to each law
    is_own[list(samples.channels.tracked)] = True
    coefficients = np.empty((tree.n_leaves, samples.u.shape[1], parts.size))
    weights = samples.weights * ~(tied & samples.saturation.any(axis=1))
    misfits = []
    for j, (command, saturation) in enumerate(zip(samples.u.T, samples.saturation.T, strict=True)):
        if "u_prev" in kinds:
            blocks["u_prev"] = signals["u_prev"][:, [j]]
        columns = np.hstack(list(blocks.values())) * weights[:, None]
        by_law = degrees[:, :, None] * columns[:, None, is_own]
        by_law[:, :, -1] *= tree.has_offset
        columns = np.hstack([by_law.reshape(n_samples, -1), columns[:, ~is_own]])
        found, misfit = _censored_fit(columns, command * weights, saturation, _TIED_RIDGE if tied else _RIDGE)
        coefficients[:, j, is_own] = found[: by_law[0].size].reshape(by_law[0].shape)
        coefficients[:, j, ~is_own] = found[by_law[0].size :]
        misfits.append(misfit)
    law = {part: coefficients[..., parts == part] for part in blocks}
    if tied:  # The samples' u_prev holds the sum and the feedforward too, which that of the rules leaves out.
        pole = law["u_prev"] = np.clip(law["u_prev"], *MIMO_POLES)
        law |= {part: law[part] / (1 - pole) for part in ("du", "kr")}
        law["e"][..., list(samples.channels.tracked)] -= pole * law["du"]
        law["dr"] -= pole * law["kr"]
    feedforward = {"kr": law.pop("kr")[0]}
    return RuleBase(tree, knots, Gains(**law), feedforward), float(np.mean(misfits))


class _Clusters(NamedTuple):
    """Some points (signal, command), their labels from the inside out, and the knots that those suggest."""

    points: Array
    labels: Indices
    centres: list[float]


class RuleFitter:
    """Proposes initial rules from some samples.

    Parameters
    ----------
    tied : as in `fitted`. Such laws say less about where the knots belong, so there is one more to choose among.
    middle : a single rule to take as the middle law, from which the others then differ as they do in the fit
    """

    def __init__(
        self,
        samples: Samples,
        *,
        has_integral: bool,
        seed: int,
        clusterer: Clusterer | None = None,
        tied: bool = False,
        middle: RuleBase | None = None,
    ) -> None:
        self._samples = samples
        self._has_integral = has_integral
        self._seed = seed
        self._clusterer = clusterer
        self._tied = tied
        self._middle = middle
        self.clusters = cache(self._cluster)

    def _cluster(self, signal: str, centre: float) -> _Clusters:
        shares = self._samples.shares
        drawn = np.random.default_rng(self._seed).choice(shares.size, _POINTS, p=shares / shares.sum())
        points = np.column_stack([self._samples.signal(signal), self._samples.u[:, 0]])[drawn]
        folded = np.abs(points - [centre, 0.0])  # Both sides are clustered as one.
        labels = _labels(folded, self._clusterer, self._seed)
        centres = [float(np.median(folded[labels == label, 0])) for label in range(labels.max() + 1)]
        return _Clusters(points, np.argsort(np.argsort(centres))[labels], sorted(centres))

    def _fitted(self, partition: Partition, knots: Array) -> tuple[RuleBase, float]:
        kinds = terms(has_integral=self._has_integral, tied=self._tied)
        by_signal = {partition.signal: knots} if partition.levels else {}
        rules, misfit = fitted(self._samples, RuleTree(partition), by_signal, kinds, tied=self._tied)
        if self._middle:
            gains = Gains(*(own + (part - part[0]) for own, part in zip(self._middle.gains, rules.gains, strict=True)))
            rules = replace(rules, gains=gains, feedforward=self._middle.feedforward)
        return rules, misfit

    def on(self, partition: Partition, flat_top: float = 0.0) -> list[InitialRules]:
        """Rules for each choice of knots among the clusters' centres, the best fit first. None is within `flat_top`."""
        points, labels, centres = self.clusters(partition.signal, partition.centre)
        choices = [NO_KNOTS]
        if partition.levels:
            farthest = np.abs(points[:, 0] - partition.centre).max()
            places = _spaced(centres, partition.levels + (2 if self._tied else 1), flat_top, farthest)
            choices = [np.tile(knots, (partition.n_sides, 1)) for knots in combinations(places, partition.levels + 1)]
        found = [InitialRules(points, labels, *self._fitted(partition, knots)) for knots in choices]
        return sorted(found, key=lambda initial: initial.misfit)
