"""Record the arithmetic of someone's Python function as a formula.

The function runs on stand-ins for numbers, once for each way through its `if`s. It runs as a copy, whose globals
are a copy too, so that `math` and `numpy` take stand-ins there and the user's module stays as it is.

A recording can be wrong: a function may look at types, catch exceptions or draw random numbers. Whoever uses one
must check it against the function.
"""

import bisect
import builtins
import copy
import dis
import math
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import cache, cached_property, lru_cache
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import NoReturn, Self, TypeGuard, TypeVar, cast

import numba
import numpy as np
from numba.core.registry import cpu_target
from numba.extending import register_jitable
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array, is_compiled
from fuzzyctl.formula.program import Program
from fuzzyctl.formula.tables import (
    FEW_PIECES,
    Spline,
    Table,
    breakpoints_of,
    count_up_to,
    interpolated,
    is_spline,
    spline_table,
    whole_range,
)
from fuzzyctl.formula.value import (
    LIBRARY,
    NUMPY_NAMES,
    Number,
    Value,
    apply,
    as_value,
    clip,
    entry,
    least,
    most,
    symbols,
    where,
)

T = TypeVar("T")

_MAX_WAYS = 512
_MAX_DECISIONS = 40
_MAX_POINTS = 4096  # of a table
_FUNCTIONS = (*LIBRARY, "fabs", "sqrt", "floor", "copysign")
LIBRARIES = ("builtins", "numpy", "scipy", "numba", "control", "abc", "dataclasses", "functools", "random")
_MEMOISED = type(cache(len))


class RecordingError(Exception):
    """A function does what a formula cannot hold. The message goes on from the function as its subject."""


class _Way:
    """One run of the function, which takes the given side of its first `if`s and the true side of the others."""

    def __init__(self, decisions: tuple[bool, ...]) -> None:
        self.decisions = decisions
        self.conditions: list[Value] = []

    def decide(self, condition: Value) -> bool:
        self.conditions.append(condition)
        if len(self.conditions) > _MAX_DECISIONS:
            raise RecordingError("has a loop that depends on its arguments")
        return len(self.conditions) > len(self.decisions) or self.decisions[len(self.conditions) - 1]


_way: ContextVar[_Way] = ContextVar("way")


def is_recording() -> bool:
    """Whether someone's function is running on stand-ins."""
    return _way.get(None) is not None


class _StandIn(Value):
    """A value that passes for a float. numpy treats it as an object, and calls its methods sqrt, exp and so on."""

    __slots__ = ()

    def __hash__(self) -> int:
        """Not that of any number, so a set or a dict never finds it; `exact_trace` looks out for that."""
        return id(self)

    def _like(self, result: Value) -> Self:
        return cast(Self, _stand_in(result))

    def __eq__(self, other: Number) -> Self:  # type: ignore[override]
        return self._apply("equal", self, other)

    def __ne__(self, other: Number) -> Self:  # type: ignore[override]
        return 1.0 - (self == other)

    def __mod__(self, other: Number) -> Self:
        return self - self._apply("floor", self / other) * other

    def __bool__(self) -> bool:
        return bool(self.number) if self.operation == "number" else _way.get().decide(self)

    def _refuse(self, *others: object) -> NoReturn:
        raise RecordingError("rounds a signal, or converts it to an integer or another type")

    def __index__(self) -> int:
        """Each place in a table that it may be is a way through the function."""
        low, high = whole_range(self) or self._refuse()
        return low + bisect.bisect_left(range(low, high), self)

    __int__ = __index__
    __round__ = __floordiv__ = __rfloordiv__ = _refuse

    def __float__(self) -> float:
        raise RecordingError("stores a signal in an array of another type, or gives it to an unknown function")

    def __getattr__(self, name: str) -> Callable[..., Self]:
        function = next((own for own in _FUNCTIONS if NUMPY_NAMES.get(own, own) == name), None)
        if function is None:
            raise AttributeError(name)
        return lambda *others: self._apply(function, self, *others)


def _stand_in(value: Value) -> Value:
    value.__class__ = _StandIn
    return value


def _holds_stand_ins(things: object) -> bool:
    if isinstance(things, np.ndarray):
        return things.dtype == object and _holds_stand_ins(things.ravel().tolist())
    return any(map(_holds_stand_ins, things)) if isinstance(things, list | tuple) else isinstance(things, Value)


