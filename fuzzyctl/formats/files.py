"""Reading a file within a size limit, and telling a command which files it has read."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from fuzzyctl.errors import FuzzyctlError

PathLike = str | os.PathLike[str]

_PIECE = 65_536  # bytes
_listener: ContextVar[Callable[[Path], None] | None] = ContextVar("listener", default=None)


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put a file or field in front of any `FuzzyctlError`."""
    try:
        yield
    except FuzzyctlError as error:
        raise type(error)(f"{place}: {error}") from error.__cause__


@contextmanager
def before_reading(listener: Callable[[Path], None]) -> Iterator[None]:
    """Within the block, and in this thread only, `read_bytes` first calls `listener` with the path."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def read_bytes(path: Path, megabytes: int) -> bytes:
    """A whole file, unless it is larger than the limit."""
    if listener := _listener.get():
        listener(path)
    try:
        with path.open("rb") as file:
            data = _read_up_to(file, megabytes * 1_000_000)
    except OSError as error:
        raise FuzzyctlError(f"cannot read it: {error.strerror}. Check the path.") from None
    if data is None:
        raise FuzzyctlError(f"it is larger than the limit of {megabytes} MB for this kind of file.")
    return data


def _read_up_to(file: BinaryIO, limit: int) -> bytes | None:
    """All of a file, or None if it is over the limit. `read(n)` reserves n bytes, so it is never given the limit."""
    size = os.fstat(file.fileno()).st_size
    if size > limit:
        return None
    pieces = [file.read(size)]
    total = len(pieces[0])
    while total <= limit and (piece := file.read(_PIECE)):  # A pipe states no size, and a log may still grow.
        pieces.append(piece)
        total += len(piece)
    return b"".join(pieces) if total <= limit else None


def is_among(path: Path, others: Iterable[Path]) -> bool:
    """Whether a file exists and is one of `others`, through any link or spelling."""
    for other in others:
        with suppress(OSError):
            if path.samefile(other):
                return True
    return False


def plain_contents(path: Path) -> bytes | None:
    """What a file holds. None if it is missing or unreadable, or is a link, a folder or a device."""
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            return path.read_bytes()
    return None


def checksum(data: bytes) -> str:
    """Of a file's contents. It ignores the kind of line end, which Git may change."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()
