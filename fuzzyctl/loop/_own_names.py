"""A plant's class may use the name of a key, such as `backlash`, for something that its own equations apply.

The name is then the class's own: the loop leaves that key out, so that nothing gets the effect twice.
"""

import dataclasses
import inspect
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache, cached_property
from types import FunctionType, ModuleType
from typing import ClassVar

from fuzzyctl.formula.tracing import all_code

_READ_EVERY_FIELD = frozenset({"astuple", "asdict", "vars", "__dict__"})
_LIBRARIES = frozenset({*sys.stdlib_module_names, "control", "fuzzyctl", "numba", "numpy", "scipy"})
_NO_FIELD = ClassVar[object]


def _declare_as_if_new(cls: type) -> None:
    """A dataclass keeps an inherited field in the parent's place, which would change the order of its arguments.

    It takes that order from its most remote base. So the class gets one more, which only lists the names.
    """
    inherited = [own.name for own in dataclasses.fields(cls) if not own.kw_only]
    declared = [name for name, hint in inspect.get_annotations(cls).items() if "KW_ONLY" not in str(hint)]
    listing = {
        "__module__": __name__,
        "__dataclass_fields__": {name: dataclasses.field() for name in (*inherited, *declared)},
        "__dataclass_params__": getattr(cls, "__dataclass_params__", None),
    }
    order = type("_FieldOrder", (), listing)
    for name, placeholder in vars(order)["__dataclass_fields__"].items():
        placeholder.name = name
    cls.__bases__ += (order,)


def make_room(cls: type, keys: Collection[str]) -> None:
    """Before `dataclass` sees a subclass: let it declare some keys as fields, methods or constants of its own."""
    annotations = inspect.get_annotations(cls)
    if annotations.keys() & keys:
        _declare_as_if_new(cls)
    if members := [name for name in keys if name in vars(cls) and name not in annotations]:
        cls.__annotations__ = annotations | dict.fromkeys(members, _NO_FIELD)


def _functions(member: object) -> Iterator[FunctionType]:
    """Behind a method, a property or a decorated function."""
    if isinstance(member, property | cached_property):
        member = member.fget if isinstance(member, property) else member.func
    while callable(member) or isinstance(member, classmethod):
        if isinstance(member, FunctionType):
            yield member
        member = getattr(member, "__wrapped__", None)


def _reached(function: FunctionType, names: Collection[str]) -> list[object]:
    """What a function can get at by some names, also as members of a module or a class."""
    found = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            found.append(cell.cell_contents)
    scopes = [vars(value) for value in found if isinstance(value, ModuleType | type)]
    return found + [scope[name] for scope in scopes for name in names if name in scope]


def _names_read(classes: Collection[type]) -> set[str]:
    """The attributes and strings in the methods of some classes, and in the functions that those call."""
    modules = {cls.__module__ for cls in classes}
    members = (item for cls in classes for item in vars(cls).items())
    waiting = [member for name, member in members if name == "__post_init__" or not name.startswith("__")]
    seen: set[FunctionType] = set()
    found: set[str] = set()
    while waiting:
        for function in _functions(waiting.pop()):
            module = str(function.__module__)
            if function in seen or (module not in modules and module.partition(".")[0] in _LIBRARIES):
                continue
            seen.add(function)
            words = (word for code in all_code(function.__code__) for word in (*code.co_names, *code.co_consts))
            names = {word for word in words if isinstance(word, str)}
            found |= names
            waiting += _reached(function, names)
    return found


def _subclasses(cls: type) -> list[type]:
    return [own for own in cls.__mro__[:-1] if not own.__module__.startswith("fuzzyctl.loop.")]


@cache
def _declared(cls: type, keys: tuple[str, ...]) -> dict[str, object]:
    hints = (item for own in reversed(_subclasses(cls)) for item in inspect.get_annotations(own).items())
    return {name: hint for name, hint in hints if name in keys}


def uncover_members(instance: object, keys: tuple[str, ...]) -> None:
    """A subclass with no constructor of its own gets every key set, which would hide its members of those names."""
    cls: type = type(instance)
    for name, hint in _declared(cls, keys).items():
        if hint is _NO_FIELD and name in {own.name for own in dataclasses.fields(cls)}:
            vars(instance).pop(name, None)


@cache
def own_names(cls: type, keys: tuple[str, ...]) -> frozenset[str]:
    """The keys that a class has as members which are no fields, or declares as fields and reads in its code."""
    declared = _declared(cls, keys)
    read = _names_read(_subclasses(cls)) if declared else set()
    if read & _READ_EVERY_FIELD:
        return frozenset(declared)
    return frozenset(name for name, hint in declared.items() if name in read or "ClassVar" in str(hint))
