"""Choosing a folder for a command's results, and putting them there without harm to any other file."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel, ValidationError

from fuzzyctl.analysis.fingerprint import own_code
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.files import checksum, is_among, plain_contents
from fuzzyctl.formats.writing import check_writable, make_folders, rescue, write_files, writing_to
from fuzzyctl.scenario._job import MODEL_FILE, Job

_OUT = Path("out")
_REPORT_FILES = ("report.html", "results.json", "traces.csv")

_LOCK = ".fuzzyctl.lock"
_TAKEN_NAMES = {"controllers", "models", MODEL_FILE, *_REPORT_FILES}  # `out` uses these for its own results.
_ANYONE_MAY_LOCK = 0o666  # A folder may be shared between users.
_ON_THE_COMMAND_LINE = "choose another folder with --out"
_MANIFEST = ".fuzzyctl.json"  # lists the files that fuzzyctl wrote
_CHECKPOINT = "checkpoint.jsonl"
_CHECKPOINT_START = b'{"sweep":'
_CHECKPOINT_LOCK = ".checkpoint.lock"


class _Manifest(BaseModel):
    scenario: str
    source: str  #: the folder of the scenario file or log, as seen from the results
    checksums: dict[str, str]  #: by relative path
    program: str = ""  #: which fuzzyctl wrote them


@dataclass(frozen=True)
class _Earlier:
    """The results in a folder. `files` holds only those that are still as fuzzyctl wrote them."""

    scenario: str
    source: Path | None
    files: list[Path]
    program: str = ""

    @property
    def is_of_this_program(self) -> bool:
        """Whether this very fuzzyctl wrote them, so that only other inputs can give other results."""
        return self.program == own_code()

    def is_of_another(self, job: Job) -> bool:
        """Whether these are another scenario's. Files of one name differ by their folder, unless it has moved."""
        if not self.files:
            return False
        if self.scenario != job.name:
            return True
        return self.source is not None and self.source.exists() and self.source != job.folder.resolve()


_NO_RESULTS = _Earlier("", None, [])


def _manifest_of(checksums: Mapping[str, str], job: Job, folder: Path) -> bytes:
    """The manifest for files that a job writes to `folder`."""
    try:
        source = Path(os.path.relpath(job.folder.resolve(), folder.resolve()))
    except ValueError:  # They are on different drives.
        source = job.folder.resolve()
    manifest = _Manifest(scenario=job.name, source=source.as_posix(), checksums=dict(checksums), program=own_code())
    return manifest.model_dump_json(indent=2).encode() + b"\n"


def _is_intact(folder: Path, name: str, expected: str) -> bool:
    if Path(name).anchor or ".." in Path(name).parts:
        return False
    data = plain_contents(folder / name)
    return data is not None and checksum(data) == expected


def _read_earlier(folder: Path) -> _Earlier:
    """What fuzzyctl has left in a folder, which need not exist."""
    try:
        manifest = _Manifest.model_validate_json(plain_contents(folder / _MANIFEST) or b"")
    except ValidationError:
        return _NO_RESULTS
    files = [folder / name for name, expected in manifest.checksums.items() if _is_intact(folder, name, expected)]
    return _Earlier(manifest.scenario, (folder.resolve() / manifest.source).resolve(), files, manifest.program)


def _lock_at(path: Path) -> BaseFileLock:
    """A lock that the operating system frees if its holder dies."""
    return FileLock(path, mode=_ANYONE_MAY_LOCK)


def _numbered_folders(name: str) -> Iterator[Path]:
    """out/NAME, out/NAME-2, out/NAME-3, ..."""
    if name.lower() not in _TAKEN_NAMES:
        yield _OUT / name
    for number in itertools.count(2):
        yield _OUT / f"{name}-{number}"


def _blocks_a_folder(path: Path) -> bool:
    """Whether a file stands where a folder is needed."""
    return os.path.lexists(path) and not path.is_dir()


