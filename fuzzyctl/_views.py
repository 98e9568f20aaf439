"""Arrays in compiled code that own no memory, and so cost nothing to make or to pass on."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

T = TypeVar("T")
_VECTOR = types.float64[::1]
_FLOAT_BYTES = 8


def borrow(array: T) -> T:
    """The same array, which compiled code then passes around without counting references.

    Atomic reference counts cost more than a small control law. The owner must outlive the borrowed
    array, so borrow only arguments, and never return what was borrowed.
    """
    return array


@intrinsic
def _without_owner(typing: Context, array: types.Array) -> object:
    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> object:
        view = context.make_array(array)(context, builder, values[0])
        view.meminfo = cgutils.get_null_value(view.meminfo.type)
        view.parent = cgutils.get_null_value(view.parent.type)
        return view._getvalue()

    return array(array), build


@overload(borrow)
def _borrow(array: Any) -> Any:
    def implementation(array: Any) -> Any:
        return _without_owner(array)  # type: ignore[call-arg]

    return implementation


def _vector(context: BaseContext, builder: ir.IRBuilder, first: ir.Value, size: ir.Value) -> ir.Value:
    vector = context.make_array(_VECTOR)(context, builder)
    step = context.get_constant(types.intp, _FLOAT_BYTES)
    context.populate_array(vector, data=first, shape=[size], strides=[step], itemsize=step, meminfo=None)
    return vector._getvalue()


@intrinsic
def floats_at(typing: Context, address: types.Integer, size: types.Integer) -> object:
    """The vector at an array's `ctypes.data`. That array must outlive it."""

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> object:
        return _vector(context, builder, builder.inttoptr(values[0], ir.DoubleType().as_pointer()), values[1])

    return _VECTOR(address, size), build


def floats_on_stack(size: int) -> NDArray[np.float64]:
    """A short vector, which lasts until the function returns. One of a constant size may stay in registers."""
    return np.empty(size)


@overload(floats_on_stack, inline="always")
def _floats_on_stack(size: Any) -> Any:
    def implementation(size: Any) -> Any:
        return _on_stack(size)  # type: ignore[call-arg]

    return implementation


@intrinsic
def _on_stack(typing: Context, size: types.Integer) -> object:
    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> object:
        return _vector(context, builder, builder.alloca(ir.DoubleType(), values[0]), values[0])

    return _VECTOR(size), build
