"""Controllers that compute what the exported code does, bit for bit, so that checking it needs no C compiler."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fuzzyctl._jit import Array, compiled
from fuzzyctl.codegen._fixed_point import FixedStep
from fuzzyctl.codegen._range_analysis import NARROW, assemble, execute
from fuzzyctl.codegen.step import ControllerStep
from fuzzyctl.formula import Number, Value, apply
from fuzzyctl.formula.program import again
from fuzzyctl.formula.value import CONDITIONS
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop import Controller, Law, limit_rows
from fuzzyctl.loop.channels import Channels
from fuzzyctl.loop.law import Written
from fuzzyctl.loop.parts import Constants, Inner
from fuzzyctl.loop.tick import TAKE_OVER, Range, input_states, with_handover

_EXACT = ("named", "where", "pick", "index", "negate", "fabs", "least", "most", *CONDITIONS)
# Parameters. The scales are those of the signals and then of the states, and the integers follow them.
_U_SCALE, _N_STATES, _N_SETTINGS, _N_VALUES, _SCALES = range(5)


@dataclass(frozen=True, eq=False)
class _BitExactModel(Controller):
    """It has the channels and the limits of the law that it stands for."""

    source: ControllerStep

    @classmethod
    def of(cls, source: ControllerStep, *more: FixedStep) -> Self:
        law = source.law
        return cls(
            source,
            *more,
            dt=law.dt,
            limits=law.limits,
            rate_limits=law.rate_limits,
            wrap=law.wrap,
            measured=law.measured,
            relays=law.relays,
        )

    @property
    def n_measurements(self) -> int:
        return self.source.law.n_measurements

    @property
    def n_commands(self) -> int:
        return self.source.law.n_commands

    @property
    def named_channels(self) -> Channels:
        return self.source.law.named_channels

    @property
    def measured_origins(self) -> dict[str, float]:
        return self.source.law.measured_origins

    @property
    def starts_anywhere(self) -> bool:
        return self.source.law.starts_anywhere

    def rest_command(self) -> Array:
        return self.source.law.rest_command()


@dataclass(frozen=True, eq=False)
class SingleModel(_BitExactModel, Law):
    """A step whose every result is rounded to a float.

    Rules that are no gain schedule are inferred in double precision, from inputs to outputs that are rounded.
    """

    @property
    def system(self) -> FuzzySystem | None:
        return self.source.law.fuzzy_system

    @property
    def inner(self) -> Inner | None:
        return self.source.law.inner if self.source.written.rule_inputs else None

    @property
    def integrates(self) -> bool:
        return self.source.law.integrates

    @property
    def safe_commands(self) -> Array:
        with np.errstate(over="ignore"):
            return self.source.law.safe_commands.astype(np.float32).astype(np.float64)

    def constants(self) -> Constants:
        return {}

    def written(self, constants: Mapping[str, Number], limits: Sequence[Range] = ()) -> Written:
        numbers = self.source.numbers

        def in_single(value: Value, operands: Sequence[Value]) -> Value:
            result = numbers[value] if value in numbers else again(value, operands)
            return result if value.operation in _EXACT else apply("single", result)

        return self.source.written.rewritten(in_single)


@dataclass(frozen=True, eq=False)
class FixedPointModel(_BitExactModel):
    """A step in integers. Its state and its parameters hold their bits, but for the states that a caller sets."""

    fixed: FixedStep

    @property
    def n_states(self) -> int:
        return len(self.fixed.states)

    @cached_property
    def _step(self) -> ControllerStep:
        return self.fixed.in_integers()

    @property
    def work_size(self) -> int:
        return len(self._step.written.signals) + len(self._step.settings) + self.n_states + int(self._packed[_N_VALUES])

    @property
    def safe_commands(self) -> Array:
        return np.where(np.isnan(self.source.law.safe_commands), np.nan, np.divide(self.fixed.safe, self.fixed.u_scale))

    @cached_property
    def state_places(self) -> dict[str, int]:
        names = [state.name for state in self.source.written.states]
        return {name: names.index(name) for name in input_states(self) if name in names}

    @cached_property
    def _scales(self) -> Array:
        """For each state that is held as a float, the integer that stands for 1; and 0 for the others."""
        places = self.state_places.values()
        return np.array([2.0**-own.exponent * (place in places) for place, own in enumerate(self.fixed.states)])

    def initial_state(self) -> Array:
        counts = np.array([*self._step.starts.values()], dtype=np.int64)
        state = counts.view(np.float64).copy()
        places = list(self.state_places.values())
        state[places] = counts[places] / self._scales[places]
        return state

    def taking_over(self, commands: Array) -> Array:
        limited = np.clip(commands, *limit_rows(self.limits, self.n_commands).T)
        return with_handover(self, self.initial_state(), TAKE_OVER, limited)

    @cached_property
    def _packed(self) -> Array:
        written = self._step.written
        settings = self._step.settings
        code, n_values = assemble([*written.signals, *settings, *written.states], written.results)
        sizes = [self.fixed.u_scale, self.n_states, len(settings), n_values]
        integers = np.array([*settings.values(), *code], dtype=np.int64)
        return np.concatenate([sizes, self.fixed.signal_scales, self._scales, integers.view(np.float64)])

    def parameters(self) -> Array:
        return self._packed.copy()

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, ry: Array, u: Array) -> int:
        n_states = int(p[_N_STATES])
        n_settings = int(p[_N_SETTINGS])
        n_values = int(p[_N_VALUES])
        first_state = _SCALES + ry.size
        scales = p[first_state : first_state + n_states]
        integers = p[first_state + n_states :].view(np.int64)
        memory = x.view(np.int64)
        code = integers[n_settings:]
        inputs = memory[n_states:-n_values]
        values = memory[-n_values:]
        for i in range(ry.size):
            inputs[i] = np.rint(min(max(ry[i] * p[_SCALES + i], -NARROW), NARROW))
        for i in range(n_settings):
            inputs[ry.size + i] = integers[i]
        for i in range(n_states):
            inputs[ry.size + n_settings + i] = round(x[i] * scales[i]) if scales[i] else memory[i]
        execute(code, inputs, values, u.size + n_states)
        for i in range(u.size):
            u[i] = values[code[i]] / p[_U_SCALE]
        for i in range(n_states):
            memory[i] = values[code[u.size + i]]
            if scales[i]:
                x[i] = memory[i] / scales[i]
        return 0
