"""The disk cache of machine code: one folder outside the package, for each install and each state of its source.

numba checks only a function's own file, so it would keep running the old version of whatever that calls or imports.
"""

import hashlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType
from typing import ClassVar, Self

import numba
import numpy as np
from numba.core import caching
from numba.core.base import BaseContext
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

_PACKAGE = Path(__file__).resolve().parent
_INSTALL = os.fsencode(f"{_PACKAGE}\n{sys.prefix}\n")
_OWNER = "install.txt"  # It holds _INSTALL, and its time is that of the folder's last use.
_OUR_FILES = re.compile(r"\w+-[0-9a-f]{8}(\.nbi|\.\d+\.nbc)(\.tmp\.\w+)?|[0-9a-f]{32}\.o(\.tmp\.\d+)?")
_DIGEST_BYTES = 32
_KEY_DIGITS = 12
_NAME_LETTERS = 20
_KEPT_KEYS = 3  # of one install, for a process that still runs and for going back and forth between branches
_KEPT_OBJECTS = 2000  # A design makes about 50, of some 10 kB each.
_ABANDONED_SECONDS = 7 * 24 * 3600  # An install that seems gone may be another machine's, with the same home folder.


def _source_files() -> dict[str, Path]:
    """By their names in the package. In a checkout, the plugins lie outside it."""
    files: dict[str, Path] = {}
    for package in ("fuzzyctl", "fuzzyctl.controllers", "fuzzyctl.plants", "fuzzyctl.scenarios"):
        spec = find_spec(package)
        assert spec and spec.origin
        root = Path(spec.origin).parent
        for folder, inner, names in os.walk(root):
            inner[:] = set(inner) - {"__pycache__"}
            prefix = ".".join([package, *Path(folder).relative_to(root).parts])
            # An editor's lock files and backups are no modules.
            modules = (name for name in names if name.endswith(".py") and name.removesuffix(".py").isidentifier())
            files |= {f"{prefix}.{name}": Path(folder, name) for name in modules}
    return files


def _stamps() -> list[tuple[int, int]]:
    return [(status.st_mtime_ns, status.st_size) for status in map(os.stat, _FILES.values())]


def _source_digest() -> str:
    digest = hashlib.sha256()
    for name, path in sorted(_FILES.items()):
        digest.update(name.encode() + path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


_FILES = _source_files()
_STAMPS = _stamps()
#: A hash of all our source, as it was when the package was imported.
SOURCE = _source_digest()


def _is_unedited() -> bool:
    """After an edit, the modules in memory may be a mixture of old and new."""
    return _stamps() == _STAMPS


@cache
def _folder() -> Path:
    chosen = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    root = Path(chosen, "fuzzyctl") if chosen else user_cache_path("fuzzyctl", appauthor=False)
    versions = f"{SOURCE} {numba.__version__} {np.__version__} {sys.implementation.cache_tag}"
    folder = root.absolute() / hashlib.sha256(_INSTALL + versions.encode()).hexdigest()[:_KEY_DIGITS]
    with suppress(OSError):
        os.utime(folder / _OWNER)
    return folder


def _remove(folder: Path) -> None:
    for path in folder.iterdir():
        if _OUR_FILES.fullmatch(path.name):
            path.unlink()
    (folder / _OWNER).unlink()
    folder.rmdir()  # Only if it is empty.


def _prune(root: Path) -> None:
    """Remove the oldest folders of this install, and those of installs that are long gone."""
    own = []
    for owner in root.glob(f"{'[0-9a-f]' * _KEY_DIGITS}/{_OWNER}"):
        with suppress(OSError):
            install = owner.read_bytes()
            last_use = owner.stat().st_mtime
            is_gone = not all(map(os.path.exists, install.splitlines()))
            if install == _INSTALL:
                own.append((last_use, owner.parent))
            elif is_gone and time.time() - last_use > _ABANDONED_SECONDS:
                _remove(owner.parent)
    for _, folder in sorted(own)[:-_KEPT_KEYS]:
        with suppress(OSError):
            _remove(folder)


def _make_folder() -> None:
    if not (owner := _folder() / _OWNER).exists():
        owner.parent.mkdir(parents=True, exist_ok=True)
        owner.write_bytes(_INSTALL)
        _prune(owner.parent.parent)


@cache
def _make_room() -> None:
    """Once in each process, remove the oldest object code beyond what is kept."""
    _make_folder()
    paths = list(_folder().glob("*.o"))
    if len(paths) > _KEPT_OBJECTS:
        for path in sorted(paths, key=os.path.getmtime)[: -_KEPT_OBJECTS // 2]:
            path.unlink()


def object_code(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, which is kept for later processes. The `key` is 32 hexadecimal digits that identify it."""
    with suppress(OSError, RuntimeError):
        kept = (_folder() / f"{key}.o").read_bytes()
        code = kept[_DIGEST_BYTES:]
        if kept[:_DIGEST_BYTES] == hashlib.sha256(code).digest():  # Damaged code would crash the process.
            return code
    code = make()
    with suppress(OSError, RuntimeError):
        if _is_unedited():
            _make_room()
            unfinished = _folder() / f"{key}.o.tmp.{os.getpid()}"
            unfinished.write_bytes(hashlib.sha256(code).digest() + code)
            unfinished.replace(_folder() / f"{key}.o")
    return code


class _Locator(caching._SourceFileBackedLocatorMixin, caching._CacheLocator):
    """numba's own locators add a folder of 50 letters, and fall back on the package."""

    def __init__(self, function: FunctionType, file: str) -> None:
        self._py_file = file
        self._lineno = function.__code__.co_firstlineno

    @classmethod
    def from_function(cls, function: FunctionType, file: str) -> Self:
        return cls(function, file)

    def get_cache_path(self) -> str:
        return str(_folder())

    def ensure_cache_path(self) -> None:
        _make_folder()


class _Files(caching.CompileResultCacheImpl):
    _locator_classes: ClassVar = [_Locator]  # type: ignore[misc]

    def __init__(self, function: FunctionType) -> None:
        self._function = function
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        function = self._function
        place = f"{SOURCE} {function.__module__} {function.__qualname__} {function.__code__.co_firstlineno}"
        name = re.sub(r"\W", "", function.__name__)[:_NAME_LETTERS]
        return f"{name}-{hashlib.sha256(place.encode()).hexdigest()[:8]}"


class MachineCodeCache(caching.FunctionCache):
    """Of one function of ours. Where the folder cannot be read or written, each process compiles."""

    _impl_class = _Files

    @contextmanager
    def _guard_against_spurious_io_errors(self) -> Iterator[None]:
        with suppress(OSError):
            yield

    @property
    def has_code(self) -> bool:
        """Whether an earlier process has compiled the function."""
        return os.access(self._cache_file._index_path, os.R_OK)

    def load_overload(self, signature: object, context: BaseContext) -> CompileResult | None:
        """numba would first import all that it can compile. Of that, finished code needs only the allocator."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
        return None

    def _index_key(self, signature: object, codegen: Codegen) -> tuple[object, ...]:
        """The name of the file covers the source, and what the function closes over."""
        return signature, codegen.magic_tuple()  # type: ignore[attr-defined]

    def _save_overload(self, signature: object, result: CompileResult) -> None:
        if _is_unedited():
            super()._save_overload(signature, result)
