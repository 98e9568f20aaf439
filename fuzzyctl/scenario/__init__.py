"""Scenarios: read a TOML file, run it, and write the results."""

from fuzzyctl.scenario._job import Outcome
from fuzzyctl.scenario._run import list_scenarios, run_scenario, write_template

__all__ = ["Outcome", "list_scenarios", "run_scenario", "write_template"]
