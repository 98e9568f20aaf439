"""Compilation with numba."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numpy.typing import ArrayLike, DTypeLike, NDArray
from threadpoolctl import ThreadpoolController

from fuzzyctl._cache import MachineCodeCache
from fuzzyctl._linking import OwnCompiler, is_linked, link
from fuzzyctl._notices import announced

Array = NDArray[Any]  # of float64, unless its name or docstring says otherwise
Indices = NDArray[np.int64]
F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
T = TypeVar("T")

#: What a function may do as plain Python in one process, before it is compiled. A step takes about a microsecond.
PLAIN_STEPS = 200_000
CACHE_LINE = 64  # bytes


def is_compiled(function: object) -> bool:
    """Whether numba compiles it."""
    return isinstance(function, Dispatcher)


def is_compilable(function: object) -> bool:
    """Whether compiled code can call it."""
    return is_compiled(function) or is_linked(function)


def contiguous(values: ArrayLike) -> Array:
    """As the one type of array that compiled code was made for, so that nothing is compiled again."""
    array = np.asanyarray(values, np.float64, order="C")
    return array if array.flags.writeable else array.copy()


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """An empty array that starts where a cache line does. A vector that lies across two takes twice as long to read."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + CACHE_LINE, np.uint8)
    first = -room.ctypes.data % CACHE_LINE
    return room[first : first + size].view(dtype).reshape(shape)


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (It brings a BLAS of its own.)

    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """For linear algebra on small matrices, where further threads only spin."""
    with _libraries().limit(limits=1):
        yield


def _own_name(function: object) -> str:
    """Of a function of ours, with the names of those that it closes over. Anything else has none.

    Machine code freezes whatever a function reads: constants of other files, data, the environment. Only in our own
    functions do we know all of that.
    """
    if not isinstance(function, FunctionType) or not function.__module__.startswith("fuzzyctl."):
        return ""
    callees = [_own_name(cell.cell_contents) for cell in function.__closure__ or ()]
    return ".".join([function.__qualname__, *callees]) if all(callees) else ""


@contextmanager
def _enabled() -> Iterator[None]:
    """NUMBA_DISABLE_JIT is left to the user's own numba code. Ours calls machine code, which plain Python cannot."""
    with global_compiler_lock:
        was_disabled = numba.config.DISABLE_JIT  # type: ignore[attr-defined]
        numba.config.DISABLE_JIT = 0  # type: ignore[attr-defined]
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = was_disabled  # type: ignore[attr-defined]


_own_dispatchers: list[Dispatcher] = []


def has_compiled() -> bool:
    """Whether this process has had to compile any function of ours, which no earlier one had kept."""
    return any(dispatcher.stats.cache_misses for dispatcher in _own_dispatchers)


def _compile(function: F, nogil: bool = True, **options: Any) -> F:
    name = _own_name(function)
    function.__qualname__ = name or function.__qualname__  # It names the machine code, and its file.
    if name:
        options = {"pipeline_class": OwnCompiler, "no_cfunc_wrapper": True, **options}
    with _enabled():
        dispatcher = numba.njit(nogil=nogil, error_model="numpy", **options)(function)
    compiler = dispatcher._compiler
    compiler.compile = announced("compiling machine code" + (", which it keeps for next time" if name else ""))(
        _enabled()(compiler.compile)
    )
    if name:
        _own_dispatchers.append(dispatcher)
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


class Allowance:
    """How much work may still be done as plain Python, rather than wait for a function to compile."""

    def __init__(self, dispatcher: object) -> None:
        self._dispatcher = cast(Dispatcher, dispatcher)
        self._left: float | None = None

    def covers(self, steps: float) -> bool:
        """Take some steps from it. Once it has failed to cover a job, or if there is machine code, it covers none."""
        if self._left is None:
            kept = self._dispatcher._cache  # type: ignore[attr-defined]
            self._left = -1.0 if getattr(kept, "has_code", False) else PLAIN_STEPS
        self._left -= steps
        return self._left >= 0


class Tiered(Generic[P, T]):
    """A function that runs as plain Python until it has done enough work to repay compiling. Both give the same."""

    def __init__(self, steps: Callable[..., float], function: Callable[P, T]) -> None:
        self._steps = steps
        self._plain = function
        self._compiled = _compile(function)
        self._allowance = Allowance(self._compiled)
        self._is_plain = True

    def is_due(self, steps: float) -> bool:
        """Whether it repays compiling by now, if another way would take so many further steps."""
        return not self._allowance.covers(steps)

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> T:
        self._is_plain = self._is_plain and self._allowance.covers(self._steps(*arguments))
        if self._is_plain:
            # Python raises where machine code goes on with inf or NaN.
            with np.errstate(all="ignore"), suppress(ArithmeticError, ValueError):
                return self._plain(*arguments, **keywords)
        return self._compiled(*arguments, **keywords)


def tiered(steps: Callable[..., float]) -> Callable[[Callable[P, T]], Tiered[P, T]]:
    """As `compiled`, for a function that only Python calls, often for little work. It must not change its inputs.

    `steps` takes the same arguments, and estimates the microseconds that plain Python needs.
    """
    return partial(Tiered, steps)


def _linked(function: F, **options: object) -> F:
    link(cast(FunctionType, function), error_model="numpy", **{"_nrt": False, "forceinline": False, **options})
    return function


def inner(function: F) -> F:
    """For a function that compiled code calls, and that allocates nothing. To Python it stays a plain function."""
    return _linked(function)


def in_any_order(function: F) -> F:
    """As `inner`, for a function whose sums may be taken in any order, and so in vector lanes."""
    return _linked(function, fastmath={"reassoc", "contract"})


def inlined(function: F) -> F:
    """As `inner`, for a small function on a hot path: callers get a copy of its body."""
    return _linked(function, forceinline=True)


def allocating(function: F) -> F:
    """As `inlined`, for a function that makes arrays."""
    return _linked(function, forceinline=True, _nrt=True)


@inlined
def index(value: float) -> int:
    """A stored float as an index. The mask shows the compiler that it is not negative, which spares a check."""
    return int(value) & 0x7FFFFFFF


@inlined
def are_finite(vector: Array) -> bool:
    """For a few values that were just written. Vector lanes would have to wait until those are in memory."""
    for i in range(vector.size):  # noqa: SIM110  (numba has no generators here.)
        if not math.isfinite(vector[i]):
            return False
    return True
