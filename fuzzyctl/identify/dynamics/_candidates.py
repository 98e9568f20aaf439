"""The one protocol of identification, `CandidateModel`, and each family of models that follows it.

A family says whether it has a model, what its held-out error is, and what its plant is. The free runs and the
validation are the same for all. A new family is one subclass here, and one place in `_choice`.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import ClassVar, Self, TypeAlias

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.identify.dynamics._behaviour import unfinished_arx
from fuzzyctl.identify.dynamics._narx_model import NARXModel, TwoStageModel
from fuzzyctl.identify.dynamics._narx_search import (
    CLEARLY,
    FREE,
    LONGEST_DELAY,
    ORDERS,
    ARXStructure,
    CrossValidated,
    CrossValidation,
    GrownRules,
    RuleSearch,
    Tuning,
)
from fuzzyctl.identify.dynamics._process_model import ProcessModel
from fuzzyctl.identify.dynamics._process_search import MOST_PATHS, ProcessEstimate, fit_processes
from fuzzyctl.identify.dynamics._standardisation import Standardiser
from fuzzyctl.identify.dynamics._two_stage_fit import N_RULES, TwoStageRules, fit_stages, suits
from fuzzyctl.identify.dynamics.learnt_plant import Quality
from fuzzyctl.identify.dynamics.recordings import Recordings
from fuzzyctl.identify.dynamics.residuals import less_noise, noise_share
from fuzzyctl.identify.dynamics.validation import free_runs, process_faults, quality_of

Model: TypeAlias = NARXModel | ProcessModel | TwoStageModel

_SEARCH_ROWS = 24_000
_FINAL_ROWS = 200_000
_ROUGH_ROWS = 14_000  # do for the search, if the final fit then has all the rows that it takes
_FINAL_STEPS = 40
_FINAL_STEPS_IF_LONG = 10

_STEP_TEST = (
    "The input moves too seldom for a held-out part to validate anything, so the error is that of the fit. A second "
    "step, of another size, would test the model."
)
_STILL_RISING = (
    "The output still moves at the end, so the plant is taken to integrate. If it levels off later, the log is "
    "shorter than the plant's response."
)


@dataclass(eq=False)
class Identification:
    """Recordings, the settings of `NARX`, and the work that several families share."""

    recordings: Recordings
    dt: float
    max_rules: int
    order: int | None
    lag: int | None
    refine: bool
    progress: Callable[[float], None]

    def __post_init__(self) -> None:
        shortest = min(len(part.y) for part in self.recordings.parts)
        reach = (2 * LONGEST_DELAY if self.lag is None else self.lag) + (self.order or max(ORDERS))
        rows = _SEARCH_ROWS if len(self.recordings.y) < _FINAL_ROWS else _ROUGH_ROWS
        self.scaled = Standardiser(self.recordings, self.dt, self.order or min(max(ORDERS), shortest // 16), reach)
        self.search = CrossValidation(self.scaled.record(rows), held_out=not self.recordings.is_step_test)
        self.final = CrossValidation(self.scaled.record(_FINAL_ROWS), held_out=False)
        self.errors: dict[int, float] = {}  # held-out, of the best model with each number of rules

    @property
    def is_open(self) -> bool:
        """Whether the model's structure is ours to choose."""
        return self.order is None and self.lag is None and self.refine

    @cached_property
    def arx_fits(self) -> dict[ARXStructure, CrossValidated]:
        """Of every structure that is worth trying."""
        orders = [self.order] if self.order else self.search.orders()
        lags = self.search.lags() if self.lag is None else [self.lag]
        structures = [
            ARXStructure(order, lag, tuning)
            for order, lag in product(orders, lags)
            for tuning in (self.search.tunings(order) if self.refine else [Tuning.NONE])
        ]
        fits = {}
        for structure in structures:
            fits[structure] = self.search.validated_arx(structure)
            self.progress(0.2 * len(fits) / len(structures))
        return fits

    @cached_property
    def process_estimate(self) -> ProcessEstimate | None:
        """By the output error."""
        if self.recordings.n_paths > MOST_PATHS and not self.recordings.is_step_test:
            return None
        try:
            return fit_processes(self.recordings, self.dt)
        except FuzzyctlError:  # Its dead times differ by more than a plant can hold.
            return None


@dataclass(eq=False)
class CandidateModel(ABC):
    """The best model of one family. Each part is computed when it is first needed, so a loser costs little.

    A nonlinear family gives up if it does not clearly undercut the error `to_beat`.
    """

    data: Identification
    to_beat: float = math.inf

    #: Where validation is noisy, factors on its worst error: always, and further if it fails a check.
    price: ClassVar[float] = 1.15
    fault_price: ClassVar[float] = 3.0

    @property
    def is_found(self) -> bool:
        """Whether the family has a model to offer. If not, nothing else may be asked."""
        return True

    @property
    @abstractmethod
    def error(self) -> float:
        """The RMSE of a free run on held-out blocks, over the outputs' spread."""

    @property
    @abstractmethod
    def plant(self) -> Model:
        """Fitted to all the rows."""

    @cached_property
    def runs(self) -> list[Array]:
        """The plant's free run over each recording."""
        return free_runs(self.plant, self.data.recordings)

    @cached_property
    def quality(self) -> Quality:
        """What validation finds."""
        return self._validated()

    @property
    def _estimate(self) -> ProcessEstimate | None:
        """The standard errors of its parameters, if the family knows them."""
        return None

    def _validated(self) -> Quality:
        """The checks for every family. One that has more of its own extends this."""
        recordings = self.data.recordings
        quality = quality_of(self.plant, recordings, self.runs, self._estimate)
        if recordings.is_step_test:
            return _saying(quality, notes=[_STEP_TEST])
        errors = np.vstack(self.runs) - recordings.y
        noise = noise_share(errors[~recordings.missing.all(axis=1)], recordings.y)
        return quality.tested(float(less_noise(self.error**2, float(noise.mean()))), "held-out blocks")

    def saying(self, *, notes: Iterable[str] = (), faults: Iterable[str] = ()) -> Self:
        """A copy with more in its quality. The new faults come first."""
        return self.with_quality(_saying(self.quality, notes=notes, faults=faults))

    def with_quality(self, quality: Quality) -> Self:
        """A copy."""
        other = copy.copy(self)
        other.quality = quality
        return other


