"""The targets of code generation. Each is one module here, which is named for the suffix of its files.

A target has a function `export(model, stem, options)` that returns an `Export`. It opens no file.
"""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from numpy.typing import ArrayLike

from fuzzyctl._jit import one_thread
from fuzzyctl.codegen._replay import DOUBLE, InputSignals, OpenLoopCheck, usual_spans
from fuzzyctl.codegen.step import ControllerStep, exportable
from fuzzyctl.codegen.verification import Verification, check_endurance
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.task.problem import Problem


class Options(NamedTuple):
    """As `fz.save` describes them. `problem` is its plant with its task."""

    precision: str
    span: ArrayLike | None
    tunable: bool
    problem: Problem | None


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


def in_double_precision(model: object, options: Options) -> tuple[ControllerStep, Verification]:
    """A controller's step with the original's arithmetic, once it has passed the checks that every export must."""
    if options.precision != "double" or options.span is not None:
        raise FuzzyctlError("only C can be written in float or fixed point, and only C takes a span.")
    law = exportable(model, options.problem)
    replay = OpenLoopCheck.of(law, law, InputSignals.within(usual_spans(law), law, DOUBLE.rounded), DOUBLE)
    return ControllerStep.of(law, tunable=options.tunable), Verification(
        "double", notes=tuple(check_endurance(law, law, replay))
    )


def suffixes() -> list[str]:
    """Of all the targets."""
    return [f".{module.name}" for module in pkgutil.iter_modules(__path__)]


@one_thread()
def generate(model: object, stem: str, suffix: str, options: Options) -> Export:
    """A model for the target with one of the `suffixes`. An export that fails its checks is refused."""
    export: Callable[[object, str, Options], Export] = import_module(__name__ + suffix).export
    return export(model, stem, options)
