"""A guarded step that is bound to its kernel and its arrays. Passing those at each call would take most of its time."""

from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import NamedTuple, cast

from numba import types
from numba.experimental import structref

from fuzzyctl._jit import Array, brief, is_compiled
from fuzzyctl.loop.engine import guarded_step
from fuzzyctl.loop.kernels import KERNEL, VECTOR, Kernel, as_pointer


class Arguments(NamedTuple):
    """Those of `guarded_step`."""

    kernel: Kernel
    p: Array
    x: Array
    ry: Array
    u: Array
    guard: Array


@structref.register
class _HeldType(types.StructRef):
    """Of `Arguments` that compiled code holds."""


class _Held(structref.StructRefProxy):
    """Python's handle on those."""


structref.define_boxing(_HeldType, _Held)
_new = cast(Callable[[_HeldType], SimpleNamespace], structref.new)
_TYPES = KERNEL, VECTOR, VECTOR, VECTOR, VECTOR, types.float64[:, ::1]
HELD = _HeldType(list(zip(Arguments._fields, _TYPES, strict=True)))


def _hold(kernel: Kernel, p: Array, x: Array, ry: Array, u: Array, guard: Array) -> SimpleNamespace:
    own = _new(HELD)
    own.kernel = kernel
    own.p = p
    own.x = x
    own.ry = ry
    own.u = u
    own.guard = guard
    return own


def _step(own: Arguments) -> int:
    return guarded_step(own.kernel, own.p, own.x, own.ry, own.u, own.guard)


@cache
def _entry_points() -> tuple[Callable[..., _Held], Callable[[object], int]]:
    return brief(_hold).compile(_TYPES), brief(_step).compile((HELD,))  # type: ignore[attr-defined]


def held(arguments: Arguments) -> object:
    """Those of a compiled kernel, in a form that compiled code takes at no cost, as `HELD`."""
    return _entry_points()[0](as_pointer(arguments.kernel), *arguments[1:])


def bound_step(arguments: Arguments) -> Callable[[], int]:
    """It works on those very arrays, and gives the status."""
    if not is_compiled(arguments.kernel):
        return partial(guarded_step, *arguments)
    return partial(_entry_points()[1], held(arguments))
