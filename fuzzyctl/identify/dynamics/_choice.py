"""Model selection: rank the candidates. The simplest that the data supports, and that passes its checks, wins."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from fuzzyctl._jit import Array
from fuzzyctl.identify.dynamics._behaviour import rings_on
from fuzzyctl.identify.dynamics._candidates import (
    ARXCandidate,
    BoxJenkinsCandidate,
    CandidateModel,
    Identification,
    NARXCandidate,
    PlainARXCandidate,
    ProcessCandidate,
    TwoStageCandidate,
)
from fuzzyctl.identify.dynamics._feedback import Feedback
from fuzzyctl.identify.dynamics._narx_search import CLEARLY
from fuzzyctl.identify.dynamics._other_causes import early_answers, other_causes
from fuzzyctl.identify.dynamics._process_search import looks_unstable
from fuzzyctl.identify.dynamics.learnt_plant import ARX_MARGIN
from fuzzyctl.identify.dynamics.validation import error_anew, misses_outside_moves

# As shares of the output's spread:
_EXACT = 1e-5
_CLOSE = 0.02  # A step test that is matched so closely needs no higher order.
_TRUSTED = 0.15  # A smaller error needs no second opinion.
_UNDISTURBED = 0.1  # A loop with less unexplained in it cannot have misled the fit much.

_NOISE = 0.2  # of a model's held-out error: if less than this is left beyond the noise, nothing is left to explain
_FAR_BETTER = 0.25  # of a process model's error: what a higher order must reach where nothing can be held out
_TWO_LEVELS = 0.7  # of a linear model's error: between two levels of an input, rules are a guess
_UNCHECKED = 1.5  # times the error of a free-run fit: beyond it, a fit under feedback needs a reference
_NONLINEAR: tuple[Callable[[Identification, float], CandidateModel], ...] = (NARXCandidate, TwoStageCandidate)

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

OtherColumns = Callable[[], dict[str, list[Array]]]


class Selection:
    """The candidates for some recordings."""

    def __init__(self, data: Identification) -> None:
        self._data = data
        self._recordings = data.recordings
        self._process = ProcessCandidate(data)
        self._arx = ARXCandidate(data)
        self._plain = PlainARXCandidate(data)
        self._feedback = Feedback.of(data.recordings) if data.is_open else Feedback()

    def _is_far_better(self, one: CandidateModel, other: CandidateModel) -> bool:
        is_closer = one.quality.error < _FAR_BETTER * other.quality.error and one.error < other.error / 2
        return is_closer and one.quality.passed and not rings_on(one.plant, self._recordings)

    def _linear_ranking(self) -> list[CandidateModel]:
        process = self._process
        if not process.is_found:
            return [self._arx]
        if self._recordings.is_step_test:
            return [
                self._arx if process.quality.error > _CLOSE and self._is_far_better(self._arx, process) else process
            ]
        return [process, self._arx] if CLEARLY * process.error <= self._arx.error + _EXACT else [self._arx, process]

    @cached_property
    def linear(self) -> CandidateModel:
        """The best linear model that passes, or else the best, by the same free-run error as the rules."""
        ranking = self._linear_ranking()
        return next((candidate for candidate in ranking if candidate.quality.passed), ranking[0])

    def _after_nonlinear(self) -> tuple[CandidateModel, list[str]]:
        """The best model once each nonlinear family has tried to beat the best so far, and notes on any that failed."""
        best = self.linear
        notes: list[str] = []
        for family in _NONLINEAR:
            if best.error < _EXACT or best.quality.error < _NOISE * best.error:
                break
            is_guess = self._data.is_open and self._recordings.is_two_level and best is self.linear
            rival = family(self._data, _TWO_LEVELS * best.error if is_guess else best.error)
            if rival.is_found and (rival.quality.passed or not self._data.is_open):
                best = rival
                notes.clear()
            elif rival.is_found:
                notes.append(f"Rules fitted better, but failed a check. {rival.quality.faults[0]}")
        return best, notes

    def _worst_error(self, candidate: CandidateModel) -> float:
        """Where errors are large, validation is noisy. So each model is judged by the worst of its errors."""
        error = max(candidate.error, candidate.quality.error, error_anew(candidate.plant, self._recordings))
        return candidate.price * error * (1.0 if candidate.quality.passed else candidate.fault_price)

    def _in_open_loop(self) -> CandidateModel:
        self._data.errors[1] = self.linear.error
        best, notes = self._after_nonlinear()
        if not self._data.is_open or self._recordings.is_step_test:
            return best
        is_close = max(best.quality.error, error_anew(best.plant, self._recordings)) < _TRUSTED
        if not (is_close and best.quality.passed):
            candidates = dict.fromkeys([self._process, self._plain, self._arx, best])
            best = min((candidate for candidate in candidates if candidate.is_found), key=self._worst_error)
        if ARX_MARGIN * self._plain.error + _EXACT < best.error and self._plain.quality.passed:
            best = self._plain
        return best.saying(notes=notes)

    @cached_property
    def _box_jenkins(self) -> CandidateModel:
        candidate = BoxJenkinsCandidate(self._data)
        excitation = "the reference" if self._feedback.has_reference else _UNLOGGED
        judged = _BY_PREDICTION if candidate.plant.needs_feedback else _FREE_RUN
        return candidate.saying(notes=[_SOUND.format(excitation, judged)])

    def _is_unstable(self) -> bool:
        """Whether the plant is one of which no free-run fit can be right."""
        return self._box_jenkins.plant.needs_feedback and self._box_jenkins.quality.passed

    def _in_closed_loop(self) -> CandidateModel:
        """A free-run fit is misled by disturbances that the controller answers. It stands only if they are small."""
        usual = self._in_open_loop()
        recordings = self._recordings
        if not self._feedback.excited:
            return usual.saying(faults=[_UNEXCITED])
        error = max(usual.quality.error, misses_outside_moves(recordings, usual.runs))
        if usual.quality.passed and error < _UNDISTURBED:
            return usual.saying(notes=[f"{_IN_LOOP} Little disturbs it, and the model holds for what moves it."])
        sound = self._box_jenkins
        if sound.plant.needs_feedback:
            return sound
        runs_far = error_anew(sound.plant, recordings) > _UNCHECKED * error_anew(usual.plant, recordings)
        if runs_far and not self._feedback.has_reference:
            sound = sound.saying(faults=["It runs far from the log, and there is no reference to check it by."])
        if sound.quality.passed:
            return sound
        faults = (_MISLED, sound.quality.faults[0], _EXPERIMENT, *([] if looks_unstable(recordings) else [_IN_MANUAL]))
        return usual.with_quality(replace(usual.quality, faults=faults))

    def _against_other_causes(self, best: CandidateModel, others: OtherColumns) -> CandidateModel:
        """A model fails if it credits its inputs with what something else did."""
        if best.quality.error < _CLOSE:
            return best
        if self._data.is_open:
            best = best.saying(faults=early_answers(best.plant, self._recordings, best.runs))
        for cause in other_causes(self._recordings, best.runs, others()):
            is_fault = cause.misleads or not best.quality.passed
            best = best.saying(faults=[cause.sentence]) if is_fault else best.saying(notes=[cause.sentence])
        return best

    def winner(self, others: OtherColumns) -> CandidateModel:
        """If no model passes, the one that runs best, with its faults. `others` gives the log's other columns."""
        feedback = self._feedback
        # A controller that sees no noise passes for a script, so a reference that moves is a sign of feedback too.
        may_be_held = feedback.has_reference or (feedback.present and feedback.excited)
        if may_be_held and looks_unstable(self._recordings) and self._is_unstable():
            return self._box_jenkins
        if feedback.present:
            return self._in_closed_loop()
        usual = self._in_open_loop()
        if may_be_held and not usual.quality.passed and self._is_unstable():
            return self._box_jenkins
        return self._against_other_causes(usual, others)
