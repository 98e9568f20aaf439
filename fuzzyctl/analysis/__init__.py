"""Scores, margins, worst cases, sweeps, proof and the verdict on a finished loop."""

from fuzzyctl.analysis.following import Following
from fuzzyctl.analysis.long_runs import Beyond, Stress, stress
from fuzzyctl.analysis.monte_carlo import Sweep, sweep
from fuzzyctl.analysis.proof._boxes import Region
from fuzzyctl.analysis.proof._prove import Proof, prove
from fuzzyctl.analysis.score import Score, evaluate
from fuzzyctl.analysis.severity import Case
from fuzzyctl.analysis.stability_margins import Margins, margins
from fuzzyctl.analysis.sweep_plan import Spec
from fuzzyctl.analysis.verdict import Requirement, Verdict, assess
from fuzzyctl.analysis.worst_case_search import worst_case

__all__ = [
    "Beyond",
    "Case",
    "Following",
    "Margins",
    "Proof",
    "Region",
    "Requirement",
    "Score",
    "Spec",
    "Stress",
    "Sweep",
    "Verdict",
    "assess",
    "evaluate",
    "margins",
    "prove",
    "stress",
    "sweep",
    "worst_case",
]
