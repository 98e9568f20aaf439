"""A hash of some objects and of the code that they run, which is the same in any process where both are."""

import dataclasses
import hashlib
import sys
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np

from fuzzyctl import __version__
from fuzzyctl._cache import SOURCE
from fuzzyctl._jit import is_compiled
from fuzzyctl.formula.tracing import names_in

# Their code is known by its name. Anyone else's, installed or not, is read.
_LIBRARIES = frozenset({*sys.stdlib_module_names, "control", "fuzzyctl", "numba", "numpy", "pandas", "scipy"})
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, Path, np.generic)


def own_code() -> str:
    """The version of fuzzyctl, and a hash of its source."""
    return f"{__version__} ({SOURCE[:8]})"


def _is_library(module: str | None) -> bool:
    return str(module).split(".")[0] in _LIBRARIES


def _of_function(function: FunctionType) -> Iterable[object]:
    """Its code and all that it reads by name. Of a module, that is the attributes whose names the code holds."""
    names = sorted(set(names_in(function.__code__)))
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    read = [cell.cell_contents for cell in function.__closure__ or ()]
    read += [function.__globals__[name] for name in names if name in function.__globals__]
    read += [sys.modules[name] for name in names if name in sys.modules and name not in function.__globals__]
    modules: list[ModuleType] = []
    for value in read:
        if not isinstance(value, ModuleType):
            yield value
        elif value not in modules and not _is_library(value.__name__):
            modules.append(value)
            read += [vars(value)[name] for name in names if name in vars(value)]


def _parts(thing: object) -> Iterable[object]:
    """What decides how something behaves."""
    if isinstance(thing, np.ndarray):
        return [thing.shape, thing.tolist() if thing.dtype == object else thing.tobytes()]
    if isinstance(thing, Mapping):
        return list(thing.items())
    if isinstance(thing, list | tuple):
        return thing
    if isinstance(thing, set | frozenset):
        return sorted(map(repr, thing))
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_consts, thing.co_names]
    if isinstance(thing, FunctionType | type) and _is_library(thing.__module__):
        return [thing.__qualname__]
    if isinstance(thing, FunctionType):
        return list(_of_function(thing))
    if isinstance(thing, type):
        members = {name: value for name, value in vars(thing).items() if not name.startswith(("__", "_abc"))}
        special = [vars(thing).get(name) for name in ("__post_init__", "__call__")]
        return [thing.__bases__, sorted(members.items()), special]
    if isinstance(thing, MethodType | staticmethod | classmethod):
        return [thing.__func__, getattr(thing, "__self__", None)]
    if isinstance(thing, property | cached_property):
        return [thing.fget if isinstance(thing, property) else thing.func]
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if is_compiled(thing) or hasattr(thing, "__wrapped__"):
        return [getattr(thing, "__wrapped__", None)]
    if dataclasses.is_dataclass(thing):
        return [type(thing), *(getattr(thing, field.name) for field in dataclasses.fields(thing))]
    if hasattr(thing, "to_numpy"):
        return [thing.to_numpy()]
    if isinstance(thing, ModuleType):
        return [thing.__name__]
    # python-control numbers the systems that have no name, and caches their parameters.
    state = {
        name: value for name, value in getattr(thing, "__dict__", {}).items() if name not in ("name", "_current_params")
    }
    return [type(thing), getattr(thing, "__name__", None), sorted(state.items())]


def fingerprint(*things: object) -> str:
    """It changes with their values, with their code, and with what that code reads from any module."""
    digest = hashlib.sha256(own_code().encode())
    seen = dict[int, object]()
    stack = list(things)
    while stack:
        thing = stack.pop()
        if isinstance(thing, _PLAIN):
            digest.update(repr(thing).encode())
        elif isinstance(thing, tuple | np.ndarray) or id(thing) not in seen:
            seen[id(thing)] = thing
            stack += _parts(thing)
    return digest.hexdigest()
