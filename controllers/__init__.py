"""Built-in controllers. Each uses only public names of the core, so each is an example to copy."""

from fuzzyctl.controllers.adaptive import Adaptive
from fuzzyctl.controllers.pdflc import PDFLC
from fuzzyctl.controllers.pid import PID, MultiPID, ScheduledPID
from fuzzyctl.controllers.ptos import PTOS
from fuzzyctl.design import LinearRule
from fuzzyctl.loop import Filtered, FuzzyController, LTIController, MultiFuzzyController

__all__ = [
    "PDFLC",
    "PID",
    "PTOS",
    "Adaptive",
    "Filtered",
    "FuzzyController",
    "LTIController",
    "LinearRule",
    "MultiFuzzyController",
    "MultiPID",
    "ScheduledPID",
]
