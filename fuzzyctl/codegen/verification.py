"""An export against its original: on made-up signals, and in closed loop where there is a task."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.analysis import Score, evaluate, worst_case
from fuzzyctl.codegen._fixed_point import FixedStep
from fuzzyctl.codegen._replay import Trial, replay, sensitivity
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Law, limit_rows
from fuzzyctl.task.problem import Problem

LastBit = Callable[[Array], Array | float]  #: from some values, the steps in which an export holds them

_COARSEST = 2**-12  # of the command's range, as in a 12-bit converter: the most that one count of y may move it
_FEWEST_COUNTS = 2**16  # that the command must cover when the controller is driven hard
_MOST_DIFFERENCE = 0.01  # of the command's swing
_LEAST_SWING = 0.01  # of its size, for a command that hardly moves
_LEEWAY = 10  # times what rounding the signals alone does
_FIGURES = {
    "mean_settling_time": ("mean settling time", " s"),
    "worst_overshoot": ("worst overshoot", "%"),
    "mean_iae": ("mean IAE after an upset", ""),
    "mean_following_error": ("mean following error", ""),
}


def check_resolution(fixed: FixedStep) -> None:
    """Refuse a span or limits so wide that the command would move in coarse steps."""
    law, used = fixed.step.law, fixed.peaks.commands
    if (is_coarse := (used > 0) & (used * fixed.u_scale < _FEWEST_COUNTS)).any():
        raise FuzzyctlError(
            f"the limits are too wide for 32 bits: the command would come in steps of {1 / fixed.u_scale:.3g}, and "
            f"within the span it gets to about {used[is_coarse].min():.2g}. Give the controller the actuator's limits."
        )
    jumps = sensitivity(law, fixed.spans) / fixed.y_scale / np.ptp(limit_rows(law.limits, law.n_commands), axis=1)
    if jumps.max() > _COARSEST:
        allowed = np.abs(fixed.spans).max() * _COARSEST / jumps.max()
        raise FuzzyctlError(
            f"the span is too wide for 32 bits: y would come in steps of {1 / fixed.y_scale:.3g}, and one such step "
            f"moves the command by {100 * jumps.max():.2g}% of its range. Keep the span within about {allowed:.2g} "
            "of 0, by measuring r and y from a nearer origin if need be."
        )


class Precision(NamedTuple):
    """How an export holds its signals, and what to do if that is too coarse."""

    rounded: Callable[[Array], Array]
    y_bit: LastBit
    u_bit: LastBit
    remedy: str = ""

    @classmethod
    def in_counts(cls, fixed: FixedStep) -> Self:
        count = 1 / fixed.y_scale
        remedy = "Check that the span holds the task's r and y, and that it and the limits are no wider than need be."
        return cls(lambda y: count * np.rint(y / count), lambda y: count, lambda u: 1 / fixed.u_scale, remedy)


def _last_single_bit(values: Array) -> Array:
    return np.spacing(np.abs(values).astype(np.float32))


def _last_double_bit(values: Array) -> Array:
    return np.spacing(np.abs(values))


DOUBLE = Precision(np.asarray, _last_double_bit, _last_double_bit)
SINGLE = Precision(
    lambda values: values.astype(np.float32).astype(np.float64),
    _last_single_bit,
    _last_single_bit,
    "Measure r and y from a nearer origin, or export in double.",
)


class Replay(NamedTuple):
    """An export and its original on the same signals, which the export can represent exactly.

    Attributes
    ----------
    swing : how far each of the original's commands moves
    doubt : its last bit, and how far it moves when y changes in its own. That is far if the law alone is unstable.
    """

    trial: Trial
    original: Array
    exported: Array
    swing: Array
    doubt: Array
    precision: Precision

    @classmethod
    def of(cls, law: Law, twin: Controller, trial: Trial, precision: Precision) -> Self:
        original, signs = replay(law, *trial), np.random.default_rng(0).choice([-1.0, 1.0], trial.y.shape)
        sizes = np.maximum(np.abs(trial.y), law.wrap)  # An output that wraps may be anywhere in its period.
        nudged = trial._replace(y=trial.y + signs * precision.y_bit(sizes))
        doubt = np.abs(replay(law, *nudged) - original) + precision.u_bit(original)
        swing = np.maximum(np.ptp(original, axis=0), _LEAST_SWING * np.abs(original).max(axis=0))
        return cls(
            trial, original, original if twin is law else replay(twin, *trial), swing, doubt.max(axis=0), precision
        )

    @property
    def difference(self) -> Array:
        """The largest, for each command."""
        return np.abs(self.exported - self.original).max(axis=0)

    def tolerance(self, share: float) -> Array:
        """For each command: a share of its swing, or more if the signals' own rounding does more."""
        return np.maximum(share * self.swing, _LEEWAY * self.doubt)

    @property
    def usual_command(self) -> Array:
        """One within the limits, to follow in manual."""
        return np.median(self.original, axis=0)

    def check(self, when: str = "on the same signals") -> None:
        if not (self.difference <= self.tolerance(_MOST_DIFFERENCE)).all():
            difference = self.difference.max()
            raise FuzzyctlError(f"{when}, its command would be off by {difference:.3g}. {self.precision.remedy}")


