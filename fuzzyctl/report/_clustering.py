"""The report of a clustering scenario."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fuzzyctl._display import number
from fuzzyctl._jit import Array
from fuzzyctl.report._drawing import colour, picture
from fuzzyctl.report.page import Grid, Page, Picture, Section

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ClusteringRun(NamedTuple):
    """A fitted clusterer."""

    name: str
    model: Any


@dataclass(frozen=True, eq=False)
class Clustering:
    """Several methods on one set of points in the plane. `ideal` holds the true centres, if they are known."""

    title: str
    description: str
    points: Array
    ideal: Array
    runs: Sequence[ClusteringRun]

    def error(self, run: ClusteringRun) -> float:
        """The mean squared distance from each true centre to the nearest one found."""
        if not self.ideal.size:
            return np.nan
        return float(((self.ideal[:, None] - run.model.cluster_centers_) ** 2).sum(axis=2).min(axis=1).mean())

    def results(self) -> dict[str, Any]:
        """For results.json."""
        return {
            r.name: {"centres": r.model.cluster_centers_.tolist(), "centre_error": self.error(r)} for r in self.runs
        }


def _picture(result: Clustering, run: ClusteringRun) -> Picture:
    model = run.model

    def draw(axes: "Axes") -> None:
        from matplotlib.patches import Rectangle

        x, y = result.points.T
        axes.scatter(x, y, s=12, c=[colour(label) for label in model.labels_], alpha=0.7, linewidths=0)
        for low, high in zip(getattr(model, "min_points_", []), getattr(model, "max_points_", []), strict=True):
            axes.add_patch(Rectangle(low, *(high - low), fill=False, edgecolor="k", linewidth=1))
        axes.plot(*model.cluster_centers_.T, "k+", markersize=10, markeredgewidth=1.8, label="centre found")
        if result.ideal.size:
            axes.plot(*result.ideal.T, "o", color="#c0392b", fillstyle="none", markersize=11, label="true centre")
        axes.set_aspect("equal", adjustable="datalim")

    return picture(f"{run.name}: {len(model.cluster_centers_)} cluster(s).", draw)


def _sentence(result: Clustering) -> str:
    counts = "; ".join(f"{run.name} finds {len(run.model.cluster_centers_)}" for run in result.runs)
    if not result.ideal.size:
        return f"{result.title}: {counts}."
    best, worst = (pick(result.runs, key=result.error) for pick in (min, max))
    return (
        f"{result.title}: the centre error is lowest for {best.name} ({number(result.error(best))}) "
        f"and highest for {worst.name} ({number(result.error(worst))})."
    )


def clustering_page(title: str, description: str, results: Sequence[Clustering], missing: Sequence[str]) -> Page:
    """The report. `missing` says which examples were not run."""
    tables = [
        Grid(
            result.title,
            ["Method", "Clusters", "Centre error"],
            [[run.name, str(len(run.model.cluster_centers_)), number(result.error(run))] for run in result.runs],
        )
        for result in results
    ]
    sections = [
        Section(result.title, [result.description, table, [_picture(result, run) for run in result.runs]])
        for result, table in zip(results, tables, strict=True)
    ]
    method = "The centre error is the mean squared distance from each true centre to the nearest one found."
    sections.append(Section("Method", [method, description]))
    return Page(title, [*map(_sentence, results), *missing], sections, tables)
