"""All that someone's code can reach and change: fields, closures, globals, and the containers and objects in those."""

import io
import operator
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import chain
from queue import Queue
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.formula.tracing import names_in
from fuzzyctl.fuzzy import FuzzySystem

_OPAQUE = frozenset({*sys.stdlib_module_names, "matplotlib", "numba", "numpy", "pandas", "scipy", "sklearn"})
_LIBRARIES = _OPAQUE | {"control", "fuzzyctl"}  # Their code keeps no state, but their objects may hold a user's.
_ATOMS = (type(None), int, float, complex, str, bytes, np.generic, FuzzySystem)
_MOST_THINGS = 10_000
_END_ITEMS = 200  # Of a long container, only so many items at each end are looked into.
_ABSENT = object()

_Named = tuple[str, object]


class _Place(NamedTuple):
    """Something that can change, and the way back to what it held."""

    name: str
    has_changed: Callable[[], bool]
    restore: Callable[[], None]


def _package(thing: object) -> str:
    return str(thing.__name__ if isinstance(thing, ModuleType) else thing.__module__).partition(".")[0]


def _differ(now: Collection[object], saved: Collection[object]) -> bool:
    return len(now) != len(saved) or any(map(operator.is_not, now, saved))


def _array(name: str, array: Array) -> _Place:
    saved = array.copy()
    return _Place(name, lambda: array.tobytes() != saved.tobytes(), partial(np.copyto, array, saved))


def _items(name: str, container: list[object] | deque[object] | set[object] | bytearray) -> _Place:
    saved = list(container)

    def restore() -> None:
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(saved)  # type: ignore[arg-type]

    return _Place(name, lambda: _differ(container, saved), restore)


def _entries(name: str, table: dict[object, object]) -> _Place:
    saved = dict(table)

    def restore() -> None:
        table.clear()
        table.update(saved)

    return _Place(name, lambda: _differ(table, saved) or _differ(table.values(), saved.values()), restore)


def _variables(name: str, read: Callable[[], Mapping[str, object]], write: Callable[[str, object], None]) -> _Place:
    """Only those that have changed are written, since other threads may be reading the rest."""
    saved = read()

    def changed() -> list[str]:
        now = read()
        return [key for key in {*now, *saved} if now.get(key, _ABSENT) is not saved.get(key, _ABSENT)]

    def restore() -> None:
        for key in changed():
            write(key, saved.get(key, _ABSENT))

    return _Place(name, lambda: bool(changed()), restore)


def _set_entry(table: dict[str, object], key: str, value: object) -> None:
    if value is _ABSENT:
        del table[key]
    else:
        table[key] = value


def _set_attribute(owner: object, key: str, value: object) -> None:
    """It passes by the guard of a frozen dataclass."""
    if isinstance(owner, type):
        delattr(owner, key) if value is _ABSENT else setattr(owner, key, value)
    elif value is _ABSENT:
        object.__delattr__(owner, key)
    else:
        object.__setattr__(owner, key, value)


def _is_bookkeeping(owner: object, key: str) -> bool:
    """Whether Python, python-control or a class of ours writes that attribute for itself."""
    member = getattr(type(owner), key, None)
    is_our_cache = isinstance(member, cached_property) and _package(member.func) in _LIBRARIES
    return is_our_cache or key in ("__slotnames__", "__annotations__", "_current_params")


def _attributes(owner: object) -> dict[str, object]:
    found = {key: value for key, value in getattr(owner, "__dict__", {}).items() if not _is_bookkeeping(owner, key)}
    for cls in type(owner).__mro__:
        if "__slots__" in vars(cls):
            slots = (key for key, member in vars(cls).items() if isinstance(member, MemberDescriptorType))
            found |= {key: getattr(owner, key, _ABSENT) for key in slots}
    return found


def _cell_contents(cell: CellType) -> dict[str, object]:
    return {} if cell == CellType() else {"cell_contents": cell.cell_contents}


def _ends(items: Iterable[object]) -> list[object]:
    listed = list(items)
    return listed if len(listed) <= 2 * _END_ITEMS else listed[:_END_ITEMS] + listed[-_END_ITEMS:]