def _lenient(original: Callable[..., object], formula: Callable[..., Value]) -> Callable[..., object]:
    """A function that gives `formula` for stand-ins, element by element, and is the original otherwise."""

    def function(*arguments: object, **options: object) -> object:
        if options or not _holds_stand_ins(arguments):
            return original(*arguments, **options)
        return np.frompyfunc(lambda *numbers: _stand_in(formula(*numbers)), len(arguments), 1)(*arguments)

    return function


def _extreme(original: Callable[..., object], formula: Callable[..., Value]) -> Callable[..., object]:
    """`min` or `max`, which also take one sequence."""
    return lambda *arguments: _lenient(original, formula)(*arguments) if arguments[1:] else original(*arguments)


def _float(number: Number) -> Number:
    return np.asarray(number).item() if _holds_stand_ins(number) else float(number)  # type: ignore[arg-type]


def _numpy_type(dtype: object) -> np.dtype[np.generic]:
    """The type that the copy of a function means, which sees `_float` in place of `float`."""
    return np.dtype(float if dtype in (_float, numba.float64) else dtype)  # type: ignore[call-overload]


def _array(values: ArrayLike, dtype: object = None) -> Array:
    if not _holds_stand_ins(values):
        return np.array(values, dtype=None if dtype is None else _numpy_type(dtype))
    if _numpy_type(dtype) not in (np.float64, object):
        raise RecordingError(f"converts to {_numpy_type(dtype)}")
    return np.array(values, dtype=object)


def _filled(value: float) -> Callable[..., Array]:
    """An array of floats has room for stand-ins. One of another type refuses them, since it would round them."""

    def function(shape: int | tuple[int, ...], dtype: object = None) -> Array:
        return np.full(shape, value, dtype=object if _numpy_type(dtype) == np.float64 else _numpy_type(dtype))

    return function


def _check_size(n_points: int) -> None:
    if n_points > _MAX_POINTS:
        raise RecordingError(f"has a table of {n_points} points, and at most {_MAX_POINTS} are traced")


def _looked_up(formula: Callable[[Number], Value], x: ArrayLike) -> object:
    return np.frompyfunc(lambda own: _stand_in(formula(own)), 1, 1)(x)


def _interp(
    x: ArrayLike, xp: ArrayLike, fp: ArrayLike, left: float | None = None, right: float | None = None
) -> object:
    if not _holds_stand_ins((x, xp, fp, left, right)):
        return np.interp(np.asarray(x), np.asarray(xp), np.asarray(fp), left, right)
    _check_size(np.size(xp))
    knots = np.asarray(xp).tolist()
    values = np.asarray(fp).tolist()
    return _looked_up(lambda own: interpolated(own, knots, values, left, right), x)


def _searchsorted(a: ArrayLike, v: ArrayLike, side: str = "left") -> object:
    """In a short table, each place is a way through the function, so that it is a plain integer there."""
    if _holds_stand_ins(v) and np.size(a) > FEW_PIECES and not _holds_stand_ins(a):
        _check_size(np.size(a))
        knots = np.asarray(a, dtype=np.float64)
        return _looked_up(
            lambda own: count_up_to(np.nextafter(knots, np.inf) if side == "left" else knots, as_value(own)), v
        )
    search = bisect.bisect_left if side == "left" else bisect.bisect_right
    return np.vectorize(lambda own: search(np.asarray(a).tolist(), own), otypes=[np.intp])(v)[()]


class _TableView(np.ndarray):
    """A long vector as the copy of a function sees it. It takes a place from `_searchsorted`."""

    def __getitem__(self, key: object) -> object:  # type: ignore[override]
        if isinstance(key, Value) and self.ndim == 1 and self.dtype != object and (ends := whole_range(key)):
            return _stand_in(entry(self, where(key < 0, key + self.size, key) if ends[0] < 0 else key))
        return super().__getitem__(key)  # type: ignore[call-overload]

    def __array_wrap__(self, array: Array, context: object = None, return_scalar: bool = False) -> object:  # type: ignore[override]
        """What is computed from it is a plain array or number."""
        return np.asarray(array)[()]


