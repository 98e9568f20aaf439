"""The robustness of a controller on a problem: its margins on every listed variant, and what long runs found."""

import math
from dataclasses import dataclass
from typing import Self

from fuzzyctl.analysis.long_runs import Stress, stress
from fuzzyctl.analysis.stability_margins import Margins, disk_margins, margins
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Plant
from fuzzyctl.task.problem import Problem


def least_disk(problem: Problem, controller: Controller) -> float:
    """The least disk margin over a task: 0 if the loop is not stable somewhere; NaN if the plant has no Jacobian."""
    try:
        return min(disk_margins(problem.points, controller))
    except FuzzyctlError:
        return math.nan


@dataclass(frozen=True, eq=False)
class Robustness:
    """A controller's margins on the nominal plant, or `why` it has none; and its least disk margin, and `where`."""

    margins: Margins | None
    least_disk: float
    stress: Stress | None = None
    why: str = ""
    where: str = ""

    @classmethod
    def measure(
        cls, plant: Plant | Problem, controller: Controller, *, diverges: bool = False, long_runs: bool = True
    ) -> Self:
        """A problem's task sets the steps of the `long_runs`. A law that `diverges`, or does there, gets no margins."""
        found = None
        if long_runs and isinstance(plant, Problem):
            found = stress(plant, controller, plant.task)
            diverges |= found.unsettled is not None and (found.diverges_from or math.inf) <= plant.scales.steps[1]
        try:
            nominal = margins(plant.plant if isinstance(plant, Problem) else plant, controller)
            points = plant.points if isinstance(plant, Problem) else []
        except FuzzyctlError as error:
            return cls(None, math.nan, found, str(error))
        if diverges or not nominal.stable:
            return cls(nominal.withdrawn(), 0.0, found)
        disks = zip(disk_margins(points, controller), (point.where for point in points), strict=True)
        least, where = min(disks, default=(nominal.disk, ""))
        return cls(nominal, least, found, where=where)

    def results(self) -> dict[str, object]:
        """Its figures, for results.json."""
        nominal = (
            self.margins.summary() | {"least_disk": self.least_disk, "least_disk_where": self.where}
            if self.margins
            else None
        )
        return {"margins": nominal, "stress": self.stress.summary() if self.stress else None}
