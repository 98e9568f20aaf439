"""Arithmetic as data. A formula is written once, and gives machine code, vector lanes and Jacobians."""

from fuzzyctl.formula._exact import ExactRecorder
from fuzzyctl.formula._jacobian import jacobian
from fuzzyctl.formula._machine import Routine, call, call_rows
from fuzzyctl.formula._program import Program, again, in_order, substituted, translated
from fuzzyctl.formula._record import Recorder, RecordingError, names_in, record
from fuzzyctl.formula._recurrence import LANES, Memory, Recurrence, in_lanes
from fuzzyctl.formula._value import (
    CONDITIONS,
    Number,
    Value,
    apply,
    as_value,
    clip,
    is_zero,
    least,
    most,
    named,
    pick,
    select,
    symbols,
    total,
    where,
)

__all__ = [
    "CONDITIONS",
    "LANES",
    "ExactRecorder",
    "Memory",
    "Number",
    "Program",
    "Recorder",
    "RecordingError",
    "Recurrence",
    "Routine",
    "Value",
    "again",
    "apply",
    "as_value",
    "call",
    "call_rows",
    "clip",
    "in_lanes",
    "in_order",
    "is_zero",
    "jacobian",
    "least",
    "most",
    "named",
    "names_in",
    "pick",
    "record",
    "select",
    "substituted",
    "symbols",
    "total",
    "translated",
    "where",
]
