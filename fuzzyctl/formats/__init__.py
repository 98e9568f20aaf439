"""Files: saved models, and the checked reading and atomic writing that every format uses."""

from fuzzyctl.formats._by_suffix import load, save
from fuzzyctl.formats._files import PathLike, before_reading, checksum, is_among, naming, plain_contents, read_bytes
from fuzzyctl.formats._json import to_json
from fuzzyctl.formats._validate import Table, construct, validated
from fuzzyctl.formats._writing import (
    backup_of,
    check_writable,
    edited_error,
    locked,
    make_folders,
    rescue,
    write_files,
    writing_to,
)
from fuzzyctl.formats.logs import Sampled, column, read_log, recordings, resample

__all__ = [
    "PathLike",
    "Sampled",
    "Table",
    "backup_of",
    "before_reading",
    "check_writable",
    "checksum",
    "column",
    "construct",
    "edited_error",
    "is_among",
    "load",
    "locked",
    "make_folders",
    "naming",
    "plain_contents",
    "read_bytes",
    "read_log",
    "recordings",
    "resample",
    "rescue",
    "save",
    "to_json",
    "validated",
    "write_files",
    "writing_to",
]  # fmt: skip
