"""Reading within a size limit, and writing that never leaves a file half done."""

import os
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fuzzyctl.errors import FuzzyctlError

PathLike = str | os.PathLike[str]


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put a file or field in front of any `FuzzyctlError`."""
    try:
        yield
    except FuzzyctlError as error:
        raise type(error)(f"{place}: {error}") from error.__cause__


def read_bytes(path: Path, megabytes: int) -> bytes:
    """A whole file, unless it is larger than the limit."""
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > megabytes * 1_000_000
            data = b"" if too_large else file.read(megabytes * 1_000_000 + 1)
    except OSError as error:
        raise FuzzyctlError(f"cannot read it: {error.strerror}. Check the path.") from None
    if too_large or len(data) > megabytes * 1_000_000:
        raise FuzzyctlError(f"it is larger than the limit of {megabytes} MB for this kind of file.")
    return data


@contextmanager
def _writing(place: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FuzzyctlError(f"cannot write to {place}: {error.strerror}. Choose another place.") from None


def check_writable(folder: Path) -> None:
    """Fail now if files could not be written to `folder` later. Creates nothing that lasts."""
    with _writing(folder):
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        Path(tempfile.mkdtemp(dir=existing)).rmdir()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and a request to terminate until the block is done."""
    held: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, lambda caught, frame: held.append(caught)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for caught in held:
            signal.raise_signal(caught)


def write_files(files: Mapping[Path, bytes]) -> None:
    """Write every file beside its place first, and then move them all in at once."""
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.tmp") for path in files}
    started = []
    try:
        for path, draft in drafts.items():
            with _writing(path):
                if path.is_dir():
                    raise IsADirectoryError(21, "it is a folder")
                path.parent.mkdir(parents=True, exist_ok=True)
                with draft.open("wb") as file:
                    started.append(draft)
                    file.write(files[path])
                    file.flush()
                    os.fsync(file.fileno())
        with _uninterrupted():
            for path, draft in drafts.items():
                with _writing(path):
                    draft.replace(path)
    finally:
        for draft in started:
            draft.unlink(missing_ok=True)
