"""The folder of a sweep. It is chosen before the work and held throughout, because the checkpoint lies in it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import make_folders, plain_contents, writing_to
from fuzzyctl.scenario._folder import REMEDY, Destination, lock_at, numbered_folders
from fuzzyctl.scenario._job import Job

_CHECKPOINT = "checkpoint.jsonl"
_CHECKPOINT_START = b'{"sweep":'
_LOCK = ".checkpoint.lock"


def _is_foreign(checkpoint: Path) -> bool:
    return os.path.lexists(checkpoint) and not (plain_contents(checkpoint) or b"").startswith(_CHECKPOINT_START)


def _hold(folder: Path, held: ExitStack) -> str | None:
    """Lock a folder's checkpoint until `held` closes, or else say what prevents it."""
    checkpoint = folder / _CHECKPOINT
    if _is_foreign(checkpoint):
        return f"{checkpoint} is not a checkpoint that fuzzyctl wrote. {REMEDY}"
    make_folders([checkpoint])
    with writing_to(folder):
        try:
            held.enter_context(lock_at(folder / _LOCK).acquire(blocking=False))
        except Timeout:
            return f"another sweep is running in {folder}. Wait for it, or choose another folder with --out."
    return None


@contextmanager
def reserve_checkpoint(job: Job, out: Path | None, name: str, inputs: list[Path]) -> Iterator[tuple[Destination, Path]]:
    """Give a sweep `out`, or the first of out/NAME, out/NAME-2, ... that is free, and the checkpoint there.

    The checkpoint is deleted if the block succeeds.
    """
    for folder in numbered_folders(name) if out is None else [out]:
        with ExitStack() as held:
            if refusal := Destination(job, out, [], inputs).obstacle(folder) or _hold(folder, held):
                continue
            yield Destination(job, folder, [], inputs), folder / _CHECKPOINT
            with suppress(OSError):  # The results are written, and a finished checkpoint does no harm.
                (folder / _CHECKPOINT).unlink()
            return
    raise FuzzyctlError(refusal)
