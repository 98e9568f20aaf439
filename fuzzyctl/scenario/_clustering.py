"""A clustering scenario: several methods on small sets of points in the plane."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field
from sklearn.base import clone

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import Table, column, naming, validated
from fuzzyctl.report import Clustering, ClusteringRun, clustering_page
from fuzzyctl.scenario._data import DataFile, MissingDataError
from fuzzyctl.scenario._job import Heading, Job, Outcome, as_csv
from fuzzyctl.scenario._settings import read_clusterer


class _Group(Table):
    """Points around a centre: Gaussian with `deviation`, plus uniform within `within`."""

    centre: tuple[float, float]
    points: int = Field(ge=1, le=100_000)
    deviation: float = Field(default=0.0, ge=0)
    within: float = Field(default=0.0, ge=0)


class _Example(Table):
    title: str
    description: str = ""
    groups: list[_Group] = Field(default=[])
    data: DataFile | None = None
    shuffle: bool = False
    ideal: list[tuple[float, float]] = Field(default=[])
    methods: dict[str, dict[str, Any]] = Field(min_length=1)


class _File(Heading):
    examples: list[_Example] = Field(min_length=1)


class ClusteringScenario:
    """Checks the whole file when built. An example whose public data were not given is named and left out."""

    model_files = ()

    def __init__(self, document: Mapping[str, Any], job: Job) -> None:
        self.file, self.job = validated(_File, document), job
        self.examples, self.missing = [], []
        for example in self.file.examples:
            with naming(f"example {example.title!r}"):
                methods = {name: read_clusterer(table, job.seed % 2**32) for name, table in example.methods.items()}
                try:
                    self.examples.append((example, self._points(example), methods))
                except MissingDataError as error:
                    self.missing.append(f"{example.title} was not run: {error}")

    def _points(self, example: _Example) -> Array:
        rng = np.random.default_rng(self.job.seed)
        if example.data and len(example.data.columns) == 2:
            log = example.data.read(self.job, only=False)
            points = np.column_stack([column(log, name) for name in example.data.columns])
        elif example.groups:
            shapes = [(group, (group.points, 2)) for group in example.groups]
            points = np.vstack(
                [rng.normal(g.centre, g.deviation, n) + g.within * rng.uniform(-1, 1, n) for g, n in shapes]
            )
        else:
            raise FuzzyctlError("it needs groups, or data with two columns.")
        return rng.permutation(points) if example.shuffle else points

    def run(self) -> Outcome:
        """Cluster and report."""
        results = []
        for example, points, methods in self.examples:
            self.job.stage(example.title)
            runs = [ClusteringRun(name, clone(method).fit(points)) for name, method in methods.items()]
            text = f"{example.description} {example.data.source if example.data else ''}".strip()
            results.append(Clustering(example.title, text, points, np.array(example.ideal), runs))
        rows = (
            (result.title, run.name, *point, label)
            for result in results
            for run in result.runs
            for point, label in zip(result.points.tolist(), run.model.labels_.tolist(), strict=True)
        )
        return Outcome(
            clustering_page(self.file.title or self.job.name, self.file.description, results, self.missing),
            {"examples": {result.title: result.results() for result in results}},
            as_csv(["example", "method", "x", "y", "cluster"], rows),
        )
