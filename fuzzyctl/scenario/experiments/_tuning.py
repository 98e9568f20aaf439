"""The user's own system, tuned against data or against a cost."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from pydantic import Field

from fuzzyctl._display import number
from fuzzyctl.design import tune_system
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import column
from fuzzyctl.fuzzy import FuzzySystem, Variable
from fuzzyctl.fuzzy.freedoms import checked_names, names_in, parts_of
from fuzzyctl.loop import Array
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.report.drawing import colour, picture
from fuzzyctl.report.page import Listing, Picture, ReportTable
from fuzzyctl.scenario._job import Job
from fuzzyctl.scenario._log_files import DataFile
from fuzzyctl.scenario.experiments.runner import PALE, Experiment, ExperimentFile, Finding
from fuzzyctl.scenario.tuning import Cost, load_system, users_cost

_SAMPLES = 200


def _moved_sets(before: Variable, after: Variable) -> Picture:
    def draw(axes: Axes) -> None:
        for term in before.sets.values():
            axes.plot(*term.outline(*before.range, _SAMPLES), color=PALE, linestyle="--")
        for i, term in enumerate(after.sets.values()):
            axes.plot(*term.outline(*after.range, _SAMPLES), color=colour(i))

    return picture(f"The sets of {after.name}; dashed, those of the start.", draw, after.name, "degree")


def _variables(system: FuzzySystem) -> list[Variable]:
    return [variable for part in parts_of(system) for variable in (*part.inputs, *part.outputs)]


class File(ExperimentFile):
    """`file` holds the system, and `cost` is "module:name". The other keys are those of `tune_system`."""

    file: str
    data: DataFile | None = None
    cost: str | None = None
    free: list[str] = Field(default=["sets", "rules"], min_length=1)
    symmetric: bool | None = None
    prune: bool = False
    held_out: float = Field(default=0.2, ge=0, le=0.5)
    budget: int | None = Field(default=None, ge=1, le=100_000_000)

    results_key = "systems"
    trace_header = ("system", "row", "output", "held_out", "wanted", "start", "tuned")

    def checked(self, job: Job) -> Iterator[Experiment | str]:
        system = load_system(job.folder / self.file)
        checked_names(self.free, names_in(system))
        if (self.data is None) == (self.cost is None):
            raise FuzzyctlError('give either data = { file = "rows.csv" } or cost = "module:name".')
        x = y = None
        if self.data:
            log = self.data.read(job)
            x, y = (np.column_stack([column(log, v.name) for v in own]) for own in (system.inputs, system.outputs))
        cost = None if self.cost is None else users_cost(self.cost, job.folder)
        yield Experiment(self.file, partial(self._run, system, x, y, cost, job.seed), ["tuned.json"])

    def _run(
        self, start: FuzzySystem, x: Array | None, y: Array | None, cost: Cost | None, seed: int, progress: Progress
    ) -> Finding:
        found = tune_system(
            start,
            x,
            y,
            cost=cost,
            free=self.free,
            symmetric=self.symmetric,
            prune=self.prune,
            held_out=self.held_out,
            seed=seed,
            budget=self.budget,
            full_output=True,
        )
        tuned = found.system
        traces: list[tuple[object, ...]] = []
        if x is not None and y is not None:
            held = set(found.held_out)
            values = np.stack([y, start.where_fired(x), tuned.where_fired(x)], axis=2)
            traces = [(r, tuned.outputs[o].name, r in held, *values[r, o].tolist()) for r, o in np.ndindex(y.shape)]
        pairs = zip(_variables(start), _variables(tuned), strict=True)
        rows = [["start", str(start.n_rules), number(found.before)], ["tuned", str(tuned.n_rules), number(found.after)]]
        return Finding(
            sentence=f"{found.summary}.",
            table=ReportTable(f"With {', '.join(self.free)} free", ["System", "Rules", found.measure], rows),
            details=[
                Listing("What changed", found.changes),
                [_moved_sets(old, new) for old, new in pairs if old.sets != new.sets],
                Listing("The tuned rules", tuned.sentences(), folded=True),
            ],
            results={"measure": found.measure, "before": found.before, "after": found.after, "changes": found.changes},
            traces=traces,
            models=[tuned],
        )