def _contents(folder: Path, paths: Sequence[Path]) -> dict[str, bytes]:
    """By relative path."""
    return {path.relative_to(folder).as_posix(): plain_contents(path) or b"" for path in paths}


def _free_archive(folder: Path) -> Path:
    return next(path for number in itertools.count(1) if not os.path.lexists(path := folder / f"earlier-{number}"))


@dataclass
class Destination:
    """Where one command's results go: to `out`, or if that is None to the first default folder that is free.

    No earlier controller or model is lost. A default folder is not free if one would be. In `out`, and where only an
    upgrade of fuzzyctl has changed them, the earlier results move to a folder earlier-N inside it.

    `check` refuses before the long work. The lock is not held during that work, so `write` decides again under it.
    """

    job: Job
    out: Path | None
    model_files: Sequence[str]  #: the relative paths of the models that the work will give
    inputs: list[Path] = field(default_factory=list)
    way_out: str = _ON_THE_COMMAND_LINE

    def _folders(self) -> Iterator[Path]:
        if self.out is not None:
            return iter([self.out])
        return itertools.chain([_OUT], _numbered_folders(self.job.name))

    def _paths(self, folder: Path) -> list[Path]:
        return [folder / name for name in (*_REPORT_FILES, *self.model_files)]

    def _obstacle(self, folder: Path, earlier: _Earlier) -> str | None:
        if self.out is None and earlier.is_of_another(self.job):
            return f"{folder} holds the results of {earlier.scenario}."
        remedy = f"Move it, or {self.way_out}."
        for path in self._paths(folder):
            if is_among(path, self.inputs):
                return f"the results would replace {path}, an input of this command. Choose another folder with --out."
            if os.path.lexists(path) and (path.is_symlink() or not is_among(path, earlier.files)):
                return f"{path} would be replaced, but fuzzyctl did not write it, or it has been edited. {remedy}"
            if _blocks_a_folder(path.parent):
                return f"cannot write to {path.parent}: it is not a folder. {remedy}"
        return None

    def obstacle(self, folder: Path) -> str | None:
        """Why the results must not go to a folder, if there is a reason.

        Earlier results are read only under the lock: on Windows, another command cannot replace a file that is open.
        """
        obstacle = self._obstacle(folder, _NO_RESULTS)
        # A command that is half way through writing has moved the manifest aside, and Windows keeps no idle lock.
        if any(os.path.lexists(folder / name) for name in (_LOCK, _MANIFEST)):
            with writing_to(folder), _lock_at(folder / _LOCK):
                return self._obstacle(folder, _read_earlier(folder))
        return obstacle

    def check(self) -> None:
        """Fail now if the results could not be written later."""
        for folder in self._folders():
            if not (obstacle := self.obstacle(folder)):
                for parent in dict.fromkeys(path.parent for path in self._paths(folder)):
                    check_writable(parent)
                return
        raise FuzzyctlError(obstacle)

    def protect(self, path: Path) -> None:
        """Note one more input of the command."""
        self.inputs.append(path)
        self.check()

    def _left_over(self, folder: Path, earlier: _Earlier) -> tuple[list[Path], list[Path]]:
        """The earlier models that the new results lack: those to keep, and those to delete."""
        left = [path for path in earlier.files if not is_among(path, self._paths(folder))]
        kept = [path for path in left if is_among(path, self.inputs)]
        if kept and not self.model_files:  # A sweep reports on one of a run's controllers, and replaces none.
            return left, []
        return kept, [path for path in left if path not in kept]

    def _loses_models(self, folder: Path, earlier: _Earlier, files: Mapping[str, bytes]) -> bool:
        """Whether writing `files` would delete or change one of the earlier controllers or models."""
        kept, _ = self._left_over(folder, earlier)
        contents = _contents(folder, [path for path in earlier.files if path not in kept])
        models = contents.keys() - set(_REPORT_FILES)
        return any(checksum(contents[name]) != checksum(files.get(name, b"")) for name in models)

    def _replace(self, folder: Path, earlier: _Earlier, files: Mapping[str, bytes]) -> None:
        kept, stale = self._left_over(folder, earlier)
        listed = _contents(folder, kept) | dict(files)
        manifest = _manifest_of({name: checksum(data) for name, data in listed.items()}, self.job, folder)
        written = {folder / name: data for name, data in {_MANIFEST: manifest, **files}.items()}
        if self._loses_models(folder, earlier, files):
            archive = _free_archive(folder)
            written |= {archive / name: data for name, data in _contents(folder, earlier.files).items()}
        write_files(written, stale)
        for parent in {path.parent for path in stale}:
            with suppress(OSError):
                parent.rmdir()  # Only if it is empty.

    def _lock_free_folder(self, held: ExitStack, files: Mapping[str, bytes]) -> tuple[Path, _Earlier]:
        """The first folder with no obstacle, locked until `held` closes, and the results in it."""
        for folder in self._folders():
            if obstacle := self.obstacle(folder):
                continue
            with writing_to(folder):
                folder.mkdir(parents=True, exist_ok=True)
                held.enter_context(_lock_at(folder / _LOCK))
            earlier = _read_earlier(folder)
            is_taken = self.out is None and earlier.is_of_this_program and self._loses_models(folder, earlier, files)
            if not (obstacle := self._obstacle(folder, earlier)) and not is_taken:
                make_folders(self._paths(folder))
                return folder, earlier
            held.close()
        raise FuzzyctlError(obstacle)

    def write(self, files: Mapping[str, bytes]) -> Path:
        """Replace a folder's earlier results by `files`, given by relative path. Returns that folder."""
        self.model_files = [name for name in files if name not in _REPORT_FILES]
        with ExitStack() as held:
            try:
                folder, earlier = self._lock_free_folder(held, files)
            except FuzzyctlError as error:
                raise rescue({(self.out or _OUT) / name: data for name, data in files.items()}, error) from None
            try:
                self._replace(folder, earlier, files)
            finally:
                if not (folder / _MANIFEST).exists():  # Nothing was written, so no file is left.
                    with suppress(OSError):
                        (folder / _LOCK).unlink()
        return folder


