"""`load` and `save`, which choose the format by the file's suffix."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

from numpy.typing import ArrayLike

from fuzzyctl._checks import choice
from fuzzyctl.errors import CoverageWarning, FuzzyctlError
from fuzzyctl.formats._encoding import decode
from fuzzyctl.formats._generated import write_sources
from fuzzyctl.formats.files import PathLike, naming, read_bytes
from fuzzyctl.formats.languages._fis_reader import from_fis
from fuzzyctl.formats.languages._fis_writer import to_fis
from fuzzyctl.formats.languages._t2fis_reader import from_t2fis
from fuzzyctl.formats.writing import write_files
from fuzzyctl.fuzzy import FuzzyTree, Mamdani, MamdaniType2, Sugeno, SugenoType2, Tsukamoto

if TYPE_CHECKING:
    from fuzzyctl.codegen import Verification
    from fuzzyctl.fuzzy import FuzzySystem
    from fuzzyctl.identify import GSETSK
    from fuzzyctl.loop import Controller, Plant
    from fuzzyctl.task import Task
    from fuzzyctl.task.problem import ProblemLike

Model: TypeAlias = "FuzzySystem | Controller | Plant | GSETSK"

MAX_MEGABYTES = 64
_MAX_MEGABYTES_OF_RULES = 16
_READABLE = (".json", ".fis", ".fcl", ".fll")


def load(path: PathLike, *, resolution: int | None = None, block: str | None = None) -> Model:
    """Read a model from a .json file, or a fuzzy system from a .fis, .t2fis, .fcl or .fll. It never runs its code.

    Parameters
    ----------
    path : the file, whose suffix names its format
    resolution : the points over which a Mamdani system sums, instead of giving the exact value. MATLAB takes 101.
    block : the function block to read, in a .fcl file that has several. Without it, chained ones make a tree.

    Returns
    -------
    What the file holds: a fuzzy system, a controller, a plant or a `GSETSK`.

    Examples
    --------
    >>> import tempfile
    >>> from fuzzyctl.controllers import PID
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(PID(2.0, 0.4, dt=0.1), f"{folder}/pid.json")
    ...     load(f"{folder}/pid.json").kp
    2.0
    """
    file = Path(path)
    with naming(file):
        suffix = choice("suffix", file.suffix.lower(), (*_READABLE, ".t2fis"))
        if block is not None and suffix != ".fcl":
            raise FuzzyctlError("only a .fcl file has function blocks to choose from.")
        data = read_bytes(file, MAX_MEGABYTES if suffix == ".json" else _MAX_MEGABYTES_OF_RULES)
        if suffix == ".json":
            from fuzzyctl.formats.saved_json import from_json

            model = cast("Model", from_json(data))
        elif suffix in (".fis", ".t2fis"):
            model = from_fis(decode(data)) if suffix == ".fis" else from_t2fis(decode(data))
        else:
            from fuzzyctl.formats.languages._fcl_reader import from_fcl
            from fuzzyctl.formats.languages._fll_reader import from_fll

            model = from_fcl(decode(data), block) if suffix == ".fcl" else from_fll(decode(data))
        if resolution is None or isinstance(model, Sugeno | SugenoType2 | Tsukamoto):
            return model
        if not isinstance(model, Mamdani | MamdaniType2 | FuzzyTree):
            raise FuzzyctlError("resolution applies to a file that holds a Mamdani system.")
        with warnings.catch_warnings(action="ignore", category=CoverageWarning):
            return model.replace(resolution=resolution)


def save(
    model: object,
    path: PathLike,
    *,
    precision: str = "double",
    span: ArrayLike | None = None,
    ranges: Mapping[str, ArrayLike] | None = None,
    tunable: bool = False,
    plant: ProblemLike | None = None,
    task: Task | None = None,
    dialect: str | None = None,
) -> Verification | None:
    """Write a model in the format that the suffix names. Earlier files are replaced whole or not at all.

    Source code that fuzzyctl did not write, or that has been edited, is never replaced.

    - .json: anything that `load` reads
    - .fis: a fuzzy system, for MATLAB, Octave and fuzzylite
    - .fcl, .fll: a fuzzy system, for fuzzylite or (.fcl) jFuzzyLogic
    - .c: a fuzzy system or a controller as C99, with a .h beside it
    - .st, .m, .py: a controller as an IEC 61131-3 function block, a MATLAB function or a class in plain Python
    - .fmu: a controller as an FMI 2.0 unit. With the extra `fmu` it has binaries for Windows, Linux and macOS.

    Parameters
    ----------
    model : a fuzzy system, a controller, a plant or a `GSETSK`
    path : the file. Missing folders are made.
    precision : "double"; "float" for C and Structured Text; or "fixed" for C
    span : the (low, high) of r and y in their own units, or one such pair for each output. Fixed point needs it.
    ranges : the (low, high) of measured disturbances, by name. By default the task's, or else those that the
        controller's tables and rules cover. Fixed point needs one for each.
    tunable : whether the gains and the limits can be changed while the code runs. In .st and .fmu they always can.
    plant, task : the closed loop in which to check the export. One that changes the verdict is refused.
    dialect : of FCL: "fuzzylite" or "jfuzzylogic". By default the first of them that can hold the system.

    Returns
    -------
    For code and FMUs a `Verification`, which prints what the checks of the export found. Otherwise None.

    Examples
    --------
    >>> import tempfile
    >>> from fuzzyctl.controllers import PID
    >>> pid = PID(2.0, 0.4, dt=0.1, limits=(0, 100))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     found = save(pid, f"{folder}/heater.c", precision="fixed", span=(0, 250))
    ...     sorted(file.name for file in Path(folder).iterdir())
    ['heater.c', 'heater.h']
    >>> found.difference < 1e-5
    True
    """
    file = Path(path)
    suffix = file.suffix.lower()
    with naming(file):
        choice("precision", precision, ("double", "float", "fixed"))
        if suffix == ".t2fis":
            raise FuzzyctlError("a .t2fis is read, but not written. Save a type-2 system as .json, .fis or .c.")
        if dialect is not None and suffix != ".fcl":
            raise FuzzyctlError("only a .fcl file has dialects.")
        if (plant is None) != (task is None):
            raise FuzzyctlError("to check an export in closed loop, give both the plant and the task.")
    if suffix not in _READABLE:
        return _export(model, file, precision, span, ranges or {}, tunable, plant, task)
    with naming(file):
        if precision != "double" or span is not None:
            from fuzzyctl.codegen.targets import ONLY_DOUBLE

            raise FuzzyctlError(ONLY_DOUBLE)
        if ranges:
            raise FuzzyctlError("only code and FMUs take ranges.")
        if tunable or task:
            raise FuzzyctlError("only code and FMUs can be tunable, or checked in closed loop.")
        if suffix == ".json":
            from fuzzyctl.formats.saved_json import to_json

            data = to_json(model)
        elif suffix == ".fis":
            data = to_fis(model).encode()
        else:
            from fuzzyctl.formats.languages._writers import to_fcl, to_fll

            data = (to_fcl(model, dialect) if suffix == ".fcl" else to_fll(model)).encode()
    write_files({file: data})
    return None


def _export(
    model: object,
    file: Path,
    precision: str,
    span: ArrayLike | None,
    ranges: Mapping[str, ArrayLike],
    tunable: bool,
    plant: ProblemLike | None,
    task: Task | None,
) -> Verification:
    """Generate code. Nothing is written unless it passes its checks."""
    from fuzzyctl.codegen import targets
    from fuzzyctl.task.problem import Problem

    with naming(file):
        suffix = choice("suffix", file.suffix.lower(), (*_READABLE, *targets.suffixes()))
        problem = None if plant is None or task is None else Problem.of(plant, task, controllers=[model])
        options = targets.Options(precision, span, tunable, problem, ranges)
        export = targets.generate(model, file.stem, suffix, options)
    files = {file.with_suffix(own): contents for own, contents in export.beside} | {file: export.contents}
    if export.comment:
        write_sources(file, files, export.comment)
    else:
        write_files(files)
    return export.verification
