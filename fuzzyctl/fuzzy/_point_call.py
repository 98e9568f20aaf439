"""Inference at one point, as Python calls it with floats. Each kind of system compiles only its own."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import cast

from numba.core.dispatcher import Dispatcher

from fuzzyctl._jit import Allowance, Array, brief, index
from fuzzyctl._views import floats_at, floats_on_stack
from fuzzyctl.fuzzy._layout import (
    N_INPUTS,
    N_OUTPUTS,
    PATH,
    TREE,
)
from fuzzyctl.fuzzy.inference import Inference, inference_for
from fuzzyctl.fuzzy.packing import point_steps

POINT_INPUTS = 4  # Python passes floats far faster than arrays.
_POINT_SIGNATURE = "(int64, int64, int64, float64, float64, float64, float64)"
_STACK_MEMORY = 4096  # floats


@cache
def _point_kernel(inference: Inference) -> tuple[Dispatcher, Allowance]:
    def at_point(address: int, size: int, work_size: int, a: float, b: float, c: float, d: float) -> float:
        if not math.isfinite(a + b + c + d):
            return math.nan
        memory = floats_on_stack(POINT_INPUTS + 1 + work_size)
        memory[0] = a
        memory[1] = b
        memory[2] = c
        memory[3] = d
        p: Array = floats_at(address, size)  # type: ignore[call-arg, arg-type]
        x = memory[POINT_INPUTS - index(p[N_INPUTS]) : POINT_INPUTS]
        inference(p, x, memory[POINT_INPUTS : POINT_INPUTS + 1], memory[POINT_INPUTS + 1 :])
        return memory[POINT_INPUTS]

    kernel = brief(at_point)
    return cast(Dispatcher, kernel), Allowance(kernel)


class PointCall:
    """The quickest way from a few floats to a system's only output.

    Attributes
    ----------
    run : takes the inputs. It gives NaN for what needs a closer look, or a TypeError if they are too many or too few.
    """

    def __init__(self, p: Array, work_size: int) -> None:
        self._p = p
        self._work_size = work_size
        fits = p[N_INPUTS] <= POINT_INPUTS and p[N_OUTPUTS] == 1 and work_size <= _STACK_MEMORY and p[PATH] != TREE
        self.run: Callable[..., float] = self._until_compiled if fits else lambda *point: math.nan

    def __reduce__(self) -> tuple[type, tuple[Array, int]]:
        """An address serves neither a copy nor another process."""
        return PointCall, (self._p, self._work_size)

    def _until_compiled(self, *point: float) -> float:
        kernel, allowance = _point_kernel(inference_for(self._p))
        if allowance.covers(point_steps(self._p)):
            return math.nan
        entry = kernel.compile(_POINT_SIGNATURE)  # Called so, it skips numba's dispatch on types.
        padding = (0.0,) * (POINT_INPUTS - int(self._p[N_INPUTS]))
        self.run = partial(entry, self._p.ctypes.data, self._p.size, self._work_size, *padding)
        return self.run(*point)