def _is_table(thing: object) -> TypeGuard[Array]:
    return type(thing) is np.ndarray and thing.ndim == 1 and thing.size > FEW_PIECES and thing.dtype.kind in "fi"


class _SplineView:
    """A spline as the copy of a function sees it."""

    def __init__(self, spline: Spline) -> None:
        self._spline = spline

    @cached_property
    def _table(self) -> Table:
        _check_size(breakpoints_of(self._spline).size)
        if (table := spline_table(self._spline)) is None:
            raise RecordingError("has a spline that is periodic, has several values, or is of a degree above 5")
        return table

    def __call__(self, x: ArrayLike, *others: object, **options: object) -> object:
        if others or options or not _holds_stand_ins(x):
            return self._spline(x, *others, **options)
        return _looked_up(self._table.at, x)

    def __getattr__(self, name: str) -> object:
        return getattr(self._spline, name)


def _replacements() -> dict[int, object]:
    """What the copy of a function sees in place of each function of Python, math and numpy, by its id."""
    formulas: dict[Callable[..., object], Callable[..., Value]] = {
        np.minimum: least,
        np.maximum: most,
        np.clip: clip,
        np.where: where,
        np.sign: lambda x: (x > 0) - (x < 0),
    }
    for name in _FUNCTIONS:
        for function in (getattr(math, name), getattr(np, NUMPY_NAMES.get(name, name))):
            formulas[function] = lambda *numbers, name=name: apply(name, *numbers)
    others: dict[object, object] = {
        min: _extreme(min, least),
        max: _extreme(max, most),
        np.array: _array,
        np.asarray: _array,
        np.zeros: _filled(0.0),
        np.empty: _filled(0.0),
        np.ones: _filled(1.0),
        np.interp: _interp,
        np.searchsorted: _searchsorted,
    }
    lenient = {original: _lenient(original, formula) for original, formula in formulas.items()}
    return {id(original): replacement for original, replacement in (lenient | others).items()}


def all_code(code: CodeType) -> Iterator[CodeType]:
    """Some code, and that of the functions nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from all_code(constant)


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that some code may read, nested functions included."""
    return (name for part in all_code(code) for name in part.co_names)


@lru_cache(maxsize=1024)
def _globals_in(code: CodeType) -> frozenset[str]:
    instructions = (instruction for part in all_code(code) for instruction in dis.get_instructions(part))
    return frozenset(own.argval for own in instructions if own.opname in ("LOAD_GLOBAL", "LOAD_NAME"))


def _is_library(thing: object) -> bool:
    return str(getattr(thing, "__module__", "")).split(".")[0] in LIBRARIES


def _is_memoised(thing: object) -> bool:
    """Whether it is a function under `functools.cache`, which would keep the stand-ins that it is given."""
    return type(thing) is _MEMOISED


class _ModuleView:
    """A module as the copy of a function sees it."""

    def __init__(self, module: ModuleType, recorder: "Recorder") -> None:
        self._module = module
        self._recorder = recorder

    def __getattr__(self, name: str) -> object:
        return self._recorder.view(getattr(self._module, name), f"{self._module.__name__}.{name}")


