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
_HELD = _HeldType(list(zip(Arguments._fields, _TYPES, strict=True)))


def _hold(kernel: Kernel, p: Array, x: Array, ry: Array, u: Array, guard: Array) -> SimpleNamespace:
    held = _new(_HELD)
    held.kernel = kernel
    held.p = p
    held.x = x
    held.ry = ry
    held.u = u
    held.guard = guard
    return held


def _step(held: Arguments) -> int:
    return guarded_step(held.kernel, held.p, held.x, held.ry, held.u, held.guard)


@cache
def _entry_points() -> tuple[Callable[..., _Held], Callable[[_Held], int]]:
    return brief(_hold).compile(_TYPES), brief(_step).compile((_HELD,))  # type: ignore[attr-defined]


def bound_step(arguments: Arguments) -> Callable[[], int]:
    """It works on those very arrays, and gives the status."""
    if not is_compiled(arguments.kernel):
        return partial(guarded_step, *arguments)
    hold, step = _entry_points()
    return partial(step, hold(as_pointer(arguments.kernel), *arguments[1:]))
