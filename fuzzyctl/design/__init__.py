"""Design: the tuner, distillation into readable rules, and what a controller's `search_space` is made of."""

from fuzzyctl.design._distill import Distillation, distill
from fuzzyctl.design._imitate import Imitation, imitate
from fuzzyctl.design._linear_starts import linear_starts
from fuzzyctl.design._one_step import distill_one_step
from fuzzyctl.design._parameters import Linear, Log, Ordered, Parameter, Parameters, Signed
from fuzzyctl.design._rule_modules import modules_space
from fuzzyctl.design._space import (
    RuleFormula,
    SearchSpace,
    Tunable,
    gain_space,
    move_fields,
    move_parameters,
    move_starts,
    pid_fields,
    pid_parameters,
    pid_starts,
    weighs_reference,
)
from fuzzyctl.design._starts import LinearRule
from fuzzyctl.design._tune import Tuned, tune, tune_tracking
from fuzzyctl.design._tune_system import TunedSystem, tune_system
from fuzzyctl.design.initial_rules import Clusterer
from fuzzyctl.design.mpc import MPC
from fuzzyctl.design.pairing import chains
from fuzzyctl.design.rule_base import Gains
from fuzzyctl.design.trials import Trial
from fuzzyctl.task import Kind, Scales

__all__ = [
    "MPC",
    "Clusterer",
    "Distillation",
    "Gains",
    "Imitation",
    "Kind",
    "Linear",
    "LinearRule",
    "Log",
    "Ordered",
    "Parameter",
    "Parameters",
    "RuleFormula",
    "Scales",
    "SearchSpace",
    "Signed",
    "Trial",
    "Tunable",
    "Tuned",
    "TunedSystem",
    "chains",
    "distill",
    "distill_one_step",
    "gain_space",
    "imitate",
    "linear_starts",
    "modules_space",
    "move_fields",
    "move_parameters",
    "move_starts",
    "pid_fields",
    "pid_parameters",
    "pid_starts",
    "tune",
    "tune_system",
    "tune_tracking",
    "weighs_reference",
]
