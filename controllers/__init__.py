"""Built-in controllers. Each uses only public names of the core, so each is an example to copy."""

from fuzzyctl.controllers.adaptive import Adaptive
from fuzzyctl.controllers.fuzzy_pid import FuzzyPID
from fuzzyctl.controllers.pdflc import PDFLC
from fuzzyctl.controllers.pid import PID, MultiPID, ScheduledPID
from fuzzyctl.controllers.ptos import PTOS
from fuzzyctl.design import MPC, LinearRule
from fuzzyctl.loop import Feedforward, Filtered, FuzzyController, GainTable, LTIController, MultiFuzzyController

__all__ = [
    "MPC",
    "PDFLC",
    "PID",
    "PTOS",
    "Adaptive",
    "Feedforward",
    "Filtered",
    "FuzzyController",
    "FuzzyPID",
    "GainTable",
    "LTIController",
    "LinearRule",
    "MultiFuzzyController",
    "MultiPID",
    "ScheduledPID",
]
