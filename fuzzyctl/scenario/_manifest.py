"""Which files in a results folder fuzzyctl wrote, and for which scenario."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fuzzyctl.analysis import own_code
from fuzzyctl.formats import checksum, plain_contents
from fuzzyctl.scenario._first_release import recognise_results
from fuzzyctl.scenario._job import Job

MANIFEST = ".fuzzyctl.json"


class _Manifest(BaseModel):
    scenario: str
    source: str  #: the folder of the scenario file or log, as seen from the results
    checksums: dict[str, str]  #: by relative path
    program: str = ""  #: which fuzzyctl wrote them


@dataclass(frozen=True)
class Earlier:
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


def manifest_of(checksums: Mapping[str, str], job: Job, folder: Path) -> bytes:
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


def read_earlier(folder: Path) -> Earlier:
    """What fuzzyctl has left in a folder, which need not exist."""
    try:
        manifest = _Manifest.model_validate_json(plain_contents(folder / MANIFEST) or b"")
    except ValidationError:
        scenario, files = recognise_results(folder)
        return Earlier(scenario, None, files)
    files = [folder / name for name, expected in manifest.checksums.items() if _is_intact(folder, name, expected)]
    return Earlier(manifest.scenario, (folder.resolve() / manifest.source).resolve(), files, manifest.program)
