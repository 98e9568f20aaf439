"""From samples of a controller at work to first rules: clusters give the knots, and least squares the laws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array, Indices
from fuzzyctl.design._rules import KNOT_RATIO, SIGNALS, Frame, Partition, RuleTable
from fuzzyctl.design._samples import Samples

_RIDGE = 1e-4
_CLEARLY_BETTER = 0.7  # Another signal than the first must leave at most this share of its misfit.
_POINTS, _MOST_CLUSTERS = 1500, 6
_APART = 1.1 * KNOT_RATIO


class Clusterer(Protocol):
    """Any clustering method with scikit-learn's conventions."""

    def fit_predict(self, X: Array) -> ArrayLike:
        """The number of each row's cluster."""


class Table(Protocol):
    """The numbers of some rules, for one channel or several."""

    @property
    def partition(self) -> Partition:
        """The sets that choose among its rules."""


T_co = TypeVar("T_co", bound=Table, covariant=True)


@dataclass(frozen=True, eq=False)
class Sketch(Generic[T_co]):
    """Clustered samples, and the rules that sit on the clusters.

    Attributes
    ----------
    points : the scheduling signal and the command, less the bias, of some samples
    labels : each point's cluster
    table : the knots from the clusters, and the laws from least squares
    misfit : the share of the command's RMS that those leave
    """

    points: Array
    labels: Indices
    table: T_co
    misfit: float


def _labels(points: Array, most: int, clusterer: Clusterer | None, seed: int) -> Indices:
    """A label for each point. Beyond the `most` largest clusters, points join the nearest of those."""
    from fuzzyctl.cluster.density_peaks import kde_labels
    from fuzzyctl.cluster.points import nearest, spread

    # Steps span decades, so they are clustered on a scale that is logarithmic away from zero.
    knee = np.maximum(np.quantile(np.abs(points), 0.4, axis=0), 1e-4 * np.abs(points).max(axis=0) + 1e-300)
    scaled = np.arcsinh(points / knee)
    scaled /= spread(scaled)
    if clusterer is None:
        labels = kde_labels(scaled, most, min_share=0.02, max_points=200)
    else:
        from fuzzyctl.cluster.estimator import seeded_copy

        labels = np.array(seeded_copy(clusterer, seed).fit_predict(scaled))
    names, sizes = np.unique(labels[labels >= 0], return_counts=True)
    kept = names[np.argsort(-sizes, kind="stable")[:most]]
    stray = ~np.isin(labels, kept)
    if kept.size and stray.any():
        labels[stray] = kept[nearest(scaled[stray], np.array([scaled[labels == name].mean(axis=0) for name in kept]))]
    return np.unique(labels, return_inverse=True)[1]


def clustered(
    points: Array, shares: Array, centre: float, clusterer: Clusterer | None, seed: int
) -> tuple[Array, Indices, list[float]]:
    """Some of the points (signal, command); their labels, from the inside out; and the places that those suggest."""
    drawn = points[np.random.default_rng(seed).choice(shares.size, _POINTS, p=shares / shares.sum())]
    folded = np.abs(drawn - [centre, 0.0])  # Both sides are clustered as one.
    labels = _labels(folded, _MOST_CLUSTERS, clusterer, seed)
    centres = [float(np.median(folded[labels == label, 0])) for label in range(labels.max() + 1)]
    return drawn, np.argsort(np.argsort(centres))[labels], sorted(centres)


def spaced(knots: Sequence[float], count: int, least: float, farthest: float) -> list[float]:
    """At least `count` rising knots, none too near the last. Where some are missing, the widest gap is split."""
    found: list[float] = []
    for knot in sorted(max(knot, least) for knot in knots):
        if not found or knot > _APART * found[-1]:
            found.append(knot)
    while len(found) < count:
        ends = np.array([least, *found, max(farthest, least)])
        widest = int(np.argmax(ends[1:] / ends[:-1]))
        found.insert(widest, float(np.sqrt(ends[widest] * ends[widest + 1])))
    for i in range(1, len(found)):
        found[i] = max(found[i], _APART * found[i - 1])
    return found


