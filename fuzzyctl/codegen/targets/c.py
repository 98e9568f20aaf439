"""Fuzzy systems and controllers as C99, with no heap and no writable globals, checked against their originals."""

import re

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.codegen._bit_exact_model import FixedPointModel
from fuzzyctl.codegen._c_dialects import Double, FixedPoint, Single
from fuzzyctl.codegen._c_source import Sources, Vectors, sources
from fuzzyctl.codegen._conditioning import well_conditioned
from fuzzyctl.codegen._fixed_point import FixedStep
from fuzzyctl.codegen._replay import DOUBLE, SINGLE, InputSignals, OpenLoopCheck, Precision
from fuzzyctl.codegen.printer import identifier
from fuzzyctl.codegen.step import ControllerStep, exportable
from fuzzyctl.codegen.targets import Export, Options, in_single_precision
from fuzzyctl.codegen.verification import Verification, check_endurance, check_resolution, verify
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop import Controller, Law

_FLOATING = {"double": Double(), "float": Single()}
_SAMPLES = 240  # in the self-test of a controller
_MANUAL = range(150, 180)  # among those samples
_FAILED = range(205, 210)
_POINTS = 60  # in the self-test of a system
# Of an output's range. Compilers and math libraries round differently.
_SELF_TEST_SHARE = {"double": 1e-6, "float": 1e-3}


def _self_test(step: ControllerStep, model: Controller, replay: OpenLoopCheck) -> tuple[Array, OpenLoopCheck]:
    """Its inputs, and its run, which has a spell in manual and a failed sensor."""
    signals = replay.stimulus.first(_SAMPLES)
    stimulus = signals.following(replay.usual_command, slice(_MANUAL.start, _MANUAL.stop))
    stimulus = stimulus.failed(-1, slice(_FAILED.start, _FAILED.stop))
    return np.hstack([signals.r, signals.y]), OpenLoopCheck.of(step.law, model, stimulus, replay.precision)


def _check_ranges(law: Law, options: Options) -> None:
    """Fixed point takes its scales from them, so none may be a guess."""
    if options.span is None:
        raise FuzzyctlError(
            "fixed point needs the range of r and y: give span=(low, high), or --span LOW HIGH on the command line."
        )
    if missing := [name for name in law.measured if name not in options.measured_ranges(law)]:
        name = missing[0]
        raise FuzzyctlError(
            f"fixed point needs the range of the measured disturbance {name!r}: give the scenario or the task, "
            f"or ranges={{{name!r}: (low, high)}}, or --range {name}=LOW,HIGH on the command line."
        )


def _resolution_notes(fixed: FixedStep) -> list[str]:
    law = fixed.step.law
    counts = 1 / fixed.sensor_scales
    notes = [f"One count is {counts[0]:.3g} in r and y, and {1 / fixed.u_scale:.3g} in the command."]
    for place, name in enumerate(law.measured, law.n_measurements):
        low, high = fixed.spans[place]
        notes.append(f"One count is {counts[place]:.3g} in {name}, whose range is {low:g} to {high:g}.")
    return notes


def _in_fixed_point(law: Law, stem: str, options: Options) -> tuple[Sources, Verification]:
    if law.relays:
        raise FuzzyctlError(
            "fixed point cannot time a relay. Export in float; or export controller.replace(relays=()) without the "
            "plant, and give its command to a PWM of your own."
        )
    _check_ranges(law, options)
    step = ControllerStep.of(well_conditioned(law), tunable=options.tunable, tunes_zeros=False)
    fixed = FixedStep.of(step, options.spans(law))
    check_resolution(fixed)
    model = FixedPointModel.of(step, fixed)
    precision = Precision.in_counts(fixed)
    replay = OpenLoopCheck.of(law, model, InputSignals.within(fixed.spans, law, precision.rounded), precision)
    replay.check()
    notes = [*_resolution_notes(fixed), *check_endurance(step.law, model, replay)]
    verification = verify(law, model, replay, options.problem, notes)
    inputs, run = _self_test(step, model, replay)
    counts = fixed.signal_scales * inputs
    vectors = Vectors(counts, fixed.u_scale * run.exported, np.zeros(law.n_commands), _MANUAL, _FAILED)
    return sources(fixed, stem, FixedPoint(), vectors), verification


def _in_floating_point(law: Law, stem: str, options: Options) -> tuple[Sources, Verification]:
    model: Controller = law
    if options.precision == "float":
        model, replay, verification = in_single_precision(law, options)
        step = model.source
    else:
        stimulus = InputSignals.within(options.spans(law), law, SINGLE.rounded)
        step = ControllerStep.of(law, tunable=options.tunable)
        replay = OpenLoopCheck.of(law, law, stimulus.first(_SAMPLES), DOUBLE)
        notes = ["In double precision, the export has the original's arithmetic.", *check_endurance(law, law, replay)]
        verification = Verification("double", notes=tuple(notes))
    inputs, run = _self_test(step, model, replay)
    tolerance = np.maximum(*(own.tolerance(_SELF_TEST_SHARE[options.precision]) for own in (replay, run)))
    vectors = Vectors(inputs, run.original, tolerance, _MANUAL, _FAILED)
    return sources(step, stem, _FLOATING[options.precision], vectors), verification


def _rules_alone(system: FuzzySystem, stem: str, options: Options) -> tuple[Sources, Verification]:
    if options.precision == "fixed" or options.tunable or options.problem or options.ranges or options.span is not None:
        raise FuzzyctlError(
            "fixed point, span, ranges, tunable and a closed loop are for a controller, and these are only rules. "
            "Wrap them in a FuzzyController."
        )
    inputs, outputs = (np.array([variable.range for variable in group]) for group in (system.inputs, system.outputs))
    points = SINGLE.rounded(np.random.default_rng(0).uniform(inputs[:, 0], inputs[:, 1], (_POINTS, len(inputs))))
    expected = system.where_fired(points)
    expected = np.where(np.isnan(expected), list(map(system.fallback, system.outputs)), expected)
    vectors = Vectors(points, expected, _SELF_TEST_SHARE[options.precision] * np.ptp(outputs, axis=1))
    note = f"To compare the rules with the original on your target, run {identifier(stem)}_self_test."
    verification = Verification(options.precision, notes=(note,))
    return sources(system, stem, _FLOATING[options.precision], vectors), verification


def export(model: object, stem: str, options: Options) -> Export:
    """The files `stem`.c and `stem`.h."""
    if re.search(r"""["'\\]|\?\?|/\*""", stem) or not stem.isprintable():
        raise FuzzyctlError("C cannot include a header with quotes, backslashes or ?? in its name; choose another.")
    if isinstance(model, FuzzySystem):
        texts, verification = _rules_alone(model, stem, options)
    else:
        in_precision = _in_fixed_point if options.precision == "fixed" else _in_floating_point
        texts, verification = in_precision(exportable(model, options.problem), stem, options)
    return Export(texts.source.encode(), verification, "/* {} */", ((".h", texts.header.encode()),))
