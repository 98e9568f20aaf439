"""The user's own Python: importing it, and reporting its errors by their file and line."""

import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from importlib import import_module, invalidate_caches
from pathlib import Path

import cloudpickle

from fuzzyctl.errors import FuzzyctlError


def import_object(reference: str, folder: Path) -> object:
    """What "module:name" refers to. The module may lie beside the scenario file, or in the working folder."""
    module, _, name = reference.rpartition(":")
    places = [str(folder.resolve()), str(Path.cwd())]
    sys.path[:0] = places
    invalidate_caches()
    known = set(sys.modules)
    try:
        found = import_module(module.removesuffix(".py"))
    except (ModuleNotFoundError, ValueError, TypeError) as error:
        if _users_frame(error):
            raise
        raise FuzzyctlError(f"cannot import {module!r}; put that .py file beside the scenario file.") from None
    finally:
        del sys.path[: len(places)]
    for fresh in (sys.modules[key] for key in sys.modules.keys() - known):
        source = Path(getattr(fresh, "__file__", None) or "/")
        if str((source.parent if source.stem == "__init__" else source).parent) in places:
            cloudpickle.register_pickle_by_value(fresh)  # The workers of a sweep cannot import it.
    try:
        return reduce(getattr, name.split("."), found)
    except AttributeError:
        raise FuzzyctlError(f"the module {module!r} has no {name!r}; check the spelling.") from None


def _users_frame(error: BaseException) -> traceback.FrameSummary | None:
    """The innermost frame below our own first one that is neither ours nor a library's."""
    root = Path(__file__).parents[1]
    ours = [root, *(root.parent / name for name in ("plants", "controllers") if not (root / name).is_dir())]
    known = [*ours, *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib"))]
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<")]
    return next((f for f in reversed(frames) if not any(map(Path(f.filename).is_relative_to, known))), None)


@contextmanager
def users_errors() -> Iterator[None]:
    """Turn an exception in the user's code into one line. An exception in ours keeps its traceback."""
    try:
        yield
    except FuzzyctlError:
        raise
    except SyntaxError as error:
        raise FuzzyctlError(f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}") from error
    except Exception as error:
        if (frame := _users_frame(error)) is None:
            raise
        place = f"{frame.filename}, line {frame.lineno}, in {frame.name}"
        raise FuzzyctlError(f"{place}: {type(error).__name__}: {error} (at `{frame.line}`)") from error
