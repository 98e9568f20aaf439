"""The checks of an export: its resolution, its endurance, and its verdict in closed loop where there is a task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.analysis import Score
from fuzzyctl.analysis.verdict import Assessor, Requirement
from fuzzyctl.codegen._fixed_point import FixedStep
from fuzzyctl.codegen._replay import InputSignals, LastBit, OpenLoopCheck, Player, periods, sensitivity
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Law, limit_rows
from fuzzyctl.loop.tick import UNWRAPPED
from fuzzyctl.task.problem import Problem

_COARSEST = 2**-12  # of the command's range, as in a 12-bit converter: the most that one count of y may move it
_FEWEST_COUNTS = 2**16  # that the command must cover when the controller is driven hard
_LONG_RUN = 2**15  # samples
_SHORT = 240  # samples of ordinary signals, before and after each endurance test
_FAILURE = 60  # samples
_SAMPLES_PER_TURN = 8
_OFF_START = 0.37  # samples
_MOST_REPEATS = 2**15  # of the short signals: 8 million samples, in which the slowest filter comes to rest
_SLOWING = 0.9  # A state comes to rest if it moves less than this share as far in twice the time.
_ROUNDING = 1e-9  # of the largest state
_METRICS = {
    "mean_settling_time": ("mean settling time", " s"),
    "worst_overshoot": ("worst overshoot", "%"),
    "mean_iae": ("mean IAE after an upset", ""),
    "mean_following_error": ("mean following error", ""),
}


def check_resolution(fixed: FixedStep) -> None:
    """Refuse a span or limits so wide that the command would move in coarse steps."""
    law = fixed.step.law
    used = fixed.peaks.commands
    if (is_coarse := (used > 0) & (used * fixed.u_scale < _FEWEST_COUNTS)).any():
        raise FuzzyctlError(
            f"the limits are too wide for 32 bits: the command would come in steps of {1 / fixed.u_scale:.3g}, and "
            f"within the span it gets to about {used[is_coarse].min():.2g}. Give the controller the actuator's limits."
        )
    shares = sensitivity(law, fixed.spans) / np.ptp(limit_rows(law.limits, law.n_commands), axis=1)
    counts = 1 / fixed.sensor_scales
    jumps = shares.max(axis=1) * counts
    groups = [(slice(0, law.n_measurements), "the span", "y", "r and y")]
    for place, name in enumerate(law.measured, law.n_measurements):
        groups.append((slice(place, place + 1), f"the range of {name}", name, name))
    for sensors, span, signal, signals in groups:
        if (jump := jumps[sensors].max()) > _COARSEST:
            allowed = np.abs(fixed.spans[sensors]).max() * _COARSEST / jump
            raise FuzzyctlError(
                f"{span} is too wide for 32 bits: {signal} would come in steps of {counts[sensors][0]:.3g}, and one "
                f"such step moves the command by {100 * jump:.2g}% of its range. Keep {span} within about "
                f"{allowed:.2g} of 0, by measuring {signals} from a nearer origin if need be."
            )


def _turning(law: Law, stimulus: InputSignals) -> InputSignals:
    """The outputs that wrap keep turning, and their references with them.

    No sample lies opposite the start, where rounding would decide which way is the short one.
    """
    shares = (np.arange(_LONG_RUN) % _SAMPLES_PER_TURN + _OFF_START) / _SAMPLES_PER_TURN
    angles = np.outer(shares, periods(law)).astype(np.float32)
    y = np.where(periods(law), angles, stimulus.y[0])
    return InputSignals.automatic(y[:, list(law.named_channels.tracked)], y, law.n_commands)


def _failures(law: Law, stimulus: InputSignals) -> Iterator[tuple[str, InputSignals]]:
    """Of the last output's sensor, and of each measured disturbance's, each with a phrase for it."""
    phrases = ["at a failed sensor", *(f"at a failed sensor of {name}" for name in law.measured)]
    for sensor, phrase in enumerate(phrases, law.n_measurements - 1):
        yield phrase, stimulus.first(_FAILURE).failed(sensor)


def _endurance_tests(law: Law, stimulus: InputSignals, manual: Array) -> Iterator[tuple[str, InputSignals]]:
    """Signals on which to compare an export with its original, each with a phrase for it."""
    short = stimulus.first(_SHORT)
    yield "in a long run", stimulus.first(_LONG_RUN)
    yield "after a long time in manual", InputSignals.joined(short, stimulus.first(_LONG_RUN).following(manual), short)
    for when, failure in _failures(law, stimulus):
        yield when, InputSignals.joined(short, failure, short)
    if law.wrap:
        yield "after many turns", InputSignals.joined(_turning(law, stimulus), short)


def _check_manual(law: Law, stimulus: InputSignals, manual: Array) -> None:
    """Refuse a law with a state that grows in manual. The time doubles until each has been seen to slow down."""
    short = stimulus.first(_SHORT).following(manual)
    if law.wrap:  # Larger jumps would be read as turns.
        reach = np.where(periods(law), periods(law) / 5, np.inf)
        short = short._replace(y=np.clip(short.y, short.y[0] - reach, short.y[0] + reach))
    far = np.broadcast_to(stimulus.r.max(axis=0), short.r.shape)
    player = Player(law)
    names = np.array(list(player.states))
    is_growing = np.ones(len(names), dtype=bool)
    moved = np.zeros(len(names))
    player.play(far, short.y, short.manual)
    for repeats in 2 ** np.arange(_MOST_REPEATS.bit_length() - 1):
        before = np.array([*player.states.values()])
        player.play(far, short.y, short.manual, int(repeats))
        after = np.array([*player.states.values()])
        if not np.isfinite(after).all():
            raise FuzzyctlError("in manual, its states would not stay finite. Bound them with clip.")
        is_growing &= np.abs(after - before) > np.maximum(_SLOWING * moved, _ROUNDING * np.abs(after).max())
        moved = np.abs(after - before)
        if not is_growing.any():
            return
    raise FuzzyctlError(f"in manual, its state {names[is_growing][0]} would grow without bound. Bound it with clip.")


def _check_failure(law: Law, model: Controller, stimulus: InputSignals, last_bit: LastBit) -> None:
    """Refuse an export that answers a failed sensor with anything but the safe command."""
    player = Player(model)
    limits = limit_rows(law.limits, law.n_commands).T
    for when, failure in _failures(law, stimulus):
        last = player.play(*stimulus.first(_SHORT))[-1]
        sent = player.play(*failure)
        safe = np.clip(np.where(np.isnan(law.safe_commands), last, law.safe_commands), *limits)
        if not (np.abs(sent - safe) <= last_bit(safe)).all():
            raise FuzzyctlError(
                f"{when} it would send {sent[-1].tolist()}, and not the safe command {safe.tolist()}. "
                "Export it in double."
            )


def _counts_turns(law: Law, stimulus: InputSignals) -> bool:
    """Whether a state grows for as long as a shaft keeps turning."""
    if not law.wrap:
        return False
    player = Player(law)
    player.play(*_turning(law, stimulus))
    half_of_all = law.wrap_periods * _LONG_RUN / _SAMPLES_PER_TURN / 2
    return any(abs(player.states.get(f"{UNWRAPPED}{i}", 0.0)) > half for i, half in enumerate(half_of_all))


def check_endurance(law: Law, model: Controller, replay: OpenLoopCheck) -> list[str]:
    """Refuse an export that fails a long run, a turning shaft, manual or a failed sensor. Returns notes for its user.

    The signals are those of the `replay`. In double precision, the bit-exact `model` is the law itself.
    """
    stimulus = replay.stimulus
    notes = ["It withstood a long run, a long time in manual and a failed sensor."]
    _check_manual(law, stimulus, replay.usual_command)
    _check_failure(law, model, stimulus, replay.precision.u_bit)
    if _counts_turns(law, stimulus):
        finding = "its command depends on the number of turns, which grows on a shaft that keeps turning"
        if model is not law:
            raise FuzzyctlError(f"{finding}. Write it in differences of r and y, or export it in double.")
        notes.append(f"Note that {finding}.")
    if model is not law:
        for when, signals in _endurance_tests(law, stimulus, replay.usual_command):
            OpenLoopCheck.of(law, model, signals, replay.precision).check(when)
    return notes


class LoopResult(NamedTuple):
    """A controller's score on a task's held-out cases, and the requirements that those and its worst case decide."""

    score: Score
    requirements: Sequence[Requirement]

    @classmethod
    def of(cls, problem: Problem, controller: Controller) -> Self:
        assessor = Assessor(problem)
        score = assessor.score(controller)
        return cls(score, assessor.time_domain(controller, score))

    @property
    def n_settled(self) -> int:
        return int(self.score.column("settled").sum())

    def losses(self, original: Self) -> Iterator[str]:
        """What this one fails in and the original does not, as phrases whose subject is the controller."""
        if self.n_settled < original.n_settled:
            yield f"settles in {self.n_settled} of {len(self.score)} held-out cases, against {original.n_settled}"
        for own, before in zip(self.requirements, original.requirements, strict=True):
            if before.met and not own.met:
                yield own.finding


@dataclass(frozen=True)
class Verification:
    """What `save` found when it checked an export. Print it.

    Attributes
    ----------
    precision : "double", "float" or "fixed"
    difference : the largest between the export's commands and the original's on the same signals, in their
        units; None if the export has the original's arithmetic, or holds only rules
    original, exported : their results in closed loop, if a plant and a task were given
    notes : what else its user must know
    """

    precision: str
    difference: float | None = None
    original: LoopResult | None = None
    exported: LoopResult | None = None
    notes: tuple[str, ...] = ()

    def _closed_loop(self) -> Iterator[str]:
        if not (self.original and self.exported):
            return
        yield f"In closed loop, on {len(self.original.score)} held-out cases ({self.precision} against the original):"
        yield f"  settled: {self.exported.n_settled} against {self.original.n_settled}"
        new = self.exported.score.summary()
        old = self.original.score.summary()
        for name, (title, unit) in _METRICS.items():
            if not np.isnan(old.get(name, np.nan)):
                yield f"  {title}: {new[name]:.5g}{unit} against {old[name]:.5g}{unit}"
        fails = any(requirement.status == "missed" for requirement in self.original.requirements)
        yield "The original fails this task too." if fails else "The verdict is unchanged."

    def __repr__(self) -> str:
        lines = list(self.notes)
        if self.difference is not None:
            lines.append(f"On the same signals, the command differs by at most {self.difference:.2g}.")
            if not self.original:
                lines.append("It was not tried in closed loop; for that, give the scenario, or the plant and the task.")
        return "\n".join([*lines, *self._closed_loop()])


def verify(
    law: Law, model: Controller, replay: OpenLoopCheck, problem: Problem | None, notes: Sequence[str]
) -> Verification:
    """Refuse an export in reduced precision that changes the verdict. `model` is its bit-exact model."""
    found = Verification(replay.precision.name, float(replay.difference.max()), notes=tuple(notes))
    if problem is None:
        return found
    original = LoopResult.of(problem, law)
    exported = LoopResult.of(problem, model)
    if loss := next(exported.losses(original), None):
        raise FuzzyctlError(f"the export would change the verdict: it {loss}. {replay.precision.remedy}")
    return replace(found, original=original, exported=exported)
