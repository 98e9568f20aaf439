"""Rows of regressors and targets for a scenario, from a simulated plant or a data file."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from fuzzyctl._checks import whole
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import Table, column
from fuzzyctl.identify import excitation
from fuzzyctl.loop import Plant, respond
from fuzzyctl.scenario._settings import choose

_SIGNALS: dict[str, Any] = {name: getattr(excitation, name) for name in ("uniform", "steps", "prbs", "sine", "chirp")}


class Part(Table):
    """The rows k = start, start + 1, ... of a record. `signal` lists the terms whose sum drives the plant."""

    name: str
    start: int = Field(default=0, ge=0, le=10_000_000)
    samples: int | None = Field(default=None, ge=1, le=10_000_000)
    signal: list[dict[str, Any]] = Field(default=[])


class Rows(NamedTuple):
    """Regressors as a DataFrame, and their targets as a Series."""

    x: Any
    y: Any


def _lagged(term: str) -> tuple[str, int]:
    """The name and shift of a term such as y(k-2); a plain name has no shift."""
    found = re.fullmatch(r"(.+?)\s*\(\s*k\s*([-+]\s*\d{1,6})?\s*\)", term)
    return (found[1], int((found[2] or "0").replace(" ", ""))) if found else (term, 0)


def drive(terms: list[dict[str, Any]], samples: int, rng: np.random.Generator) -> Array:
    """The sum of the terms. Each may be confined to the samples from `first` to `last`."""
    total = np.zeros(samples)
    for term in terms:
        settings = dict(term)
        first, last = whole("first", settings.pop("first", 0), 0), whole("last", settings.pop("last", samples), 0)
        total[first : last + 1] += choose(settings, _SIGNALS, samples=samples, seed=rng)[first : last + 1]
    return total


class Regression:
    """Which terms are the regressors, and which the target."""

    def __init__(self, inputs: list[str], target: str) -> None:
        self.terms = {term: _lagged(term) for term in (*inputs, target)}
        if len(self.terms) <= len(inputs):
            raise FuzzyctlError("inputs and target must all differ.")
        shifts = [shift for _, shift in self.terms.values()]
        self.past, self.future = max(0, -min(shifts)), max(0, *shifts)

    def rows(self, record: Any, k: Array) -> Rows:
        """The rows at the indices k of a record."""
        table = pd.DataFrame({term: column(record, name)[k + shift] for term, (name, shift) in self.terms.items()})
        return Rows(table.iloc[:, :-1], table.iloc[:, -1])

    def simulated(self, plant: Plant, part: Part, snr: float | None, rng: np.random.Generator) -> Rows:
        """From a run that starts at rest. Noise is added to the measured output."""
        if part.samples is None:
            raise FuzzyctlError(f"the part {part.name!r} needs a number of samples.")
        u = drive(part.signal, part.start + part.samples + self.future, rng)
        y = respond(plant, u)
        if not np.isfinite(y).all():
            raise FuzzyctlError(f"the plant's output overflows in the part {part.name!r}; use a smaller signal.")
        signals = {"u": u, "y": y if snr is None else excitation.add_noise(y, snr, seed=rng)}
        record = pd.DataFrame({name: np.pad(values, (self.past, 0)) for name, values in signals.items()})
        return self.rows(record, self.past + part.start + np.arange(part.samples))

    def recorded(self, log: Any, parts: list[Part], rng: np.random.Generator | None) -> Mapping[str, Rows]:
        """From a file, whose usable rows are shuffled first if there is a generator."""
        usable = np.arange(self.past, len(log) - self.future)
        order = usable if rng is None else rng.permutation(usable)
        for part in parts:
            if len(order) < part.start + (part.samples or 1):
                raise FuzzyctlError(
                    f"the data have {len(order)} usable rows, too few for the part {part.name!r}, which needs "
                    f"{part.start + (part.samples or 1)}. Give the whole file."
                )
        return {part.name: self.rows(log, order[part.start :][: part.samples]) for part in parts}
