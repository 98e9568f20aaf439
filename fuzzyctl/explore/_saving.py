"""Saving an edit: as a new file, whole or not at all, and only in one folder."""

import os
import re
import warnings
from pathlib import Path

from fuzzyctl._checks import choice
from fuzzyctl.errors import ExportWarning, FuzzyctlError
from fuzzyctl.formats import load, save
from fuzzyctl.formats.writing import make_folders, scratch_folder, writing_to
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop import Controller

_PLAIN_NAME = re.compile(r"\w[\w .()+-]{0,99}")
_NUMBERED = re.compile(r"(?<=.)-\d{1,3}$")
_FOR_SYSTEMS = (".json", ".fis", ".fcl", ".fll")


def _suffixes(model: FuzzySystem | Controller) -> tuple[str, ...]:
    return _FOR_SYSTEMS if isinstance(model, FuzzySystem) else (".json",)


def free_name(model: FuzzySystem | Controller, wanted: Path, folder: Path) -> str:
    """The first of NAME, NAME-2, NAME-3, ... that the folder lacks; in the wanted format, if that will do."""
    suffix = wanted.suffix if wanted.suffix.lower() in _suffixes(model) else ".json"
    stem = wanted.stem if _PLAIN_NAME.fullmatch(f"{wanted.stem}-999{suffix}") else "edited"
    name = f"{stem}{suffix}"
    number = 1
    while os.path.lexists(folder / name):
        number += 1
        name = f"{_NUMBERED.sub('', stem)}-{number}{suffix}"
    return name


def _write_exactly(model: FuzzySystem | Controller, draft: Path) -> str:
    """A loss is refused. One that only other tools would meet, since we read the same model back, is returned."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            save(model, draft)
        except FuzzyctlError as error:
            raise FuzzyctlError(str(error).removeprefix(f"{draft}: ")) from None
        losses = " ".join(str(item.message) for item in caught if issubclass(item.category, ExportWarning))
        if losses and load(draft) != model:
            raise FuzzyctlError(f"{losses} Save it as .json, which keeps everything.")
    return losses


def _publish(draft: Path, target: Path) -> None:
    """A link fails where its name is taken, whereas a rename would replace that file."""
    try:
        os.link(draft, target)
    except OSError:
        if os.path.lexists(target):
            raise FuzzyctlError(f"{target.name} exists, and no file is ever replaced; choose another name.") from None
        draft.rename(target)  # Some file systems have no links.


def save_new(model: FuzzySystem | Controller, folder: Path, name: str) -> str:
    """Write the model, unless the name is taken or its format would change the model. Gives any note on that format."""
    if not _PLAIN_NAME.fullmatch(name):
        raise FuzzyctlError(f"give a file's name with no folder, in up to 100 letters, digits, _ and -; not {name!r}.")
    target = folder / name
    choice("suffix", target.suffix.lower(), _suffixes(model))
    make_folders([target])
    with writing_to(target), scratch_folder(folder) as scratch:
        draft = scratch / name
        note = _write_exactly(model, draft)
        _publish(draft, target)
    return note
