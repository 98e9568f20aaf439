"""`load` and `save`, which choose the format by the file's suffix."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from fuzzyctl._checks import choice
from fuzzyctl.errors import CoverageWarning, FuzzyctlError
from fuzzyctl.formats._encoding import decode
from fuzzyctl.formats._files import PathLike, naming, read_bytes
from fuzzyctl.formats._fis_reader import from_fis
from fuzzyctl.formats._fis_writer import to_fis
from fuzzyctl.formats._json import from_json, to_json
from fuzzyctl.formats._writing import write_files
from fuzzyctl.fuzzy import Mamdani, Sugeno

if TYPE_CHECKING:
    from fuzzyctl.analysis import ProblemLike, Task
    from fuzzyctl.formats.firmware import Verification

MAX_MEGABYTES = 64


def load(path: PathLike, *, resolution: int | None = None) -> Any:
    """Read a fuzzy system, controller, plant or learner from a .json or .fis file. It never runs code from the file.

    `resolution=101` makes a Mamdani system sum over 101 points as MATLAB does, instead of giving the exact value.
    """
    file = Path(path)
    with naming(file):
        is_fis = choice("suffix", file.suffix.lower(), (".json", ".fis")) == ".fis"
        data = read_bytes(file, 16 if is_fis else MAX_MEGABYTES)
        model = from_fis(decode(data)) if is_fis else from_json(data)
        if resolution is None or isinstance(model, Sugeno):
            return model
        if not isinstance(model, Mamdani):
            raise FuzzyctlError("resolution applies to a file that holds a Mamdani system.")
        with warnings.catch_warnings(action="ignore", category=CoverageWarning):
            return model.replace(resolution=resolution)


def save(
    model: object,
    path: PathLike,
    *,
    precision: str = "double",
    span: ArrayLike | None = None,
    tunable: bool = False,
    plant: ProblemLike | None = None,
    task: Task | None = None,
) -> Verification | None:
    """Write a model in the format that the suffix names. Earlier files are replaced whole or not at all.

    - .json: anything that `load` reads
    - .fis: a fuzzy system, for MATLAB, Octave and fuzzylite
    - .c: a fuzzy system or a controller as C99, with a .h beside it. A .h that fuzzyctl did not write, or that has been
      edited, is never replaced.
    - .fmu: a controller as an FMI 2.0 unit; this needs a C compiler

    For the last two, it returns what it found when it checked the export.

    Parameters
    ----------
    precision : of C: "double", "float" or "fixed"
    span : the (low, high) of r and y, or one such pair for each output. Fixed point needs it.
    tunable : whether C keeps the gains and the limits in its state, where they can be changed. An FMU always does.
    plant, task : the closed loop in which to check the export. One that changes the verdict is refused.
    """
    file = Path(path)
    with naming(file):
        suffix = choice("suffix", file.suffix.lower(), (".json", ".fis", ".c", ".fmu"))
        is_reduced = choice("precision", precision, ("double", "float", "fixed")) != "double"
        if suffix != ".c" and (is_reduced or span is not None):
            raise FuzzyctlError("only C can be written in float or fixed point, and only C takes a span.")
        if (plant is None) != (task is None):
            raise FuzzyctlError("to check an export in closed loop, give both the plant and the task.")
    if suffix in (".c", ".fmu"):
        from fuzzyctl.formats.firmware import export

        return export(model, file, precision=precision, span=span, tunable=tunable, plant=plant, task=task)
    with naming(file):
        if tunable or task:
            raise FuzzyctlError("only C and FMUs can be tunable, or checked in closed loop.")
        data = to_json(model) if suffix == ".json" else to_fis(model).encode()
    write_files({file: data})
    return None
