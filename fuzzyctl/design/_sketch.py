"""From samples of a controller at work to the premises of a few rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuzzyctl._jit import Array, Indices
from fuzzyctl.design._student import DE, U_PREV, E, Student
from fuzzyctl.fuzzy import Variable
from fuzzyctl.loop import limit_rows

R, U, SUM = 3, 4, 5
_NAMES = ("e", "de", "u_prev", "r")


def samples_of(r: Array, y: Array, u: Array, settings: Mapping[str, Any]) -> Array:
    """(e, de, u_prev, r, u, sum of e) at each sample. The sum pauses while the command is at a limit."""
    low, high = limit_rows(settings["limits"], 1)[0]
    total = np.cumsum((r - y) * ((low < u) & (u < high)))
    return np.column_stack([r - y, -np.diff(y, prepend=y[0]), np.append(0.0, u[:-1] - settings["bias"]), r, u, total])


def _labels(points: Array, clusterer: Any, most: int, seed: int) -> Indices:
    """A label for each point. Beyond the `most` largest clusters, points join the nearest of those."""
    from fuzzyctl.cluster import KDEClustering, nearest, spread
    from fuzzyctl.identify import seeded_copy

    scaled = points / spread(points)
    model = KDEClustering(max_clusters=most, min_share=0.02) if clusterer is None else seeded_copy(clusterer, seed)
    labels = np.array(model.fit_predict(scaled)) if most > 1 else np.zeros(len(points), dtype=np.int64)
    names, sizes = np.unique(labels[labels >= 0], return_counts=True)
    kept = names[np.argsort(-sizes, kind="stable")[:most]]
    stray = ~np.isin(labels, kept)
    if kept.size and stray.any():
        labels[stray] = kept[nearest(scaled[stray], np.array([scaled[labels == name].mean(axis=0) for name in kept]))]
    return labels


def span(name: str, values: Array, centred: bool = True) -> Variable:
    """A variable whose range holds the values."""
    reach = float(np.abs(values).max()) or 1.0
    return Variable(name, (-reach, reach) if centred or not np.ptp(values) else (values.min(), values.max()))


@dataclass(frozen=True, eq=False)
class Sketch:
    """Clustered samples, and a student whose rules sit on the clusters.

    Attributes
    ----------
    points : (e, de, u less the bias) of each sample, folded onto e >= 0 if the student is mirrored
    labels, centres : each sample's cluster, and each cluster's mean point
    student : with consequents fitted by least squares
    units : a large change in each of the student's coefficients
    """

    points: Array
    labels: Indices
    centres: Array
    student: Student
    units: Array


def sketch(
    rows: Array, weights: Array, settings: Mapping[str, Any], *, rules: int, mirrored: bool, integral: bool,
    clusterer: Any = None, seed: int = 0,
) -> Sketch:  # fmt: skip
    """Cluster the rows of `samples_of` and fit at most `rules` rules to them.

    Mirrored rules have offsets, which cancel at rest. Others have none, and their premises also read the reference.
    """
    n = 3 if mirrored or rules == 1 else 4
    side = np.where(mirrored & (rows[:, [E]] < 0), -1.0, 1.0)
    points = side * (rows[:, [E, DE, U]] - [0, 0, settings["bias"]])
    knee = np.maximum(np.quantile(np.abs(points), 0.4, axis=0), 1e-4 * np.abs(points).max(axis=0) + 1e-300)
    # Steps span decades, so they are clustered on a scale that is logarithmic away from zero.
    labels = _labels(np.arcsinh(points / knee), clusterer, rules // (1 + mirrored), seed)
    members = sorted((labels == label for label in np.unique(labels)), key=lambda member: points[member, 0].mean())
    x = (side * rows)[:, :n]
    sizes = np.maximum([np.sqrt((points[member] ** 2).mean(axis=0)) for member in members], knee)
    widths = np.array([x[member].std(axis=0) for member in members])
    widths[:, :2] = np.maximum(widths[:, :2], 0.5 * sizes[:, :2])
    widths[:, R:] = np.maximum(widths[:, R:], np.ptp(rows[:, R]) / 2) if np.ptp(rows[:, R]) else np.inf
    widths[:, U_PREV if len(members) > 1 or mirrored else slice(None)] = np.inf
    used = np.array([True, True, False, *[False] * (n - 3), mirrored])
    student = Student(
        [span(name, rows[:, i], name != "r") for i, name in enumerate(_NAMES[:n])],
        span("u", points[:, 2]),
        np.array([x[member].mean(axis=0) for member in members]),
        widths,
        np.zeros((len(members), n + 1)),
        mirrored,
        settings,
    )
    slow = np.column_stack([rows[:, SUM], rows[:, R] - settings["origin"]]) if integral else None
    units = np.zeros((len(members), n + 1))
    units[:, :3], units[:, -1] = 0.5 * sizes[:, 2:] / sizes, 0.5 * sizes[:, 2] * mirrored
    centres = np.array([points[member].mean(axis=0) for member in members])
    student = student.fitted(rows[:, :n], rows[:, U], weights, used, 1e-3, slow)
    return Sketch(points, np.argmax(members, axis=0), centres, student, units)
