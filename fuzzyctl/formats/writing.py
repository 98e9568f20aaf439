"""Replacing a set of files as one: all of them, or none."""

import errno
import itertools
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLock, Timeout

from fuzzyctl.errors import FuzzyctlError

_LOCK_SECONDS = 30
_PRIVATE = 0o700  # The temporary folder is shared between users.


@contextmanager
def writing_to(place: Path) -> Iterator[None]:
    """Turn a failure of the file system into a message that names the place."""
    try:
        yield
    except OSError as error:
        raise FuzzyctlError(
            f"cannot write to {place}: {error.strerror or error}. "
            "Close any program that holds it open, free some space, or choose another place."
        ) from None


def _new_folder(parent: Path, prefix: str, mode: int = 0o777) -> Path:
    """On Windows, `tempfile.mkdtemp` takes "access denied" for a name in use, and tries others almost for ever."""
    folder = parent.absolute() / f"{prefix}{secrets.token_hex(4)}"
    folder.mkdir(mode)
    return folder


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder in `parent`, which is deleted with its contents after the block."""
    folder = _new_folder(parent, ".")
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def check_writable(folder: Path) -> None:
    """Fail now if files could not be written to `folder` later. Creates nothing that lasts."""
    with writing_to(folder):
        existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        _new_folder(existing, ".").rmdir()


def _write_to_disk(path: Path, data: bytes) -> None:
    with path.open("xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _discard(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()


def _hidden_beside(paths: Iterable[Path], ending: str) -> dict[Path, Path]:
    token = secrets.token_hex(4)
    return {path: path.with_name(f".{path.name}.{token}.{ending}") for path in paths}


def _undo(drafts: Mapping[Path, Path], backups: Mapping[Path, Path]) -> None:
    """Reverse `_swap` from wherever it stopped. The disk tells how far it came: a record could be a step behind."""
    _discard(path for path, draft in reversed(list(drafts.items())) if not draft.exists())
    stranded = []
    for path, backup in backups.items():
        try:
            if os.path.lexists(backup):
                shutil.move(backup, path)
        except OSError:
            stranded.append(f"{backup} to {path.name}")
    if stranded:
        raise FuzzyctlError(f"writing failed, and so did putting the earlier files back: rename {', '.join(stranded)}.")


def _swap(drafts: Mapping[Path, Path], remove: Sequence[Path]) -> None:
    """Move every earlier file aside before any draft moves in, so that old and new never stand side by side."""
    backups = _hidden_beside([*drafts, *remove], "old")
    try:
        for path, backup in reversed(backups.items()):
            with writing_to(path), suppress(FileNotFoundError):
                path.replace(backup)
        for path, draft in drafts.items():
            with writing_to(path):
                draft.replace(path)
    except BaseException:  # Ctrl-C too
        _undo(drafts, backups)
        raise
    _discard(backups.values())


def _replace(files: Mapping[Path, bytes], remove: Sequence[Path]) -> None:
    drafts = _hidden_beside(files, "new")
    try:
        for path, draft in drafts.items():
            with writing_to(path):
                _write_to_disk(draft, files[path])
        if len(drafts) > 1 or remove:
            _swap(drafts, remove)
        else:  # One rename is atomic, and the file is never absent.
            [(path, draft)] = drafts.items()
            with writing_to(path):
                draft.replace(path)
    finally:
        _discard(drafts.values())


def _copy_into_new_folder(files: Mapping[Path, bytes], root: Path, parent: Path) -> Path:
    folder = _new_folder(parent, "fuzzyctl-unsaved-", _PRIVATE)
    try:
        for path, data in files.items():
            copy = folder / path.relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(data)
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return folder


def rescue(files: Mapping[Path, bytes], error: FuzzyctlError) -> FuzzyctlError:
    """Keep files that could not take their places, near those if possible. Returns `error`, with where they are."""
    root = Path(os.path.commonpath([path.parent for path in files]))
    for find_parent in (lambda: root, tempfile.gettempdir):
        with suppress(OSError):
            folder = _copy_into_new_folder(files, root, Path(find_parent()))
            return FuzzyctlError(f"{error} The new files are kept in {folder}")
    return FuzzyctlError(f"{error} The new files could not be kept in the temporary folder either.")


def make_folders(paths: Iterable[Path]) -> None:
    """Make the folders that these files go in."""
    for path in paths:
        with writing_to(path):
            if path.is_dir():
                raise IsADirectoryError(errno.EISDIR, "it is a folder")
            path.parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Keep other commands from a file, between looking at it and replacing it."""
    make_folders([file])
    check_writable(file.parent)  # On Windows the lock would take "access denied" for another holder, and wait.
    # A soft lock is a file that exists only while it is held, so none is left among the user's sources.
    lock = SoftFileLock(file.with_name(f".{file.name}.lock"), timeout=_LOCK_SECONDS)
    with writing_to(file):
        try:
            with lock:
                yield
        except Timeout:
            raise FuzzyctlError(f"another command is writing {file}. If none is, delete {lock.lock_file}.") from None


def edited_error(path: Path) -> FuzzyctlError:
    """The refusal to export over a file that holds someone's work."""
    return FuzzyctlError(
        f"{path} would be replaced, but fuzzyctl did not write it, or it has been edited since. "
        "Move or delete it, or export under another name."
    )


def backup_of(path: Path) -> Path:
    """The first of NAME.bak, NAME.2.bak, ... that is free."""
    endings = itertools.chain(["bak"], (f"{number}.bak" for number in itertools.count(2)))
    return next(backup for ending in endings if not os.path.lexists(backup := path.with_name(f"{path.name}.{ending}")))


def write_files(files: Mapping[Path, bytes], remove: Sequence[Path] = ()) -> None:
    """Write `files` and delete `remove`. After a failure or an interrupt, the earlier files are as they were.

    A failure keeps the new files elsewhere, and its message says where. The first of `files` is the last to leave and
    the first to arrive, so it can describe the others.
    """
    make_folders(files)
    try:
        _replace(files, remove)
    except FuzzyctlError as error:
        raise rescue(files, error) from None
