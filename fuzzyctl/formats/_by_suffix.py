"""`load` and `save`, which choose the format by the file's suffix."""

from pathlib import Path
from typing import Any

from fuzzyctl._checks import choice
from fuzzyctl.formats._files import PathLike, naming, read_bytes, write_files
from fuzzyctl.formats._json import from_json, to_json

MAX_MEGABYTES = 64


def load(path: PathLike) -> Any:
    """Read a fuzzy system, controller or plant from a .json file. Loading never runs code from the file."""
    file = Path(path)
    with naming(file):
        choice("suffix", file.suffix.lower(), [".json"])
        return from_json(read_bytes(file, MAX_MEGABYTES))


def save(model: Any, path: PathLike) -> None:
    """Write a fuzzy system, controller or plant to a .json file. An earlier file is replaced whole or not at all."""
    file = Path(path)
    with naming(file):
        choice("suffix", file.suffix.lower(), [".json"])
        files = {file: to_json(model)}
    write_files(files)
