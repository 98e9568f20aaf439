"""Exports in formats that have no place for a checksum. A hidden file beside them holds theirs."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import (
    backup_of,
    checksum,
    edited_error,
    locked,
    make_folders,
    plain_contents,
    write_files,
    writing_to,
)

T = TypeVar("T")

_RECORD = ".fuzzyctl-exports.json"
_CHECKSUMS = TypeAdapter(dict[str, str])  # by the name of the file


def _recorded(record: Path) -> dict[str, str]:
    with suppress(ValidationError):
        return _CHECKSUMS.validate_json(plain_contents(record) or b"")
    return {}


def _write(target: Path, data: bytes) -> None:
    record = target.with_name(_RECORD)
    make_folders([target])
    with locked(record):
        checksums = _recorded(record)
        earlier = plain_contents(target)
        files = {target: data}
        if earlier is not None and checksum(earlier) not in (checksum(data), checksums.get(target.name)):
            if target.name in checksums:
                raise edited_error(target)
            files[backup_of(target)] = earlier
        checksums[target.name] = checksum(data)
        write_files({record: _CHECKSUMS.dump_json(checksums, indent=2) + b"\n", **files})


def export_through(save: Callable[[Path], T], target: Path) -> T:
    """Put what `save` writes in place of an earlier export, unless that was edited. Any other file gets a backup."""
    with writing_to(target), tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, target.name)
        try:
            result = save(draft)
        except FuzzyctlError as error:
            raise FuzzyctlError(str(error).replace(str(draft), str(target))) from None
        _write(target, draft.read_bytes())
    return result
