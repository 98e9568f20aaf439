"""Fuzzy inference: membership functions, variables, rules, and Mamdani and Takagi-Sugeno systems of type 1 and 2."""

from fuzzyctl.fuzzy._conclusions import OutputSet
from fuzzyctl.fuzzy._coverage import Gap
from fuzzyctl.fuzzy._layout import Methods
from fuzzyctl.fuzzy.interval.sets import IntervalConsequent, Type2Set, type2
from fuzzyctl.fuzzy.interval.system import Footprint, MamdaniType2, SugenoType2, Type2System
from fuzzyctl.fuzzy.rules import Clause, Group, Rule
from fuzzyctl.fuzzy.sets import (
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
from fuzzyctl.fuzzy.system import FuzzySystem, Mamdani, Sugeno
from fuzzyctl.fuzzy.tree import FuzzyTree
from fuzzyctl.fuzzy.tsukamoto import Tsukamoto
from fuzzyctl.fuzzy.variables import Variable

__all__ = [
    "Clause",
    "Consequent",
    "Footprint",
    "FuzzySet",
    "FuzzySystem",
    "FuzzyTree",
    "Gap",
    "Group",
    "IntervalConsequent",
    "Mamdani",
    "MamdaniType2",
    "Methods",
    "OutputSet",
    "Rule",
    "Sugeno",
    "SugenoType2",
    "Tsukamoto",
    "Type2Set",
    "Type2System",
    "Variable",
    "constant",
    "dsigmf",
    "gauss2mf",
    "gaussmf",
    "gbellmf",
    "linear",
    "linsmf",
    "linzmf",
    "pimf",
    "psigmf",
    "sigmf",
    "smf",
    "trapmf",
    "trimf",
    "type2",
    "zmf",
]
