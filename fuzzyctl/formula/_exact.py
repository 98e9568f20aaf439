"""Record a function that numba compiles, as far as its Python source is sure to say what its machine code does."""

import builtins
import dis
import math
from types import FunctionType, ModuleType
from typing import TypeVar

import numba
import numpy as np
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from fuzzyctl._jit import is_compiled
from fuzzyctl.formula._record import Recorder, RecordingError, all_code

T = TypeVar("T")

_BUILTINS = "abs bool divmod enumerate float int len max min pow range round sum zip"
_NUMPY = (
    "append arange ascontiguousarray concatenate copy cumsum diag diff dot empty_like eye float64 full hstack identity "
    "int64 linspace max mean min ones_like outer prod ravel reshape roll sum transpose vstack zeros_like"
)
_ATTRIBUTES = "T clip copy cumsum dot fill flatten max mean min ndim prod ravel reshape shape size sum transpose"
_SAME_IN_NUMBA = (
    *(getattr(builtins, name) for name in _BUILTINS.split()),
    *(getattr(np, name) for name in _NUMPY.split()),
    *(function for function in vars(math).values() if callable(function)),
    *(function for function in vars(np).values() if isinstance(function, np.ufunc)),
    numba.float64,
)
_WHOLE_TYPES = (np.float64, np.int64, np.bool_)  # as which numba takes Python's own numbers


def _is_constant(thing: object) -> bool:
    if isinstance(thing, tuple):
        return all(map(_is_constant, thing))
    if isinstance(thing, np.ndarray | np.generic):
        return thing.dtype in _WHOLE_TYPES
    return thing is None or isinstance(thing, int | float)


def _runs_its_source(function: FunctionType) -> bool:
    """Whether compiled code that calls a plain function runs that function's body, and not an overload of it."""
    if function.__module__.startswith("fuzzyctl."):
        return True
    templates = getattr(cpu_target.typing_context.resolve_value_type(function), "templates", ())
    return all(template._overload_func.__module__ == register_jitable.__module__ for template in templates)


def _casts(dispatcher: numba.core.dispatcher.Dispatcher) -> bool:
    """Whether it declares a type other than float64, to which numba then converts."""
    declared = list(dispatcher.locals.values())
    if not dispatcher._can_compile:  # type: ignore[attr-defined]
        for signature in dispatcher.nopython_signatures:
            declared += [*signature.args, signature.return_type]
    return any(getattr(own, "dtype", own) not in (numba.float64, numba.void) for own in declared)


class ExactRecorder(Recorder):
    """Refuses all but float64 arithmetic, constants, and the functions that numba is known to compile to the same."""

    def view(self, thing: T, name: str = "") -> T:
        """A module or a function as a copy sees it, or a `RecordingError`."""
        if is_compiled(thing):
            if _casts(thing):  # type: ignore[arg-type]
                raise RecordingError(f"declares a type other than float64 in {name}")
            return self._copied(thing.py_func)  # type: ignore[attr-defined, return-value]
        is_known = id(thing) in self._views or any(thing is known for known in _SAME_IN_NUMBA)
        if not (is_known or isinstance(thing, ModuleType) or _is_constant(thing) or self._is_followed(thing)):
            raise RecordingError(f"uses {name}")
        if isinstance(thing, FunctionType) and not is_known and not _runs_its_source(thing):
            raise RecordingError(f"uses {name}, for which numba has other code")
        return super().view(thing, name)

    def _copied(self, function: FunctionType) -> FunctionType:
        for code in all_code(function.__code__):
            if code.co_exceptiontable and any(own.opname == "PUSH_EXC_INFO" for own in dis.get_instructions(code)):
                raise RecordingError("catches exceptions or has a with block")
            for instruction in dis.get_instructions(code):
                self._check(function, instruction)
        return super()._copied(function)

    def _check(self, function: FunctionType, instruction: dis.Instruction) -> None:
        name = instruction.argval
        if instruction.opname == "LOAD_GLOBAL" and name not in function.__globals__:
            self.view(getattr(builtins, name, None), name)
        if instruction.opname == "IS_OP":
            raise RecordingError("compares by identity")
        # A module's attributes are checked as they are read, and those of arrays here.
        is_attribute = instruction.opname in ("LOAD_ATTR", "LOAD_METHOD")
        if is_attribute and hasattr(np.ndarray, name) and name not in _ATTRIBUTES.split():
            raise RecordingError(f"uses {name}")
