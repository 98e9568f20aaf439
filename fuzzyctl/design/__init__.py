"""Design: the tuner, and distillation into readable rules. Tasks and analysis can be imported from here too."""

from fuzzyctl.analysis import Following, Margins, Score, Spec, Stress, Sweep, evaluate, margins, stress, sweep
from fuzzyctl.analysis.sweep_plan import Plan
from fuzzyctl.design._distill import Distillation, distill
from fuzzyctl.design._feedforward import move_fields, move_parameters, move_starts
from fuzzyctl.design._imitate import Imitation, imitate
from fuzzyctl.design._one_step import distill_one_step
from fuzzyctl.design._parameters import Linear, Log, Ordered, Parameter, Parameters, Signed
from fuzzyctl.design._rule_space import LinearRule
from fuzzyctl.design._rules import FAR, LocalPID, local_pid
from fuzzyctl.design._sketch import Clusterer, Sketch, Table
from fuzzyctl.design._space import RuleFormula, SearchSpace, Tunable
from fuzzyctl.design._textbook import TEXTBOOK, ProcessModel, process_model
from fuzzyctl.design._tracking import tune_tracking
from fuzzyctl.design._trials import EARNS, Trial
from fuzzyctl.design._tune import Tuned, default_budget, tune
from fuzzyctl.design.coupled._gains import Gains
from fuzzyctl.design.coupled._modules import modules_space
from fuzzyctl.design.coupled._pairing import chains, relative_gains
from fuzzyctl.design.coupled._starts import linear_starts
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.task import Kind, Scales, Task
from fuzzyctl.task.problem import Problem

__all__ = [
    "EARNS",
    "FAR",
    "TEXTBOOK",
    "Clusterer",
    "Distillation",
    "Following",
    "Gains",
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
    "Table",
    "Task",
    "Trial",
    "Tunable",
    "Tuned",
    "chains",
    "default_budget",
    "distill",
    "distill_one_step",
    "evaluate",
    "imitate",
    "linear_starts",
    "local_pid",
    "margins",
    "modules_space",
    "move_fields",
    "move_parameters",
    "move_starts",
    "process_model",
    "relative_gains",
    "stress",
    "sweep",
    "tune",
    "tune_tracking",
]
