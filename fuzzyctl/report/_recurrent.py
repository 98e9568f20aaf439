"""The report of a scenario with recurrent fuzzy systems."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fuzzyctl._display import number
from fuzzyctl._jit import Array
from fuzzyctl.identify import RecurrentSystem
from fuzzyctl.report._drawing import colour, picture
from fuzzyctl.report.page import Block, Grid, Listing, Page, Picture, Section

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class FreeRun:
    """A trained model, its training records and an unseen one."""

    title: str
    model: RecurrentSystem
    records: Sequence[Mapping[str, Array]]
    test: Mapping[str, Array]

    def _error(self, record: Mapping[str, Array], guess: Mapping[str, Any]) -> float:
        errors = (np.sqrt(np.mean((guess[v.name] - record[v.name]) ** 2)) / np.ptp(v.range) for v in self.model.outputs)
        return 2 * float(max(errors))

    def results(self) -> dict[str, float]:
        """Free-run RMSE over half the range, for the worst output."""
        return {
            "rules": self.model.n_rules,
            "train": max(self._error(record, self.model.run(record)) for record in self.records),
            "test": self._error(self.test, self.model.run(self.test)),
            "test_always_zero": self._error(self.test, dict.fromkeys(self.test, 0.0)),
        }


def _picture(run: FreeRun, name: str) -> Picture:
    def draw(axes: "Axes") -> None:
        t = np.arange(len(run.test[name])) * run.model.dt
        axes.plot(t, run.test[name], color="#b5bcc5", linewidth=4, label="plant")
        axes.plot(t, run.model.run(run.test)[name], color=colour(0), label="free run")

    return picture(f"{name}, from a start that training never saw.", draw, "time (s)", name)


def recurrent_page(title: str, description: str, runs: Sequence[FreeRun]) -> Page:
    """The report."""
    table = Grid(
        "Free-run RMSE over half the range, for the worst output",
        ["Model", "Rules", "Training", "Unseen start", "Always 0, unseen start"],
        [[run.title, *map(number, run.results().values())] for run in runs],
    )
    sections = [Section("Errors", [description, table])]
    for run in runs:
        sets = [
            [f"{run.model.variables[i].name} is {name}", t.shape, *map(number, t.params)]
            for i, name, t in run.model.terms
        ]
        blocks: list[Block] = [
            [_picture(run, variable.name) for variable in run.model.outputs],
            Listing("The rules", [link.sentence for link in run.model.links]),
            Grid("The sets after training", ["Set", "Shape", "Width or slope", "Centre"], sets, folded=True),
        ]
        sections.append(Section(run.title, blocks))
    verdict = [
        f"{run.title}: {run.model.n_rules} rules run freely from an unseen start with an error of "
        f"{number(100 * run.results()['test'], 2)}% of half the range."
        for run in runs
    ]
    return Page(title, verdict, sections, [table])
