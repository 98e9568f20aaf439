"""All that a controller tolerates on a problem: its margins on every listed variant, and what long runs found."""

import math
from dataclasses import asdict, dataclass
from typing import Self

from fuzzyctl.analysis._margins import Margins, disk_margins, margins
from fuzzyctl.analysis._problem import Problem
from fuzzyctl.analysis._stress import Stress, stress
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Plant


def least_disk(problem: Problem, controller: Controller) -> float:
    """The least disk margin on the plant and its listed variants: 0 if one is not stable, NaN if one has no slope."""
    try:
        return min(disk_margins(problem.named, controller))
    except FuzzyctlError:
        return math.nan


@dataclass(frozen=True, eq=False)
class Tolerance:
    """A controller's margins on the nominal plant, or `why` it has none, and the least disk margin of any variant."""

    margins: Margins | None
    least_disk: float
    stress: Stress | None = None
    why: str = ""
    n_variants: int = 1

    @classmethod
    def measure(cls, plant: Plant | Problem, controller: Controller, *, diverges: bool = False) -> Self:
        """A problem's task also sets the steps for long runs. A law that `diverges`, or does there, gets no margins."""
        found = None
        if isinstance(plant, Problem):
            plants, found = plant.named, stress(plant, controller, plant.task)
            diverges |= found.unsettled is not None and (found.diverges_from or math.inf) <= plant.task.steps[1]
        else:
            plants = [plant]
        try:
            nominal = margins(plants[0], controller)
            others = disk_margins(plants[1:], controller)
        except FuzzyctlError as error:
            return cls(None, math.nan, found, str(error))
        if diverges:
            nominal = nominal.withdrawn()
        return cls(nominal, min([nominal.disk, *others]) if nominal.stable else 0.0, found, n_variants=len(plants))

    def results(self) -> dict[str, object]:
        """Its figures, for results.json."""
        nominal = self.margins.summary() | {"least_disk": self.least_disk} if self.margins else None
        return {"margins": nominal, "stress": asdict(self.stress) if self.stress else None}
