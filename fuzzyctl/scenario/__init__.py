"""The whole pipeline: from Python, or from a scenario's TOML file, which is a thin layer over that."""

from fuzzyctl.scenario._comparison import ComparisonResult
from fuzzyctl.scenario._job import Outcome
from fuzzyctl.scenario._pipeline import compare, run
from fuzzyctl.scenario._run import list_scenarios, run_scenario, write_template

__all__ = ["ComparisonResult", "Outcome", "compare", "list_scenarios", "run", "run_scenario", "write_template"]