def _is_foreign(checkpoint: Path) -> bool:
    return os.path.lexists(checkpoint) and not (plain_contents(checkpoint) or b"").startswith(_CHECKPOINT_START)


def _hold(folder: Path, held: ExitStack) -> str | None:
    """Lock a folder's checkpoint until `held` closes, or else say what prevents it."""
    checkpoint = folder / _CHECKPOINT
    if _is_foreign(checkpoint):
        return f"{checkpoint} is not a checkpoint that fuzzyctl wrote. Move it, or {_ON_THE_COMMAND_LINE}."
    make_folders([checkpoint])
    with writing_to(folder):
        try:
            held.enter_context(_lock_at(folder / _CHECKPOINT_LOCK).acquire(blocking=False))
        except Timeout:
            return f"another sweep is running in {folder}. Wait for it, or choose another folder with --out."
    return None


@contextmanager
def reserve_checkpoint(job: Job, out: Path | None, name: str, inputs: list[Path]) -> Iterator[Path]:
    """Give a sweep its checkpoint in `out`, or in the first of out/NAME, out/NAME-2, ... that is free.

    The checkpoint is deleted if the block succeeds.
    """
    for folder in _numbered_folders(name) if out is None else [out]:
        with ExitStack() as held:
            if refusal := Destination(job, out, [], inputs).obstacle(folder) or _hold(folder, held):
                continue
            yield folder / _CHECKPOINT
            with suppress(OSError):  # The results are written, and a finished checkpoint does no harm.
                (folder / _CHECKPOINT).unlink()
            return
    raise FuzzyctlError(refusal)
