"""Several clustering methods on small sets of points in the plane."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from pydantic import Field

from fuzzyctl._display import number
from fuzzyctl.cluster import Clusterer
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import column
from fuzzyctl.formats.files import naming
from fuzzyctl.formats.validation import Table
from fuzzyctl.loop import Array
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.report.drawing import colour, picture
from fuzzyctl.report.page import Picture, ReportTable
from fuzzyctl.scenario._job import Job
from fuzzyctl.scenario._log_files import DataFile, MissingDataError
from fuzzyctl.scenario._settings import read_clusterer
from fuzzyctl.scenario.experiments._records import Settings
from fuzzyctl.scenario.experiments.runner import Experiment, ExperimentFile, Finding


class _Cloud(Table):
    """Points around a centre: Gaussian with `deviation`, plus uniform within `within`."""

    centre: tuple[float, float]
    points: int = Field(ge=1, le=100_000)
    deviation: float = Field(default=0.0, ge=0)
    within: float = Field(default=0.0, ge=0)

    def drawn(self, rng: np.random.Generator) -> Array:
        shape = (self.points, 2)
        return rng.normal(self.centre, self.deviation, shape) + self.within * rng.uniform(-1, 1, shape)


class _Example(Table):
    """`ideal` holds the true centres, if they are known."""

    title: str
    description: str = ""
    groups: list[_Cloud] = Field(default=[])
    data: DataFile | None = None
    shuffle: bool = False
    ideal: list[tuple[float, float]] = Field(default=[])
    methods: dict[str, Settings] = Field(min_length=1)

    def points(self, job: Job) -> Array:
        rng = np.random.default_rng(job.seed)
        if self.data and len(self.data.columns) == 2:
            log = self.data.read(job, only=False)
            points = np.column_stack([column(log, name) for name in self.data.columns])
        elif self.groups:
            points = np.vstack([cloud.drawn(rng) for cloud in self.groups])
        else:
            raise FuzzyctlError("it needs groups, or data with two columns.")
        return rng.permutation(points) if self.shuffle else points

    def _centre_error(self, centres: Array) -> float:
        if not self.ideal:
            return np.nan
        return float(((np.array(self.ideal)[:, None] - centres) ** 2).sum(axis=2).min(axis=1).mean())

    def _picture(self, points: Array, name: str, model: Clusterer) -> Picture:
        def draw(axes: Axes) -> None:
            x, y = points.T
            axes.scatter(x, y, s=12, c=[colour(label) for label in model.labels_], alpha=0.7, linewidths=0)
            for low, high in zip(getattr(model, "min_points_", []), getattr(model, "max_points_", []), strict=True):
                axes.add_patch(Rectangle(low, *(high - low), fill=False, edgecolor="k", linewidth=1))
            axes.plot(*model.cluster_centers_.T, "k+", markersize=10, markeredgewidth=1.8, label="centre found")
            if self.ideal:
                ideal = np.transpose(self.ideal)
                axes.plot(*ideal, "o", color="#c0392b", fillstyle="none", markersize=11, label="true centre")
            axes.set_aspect("equal", adjustable="datalim")

        return picture(f"{name}: {len(model.cluster_centers_)} cluster(s).", draw)

    def run(self, points: Array, models: Mapping[str, Clusterer], progress: Progress) -> Finding:
        centres = {name: model.fit(points).cluster_centers_ for name, model in models.items()}
        errors = {name: self._centre_error(own) for name, own in centres.items()}
        if self.ideal:
            best, worst = (pick(errors, key=errors.__getitem__) for pick in (min, max))
            sentence = (
                f"the centre error is lowest for {best} ({number(errors[best])}) and highest for {worst} "
                f"({number(errors[worst])})."
            )
        else:
            sentence = "; ".join(f"{name} finds {len(own)}" for name, own in centres.items()) + "."
        rows = [[name, str(len(own)), number(errors[name])] for name, own in centres.items()]
        return Finding(
            sentence=sentence,
            description=f"{self.description} {self.data.source if self.data else ''}".strip(),
            table=ReportTable(self.title, ["Method", "Clusters", "Centre error"], rows),
            details=[[self._picture(points, name, model) for name, model in models.items()]],
            results={name: {"centres": own.tolist(), "centre_error": errors[name]} for name, own in centres.items()},
            traces=(
                (name, *point, label)
                for name, model in models.items()
                for point, label in zip(points.tolist(), model.labels_.tolist(), strict=True)
            ),
        )


class File(ExperimentFile):
    """An example whose public data were not given is named and left out."""

    examples: list[_Example] = Field(min_length=1)

    results_key = "examples"
    trace_header = ("example", "method", "x", "y", "cluster")
    method = "The centre error is the mean squared distance from each true centre to the nearest one found."

    def checked(self, job: Job) -> Iterator[Experiment | str]:
        for example in self.examples:
            with naming(f"example {example.title!r}"):
                models = {name: read_clusterer(table, job.seed % 2**32) for name, table in example.methods.items()}
                try:
                    yield Experiment(example.title, partial(example.run, example.points(job), models))
                except MissingDataError as error:
                    yield f"{example.title} was not run: {error}"
