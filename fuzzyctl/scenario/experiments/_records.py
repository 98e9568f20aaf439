"""RegressionData of regressors and targets for an experiment, from a simulated plant or a data file."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from fuzzyctl._checks import whole
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import column
from fuzzyctl.formats.validation import Table
from fuzzyctl.identify import excitation
from fuzzyctl.loop import Plant, respond
from fuzzyctl.scenario._job import Job
from fuzzyctl.scenario._log_files import DataFile
from fuzzyctl.scenario._plants import read_plant
from fuzzyctl.scenario._settings import choose
from fuzzyctl.scenario.experiments.runner import ExperimentFile

Settings = dict[str, object]  # a table whose keys depend on its type

_SIGNALS = {name: getattr(excitation, name) for name in ("uniform", "steps", "prbs", "sine", "chirp")}


class Part(Table):
    """The rows k = start, start + 1, ... of a record. `signal` lists the terms whose sum drives the plant."""

    name: str
    start: int = Field(default=0, ge=0, le=10_000_000)
    samples: int | None = Field(default=None, ge=1, le=10_000_000)
    signal: list[Settings] = Field(default=[])


class RegressionData(NamedTuple):
    """Regressors and their targets."""

    x: pd.DataFrame
    y: pd.Series


def _lagged(term: str) -> tuple[str, int]:
    """The name and shift of a term such as y(k-2); a plain name has no shift."""
    found = re.fullmatch(r"(.+?)\s*\(\s*k\s*([-+]\s*\d{1,6})?\s*\)", term)
    return (found[1], int((found[2] or "0").replace(" ", ""))) if found else (term, 0)


def drive(terms: list[Settings], samples: int, rng: np.random.Generator) -> Array:
    """The sum of the terms. Each may be confined to the samples from `first` to `last`."""
    total = np.zeros(samples)
    for term in terms:
        settings = dict(term)
        first = whole("first", settings.pop("first", 0), 0)
        last = whole("last", settings.pop("last", samples), 0)
        total[first : last + 1] += choose(settings, _SIGNALS, samples=samples, seed=rng)[first : last + 1]
    return total


class Regression(Table):
    """An experiment that predicts the term `target` from the terms `inputs`: of its plant, or else of the data."""

    title: str
    description: str = ""
    plant: Settings | None = None
    inputs: list[str] = Field(min_length=1)
    target: str

    def _rows(self, record: pd.DataFrame, k: Array) -> RegressionData:
        terms = {term: _lagged(term) for term in (*self.inputs, self.target)}
        table = pd.DataFrame({term: column(record, name)[k + shift] for term, (name, shift) in terms.items()})
        return RegressionData(table.iloc[:, :-1], table.iloc[:, -1])

    def _reach(self) -> tuple[int, int]:
        """How many samples the terms look into the past and into the future."""
        shifts = [_lagged(term)[1] for term in (*self.inputs, self.target)]
        return max(0, -min(shifts)), max(0, *shifts)

    def _simulated(self, plant: Plant, part: Part, snr: float, rng: np.random.Generator) -> RegressionData:
        """From a run that starts at rest. Noise is added to the measured output."""
        if part.samples is None:
            raise FuzzyctlError(f"the part {part.name!r} needs a number of samples.")
        past, future = self._reach()
        u = drive(part.signal, part.start + part.samples + future, rng)
        y = respond(plant, u)
        if not np.isfinite(y).all():
            raise FuzzyctlError(f"the plant's output overflows in the part {part.name!r}; use a smaller signal.")
        signals = {"u": u, "y": y if snr == np.inf else excitation.add_noise(y, snr, seed=rng)}
        record = pd.DataFrame({name: np.pad(values, (past, 0)) for name, values in signals.items()})
        return self._rows(record, past + part.start + np.arange(part.samples))

    def drawn(
        self, parts: Sequence[Part], job: Job, log: pd.DataFrame | None, rng: np.random.Generator,
        *, snr: float = np.inf, shuffle: bool = False,
    ) -> dict[str, RegressionData]:  # fmt: skip
        """The rows of each part. `snr`, in dB, is for a plant, and `shuffle` for a log."""
        if len({*self.inputs, self.target}) <= len(self.inputs):
            raise FuzzyctlError("inputs and target must all differ.")
        if self.plant is not None:
            plant = read_plant(self.plant, job.folder)
            return {part.name: self._simulated(plant, part, snr, rng) for part in parts}
        if log is None:
            raise FuzzyctlError("it needs a plant, or the scenario needs a [data] table.")
        past, future = self._reach()
        usable = np.arange(past, len(log) - future)
        order = rng.permutation(usable) if shuffle else usable
        for part in parts:
            if len(order) < part.start + (part.samples or 1):
                raise FuzzyctlError(
                    f"the data have {len(order)} usable rows, too few for the part {part.name!r}, which needs "
                    f"{part.start + (part.samples or 1)}. Give the whole file."
                )
        return {part.name: self._rows(log, order[part.start :][: part.samples]) for part in parts}


class RegressionFile(ExperimentFile):
    """A file of such experiments, and the data that they share."""

    data: DataFile | None = None

    results_key = "experiments"

    @property
    def source(self) -> str:
        return self.data.source if self.data else ""
