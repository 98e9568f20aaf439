"""The closed loop of one family of cases as a tape, with the checks that a proof makes of it."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fuzzyctl.analysis.proof._families import FIRST_NAMED, GAIN, LOAD, SETPOINT, SIZE, Family
from fuzzyctl.analysis.proof._plant import Integration, Rest, without_turns
from fuzzyctl.analysis.proof._symmetry import is_symmetric
from fuzzyctl.analysis.proof._tape import (
    Checks,
    OutsideError,
    Step,
    Tape,
    anything_between,
    of_form,
    simplified,
    tape_of,
)
from fuzzyctl.formula import Memory, Number, Program, Value, as_value, clip, least, most, symbols, total, where
from fuzzyctl.formula.program import substituted
from fuzzyctl.formula.value import is_zero
from fuzzyctl.fuzzy.symbolic import NoFormulaError
from fuzzyctl.loop import Controller, Plant
from fuzzyctl.loop.batch import Loop, handed_over
from fuzzyctl.loop.closed_loop import (
    CaseInputs,
    ControlInputs,
    ControllerModel,
    LoopSignals,
    PlantModel,
    StateMemory,
    close_loop,
)
from fuzzyctl.loop.metrics import RECOVERED, recovery_band
from fuzzyctl.loop.named_values import value_of
from fuzzyctl.loop.tick import GIVEN, nearest_turn, state_names
from fuzzyctl.task import Kind
from fuzzyctl.task.disturbances import DisturbanceChange
from fuzzyctl.task.problem import Problem

MAX_DEAD_SAMPLES = 400
_BANDS_IN_AN_UPSET = 1 / RECOVERED


def _controller(plants: Sequence[Plant], controller: Controller, *, moves: bool) -> ControllerModel:
    """The formula of the very kernel that runs on some plants. If their rest `moves`, it takes over from that."""
    plant = next((own for own in plants if moves and handed_over(own, controller) is not None), plants[0])
    loop = Loop(plant, controller)
    law = loop.controller.as_law
    if law is None or not law.has_equations:
        raise OutsideError("a controller that is not written as a Law")
    if law.relays:
        raise OutsideError("an on/off actuator")
    starts: dict[str, Number] = {name: loop.law_state[place] for name, place in law.state_places.items()}

    def commands(memory: Memory, given: ControlInputs) -> list[Value]:
        if handed_over(plant, law) is not None:
            starts.update(zip(state_names(law, GIVEN), given.rest, strict=True))
        return law.in_loop(memory, starts, [*given.r, *given.y, *given.w.values()])

    return ControllerModel(law, commands)


def _sensor_errors(model: PlantModel, noise: Number) -> list[Number]:
    """Rounding counts as any noise within half a count. A set would not return to itself in a loop that hunts."""
    bounds = [noise + 0.5 * resolution for resolution in model.resolutions.tolist()]
    return [0.0 if is_zero(bound) else anything_between(-bound, bound, i) for i, bound in enumerate(bounds)]


def _unwrapping(model: PlantModel) -> PlantModel:
    if not any(model.periods):
        return model
    n_outputs = len(model.periods)
    inputs = symbols(len(model.program.results) - n_outputs + len(model.actuators) + len(model.disturbances))
    results = model.program(inputs)
    outputs = map(without_turns, results[-n_outputs:], model.periods)
    return replace(model, program=Program.of(inputs, [*results[:-n_outputs], *outputs]))


class _Formulas:
    """One family's loop.

    Attributes
    ----------
    parameters : the numbers of a case. In place of the size is its offset in a `Box`.
    settings : the box's `slopes`, the bound on the noise, and the margin
    """

    def __init__(
        self, problem: Problem, controller: Controller, family: Family, integration: Integration | None
    ) -> None:
        self._problem = problem
        self._family = family
        site = family.site
        self.parameters = symbols(FIRST_NAMED + len(family.names))
        offset, gain, load, *named = self.parameters
        self.slopes = symbols(len(self.parameters) - GAIN)
        noise, self._margin = symbols(2)
        self.settings = [*self.slopes, noise, self._margin]
        size = offset + total(map(operator.mul, self.slopes, self.parameters[GAIN:]))
        self._step, load, self._change = family.meaning(size, load, as_value(0.0))
        resting = dict(zip(site.ranges, named, strict=False))
        typical = dict(zip(named, site.places[0].tolist(), strict=False))
        level = resting.pop(SETPOINT, None)
        self.rest = site.exact.rest(resting, typical, level, problem.task.track)
        self.memory = StateMemory()

        plant = site.exact.plant
        model = _unwrapping(site.exact.model(integration))
        if model.delay * plant.n_inputs > MAX_DEAD_SAMPLES:
            raise OutsideError(f"over {MAX_DEAD_SAMPLES} samples of dead time")
        x0 = list(self.rest.x)
        for name, start in zip(family.starts, named[len(site.ranges) :], strict=True):
            x0[plant.state_names.index(name)] = start
        has_come = self.memory.sample > 0 if family.is_late else 1.0
        case = CaseInputs(
            x0=x0,
            y0=[*map(without_turns, site.exact.outputs(x0, resting), model.periods)] if family.starts else self.rest.y,
            r=[where(has_come, *ends) for ends in zip(self._targets, self.rest.y, strict=True)],
            noise=_sensor_errors(model, noise if problem.task.noise else 0.0),
            gain=gain,
            load=[load if j == family.input else 0.0 for j in range(plant.n_inputs)],
            d={name: value_of(plant, name) for name in controller.measured} | self._disturbed(resting),
            p=replace(model, resolutions=0 * model.resolutions).resting_at(self.rest.u),
        )
        plants = [problem.plants[variant] for variant in site.variants]
        law = _controller(plants, controller, moves=bool(self.rest.newton.following))
        try:
            self.checks = self._checks(close_loop(self.memory, model, law, case), self.rest, model.periods)
        except NoFormulaError as reason:
            raise OutsideError(str(reason)) from None

    @property
    def _targets(self) -> list[Number]:
        moved = self._family.output if self._family.kind is Kind.STEP else None
        return [origin + self._step if i == moved else origin for i, origin in enumerate(self.rest.y)]

    def _disturbed(self, resting: Mapping[str, Value]) -> dict[str, Value]:
        """As `DisturbanceChange` moves one of them."""
        stimulus = self._family.stimulus
        if not isinstance(stimulus, DisturbanceChange):
            return dict(resting)
        change = where(self.memory.sample > 0, self._change, 0.0)
        if rate := stimulus.how.rate:
            reach = self.memory.state()
            self.memory.keep(reach, least(reach + rate * self._problem.plant.dt, stimulus.sizes[1]))
            change = clip(self._change, -reach, reach)
        return {**resting, stimulus.disturbance: resting[stimulus.disturbance] + change}

    def _band(self, output: int, error: Value) -> Number:
        """After an upset it grows with the peak, which is at least the error at any earlier sample."""
        problem = self._problem
        task = problem.task
        holding = float(task.bands(np.zeros(1))[0])
        if output not in problem.channels.tracked:
            return math.inf if problem.rest_bands is None or not self._family.starts else problem.rest_bands[output]
        if self._family.kind is Kind.STEP:
            return most(task.band * abs(self._step), task.tolerance)
        if self._family.kind is Kind.START:
            return holding
        peak = self.memory.state()
        now = of_form("below", where(of_form("centre", error) > 0, error, -error))
        self.memory.keep(peak, where(of_form("centre", now) > of_form("centre", peak), now, peak))
        return recovery_band(holding, peak)

    def _checks(self, signals: LoopSignals, rest: Rest, periods: Sequence[float]) -> Checks:
        family = self._family
        task = self._problem.task
        y = list(signals.y)
        if family.starts:  # Any turn will do.
            y = [nearest_turn(*own) if own[-1] else own[0] for own in zip(y, rest.y, periods, strict=True)]
        errors = [own - target for own, target in zip(y, self._targets, strict=True)]
        bands = [self._band(i, error) for i, error in enumerate(errors)]
        outside = []
        for error, band in zip(errors, bands, strict=True):
            if isinstance(band, Value) or band < math.inf:
                outside += [sign * error - (1 - self._margin) * band for sign in (1.0, -1.0)]
        signals_by_name = dict(zip(self._problem.plant.state_names, signals.x, strict=False))
        signals_by_name |= dict(zip(self._problem.channels.outputs, y, strict=True))
        beyond = []
        for name, (low, high) in task.bounds.items():
            bounded = signals_by_name[name]
            beyond += [value for value, end in ((bounded - high, high), (low - bounded, low)) if math.isfinite(end)]
        band = as_value(bands[family.output])
        error = errors[family.output]
        if family.kind is not Kind.STEP:
            largest = most(_BANDS_IN_AN_UPSET * band, abs(error), *(high - low for low, high in family.starts.values()))
            return Checks(error, largest, outside, beyond)
        doubt = self._margin * band
        past = (error + anything_between(-doubt, doubt, -1)) / self._step
        if task.undershoot:
            beyond.append(-1 - past - task.undershoot / 100)
        return Checks(past, 1.0, outside, beyond)


def _substituted(step: Step, replacements: Mapping[Value, Number]) -> Step:
    values = substituted([*step.following.values(), *step.checks.values], replacements)
    n = len(step.following)
    return Step(dict(zip(step.following, values[:n], strict=True)), step.checks.like(values[n:]))


def _settled_numbers(sample: Step, first: Step, clock: Value) -> dict[Value, Number]:
    """The controller's states that are plain numbers after the first sample and stay so, such as its mode."""
    known = {state: own.number for state, own in first.following.items() if state.name and own.operation == "number"}
    while True:
        values = substituted([sample.following[state] for state in known], {**known, clock: 1.0})
        pairs = zip(known.items(), values, strict=True)
        same = {state: number for (state, number), own in pairs if own.operation == "number" and own.number == number}
        if len(same) == len(known):
            return dict(known)
        known = same


