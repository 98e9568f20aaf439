"""The closed loop: plant and controller contracts, laws, simulation, traces and metrics.

These are the names for users and plugins. What only the layers above need is in `fuzzyctl.loop.internals`.
"""

from fuzzyctl._checks import finite, non_negative, positive, whole
from fuzzyctl._jit import Array, compiled
from fuzzyctl.loop._channels import Channels
from fuzzyctl.loop._contracts import UNLIMITED, Controller, Limits, Plant, limit_rows, rules_of
from fuzzyctl.loop._copy import accelerated
from fuzzyctl.loop._events import Timing
from fuzzyctl.loop._figures import Figure, Sample
from fuzzyctl.loop._filters import Filter, Filtered, lowpass, notch, unfiltered
from fuzzyctl.loop._fuzzy_controller import FuzzyController, difference, feedforward, integral
from fuzzyctl.loop._law import Adjustment, Constants, Inner, Law, unchecked
from fuzzyctl.loop._linear import LinearPlant, LTIController, is_lti
from fuzzyctl.loop._metrics import Metrics
from fuzzyctl.loop._multi import MultiFuzzyController, MultiLaw
from fuzzyctl.loop._nlsys import ControlPlant
from fuzzyctl.loop._nonlinear import ODEPlant
from fuzzyctl.loop._open import respond
from fuzzyctl.loop._running import RunningController
from fuzzyctl.loop._signals import Ramp, Sine, Step
from fuzzyctl.loop._simulate import PlantLike, as_plant, simulate, simulate_batch
from fuzzyctl.loop._status import Status
from fuzzyctl.loop._tick import Tick
from fuzzyctl.loop._trace import Trace
from fuzzyctl.loop._trim import equilibrium, trim

__all__ = [
    "UNLIMITED",
    "Adjustment",
    "Array",
    "Channels",
    "Constants",
    "ControlPlant",
    "Controller",
    "Figure",
    "Filter",
    "Filtered",
    "FuzzyController",
    "Inner",
    "LTIController",
    "Law",
    "Limits",
    "LinearPlant",
    "Metrics",
    "MultiFuzzyController",
    "MultiLaw",
    "ODEPlant",
    "Plant",
    "PlantLike",
    "Ramp",
    "RunningController",
    "Sample",
    "Sine",
    "Status",
    "Step",
    "Tick",
    "Timing",
    "Trace",
    "accelerated",
    "as_plant",
    "compiled",
    "difference",
    "equilibrium",
    "feedforward",
    "finite",
    "integral",
    "is_lti",
    "limit_rows",
    "lowpass",
    "non_negative",
    "notch",
    "positive",
    "respond",
    "rules_of",
    "simulate",
    "simulate_batch",
    "trim",
    "unchecked",
    "unfiltered",
    "whole",
]
