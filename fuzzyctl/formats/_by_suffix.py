"""`load` and `save`, which choose the format by the file's suffix."""

import warnings
from pathlib import Path
from typing import Any

from fuzzyctl._checks import choice
from fuzzyctl.errors import CoverageWarning, FuzzyctlError
from fuzzyctl.formats._c_files import write_c
from fuzzyctl.formats._encoding import decode
from fuzzyctl.formats._files import PathLike, naming, read_bytes
from fuzzyctl.formats._fis_reader import from_fis
from fuzzyctl.formats._fis_writer import to_fis
from fuzzyctl.formats._json import from_json, to_json
from fuzzyctl.formats._writing import write_files
from fuzzyctl.fuzzy import Mamdani, Sugeno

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


def save(model: Any, path: PathLike, *, precision: str = "double") -> None:
    """Write a model in the format that the suffix names. Earlier files are replaced whole or not at all.

    - .json: anything that `load` reads
    - .fis: a fuzzy system, for MATLAB, Octave and fuzzylite
    - .c: a fuzzy system or a controller as C99, with a .h beside it; `precision` is "double" or "float".
      A .h that fuzzyctl did not write, or that has been edited, is never replaced.
    - .fmu: a controller as an FMI 2.0 co-simulation unit; this needs a C compiler
    """
    file = Path(path)
    with naming(file):
        suffix = choice("suffix", file.suffix.lower(), (".json", ".fis", ".c", ".fmu"))
        if choice("precision", precision, ("double", "float")) == "float" and suffix != ".c":
            raise FuzzyctlError("only C can be written in float.")
        if suffix == ".c":
            from fuzzyctl.formats._c import to_c

            header, source = to_c(model, file.stem, precision)
        elif suffix == ".fmu":
            from fuzzyctl.formats._fmu import to_fmu

            data = to_fmu(model, file.stem)
        else:
            data = to_json(model) if suffix == ".json" else to_fis(model).encode()
    if suffix == ".c":
        write_c(file, header, source)
    else:
        write_files({file: data})