class Snapshot:
    """The state that some objects, given by their names, can reach now.

    Attributes
    ----------
    things : all that was reached, but for plain numbers and text
    iterators : the names of those whose state can be neither seen nor put back
    """

    def __init__(self, roots: Mapping[str, object]) -> None:
        self._places: list[_Place] = []
        self.iterators: list[str] = []
        seen: dict[int, object] = {}
        waiting = deque(roots.items())
        while waiting and len(seen) < _MOST_THINGS:
            name, thing = waiting.popleft()
            if not isinstance(thing, _ATOMS) and id(thing) not in seen:
                seen[id(thing)] = thing
                waiting += chain(self._contents(name, thing), self._members(name, thing))
        self.things = list(seen.values())

    def changed(self) -> list[str]:
        """The names of what differs by now."""
        return [place.name for place in self._places if place.has_changed()]

    def restore(self) -> None:
        """Put everything back, in place."""
        for place in self._places:
            if place.has_changed():
                place.restore()

    def _contents(self, name: str, thing: object) -> Iterator[_Named]:
        """Keep what a container holds, and give its items."""
        items: Iterable[object] = ()
        if isinstance(thing, np.ndarray):
            if thing.flags.writeable:
                self._places.append(_array(name, thing))
            items = thing.flat if thing.dtype == object else ()
        elif isinstance(thing, list | deque | set | bytearray):
            self._places.append(_items(name, thing))
            items = thing
        elif isinstance(thing, dict):
            self._places.append(_entries(name, thing))
            items = chain(thing, thing.values())
        elif isinstance(thing, tuple | frozenset):
            items = thing
        elif isinstance(thing, Iterator) and not isinstance(thing, io.IOBase):
            self.iterators.append(name)
        return ((name, item) for item in _ends(items))

    def _members(self, name: str, thing: object) -> Iterator[_Named]:
        """Keep the attributes of an object or a class, and give them and whatever its code reads."""
        if isinstance(thing, MethodType | staticmethod | classmethod | property | cached_property | partial):
            parts = ("__self__", "__func__", "fget", "func", "args", "keywords")
            yield from ((name, getattr(thing, part, None)) for part in parts)
        elif isinstance(getattr(thing, "__self__", None) if callable(thing) else None, list | deque | dict | Iterator):
            yield name, thing.__self__  # type: ignore[attr-defined]
        elif isinstance(thing, type):
            if _package(thing) not in _LIBRARIES:
                yield from self._owned(thing.__name__, thing)
                yield from ((name, base) for base in thing.__bases__)
        elif isinstance(thing, FunctionType):
            if _package(thing) not in _LIBRARIES:
                yield from self._owned(thing.__name__, thing)
                yield from self._read_by(thing)
        elif _package(type(thing)) not in _OPAQUE or isinstance(thing, SimpleNamespace | Queue):
            yield from self._owned(name, thing)
            yield name, type(thing)

    def _owned(self, name: str, owner: object) -> Iterator[_Named]:
        read = partial(_attributes, owner)
        self._places.append(_variables(f"an attribute of {name}", read, partial(_set_attribute, owner)))
        # Of the special methods, only these run while a block does.
        special = ("__call__", "__getitem__", "__getattr__", "__wrapped__")
        return ((f"{name}.{key}", value) for key, value in read().items() if key in special or key[:2] != "__")

    def _read_by(self, function: FunctionType) -> Iterator[_Named]:
        code = function.__code__
        yield f"a default argument of {function.__name__}", (function.__defaults__, function.__kwdefaults__)
        read: list[_Named] = []
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._places.append(_variables(name, partial(_cell_contents, cell), partial(_set_attribute, cell)))
            read += [(name, value) for value in _cell_contents(cell).values()]
        names = set(names_in(code))
        read += self._globals(function.__globals__, names)
        read += [(name, sys.modules[name]) for name in names if name in sys.modules]
        modules: list[ModuleType] = []
        for name, value in read:
            if not isinstance(value, ModuleType):
                yield name, value
            elif value not in modules and _package(value) not in _LIBRARIES:
                modules.append(value)
                read += self._globals(vars(value), names)

    def _globals(self, table: dict[str, object], names: Collection[str]) -> list[_Named]:
        def read() -> dict[str, object]:
            return {name: table[name] for name in names if name in table}

        name = f"a global variable of {table.get('__name__')}"
        self._places.append(_variables(name, read, partial(_set_entry, table)))
        return list(read().items())
