"""A plant that a scenario identifies from a log before it designs for it."""

from typing import NamedTuple

import pandas as pd
from pydantic import Field

from fuzzyctl.formats import naming, resample
from fuzzyctl.loop import Plant
from fuzzyctl.scenario._data import DataFile
from fuzzyctl.scenario._job import Job


class Learnt(NamedTuple):
    """A model, and what a report must say of it."""

    plant: Plant
    note: str


class PlantLog(DataFile):
    """The table [plant.log]. Its keys are those of `fuzzyctl identify`."""

    inputs: tuple[str, ...] = Field(min_length=1)
    outputs: tuple[str, ...] = Field(min_length=1)
    time: str | None = None
    time_unit: str | None = None
    dt: float | None = None
    max_rules: int = 8

    def identified(self, job: Job) -> Learnt:
        """A `NARX` model of the whole log."""
        from fuzzyctl.identify import NARX

        log = self.read(job)
        with naming(self.file):
            sampled = resample(log, self.inputs, self.outputs, time=self.time, unit=self.time_unit, dt=self.dt)
            frame, n_inputs = pd.DataFrame(sampled.signals), len(self.inputs)
            model = NARX(max_rules=self.max_rules, dt=sampled.dt).fit(
                frame.iloc[:, :n_inputs], frame.iloc[:, n_inputs:]
            )
        n_rules = model.plant_.system.n_rules
        note = (
            f"The plant is a model of {self.file} with {n_rules} rule(s), saved as model.json. In free run on a "
            f"held-out part of the log it misses by {model.validation_[n_rules]:.0%} of the output's spread. Every "
            f"figure here is on that model. {self.source}"
        )
        return Learnt(model.plant_, note.rstrip())
