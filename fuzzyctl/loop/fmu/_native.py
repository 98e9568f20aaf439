"""What compiled code needs to reach outside: C functions, memory and Python objects, each by its address."""

from collections.abc import Callable, Sequence
from ctypes import c_void_p
from typing import TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.core import cgutils
from numba.core.cpu import CPUContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, register_jitable

from fuzzyctl._jit import Array

_STATUS = ir.IntType(32)
Result = TypeVar("Result")


def _intrinsic(result: type[Result]) -> Callable[[Callable[..., object]], Callable[..., Result]]:
    """numba's `intrinsic`, typed as compiled code calls it: with values, where its definition has their types."""
    return cast(Callable[[Callable[..., object]], Callable[..., Result]], intrinsic)


@_intrinsic(int)
def call_c(typing: Context, address: types.Integer, arguments: types.BaseTuple) -> object:
    """Call a C function that returns a status, with a tuple of 64-bit integers, addresses and floats.

    FMI 3 has added arguments to the end of some functions. Those of FMI 2 ignore them, as 64-bit platforms allow.
    """

    def build(context: CPUContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> object:
        given = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(_STATUS, [value.type for value in given])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), given)

    return types.int32(types.int64, arguments), build


@_intrinsic(int)
def call_python(typing: Context, address: types.Integer, number: types.Integer) -> object:
    """Call the object with that `id` on an integer, for an integer. Its exception ends the compiled code."""

    def build(context: CPUContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> object:
        api = context.get_python_api(builder)
        lock = api.gil_ensure()
        argument = api.long_from_longlong(values[1])
        result = api.call_function_objargs(builder.inttoptr(values[0], api.pyobj), [argument])
        api.decref(argument)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            api.gil_release(lock)
            context.call_conv.return_exc(builder)
        answer = api.long_as_longlong(result)
        api.decref(result)
        api.gil_release(lock)
        return answer

    return types.int64(types.int64, types.int64), build


@_intrinsic(c_void_p)
def _pointer(typing: Context, address: types.Integer) -> object:
    def build(context: CPUContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> object:
        return builder.inttoptr(values[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), build


@register_jitable(forceinline=True)
def array_at(address: int, shape: int | tuple[int, int], dtype: type[np.generic] | np.dtype[np.void]) -> Array:
    """A view of memory that someone else owns."""
    return carray(_pointer(address), shape, dtype)
