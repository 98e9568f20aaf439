"""Files: saved models, and the checked reading and atomic writing that every format uses."""

from fuzzyctl.formats._by_suffix import load, save
from fuzzyctl.formats._files import PathLike, check_writable, naming, read_bytes, write_files
from fuzzyctl.formats._json import to_json
from fuzzyctl.formats._log import column, read_log
from fuzzyctl.formats._timebase import Sampled, resample
from fuzzyctl.formats._validate import Table, construct, validated

__all__ = [
    "PathLike",
    "Sampled",
    "Table",
    "check_writable",
    "column",
    "construct",
    "load",
    "naming",
    "read_bytes",
    "read_log",
    "resample",
    "save",
    "to_json",
    "validated",
    "write_files",
]  # fmt: skip
