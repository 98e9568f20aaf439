"""Fuzzy inference: sets, variables, rules, and Mamdani and Takagi-Sugeno systems."""

from fuzzyctl.fuzzy._columns import by_name
from fuzzyctl.fuzzy._coverage import Gap
from fuzzyctl.fuzzy._inference import infer, midpoint
from fuzzyctl.fuzzy._pack import table_of
from fuzzyctl.fuzzy._rules import Clause, Rule, parse_rule
from fuzzyctl.fuzzy._sets import (
    SHAPES,
    Consequent,
    FuzzySet,
    constant,
    dsigmf,
    gauss2mf,
    gaussmf,
    gbellmf,
    linear,
    linsmf,
    linzmf,
    pimf,
    psigmf,
    sigmf,
    smf,
    trapmf,
    trimf,
    zmf,
)
from fuzzyctl.fuzzy._system import FuzzySystem, Mamdani, Sugeno
from fuzzyctl.fuzzy._variable import Variable

__all__ = [
    "SHAPES",
    "Clause",
    "Consequent",
    "FuzzySet",
    "FuzzySystem",
    "Gap",
    "Mamdani",
    "Rule",
    "Sugeno",
    "Variable",
    "by_name",
    "constant",
    "dsigmf",
    "gauss2mf",
    "gaussmf",
    "gbellmf",
    "infer",
    "linear",
    "linsmf",
    "linzmf",
    "midpoint",
    "parse_rule",
    "pimf",
    "psigmf",
    "sigmf",
    "smf",
    "table_of",
    "trapmf",
    "trimf",
    "zmf",
]  # fmt: skip
