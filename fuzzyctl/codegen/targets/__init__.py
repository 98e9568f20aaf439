"""The targets of code generation. Each is one module here, which is named for the suffix of its files.

A target has a function `export(model, stem, options)` that returns an `Export`. It opens no file.
"""

import pkgutil
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import choice, interval
from fuzzyctl._jit import Array, one_thread
from fuzzyctl.codegen._bit_exact_model import SingleModel
from fuzzyctl.codegen._conditioning import compensated, well_conditioned
from fuzzyctl.codegen._replay import DOUBLE, SINGLE, InputSignals, OpenLoopCheck, usual_spans
from fuzzyctl.codegen.step import ControllerStep, exportable
from fuzzyctl.codegen.verification import Verification, check_endurance, verify
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Law
from fuzzyctl.task.problem import Problem

ONLY_DOUBLE = "only C can be written in float or fixed point, and Structured Text in float; only those take a span."


class Options(NamedTuple):
    """As `fz.save` describes them. `problem` is its plant with its task."""

    precision: str
    span: ArrayLike | None
    tunable: bool
    problem: Problem | None
    ranges: Mapping[str, ArrayLike]

    def measured_ranges(self, law: Law) -> dict[str, tuple[float, float]]:
        """Of each measured disturbance that has one: the user's, or else the task's, or else the controller's own."""
        found = dict(law.measured_ranges)
        if self.problem:
            found |= {name: own.range for name, own in self.problem.task.disturbances.items() if name in law.measured}
        for name, ends in self.ranges.items():
            found[choice("measured disturbance in ranges,", name, law.measured)] = interval(
                f"the range of {name}", ends
            )
        return found

    def spans(self, law: Law) -> Array:
        """The (low, high) of each output, and then of each measured disturbance. Any that is not known is guessed."""
        known = {}
        if self.span is not None:
            given = np.array(self.span, dtype=object)
            pairs = given if given.ndim == 2 else [self.span] * law.n_measurements
            if len(pairs) != law.n_measurements:
                outputs = ", ".join(law.named_channels.outputs)
                raise FuzzyctlError(f"span needs one (low, high), or one for each of {outputs}.")
            known = {place: interval("span, the range of r and y,", pair) for place, pair in enumerate(pairs)}
        for name, ends in self.measured_ranges(law).items():
            known[law.n_measurements + law.measured.index(name)] = ends
        return usual_spans(law, known)


class Export(NamedTuple):
    """What a target makes of a model.

    Attributes
    ----------
    contents : of the file that the user named
    verification : what the checks found
    comment : how the language writes a comment, such as "# {}". Source code ends with its checksum in one, so that an
        edited file is never replaced.
    beside : by suffix, the contents of further files with the same stem, such as a header
    """

    contents: bytes
    verification: Verification
    comment: str = ""
    beside: tuple[tuple[str, bytes], ...] = ()


def in_double_precision(model: object, options: Options, language: str = "C") -> tuple[ControllerStep, Verification]:
    """A controller's step with the original's arithmetic, once it has passed the checks that every export must."""
    if options.precision != "double" or options.span is not None:
        raise FuzzyctlError(ONLY_DOUBLE)
    law = exportable(model, options.problem, language)
    replay = OpenLoopCheck.of(law, law, InputSignals.within(options.spans(law), law, DOUBLE.rounded), DOUBLE)
    return ControllerStep.of(law, tunable=options.tunable), Verification(
        "double", notes=tuple(check_endurance(law, law, replay))
    )


def in_single_precision(law: Law, options: Options) -> tuple[SingleModel, OpenLoopCheck, Verification]:
    """A step in floats, as the `source` of its bit-exact model, once that has passed its checks against the law."""
    step = compensated(ControllerStep.of(well_conditioned(law), tunable=options.tunable))
    model = SingleModel.of(step)
    replay = OpenLoopCheck.of(law, model, InputSignals.within(options.spans(law), law, SINGLE.rounded), SINGLE)
    replay.check()
    notes = ["In this check, the rules themselves were inferred in double precision."] if step.obstacle else []
    notes += check_endurance(step.law, model, replay)
    return model, replay, verify(law, model, replay, options.problem, notes)


def suffixes() -> list[str]:
    """Of all the targets."""
    return [f".{module.name}" for module in pkgutil.iter_modules(__path__)]


@one_thread()
def generate(model: object, stem: str, suffix: str, options: Options) -> Export:
    """A model for the target with one of the `suffixes`. An export that fails its checks is refused."""
    export: Callable[[object, str, Options], Export] = import_module(__name__ + suffix).export
    return export(model, stem, options)