class TapedLoop(NamedTuple):
    """`is_symmetric` finds out whether a case passes the checks just as that with the opposite size and load does."""

    tape: Tape
    is_symmetric: Callable[[], bool] = lambda: False


def taped_loop(problem: Problem, controller: Controller, family: Family, integration: Integration | None) -> TapedLoop:
    """The loop of one family. What the method cannot take raises `OutsideError`.

    The formulas ask of the clock only whether it is the first sample. What that sample settles is then a constant.
    """
    formulas = _Formulas(problem, controller, family, integration)
    memory = formulas.memory
    clock = memory.sample
    states = memory.used_by(formulas.checks.values)
    n = len(states)
    starts = substituted([memory.starts[state] for state in states], {**memory.starts, clock: 0.0})
    values = simplified([*starts, *(memory.following[state] for state in states), *formulas.checks.values])
    sample = Step(dict(zip(states, values[n : 2 * n], strict=True)), formulas.checks.like(values[2 * n :]))
    first = _substituted(sample, {**dict(zip(states, values, strict=False)), clock: 0.0})
    later = _substituted(sample, {**_settled_numbers(sample, first, clock), clock: 1.0})

    memory.following = dict(later.following)
    used = memory.used_by(later.checks.values)
    held = {state: first.following[state] for state in used if later.following[state] is state}
    moving = [state for state in used if state not in held]
    opening, repeated = (Step({state: own.following[state] for state in moving}, own.checks) for own in (first, later))
    tape = tape_of(formulas.parameters, formulas.settings, formulas.rest.newton, held, opening, repeated)
    if family.kind is not Kind.STEP or formulas.rest.newton.following or len(problem.task.directions) == 1:
        return TapedLoop(tape)
    upright = dict.fromkeys(formulas.slopes, 0.0)
    odd = [formulas.parameters[own] for own in (SIZE, LOAD)]
    steps = Step({**opening.following, **held}, first.checks), repeated
    return TapedLoop(tape, lambda: is_symmetric(odd, *(_substituted(own, upright) for own in steps)))