class Recorder:
    """Makes copies of functions and objects that take stand-ins."""

    def __init__(self) -> None:
        self._views = _replacements()
        self._originals: list[object] = []  # They must outlive their ids.

    def view(self, thing: T, name: str = "") -> T:
        """A module or a function as a copy sees it, which knows it by a `name`. Anything else is itself."""
        if id(thing) in self._views:
            return cast(T, self._views[id(thing)])
        if is_compiled(thing) or _is_memoised(thing):
            return self.view(thing.__wrapped__, name)  # type: ignore[attr-defined]
        if isinstance(thing, ModuleType):
            return cast(T, _ModuleView(thing, self))
        if _is_table(thing):
            return cast(T, thing.view(_TableView))
        if is_spline(thing):
            return cast(T, _SplineView(thing))
        return cast(T, self._copied(thing)) if self._is_followed(thing) else thing

    @staticmethod
    def _is_followed(thing: object) -> TypeGuard[FunctionType]:
        return isinstance(thing, FunctionType) and not _is_library(thing)

    def _copied(self, function: FunctionType) -> FunctionType:
        if id(function) in self._views:
            return cast(FunctionType, self._views[id(function)])
        plain = vars(builtins) | {"float": _float, "min": self.view(min), "max": self.view(max)}
        names: dict[str, object] = {"__builtins__": plain}
        cells = tuple(CellType() for _ in function.__closure__ or ())
        copied = FunctionType(function.__code__, names, function.__name__, function.__defaults__, cells)
        copied.__kwdefaults__ = function.__kwdefaults__
        self._views[id(function)] = copied
        self._originals.append(function)
        for name in sorted(function.__globals__.keys() & _globals_in(function.__code__)):
            names[name] = self.view(function.__globals__[name], name)
        for name, cell, original in zip(function.__code__.co_freevars, cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self.view(original.cell_contents, name)
        return copied

    def twin(self, thing: T) -> T:
        """A shallow copy of an object, in which its methods and the functions that it holds are copies."""
        twin = copy.copy(thing)
        vars(twin).update({name: self.view(value) for name, value in vars(thing).items()})
        for cls in reversed(type(thing).__mro__):
            for name, method in vars(cls).items():
                is_method = isinstance(method, FunctionType) or _is_memoised(method)
                if is_method and not name.startswith("__") and name not in vars(thing):
                    vars(twin)[name] = MethodType(self.view(method), twin)
        shared = {name: getattr(type(thing), name, None) for name in dir(type(thing))}
        tables = (name for name, value in shared.items() if is_spline(value) or _is_table(value))
        vars(twin).update({name: self.view(getattr(thing, name)) for name in tables})
        return twin


def record(function: Callable[[Array], ArrayLike], n_inputs: int, n_results: int, n_scratch: int = 0) -> Program:
    """The program of a function from an array to numbers. It may raise anything that the function does.

    In the array, `n_scratch` values follow the inputs, on which the results must not depend.
    """
    inputs = [_stand_in(value) for value in symbols(n_inputs + n_scratch)]
    ways = iter(range(_MAX_WAYS))

    def explore(decisions: tuple[bool, ...]) -> Sequence[Number]:
        """The results, given the first decisions."""
        if next(ways, None) is None:
            raise RecordingError("has too many branches")
        way = _Way(decisions)
        token = _way.set(way)
        try:
            returned = function(np.array(inputs, dtype=object))
        finally:
            _way.reset(token)
        results = np.array(returned, dtype=object).reshape(n_results).tolist()
        for depth in reversed(range(len(decisions), len(way.conditions))):
            others = explore((*decisions, *[True] * (depth - len(decisions)), False))
            results = [where(way.conditions[depth], *pair) for pair in zip(results, others, strict=True)]
        return results

    program = Program.of(inputs, explore(()))
    if any(own.operation == "unknown" and own.position >= n_inputs for own in program.instructions):
        raise RecordingError("reads what an earlier call left in its scratch memory or its outputs")
    return program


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


def refuse_catching(code: CodeType) -> None:
    """A stand-in may raise where a number does not, and the recording would then take the wrong way."""
    if code.co_exceptiontable and any(own.opname == "PUSH_EXC_INFO" for own in dis.get_instructions(code)):
        raise RecordingError("catches exceptions or has a with block")


class ExactRecorder(Recorder):
    """For a function that numba compiles, as far as its Python source is sure to say what its machine code does.

    It refuses all but float64 arithmetic, constants, and the functions that numba is known to compile to the same.
    """

    def view(self, thing: T, name: str = "") -> T:
        """A module or a function as a copy sees it, or a `RecordingError`."""
        if is_compiled(thing):
            if _casts(thing):  # type: ignore[arg-type]
                raise RecordingError(f"declares a type other than float64 in {name}")
            return self._copied(thing.py_func)  # type: ignore[attr-defined, return-value]
        is_known = id(thing) in self._views or any(thing is known for known in _SAME_IN_NUMBA)
        is_known &= thing is not np.interp and thing is not np.searchsorted  # numba has its own code for those.
        if not (is_known or isinstance(thing, ModuleType) or _is_constant(thing) or self._is_followed(thing)):
            raise RecordingError(f"uses {name}")
        if isinstance(thing, FunctionType) and not is_known and not _runs_its_source(thing):
            raise RecordingError(f"uses {name}, for which numba has other code")
        return super().view(thing, name)

    def _copied(self, function: FunctionType) -> FunctionType:
        for code in all_code(function.__code__):
            refuse_catching(code)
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
