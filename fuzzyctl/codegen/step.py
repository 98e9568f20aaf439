"""A law's whole sample as formulas, from which its code in every precision is made."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fuzzyctl.codegen._gain_schedule import NoScheduleError, Schedule
from fuzzyctl.codegen._text import fresh, identifier
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Number, Value, again, as_value, clip, named, symbols
from fuzzyctl.loop import Controller, Filtered, Law, LTIController, limit_rows
from fuzzyctl.loop.law import Written
from fuzzyctl.task.problem import Problem

SLOW_POLE = 1 / 16  # A factor this near to 1 is written as 1 plus the rest, which rounding then harms far less.


def exportable(model: object, problem: Problem | None) -> Law:
    """A controller that is all equations and rules. If it has no limits, it gets the plant's, as in a simulation."""
    if not (isinstance(model, Law) and model.has_equations and model.unfiltered.as_law):
        raise FuzzyctlError(
            f"a {type(model.unfiltered if isinstance(model, Controller) else model).__name__} has no C form. "
            "Fuzzy systems have, and so has any controller that is written as a Law."
        )
    if problem is None:
        return model
    problem.check(model)
    placed = model.placed(problem.plant).as_law
    assert placed is not None
    return placed


def well_conditioned(law: Law) -> Law:
    """The same law, in states that rounding harms little.

    A linear controller gets a triangular A, whose diagonal holds its poles. In other forms, slow poles are small
    differences between large entries.
    """
    if isinstance(law, Filtered) and isinstance(law.controller, LTIController):
        return law.replace(controller=well_conditioned(law.controller))
    if not isinstance(law, LTIController) or len(law.A) < 2:
        return law
    from scipy.linalg import matrix_balance, schur

    same = np.eye(len(law.A))
    change, scaling = matrix_balance(law.A - same, permute=False)
    change, rotation = schur(change)
    basis = scaling @ rotation
    return law.replace(A=same + change, B=np.linalg.solve(basis, law.B), C=law.C @ basis)


class _Inputs:
    """Gives each number that the code shows by name an unknown to stand for it."""

    def __init__(self, is_tunable: bool, tunes_zeros: bool) -> None:
        self.constants, self.settings = dict[Value, float](), dict[Value, float]()
        self._is_tunable, self._tunes_zeros = is_tunable, tunes_zeros

    def constant(self, name: str, value: Number) -> Value:
        """Terms whose constant is 0 drop out, and so do factors of 1."""
        if isinstance(value, Value) or abs(value) in (0, 1, math.inf):
            return named(name, value)
        (unknown,) = symbols([name])
        self.constants[unknown] = float(value)
        return unknown

    def _setting(self, name: str, value: float) -> Value:
        (unknown,) = symbols([fresh(identifier(name), (own.name for own in self.settings))])
        self.settings[unknown] = float(value)
        return unknown

    def gain(self, name: str, value: float) -> Number:
        return self._setting(name, value) if self._is_tunable and (value or self._tunes_zeros) else value

    def limits(self, place: str, command: str, low: float, high: float) -> tuple[Value, Value]:
        if self._is_tunable:
            return self._setting(f"{command}_min", low), self._setting(f"{command}_max", high)
        return self.constant(f"U{place}_MIN", low), self.constant(f"U{place}_MAX", high)


@dataclass(frozen=True, eq=False)
class Step:
    """What firmware computes at each sample.

    Attributes
    ----------
    written : it has questions only if the law's rules are no gain schedule, and `obstacle` then says why
    constants, settings : the symbols that stand for numbers with a name; the second may change while it runs
    limits : of each command
    starts : of the states, by name; one that is not among them starts at 0
    """

    law: Law
    written: Written
    constants: dict[Value, float]
    settings: dict[Value, float]
    limits: list[tuple[Value, Value]]
    starts: dict[str, float]
    obstacle: str = ""

    @classmethod
    def of(cls, law: Law, *, tunable: bool = False, tunes_zeros: bool = True) -> Self:
        """If it is `tunable`, its gains and limits are settings."""
        inputs, commands = _Inputs(tunable, tunes_zeros), law.named_channels.labels.u
        places = [""] if len(commands) == 1 else map(str, range(len(commands)))
        rows = zip(places, commands, limit_rows(law.limits, len(commands)).tolist(), strict=True)
        limits = [inputs.limits(place, command, *ends) for place, command, ends in rows]
        given = law.adjusted(inputs.gain).constants()
        constants = {name: inputs.constant(name, value) for name, value in given.items()}  # type: ignore[arg-type]
        if "LOW" in constants:
            constants["LOW"], constants["HIGH"] = limits[0]
        written, obstacle = law.written(constants, limits), ""
        if written.rule_inputs and (system := law.fuzzy_system):
            try:
                written = _answered(written, Schedule(system, written.rule_inputs).answers(inputs.gain))
            except NoScheduleError as error:
                obstacle = str(error)
        return cls(law, written, inputs.constants, inputs.settings, limits, law.starts, obstacle)

    @property
    def n_references(self) -> int:
        """They come first among the signals."""
        return len(self.law.named_channels.tracked)

    @property
    def sent(self) -> list[Value]:
        """The commands within their limits."""
        return [clip(command, *limits) for command, limits in zip(self.written.commands, self.limits, strict=True)]

    @property
    def safe(self) -> list[float]:
        """What is sent after a bad signal, before the limits. NaN stands for the last command."""
        return self.law.safe_commands.tolist()

    def as_designed(self) -> Self:
        """With constants in place of its settings."""
        return replace(self, constants=self.constants | self.settings, settings={})

    @property
    def numbers(self) -> dict[Value, Value]:
        """The constants and the settings, as they were designed."""
        return {unknown: as_value(number) for unknown, number in (self.constants | self.settings).items()}


def _answered(written: Written, answers: Sequence[Value]) -> Written:
    formulas = dict(zip(written.rule_outputs, answers, strict=True))
    whole = written.rewritten(lambda value, operands: formulas[value] if value in formulas else again(value, operands))
    return whole._replace(rule_inputs=[], rule_outputs=[])
