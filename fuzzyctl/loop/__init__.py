"""The closed loop: plant and controller contracts, simulation, traces and metrics."""

from fuzzyctl._checks import finite, non_negative, positive, whole
from fuzzyctl._jit import Array, compiled
from fuzzyctl.loop._accelerate import accelerated
from fuzzyctl.loop._batch import Loop, Rollouts, Signals, count_samples, n_cores
from fuzzyctl.loop._contracts import UNLIMITED, CLaw, Controller, Limits, Plant, limit_rows
from fuzzyctl.loop._engine import Status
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
    "Trace",
    "accelerated",
    "as_plant",
    "compiled",
    "count_samples",
    "equilibrium",
    "finite",
    "is_lti",
    "limit_rows",
    "n_cores",
    "non_negative",
    "positive",
    "respond",
    "simulate",
    "simulate_batch",
    "traces_of",
    "trim",
    "whole",
]  # fmt: skip
