"""Compilation with numba."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils
from numba.core.dispatcher import Dispatcher
from numba.extending import intrinsic, overload
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import ThreadpoolController

from fuzzyctl._cache import MachineCodeCache

Array = NDArray[Any]  # of float64, unless its name or docstring says otherwise
Indices = NDArray[np.int64]
F = TypeVar("F", bound=Callable[..., Any])


def is_compiled(function: object) -> bool:
    """Whether numba compiles it."""
    return isinstance(function, Dispatcher)


def contiguous(values: ArrayLike) -> Array:
    """As the one type of array that compiled code was made for, so that nothing is compiled again."""
    return np.require(values, np.float64, ["C", "W"])


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (It brings a BLAS of its own.)

    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """For linear algebra on small matrices, where further threads only spin."""
    with _libraries().limit(limits=1):
        yield


def _compile(function: F, nogil: bool = True, **options: Any) -> F:
    jit = numba.njit(nogil=nogil, error_model="numpy", **options)
    dispatcher = jit(function)
    # Machine code freezes whatever a function reads: constants of other files, data, the environment. Only in our
    # own functions do we know all of that.
    if function.__module__.startswith("fuzzyctl.") and not function.__closure__:
        with suppress(OSError, RuntimeError):  # No source file, or no home folder: compile in each process.
            dispatcher._cache = MachineCodeCache(function)
    return cast(F, dispatcher)


def compiled(function: F) -> F:
    """Compile `function` with numba at its first call in each process. Only fuzzyctl's own are kept on disk.

    The function releases the GIL, and a division by zero gives inf or NaN as in numpy.
    """
    return _compile(function)


def brief(function: F) -> F:
    """As `compiled`, for a function so quick that releasing the GIL would be much of its time."""
    return _compile(function, nogil=False)


# Without entry points and reference counts a function compiles in half the time.
_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}


def inner(function: F) -> F:
    """As `compiled`, for a function that only compiled code calls, and that allocates nothing."""
    return _compile(function, **_INNER)


def in_any_order(function: F) -> F:
    """As `inner`, for a function whose sums may be taken in any order, and so in vector lanes."""
    return _compile(function, fastmath={"reassoc"}, **_INNER)


def inlined(function: F) -> F:
    """As `inner`, for a small function on a hot path: callers get a copy of its body."""
    return _compile(function, forceinline=True, **_INNER)


def pasted(function: F) -> F:
    """As `inlined`, for a thin layer over large functions. numba would compile those anew for each layer."""
    return _compile(function, inline="always", **_INNER)


def apart(function: F) -> F:
    """As `inner`, for a large function. Callers get no copy of it, as they would by inheritance from `inlined`."""
    return _compile(function, forceinline=False, **_INNER)


@inlined
def index(value: float) -> int:
    """A stored float as an index. The mask shows the compiler that it is not negative, which spares a check."""
    return int(value) & 0x7FFFFFFF


def borrow(array: Any) -> Any:
    """The same array, which compiled code then passes around without counting references.

    Atomic reference counts cost more than a small control law. The owner must outlive the borrowed
    array, so borrow only arguments, and never return what was borrowed.
    """
    return array


@intrinsic
def _without_owner(typing_context: Any, array: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.meminfo = cgutils.get_null_value(view.meminfo.type)
        view.parent = cgutils.get_null_value(view.parent.type)
        return view._getvalue()

    return array(array), build


@overload(borrow)
def _borrow(array: Any) -> Any:
    def implementation(array: Any) -> Any:
        return _without_owner(array)  # type: ignore[call-arg]

    return implementation