def fitted(samples: Samples, partition: Partition, knots: Array, frame: Frame) -> tuple[RuleTable, float]:
    """The laws by weighted least squares, and their misfit.

    A command at a limit shows only that the law was at least that large, so such a sample counts only while the fit
    falls short of the limit. With an integral, u_prev holds a part that cannot be seen, so it is left out.
    """
    signals, n = samples.signals, partition.n_laws
    shares, signs = partition.shares(knots, signals[partition.signal])
    read = [name for name in SIGNALS if name != "u_prev" or not frame.has_integral]
    blocks = {name: shares * signals[name][:, None] for name in read}
    if partition.has_offsets:
        blocks["offset"] = shares * signs[:, None] * (np.arange(n) > 0)
    if frame.has_integral:
        blocks |= {"du": signals["sum"][:, None], "kr": signals["moved"][:, None]}
    columns = np.hstack(list(blocks.values())) * samples.weights[:, None]
    norms = np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    columns, target, counted = columns / norms, signals["u"] * samples.weights, np.ones(len(signs), dtype=bool)
    for _ in range(20):
        rows = columns[counted]
        solution = np.linalg.solve(rows.T @ rows + _RIDGE * np.eye(norms.size), rows.T @ target[counted])
        errors = columns @ solution - target
        counted, before = signals["limit"] * errors <= 0, counted
        if (counted == before).all():
            break
    parts = dict(
        zip(blocks, np.split(solution / norms, np.cumsum([b.shape[1] for b in blocks.values()])[:-1]), strict=True)
    )
    terms = {name: np.broadcast_to(parts.get(name, 0.0), n) for name in (*SIGNALS, "offset", "du")}
    table = RuleTable(partition, knots, terms, float(parts["kr"][0]) if frame.has_integral else 0.0)
    return table, float(np.linalg.norm(errors[counted]) / np.linalg.norm(target))


class Sketcher:
    """Proposes rules from some samples. `least` gives how near to the centre a signal's knots may be."""

    def __init__(
        self, samples: Samples, frame: Frame, least: Callable[[str], float], clusterer: Clusterer | None, seed: int
    ) -> None:
        self._samples, self._frame, self._least = samples, frame, least
        self._clusterer, self._seed = clusterer, seed
        self._clustered = cache(self._cluster)

    def _cluster(self, signal: str, centre: float) -> tuple[Array, Indices, list[float]]:
        points = np.column_stack([self._samples.signals[signal], self._samples.signals["u"]])
        return clustered(points, self._samples.shares, centre, self._clusterer, self._seed)

    def on(self, partition: Partition) -> list[Sketch[RuleTable]]:
        """Rules for each choice of knots among the clusters' centres, the best fit first."""
        points, labels, centres = self._clustered(partition.signal, partition.centre)
        choices = [np.zeros((0, 1))]
        if partition.levels:
            places = spaced(
                centres,
                partition.levels + 1,
                self._least(partition.signal),
                np.abs(points[:, 0] - partition.centre).max(),
            )
            choices = [np.tile(knots, (partition.n_sides, 1)) for knots in combinations(places, partition.levels + 1)]
        found = [Sketch(points, labels, *fitted(self._samples, partition, knots, self._frame)) for knots in choices]
        return sorted(found, key=lambda sketch: sketch.misfit)

    def best_of(self, partitions: Sequence[Partition]) -> list[Sketch[RuleTable]]:
        """`on` for whichever partition fits best; the first is preferred."""
        first, *others = map(self.on, partitions)
        best = min(others, key=lambda sketches: sketches[0].misfit, default=first)
        return best if best[0].misfit < _CLEARLY_BETTER * first[0].misfit else first
