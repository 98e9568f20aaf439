"""A plant that a scenario identifies from a log before it designs for it."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from pydantic import Field

from fuzzyctl.errors import ModelWarning
from fuzzyctl.formats.files import naming
from fuzzyctl.loop import Plant
from fuzzyctl.scenario._data import DataFile
from fuzzyctl.scenario._job import Job
from fuzzyctl.scenario._logged_signals import Columns, LoggedSignals

if TYPE_CHECKING:
    from fuzzyctl.identify import NARX


class Learnt(NamedTuple):
    """A model, and what a report must say of it."""

    plant: Plant
    note: str


def fitted(signals: LoggedSignals, max_rules: int, progress: Callable[[float], None] = lambda share: None) -> "NARX":
    """With no warning of its faults, since the report gives them."""
    from fuzzyctl.identify import NARX

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ModelWarning)
        model = NARX(max_rules=max_rules, dt=signals.dt)
        y = [table.mask(mask) for table, mask in zip(signals.y, signals.missing, strict=True)]
        return model.fit(signals.u, y, progress, reference=signals.r, others=signals.others)


class PlantLog(DataFile):
    """The table [plant.log]. Its keys are those of `fuzzyctl identify`."""

    inputs: tuple[str, ...] = Field(min_length=1)
    outputs: tuple[str, ...] = Field(min_length=1)
    references: tuple[str, ...] = ()
    time: str | None = None
    time_unit: str | None = None
    dt: float | None = None
    input_before: float | tuple[float, ...] = ()
    max_rules: int = 8

    def identified(self, job: Job) -> Learnt:
        """A model of the whole log."""
        before = self.input_before if isinstance(self.input_before, tuple) else (self.input_before,)
        columns = Columns(self.inputs, self.outputs, self.references, self.time, self.time_unit, self.dt, before)
        signals = LoggedSignals.of([(self.file, self.read(job))], columns)
        with naming(self.file):
            model = fitted(signals, self.max_rules)
        return Learnt(model.plant_, f"The model of {self.file} is saved as model.json. {self.source}".rstrip())
