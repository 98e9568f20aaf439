"""Let process models, ARX and rules compete. The simplest that the data supports, and that passes, wins."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.identify.dynamics._assessment import (
    assess,
    error_anew,
    free_run_error,
    free_runs,
    misses_outside_moves,
    process_faults,
)
from fuzzyctl.identify.dynamics._behaviour import rings_on, unfinished_arx
from fuzzyctl.identify.dynamics._feedback import Feedback
from fuzzyctl.identify.dynamics._narx_model import NARXModel
from fuzzyctl.identify.dynamics._narx_search import (
    CLEARLY,
    FREE,
    LONGEST_LAG,
    ORDERS,
    RuleSearch,
    Search,
    Structure,
    Trial,
    Tuning,
)
from fuzzyctl.identify.dynamics._other_causes import early_answers, other_causes
from fuzzyctl.identify.dynamics._process_model import ProcessModel
from fuzzyctl.identify.dynamics._processes import MOST_PATHS, Estimate, fit_processes, looks_unstable
from fuzzyctl.identify.dynamics._quality import ARX_MARGIN, Quality
from fuzzyctl.identify.dynamics._recordings import Recordings
from fuzzyctl.identify.dynamics._scaled import Scaled
from fuzzyctl.identify.dynamics._statistics import less_noise, noise_share
from fuzzyctl.identify.dynamics._two_stage_fit import N_RULES, fit_stages, suits
from fuzzyctl.identify.dynamics._two_stage_model import TwoStageModel

Model = NARXModel | ProcessModel | TwoStageModel

_SEARCH_ROWS, _FINAL_ROWS = 24_000, 200_000
_ROUGH_ROWS = 14_000  # do for the search, if the final fit then has all the rows that it takes
# As shares of the output's spread:
_EXACT = 1e-5
_CLOSE = 0.02  # A step test that is matched so closely needs no higher order.
_TRUSTED = 0.15  # A smaller error needs no second opinion.
_UNDISTURBED = 0.1  # A loop with less unexplained in it cannot have misled the fit much.
_FAR_BETTER = 0.25  # of a process model's error: what a higher order must reach where nothing can be held out
_TWO_LEVELS = 0.7  # of a linear model's error
_TUNING_PRICE, _RULES_PRICE, _FAULT_PRICE = 1.1, 1.15, 3.0  # factors on the worst error, where plain ARX has 1
_PLAIN_FAULT_PRICE = 2.0  # Where no model passes, the one that was least tuned is the safest.
_UNCHECKED = 1.5  # times the error of a free-run fit: beyond it, a fit under feedback needs a reference
_PLAIN = Structure(order=5, lag=1, tuning=Tuning.NONE)

_STEP_TEST = (
    "The input moves too seldom for a held-out part to validate anything, so the error is that of the fit. A second "
    "step, of another size, would test the model."
)
_STILL_RISING = (
    "The output still moves at the end, so the plant is taken to integrate. If it levels off later, the log is "
    "shorter than the plant's response."
)
_IN_LOOP = "The input can be foretold from the output, as under feedback in a closed loop."
_EXPERIMENT = "Step the set-point several times and log it; hold each step until the output stands still."
_IN_MANUAL = "Or, if the plant is stable by itself, put the controller in manual and step its output."
_MISLED = f"{_IN_LOOP} That misleads this fit, and a second one that is sound under feedback fails its checks."
_SOUND = (
    f"{_IN_LOOP} So the plant was fitted together with a model of the disturbances, and validated on its answer to "
    "{}. {}"
)
_FREE_RUN = "Its free run leaves the disturbances out."
_BY_PREDICTION = "The plant runs away without feedback, so it is judged by prediction. Keep its controller on."
_UNLOGGED = "the moves of the input that the controller's law does not explain"
_UNEXCITED = (
    "The log is of a closed loop that only disturbances move. It shows the controller, and cannot identify the "
    f"plant. {_EXPERIMENT}"
)


class Offer(NamedTuple):
    """A model, its quality, its error in validation over the outputs' spread, and its free runs over the log."""

    plant: Model
    quality: Quality
    error: float
    runs: list[Array]

    def saying(self, *, notes: Iterable[str] = (), faults: Iterable[str] = ()) -> "Offer":
        """With more in its quality. The new faults come first."""
        known = self.quality
        return self._replace(quality=replace(known, notes=(*known.notes, *notes), faults=(*faults, *known.faults)))


