"""A law's whole sample as formulas, from which its code in every language and precision is made."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

from fuzzyctl.codegen._gain_schedule import GainSchedule, NoScheduleError
from fuzzyctl.codegen.printer import Identifiers, identifier, integer, is_finite
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Number, Value, as_value, named, symbols, where
from fuzzyctl.formula.program import again, translated
from fuzzyctl.fuzzy import FuzzySystem, symbolic
from fuzzyctl.loop import Controller, Law, limit_rows
from fuzzyctl.loop.law import Written
from fuzzyctl.loop.status import NO_RULE
from fuzzyctl.loop.tick import state_names
from fuzzyctl.task.problem import Problem

_LAST = "last_command"  # a state of each command that a failed sensor holds
_OWN_NAMES = ("w_step", "w_state", "w_settings")  # of a controller whose file is named w


def exportable(model: object, problem: Problem | None, language: str = "C") -> Law:
    """A controller that is all equations and rules. If it has no limits, it gets the plant's, as in a simulation."""
    if isinstance(model, FuzzySystem):
        raise FuzzyctlError(
            f"{language} is written for a controller, and these are only rules. Wrap them in a FuzzyController, or "
            "save them as .c, .fis, .fcl or .fll."
        )
    if not (isinstance(model, Law) and model.has_equations and model.unfiltered.as_law):
        raise FuzzyctlError(
            f"a {type(model.unfiltered if isinstance(model, Controller) else model).__name__} has no {language} "
            "form. Any controller that is written as a Law has one, and so has a fuzzy system in a FuzzyController."
        )
    if problem is None:
        return model
    problem.check(model)
    placed = model.placed(problem.plant).as_law
    assert placed is not None
    return placed


def measured_arguments(law: Law) -> dict[str, str]:
    """For each measured disturbance, its identifier. No language has a keyword or a macro that starts as they do."""
    names = Identifiers(_OWN_NAMES)
    return {name: names.fresh(identifier(f"w_{name}")) for name in law.measured}


class _Symbols:
    """Gives each number that the code shows by name a symbol to stand for it."""

    def __init__(self, is_tunable: bool, tunes_zeros: bool, taken: Iterable[str]) -> None:
        self.constants: dict[Value, float] = {}
        self.settings: dict[Value, float] = {}
        self._is_tunable = is_tunable
        self._tunes_zeros = tunes_zeros
        self._names = Identifiers(taken)

    def constant(self, name: str, value: Number) -> Value:
        """Terms whose constant is 0 drop out, and so do factors of 1."""
        if isinstance(value, Value) or abs(value) in (0, 1, math.inf):
            return named(name, value)
        (symbol,) = symbols([name])
        self.constants[symbol] = float(value)
        return symbol

    def _setting(self, name: str, value: float) -> Value:
        (symbol,) = symbols([self._names.fresh(identifier(name))])
        self.settings[symbol] = float(value)
        return symbol

    def gain(self, name: str, value: float) -> Number:
        return self._setting(name, value) if self._is_tunable and (value or self._tunes_zeros) else value

    def limits(self, place: str, command: str, low: float, high: float) -> tuple[Value, Value]:
        if self._is_tunable:
            return self._setting(f"{command}_min", low), self._setting(f"{command}_max", high)
        return self.constant(f"U{place}_MIN", low), self.constant(f"U{place}_MAX", high)


