"""The closed loop: plant and controller contracts, laws, simulation, traces and metrics.

What the built-in laws and goals are made of is in `fuzzyctl.loop.parts`.
"""

from fuzzyctl._checks import finite, non_negative, positive
from fuzzyctl._jit import Array, compiled
from fuzzyctl.loop._nonlinear import ODEPlant
from fuzzyctl.loop._running import RunningBatch, RunningController
from fuzzyctl.loop._signals import Ramp, Sine, Step
from fuzzyctl.loop._trace import Trace
from fuzzyctl.loop.contracts import Controller, Limits, PerChannel, Plant, limit_rows
from fuzzyctl.loop.equilibrium import trim
from fuzzyctl.loop.events import Timing
from fuzzyctl.loop.feedforward import Feedforward, GainTable
from fuzzyctl.loop.filters import Filter, Filtered, lowpass, notch
from fuzzyctl.loop.fmu import FMUPlant
from fuzzyctl.loop.fuzzy_controller import FuzzyController
from fuzzyctl.loop.law import Law
from fuzzyctl.loop.linear import LinearPlant, LTIController
from fuzzyctl.loop.metrics import Metrics
from fuzzyctl.loop.mimo import MultiFuzzyController
from fuzzyctl.loop.open_loop import respond
from fuzzyctl.loop.relay import Relay
from fuzzyctl.loop.simulation import simulate, simulate_batch
from fuzzyctl.loop.status import Status

__all__ = [
    "Array",
    "Controller",
    "FMUPlant",
    "Feedforward",
    "Filter",
    "Filtered",
    "FuzzyController",
    "GainTable",
    "LTIController",
    "Law",
    "Limits",
    "LinearPlant",
    "Metrics",
    "MultiFuzzyController",
    "ODEPlant",
    "PerChannel",
    "Plant",
    "Ramp",
    "Relay",
    "RunningBatch",
    "RunningController",
    "Sine",
    "Status",
    "Step",
    "Timing",
    "Trace",
    "compiled",
    "finite",
    "limit_rows",
    "lowpass",
    "non_negative",
    "notch",
    "positive",
    "respond",
    "simulate",
    "simulate_batch",
    "trim",
]
