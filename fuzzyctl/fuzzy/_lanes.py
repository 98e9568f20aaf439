"""Eight floats that compiled code keeps in vector registers, and that take +, -, * and / lane by lane.

In plain Python they are an array, which gives the same results. numba by itself uses vector lanes only in long loops.
"""

import operator
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.core.typing.templates import infer_global, make_concrete_template
from numba.extending import lower_builtin, models, register_model

from fuzzyctl._jit import Array

Lanes = Array
_N_LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), _N_LANES)
_PLACE = ir.IntType(32)


def lanes(values: tuple[float, ...]) -> Lanes:
    """From eight floats."""
    return np.array(values)


def least(a: Lanes, b: Lanes) -> Lanes:
    """Lane by lane."""
    return np.where(b < a, b, a)


def total(a: Lanes) -> float:
    """Their sum. One half is added to the other until one is left."""
    while a.size > 1:
        a = a[: a.size // 2] + a[a.size // 2 :]
    return float(a[0])


def _build_lanes(builder: ir.IRBuilder, values: ir.Value) -> ir.Value:
    vector = _VECTOR(ir.Undefined)
    for lane in range(_N_LANES):
        vector = builder.insert_element(vector, builder.extract_value(values, lane), _PLACE(lane))
    return vector


def _build_least(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", b, a), b, a)


def _build_total(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    while half := a.type.count // 2:
        places = (ir.VectorType(_PLACE, half)(list(range(first, first + half))) for first in (0, half))
        a = builder.fadd(*(builder.shuffle_vector(a, a, own) for own in places))
    return builder.extract_element(a, _PLACE(0))


def _define(function: object, signature: Signature, build: Callable[..., ir.Value]) -> None:
    """Let compiled code call a function. `build` takes LLVM's builder and the arguments."""

    def lowered(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Sequence[ir.Value]) -> ir.Value:
        return build(builder, *values)

    infer_global(function, types.Function(make_concrete_template(str(function), function, [signature])))
    lower_builtin(function, *signature.args)(lowered)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
_define(lanes, _LANES(types.UniTuple(types.float64, _N_LANES)), _build_lanes)
_define(least, _LANES(_LANES, _LANES), _build_least)
_define(total, types.float64(_LANES), _build_total)
_define(operator.add, _LANES(_LANES, _LANES), ir.IRBuilder.fadd)
_define(operator.sub, _LANES(_LANES, _LANES), ir.IRBuilder.fsub)
_define(operator.mul, _LANES(_LANES, _LANES), ir.IRBuilder.fmul)
_define(operator.truediv, _LANES(_LANES, _LANES), ir.IRBuilder.fdiv)
