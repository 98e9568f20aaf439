"""Design: the tuner, and distillation into readable rules. Tasks and analysis can be imported from here too."""

from fuzzyctl.analysis import (
    Following,
    Kind,
    Margins,
    Plan,
    Problem,
    Progress,
    Scales,
    Score,
    Spec,
    Stress,
    Sweep,
    Task,
    evaluate,
    margins,
    stress,
    sweep,
)
from fuzzyctl.design._distill import Distillation, distill
from fuzzyctl.design._distiller import EARNS, Trial
from fuzzyctl.design._feedforward import move_fields, move_parameters, move_starts
from fuzzyctl.design._imitate import Imitation, imitate
from fuzzyctl.design._one_step import distill_one_step
from fuzzyctl.design._parameters import Linear, Log, Ordered, Parameter, Parameters, Signed
from fuzzyctl.design._rule_space import LinearRule
from fuzzyctl.design._rules import FAR, LocalPID, local_pid
from fuzzyctl.design._sketch import Clusterer, Sketch
from fuzzyctl.design._space import RuleFormula, SearchSpace, Tunable
from fuzzyctl.design._textbook import TEXTBOOK, ProcessModel, process_model
from fuzzyctl.design._tracking import tune_tracking
from fuzzyctl.design._tune import Tuned, default_budget, tune

__all__ = [
    "EARNS",
    "FAR",
    "TEXTBOOK",
    "Clusterer",
    "Distillation",
    "Following",
    "Imitation",
    "Kind",
    "Linear",
    "LinearRule",
    "LocalPID",
    "Log",
    "Margins",
    "Ordered",
    "Parameter",
    "Parameters",
    "Plan",
    "Problem",
    "ProcessModel",
    "Progress",
    "RuleFormula",
    "Scales",
    "Score",
    "SearchSpace",
    "Signed",
    "Sketch",
    "Spec",
    "Stress",
    "Sweep",
    "Task",
    "Trial",
    "Tunable",
    "Tuned",
    "default_budget",
    "distill",
    "distill_one_step",
    "evaluate",
    "imitate",
    "local_pid",
    "margins",
    "move_fields",
    "move_parameters",
    "move_starts",
    "process_model",
    "stress",
    "sweep",
    "tune",
    "tune_tracking",
]