@dataclass(frozen=True, eq=False)
class ControllerStep:
    """What exported code computes at each sample.

    Attributes
    ----------
    written : the formulas. They have rule inputs only if the rules are no gain schedule, and `obstacle` then says why.
    constants, settings : the symbols that stand for numbers with a name; the second may change while it runs
    limits : of each command
    starts : of the states, by name; one that is not among them starts at 0
    safe : each safe command before the limits: a number, or the symbol of a further state that holds the last command
    status : the bits that are no cause to send the safe command
    in_integers : whether it is in fixed point, where no value can be bad and the commands are within their limits
    order : of the values to compute first. In integers, the order of the law's equations takes the fewest registers.
    """

    law: Law
    written: Written
    constants: dict[Value, float]
    settings: dict[Value, float]
    limits: list[tuple[Value, Value]]
    starts: dict[str, float]
    safe: list[Value]
    obstacle: str = ""
    status: Value = field(default_factory=lambda: integer(0))
    in_integers: bool = False
    order: Sequence[Value] = ()

    @classmethod
    def of(cls, law: Law, *, tunable: bool = False, tunes_zeros: bool = True) -> Self:
        """If it is `tunable`, its gains and limits are settings."""
        known = _Symbols(tunable, tunes_zeros, measured_arguments(law).values())
        commands = law.named_channels.labels.u
        rows = zip(state_names(law, ""), commands, limit_rows(law.limits, len(commands)).tolist(), strict=True)
        limits = [known.limits(place, command, *ends) for place, command, ends in rows]
        given = law.adjusted(known.gain).constants()
        constants = {name: known.constant(name, value) for name, value in given.items()}  # type: ignore[arg-type]
        if "LOW" in constants:
            constants["LOW"], constants["HIGH"] = limits[0]
        written = law.written(constants, limits)
        obstacle = ""
        if written.rule_inputs and (system := law.fuzzy_system):
            try:
                outputs = GainSchedule(system, written.rule_inputs).outputs(known.gain)
                written = _with_rules(written, outputs)._replace(rule_inputs=[])
            except NoScheduleError as error:
                obstacle = str(error)
        pairs = zip(law.safe_commands.tolist(), symbols(state_names(law, _LAST)), strict=True)
        safe = [last if math.isnan(number) else as_value(number) for number, last in pairs]
        return cls(law, written, known.constants, known.settings, limits, law.starts, safe, obstacle)

    @property
    def arguments(self) -> dict[str, tuple[str, ...]]:
        """What the code is given at each sample, each with the names of its channels. Together they are the signals.

        Each measured disturbance follows r and y as a plain number, which has no channels.
        """
        channels = self.law.named_channels
        return {"r": channels.track, "y": channels.outputs, **dict.fromkeys(self.measured.values(), ())}

    @property
    def measured(self) -> dict[str, str]:
        """For each measured disturbance, the name of its argument."""
        return measured_arguments(self.law)

    def with_rules_inline(self, language: str) -> Self:
        """With the rules' own formula in place of their outputs. Any that have none are refused for the `language`."""
        system = self.law.fuzzy_system
        assert system is not None
        try:
            outputs = symbolic.outputs(system, self.written.rule_inputs, no_rule=math.nan)
        except symbolic.NoFormulaError as error:
            raise FuzzyctlError(f"{language} cannot take {error}. Distil the controller, or export it as C.") from None
        pairs = zip(system.outputs, outputs, strict=True)
        results = [named(f"{own.name}_of_rules", where(is_finite(x), x, system.fallback(own))) for own, x in pairs]
        status = where(reduce(operator.and_, map(is_finite, outputs)), integer(0), integer(NO_RULE))
        return replace(self, written=_with_rules(self.written, results), status=status)

    @property
    def formulas(self) -> list[Value]:
        """All that a sample computes."""
        return [*self.written.results, self.status]

    def with_formulas(self, new: Mapping[Value, Value]) -> Self:
        """With another in place of each value that the `formulas` depend on."""
        return replace(
            self, written=self.written.rewritten(lambda value, operands: new[value]), status=new[self.status]
        )

    def fixed_numbers(self) -> dict[Value, float]:
        """Of the values in its `formulas` that no signal, state or setting can change."""

        def folded(value: Value, operands: Sequence[Value]) -> Value:
            if value in self.constants:
                return as_value(self.constants[value])
            return value if value.operation == "is_finite" else again(value, operands)

        found = translated(self.formulas, folded)
        return {value: own.number for value, own in found.items() if own.operation == "number"}

    def as_designed(self) -> Self:
        """With constants in place of its settings."""
        return replace(self, constants=self.constants | self.settings, settings={})

    @property
    def numbers(self) -> dict[Value, Value]:
        """The constants and the settings, as they were designed."""
        return {symbol: as_value(number) for symbol, number in (self.constants | self.settings).items()}


def _with_rules(written: Written, outputs: Sequence[Value]) -> Written:
    """With formulas in place of the symbols for the rules' outputs."""
    formulas = dict(zip(written.rule_outputs, outputs, strict=True))
    whole = written.rewritten(lambda value, operands: formulas[value] if value in formulas else again(value, operands))
    return whole._replace(rule_outputs=[])