def _first_to_pass(offers: Iterator[Offer]) -> Offer:
    """Or else the first."""
    first = next(offers)
    return first if first.quality.passed else next((offer for offer in offers if offer.quality.passed), first)


@dataclass(eq=False)
class Contest:
    """The models of some recordings. Each is fitted when it is first needed. The settings are those of `NARX`."""

    recordings: Recordings
    dt: float
    max_rules: int
    order: int | None
    lag: int | None
    refine: bool
    progress: Callable[[float], None]

    def __post_init__(self) -> None:
        shortest = min(len(part.y) for part in self.recordings.parts)
        reach = (2 * LONGEST_LAG if self.lag is None else self.lag) + (self.order or max(ORDERS))
        self._scaled = Scaled(self.recordings, self.dt, self.order or min(max(ORDERS), shortest // 16), reach)
        rows = _SEARCH_ROWS if len(self.recordings.y) < _FINAL_ROWS else _ROUGH_ROWS
        self._search = Search(self._scaled.record(rows), held_out=not self.recordings.is_step_test)
        self._final = Search(self._scaled.record(_FINAL_ROWS), held_out=False)
        self.errors: dict[int, float] = {}  # in validation, of the best model with each number of rules

    @property
    def is_open(self) -> bool:
        """Whether the structure is ours to choose."""
        return self.order is None and self.lag is None and self.refine

    @cached_property
    def _trials(self) -> dict[Structure, Trial]:
        orders = [self.order] if self.order else self._search.orders()
        lags = self._search.lags() if self.lag is None else [self.lag]
        structures = [
            Structure(order, lag, tuning)
            for order, lag in product(orders, lags)
            for tuning in (self._search.tunings(order) if self.refine else [Tuning.NONE])
        ]
        trials = {}
        for structure in structures:
            trials[structure] = self._search.linear_trial(structure)
            self.progress(0.2 * len(trials) / len(structures))
        return trials

    @cached_property
    def _best_linear(self) -> Structure:
        return self._search.best_linear(self._trials)

    def _offer(self, plant: Model, error: float) -> Offer:
        runs = free_runs(plant, self.recordings)
        return self._validated(Offer(plant, assess(plant, self.recordings, runs), error, runs))

    def _validated(self, offer: Offer) -> Offer:
        """With the error on held-out blocks in its quality."""
        if self.recordings.is_step_test:
            return offer.saying(notes=[_STEP_TEST])
        errors = np.vstack(offer.runs) - self.recordings.y
        noise = noise_share(errors[~self.recordings.missing.all(axis=1)], self.recordings.y)
        share = float(less_noise(offer.error**2, float(noise.mean())))
        return offer._replace(quality=offer.quality.tested(share, "held-out blocks"))

    def _arx_offer(self, structure: Structure, error: float) -> Offer:
        plant = self._scaled.plant(self._final.linear(structure, self._final.everything))
        offer = self._offer(plant, error)
        faults = list(unfinished_arx(plant, self.recordings))
        if faults and self._estimate and not process_faults(self._estimate, self.recordings):
            faults = list(unfinished_arx(plant, self.recordings, self._estimate.plant))
        return offer.saying(faults=faults)

    @cached_property
    def _arx(self) -> Offer:
        return self._arx_offer(self._best_linear, self._trials[self._best_linear].error)

    @cached_property
    def _estimate(self) -> Estimate | None:
        if self.recordings.n_paths > MOST_PATHS and not self.recordings.is_step_test:
            return None
        try:
            return fit_processes(self.recordings, self.dt)
        except FuzzyctlError:  # Its dead times differ by more than a plant can hold.
            return None

    @cached_property
    def _process(self) -> Offer | None:
        if not self.is_open or (estimate := self._estimate) is None:
            return None
        runs = free_runs(estimate.plant, self.recordings)
        error = estimate.optimism * self._search.held_out_error(self._scaled.outputs(runs))
        offer = self._validated(Offer(estimate.plant, assess(estimate, self.recordings, runs), error, runs))
        if self.recordings.is_step_test and estimate.plant.integrates:
            return offer.saying(notes=[_STILL_RISING])
        return offer

    def _is_noise(self, offer: Offer) -> bool:
        """Whether a model leaves nothing to explain."""
        return offer.error < _EXACT or offer.quality.error < 0.2 * offer.error

    def _is_far_better(self, offer: Offer, other: Offer) -> bool:
        is_closer = offer.quality.error < _FAR_BETTER * other.quality.error and offer.error < other.error / 2
        return is_closer and offer.quality.passed and not rings_on(offer.plant, self.recordings)

    def _linear_offers(self) -> Iterator[Offer]:
        """The better one first."""
        process = self._process
        if process is None:
            yield self._arx
        elif self.recordings.is_step_test:
            if process.quality.error > _CLOSE and self._is_far_better(self._arx, process):
                yield self._arx
            yield process
        elif CLEARLY * process.error <= self._trials[self._best_linear].error + _EXACT:
            yield process
            yield self._arx
        else:
            yield self._arx
            yield process

    @cached_property
    def linear(self) -> Offer:
        """The best linear model, by the same free-run error as the rules."""
        return _first_to_pass(self._linear_offers())

    def _to_beat(self, rival: Offer) -> float:
        """The error that a nonlinear model must undercut. Between two levels of an input, its rules are a guess."""
        is_guess = self.is_open and self.recordings.is_two_level and rival is self.linear
        return _TWO_LEVELS * rival.error if is_guess else rival.error

    def _rules(self) -> Offer | None:
        if not self.refine or (self.is_open and self.recordings.is_step_test) or self._is_noise(self.linear):
            return None
        rules = RuleSearch(self._search, self._trials, self.max_rules, self.progress)
        found = rules.best(self._to_beat(self.linear))
        self.errors |= rules.errors
        if found is None:
            return None
        (trial, ridge), final = found, self._final
        start = min(trial.models, key=lambda model: final.error(model, final.everything))
        steps = 40 if len(self.recordings.y) < _FINAL_ROWS / 2 else 10
        model = start.refined(final.record, final.everything, FREE, ridge, steps)
        return self._offer(self._scaled.plant(model), trial.error)

    def _two_stages(self, rival: Offer) -> Offer | None:
        """If they are clearly better than the rival, and pass their checks."""
        if self.max_rules < N_RULES or not suits(self._search) or self._is_noise(rival):
            return None
        stages = fit_stages(self._search, self._best_linear.lag, self._to_beat(rival))
        if stages is None:
            return None
        offer = self._offer(self._scaled.two_stages(stages), stages.error)
        if not offer.quality.passed:
            return None
        self.errors[N_RULES] = stages.error
        return offer

    @cached_property
    def _plain(self) -> Offer:
        """ARX of order 5 by least squares: what a user would try first."""
        return self._arx_offer(_PLAIN, self._plain_error)

    @cached_property
    def _plain_error(self) -> float:
        return (self._trials.get(_PLAIN) or self._search.linear_trial(_PLAIN)).error

    def _steadiest(self, rules: Offer | None) -> Offer:
        """Where errors are large, validation is noisy. So each model is judged by the worst of its errors."""
        prices = [(self._process, CLEARLY), (self._plain, 1.0), (self._arx, _TUNING_PRICE), (rules, _RULES_PRICE)]

        def worst(priced: tuple[Offer, float]) -> float:
            offer, price = priced
            error = price * max(offer.error, offer.quality.error, error_anew(offer.plant, self.recordings))
            if offer.quality.passed:
                return error
            return error * (_PLAIN_FAULT_PRICE if offer is self._plain else _FAULT_PRICE)

        return min(((offer, price) for offer, price in prices if offer), key=worst)[0]

    def _in_open_loop(self) -> Offer:
        self.errors[1] = self.linear.error
        rules, notes = self._rules(), []
        if rules and self.is_open and not rules.quality.passed:
            notes.append(f"Rules fitted better, but failed a check. {rules.quality.faults[0]}")
            rules = None
        if not self.is_open or self.recordings.is_step_test:
            return rules or self.linear
        if stages := self._two_stages(rules or self.linear):
            rules, notes = stages, []
        best = rules or self.linear
        is_close = max(best.quality.error, error_anew(best.plant, self.recordings)) < _TRUSTED
        if not (is_close and best.quality.passed):
            best = self._steadiest(rules)
        if ARX_MARGIN * self._plain_error + _EXACT < best.error and self._plain.quality.passed:
            best = self._plain
        return best.saying(notes=notes)

    @cached_property
    def _feedback(self) -> Feedback:
        return Feedback.of(self.recordings) if self.is_open else Feedback()

    @cached_property
    def _sound(self) -> Offer:
        """The process model by a fit that is sound under feedback."""
        estimate = fit_processes(self.recordings, self.dt, in_loop=True)
        runs = free_runs(estimate.plant, self.recordings)
        quality = assess(estimate, self.recordings, runs, in_loop=True)
        excitation = "the reference" if self._feedback.has_reference else _UNLOGGED
        note = _SOUND.format(excitation, _BY_PREDICTION if estimate.plant.needs_feedback else _FREE_RUN)
        return Offer(estimate.plant, quality, free_run_error(self.recordings, runs), runs).saying(notes=[note])

    def _is_unstable(self) -> bool:
        """Whether the plant is one of which no free-run fit can be right."""
        return self._sound.plant.needs_feedback and self._sound.quality.passed

    def _in_closed_loop(self, feedback: Feedback) -> Offer:
        """A free-run fit is misled by disturbances that the controller answers. It stands only if they are small."""
        usual, recordings = self._in_open_loop(), self.recordings
        if not feedback.excited:
            return usual.saying(faults=[_UNEXCITED])
        error = max(usual.quality.error, misses_outside_moves(recordings, usual.runs))
        if usual.quality.passed and error < _UNDISTURBED:
            return usual.saying(notes=[f"{_IN_LOOP} Little disturbs it, and the model holds for what moves it."])
        sound = self._sound
        if sound.plant.needs_feedback:
            return sound
        runs_far = error_anew(sound.plant, recordings) > _UNCHECKED * error_anew(usual.plant, recordings)
        if runs_far and not feedback.has_reference:
            sound = sound.saying(faults=["It runs far from the log, and there is no reference to check it by."])
        if sound.quality.passed:
            return sound
        is_stable = not looks_unstable(recordings)
        faults = (_MISLED, sound.quality.faults[0], _EXPERIMENT, *([_IN_MANUAL] if is_stable else []))
        return usual._replace(quality=replace(usual.quality, faults=faults))

    def _against_other_causes(self, offer: Offer, others: Callable[[], dict[str, list[Array]]]) -> Offer:
        """A model fails if it credits its inputs with what something else did."""
        if offer.quality.error < _CLOSE:
            return offer
        if self.is_open:
            offer = offer.saying(faults=early_answers(offer.plant, self.recordings, offer.runs))
        for cause in other_causes(self.recordings, offer.runs, others()):
            is_fault = cause.misleads or not offer.quality.passed
            offer = offer.saying(faults=[cause.sentence]) if is_fault else offer.saying(notes=[cause.sentence])
        return offer

    def winner(self, others: Callable[[], dict[str, list[Array]]]) -> Offer:
        """If no model passes, the one that runs best, with its faults. `others` gives the log's other columns."""
        feedback = self._feedback
        # A controller that sees no noise passes for a script, so a reference that moves is a sign of feedback too.
        may_be_held = feedback.has_reference or (feedback.present and feedback.excited)
        if may_be_held and looks_unstable(self.recordings) and self._is_unstable():
            return self._sound
        if feedback.present:
            return self._in_closed_loop(feedback)
        usual = self._in_open_loop()
        if may_be_held and not usual.quality.passed and self._is_unstable():
            return self._sound
        return self._against_other_causes(usual, others)
