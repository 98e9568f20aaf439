"""The closed loop: plant and controller contracts, simulation, traces and metrics."""

from fuzzyctl._checks import finite, non_negative, positive, whole
from fuzzyctl._jit import Array, compiled
from fuzzyctl.loop._accelerate import accelerated
from fuzzyctl.loop._batch import Loop, Rollouts, Signals, by_blocks, count_samples, n_cores
from fuzzyctl.loop._contracts import UNLIMITED, CLaw, Controller, Limits, Plant, limit_rows, split_delay
from fuzzyctl.loop._engine import Status, stepper
from fuzzyctl.loop._events import Timing, run_events
from fuzzyctl.loop._filters import Filter, Filtered, filter_parameters, lowpass, notch
from fuzzyctl.loop._fuzzy_controller import FuzzyController
from fuzzyctl.loop._linear import LinearPlant, LTIController, is_lti
from fuzzyctl.loop._metrics import Metrics
from fuzzyctl.loop._nonlinear import ControlPlant, ODEPlant
from fuzzyctl.loop._open import Replay, respond
from fuzzyctl.loop._running import RunningController
from fuzzyctl.loop._signals import Ramp, Sine, Step
from fuzzyctl.loop._simulate import as_plant, simulate, simulate_batch, traces_of
from fuzzyctl.loop._trace import Trace
from fuzzyctl.loop._trim import equilibrium, trim

__all__ = [
    "UNLIMITED",
    "Array",
    "CLaw",
    "ControlPlant",
    "Controller",
    "Filter",
    "Filtered",
    "FuzzyController",
    "LTIController",
    "Limits",
    "LinearPlant",
    "Loop",
    "Metrics",
    "ODEPlant",
    "Plant",
    "Ramp",
    "Replay",
    "Rollouts",
    "RunningController",
    "Signals",
    "Sine",
    "Status",
    "Step",
    "Timing",
    "Trace",
    "accelerated",
    "as_plant",
    "by_blocks",
    "compiled",
    "count_samples",
    "equilibrium",
    "filter_parameters",
    "finite",
    "is_lti",
    "limit_rows",
    "lowpass",
    "n_cores",
    "non_negative",
    "notch",
    "positive",
    "respond",
    "run_events",
    "simulate",
    "simulate_batch",
    "split_delay",
    "stepper",
    "traces_of",
    "trim",
    "whole",
]  # fmt: skip