def _saying(quality: Quality, *, notes: Iterable[str] = (), faults: Iterable[str] = ()) -> Quality:
    return replace(quality, notes=(*quality.notes, *notes), faults=(*faults, *quality.faults))


class ProcessCandidate(CandidateModel):
    """FOPDT, SOPDT or an integrator on each path, by the output error."""

    price = CLEARLY

    @property
    def is_found(self) -> bool:
        return self.data.is_open and self.data.process_estimate is not None

    @property
    def _estimate(self) -> ProcessEstimate:
        assert self.data.process_estimate is not None
        return self.data.process_estimate

    @cached_property
    def error(self) -> float:
        return self._estimate.optimism * self.data.search.held_out_error(self.data.scaled.outputs(self.runs))

    @property
    def plant(self) -> ProcessModel:
        return self._estimate.plant

    def _validated(self) -> Quality:
        is_in_doubt = self.data.recordings.is_step_test and self.plant.integrates
        return _saying(super()._validated(), notes=[_STILL_RISING] if is_in_doubt else [])


class BoxJenkinsCandidate(ProcessCandidate):
    """A process model by the prediction error, which feedback does not mislead. It may be unstable."""

    is_found = True

    @cached_property
    def _estimate(self) -> ProcessEstimate:
        return fit_processes(self.data.recordings, self.data.dt, in_loop=True)

    def _validated(self) -> Quality:
        return quality_of(self.plant, self.data.recordings, self.runs, self._estimate, in_loop=True)


class ARXCandidate(CandidateModel):
    """Linear ARX of the order, dead time and tuning that validate best."""

    price = 1.1

    @cached_property
    def structure(self) -> ARXStructure:
        return self.data.search.best_arx(self.data.arx_fits)

    @cached_property
    def error(self) -> float:
        return (self.data.arx_fits.get(self.structure) or self.data.search.validated_arx(self.structure)).error

    @cached_property
    def plant(self) -> NARXModel:
        return self.data.scaled.narx(self.data.final.arx(self.structure, self.data.final.everything))

    def _validated(self) -> Quality:
        recordings = self.data.recordings
        faults = list(unfinished_arx(self.plant, recordings))
        if faults and (witness := self.data.process_estimate) and not process_faults(witness, recordings):
            faults = list(unfinished_arx(self.plant, recordings, witness.plant))
        return _saying(super()._validated(), faults=faults)


class PlainARXCandidate(ARXCandidate):
    """ARX of order 5 by least squares: what a user would try first."""

    price = 1.0
    fault_price = 2.0  # Where no model passes, the one that was least tuned is the safest.
    structure = ARXStructure(order=5, lag=1, tuning=Tuning.NONE)


class NARXCandidate(CandidateModel):
    """Gaussian Takagi-Sugeno rules, grown from ARX."""

    @cached_property
    def _found(self) -> GrownRules | None:
        data = self.data
        if not data.refine or (data.is_open and data.recordings.is_step_test):
            return None
        search = RuleSearch(data.search, data.arx_fits, data.max_rules, data.progress)
        found = search.best(self.to_beat)
        data.errors |= search.errors
        return found

    @property
    def is_found(self) -> bool:
        return self._found is not None

    @property
    def error(self) -> float:
        assert self._found is not None
        return self._found.error

    @cached_property
    def plant(self) -> NARXModel:
        assert self._found is not None
        final = self.data.final
        start = min(self._found.models, key=lambda model: final.error(model, final.everything))
        steps = _FINAL_STEPS if len(self.data.recordings.y) < _FINAL_ROWS / 2 else _FINAL_STEPS_IF_LONG
        return self.data.scaled.narx(start.refined(final.record, final.everything, FREE, self._found.ridge, steps))


class TwoStageCandidate(CandidateModel):
    """Rules on an unmeasured stage and the output. It is found only if it passes its checks."""

    @cached_property
    def _rules(self) -> TwoStageRules | None:
        data = self.data
        if not data.is_open or data.recordings.is_step_test or data.max_rules < N_RULES or not suits(data.search):
            return None
        return fit_stages(data.search, data.search.best_arx(data.arx_fits).lag, self.to_beat)

    @cached_property
    def is_found(self) -> bool:
        if self._rules is None or not self.quality.passed:
            return False
        self.data.errors[N_RULES] = self.error
        return True

    @property
    def error(self) -> float:
        assert self._rules is not None
        return self._rules.error

    @cached_property
    def plant(self) -> TwoStageModel:
        assert self._rules is not None
        return self.data.scaled.two_stages(self._rules)