class InLoop(NamedTuple):
    """A controller's score on a task's held-out cases, and what it does wrong in the worst long run that was found."""

    score: Score
    finding: str

    @classmethod
    def of(cls, problem: Problem, controller: Controller) -> Self:
        worst = worst_case(problem, controller, problem.task)
        return cls(evaluate(problem, controller, problem.task), worst.finding and f"{worst.finding}, in {worst}")

    @property
    def n_settled(self) -> int:
        return int(self.score.column("settled").sum())

    def losses(self, original: Self) -> Iterator[str]:
        """What this one fails in and the original does not, as phrases whose subject is the controller."""
        if self.n_settled < original.n_settled:
            yield f"settles in {self.n_settled} of {len(self.score)} held-out cases, against {original.n_settled}"
        for goal in self.score.missed:
            if goal not in original.score.missed:
                yield f'{goal.worded(self.score.worst(goal))}, and so misses the requirement "{goal.title}"'
        if self.finding and not original.finding:
            yield self.finding


@dataclass(frozen=True)
class Verification:
    """What `save` found when it checked an export. Print it.

    Attributes
    ----------
    difference : the largest between the export's commands and the original's on the same signals; None
        if the export has the original's arithmetic, or holds only rules
    original, exported : their results in closed loop, if a plant and a task were given
    notes : what else its user must know
    """

    precision: str
    difference: float | None = None
    original: InLoop | None = None
    exported: InLoop | None = None
    notes: tuple[str, ...] = ()

    def check(self, remedy: str) -> None:
        """Refuse an export that changes the verdict."""
        if self.original and self.exported and (loss := next(self.exported.losses(self.original), None)):
            raise FuzzyctlError(f"the export would change the verdict: it {loss}. {remedy}")

    def _closed_loop(self) -> Iterator[str]:
        if not (self.original and self.exported):
            return
        yield f"In closed loop, on {len(self.original.score)} held-out cases ({self.precision} against the original):"
        yield f"  settled: {self.exported.n_settled} against {self.original.n_settled}"
        new, old = self.exported.score.summary(), self.original.score.summary()
        for name, (title, unit) in _FIGURES.items():
            if not np.isnan(old.get(name, np.nan)):
                yield f"  {title}: {new[name]:.5g}{unit} against {old[name]:.5g}{unit}"
        score = self.original.score
        fails = self.original.finding or score.missed or not score.all_settled
        yield "The original fails this task too." if fails else "The verdict is unchanged."

    def __repr__(self) -> str:
        lines = list(self.notes)
        if self.difference is not None:
            lines.append(f"On the same signals, the command differs by at most {self.difference:.2g}.")
            if not self.original:
                lines.append("It was not tried in closed loop; for that, give the scenario, or the plant and the task.")
        return "\n".join([*lines, *self._closed_loop()])
