"""Arithmetic as data. A formula is written once, and gives machine code, vector lanes, Jacobians and C."""

from fuzzyctl.formula._jacobian import jacobian
from fuzzyctl.formula.program import Program
from fuzzyctl.formula.recurrence import Memory
from fuzzyctl.formula.value import Number, Value, apply, as_value, clip, least, most, named, symbols, total, where

__all__ = [
    "Memory",
    "Number",
    "Program",
    "Value",
    "apply",
    "as_value",
    "clip",
    "jacobian",
    "least",
    "most",
    "named",
    "symbols",
    "total",
    "where",
]
