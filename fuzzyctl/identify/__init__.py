"""From data to a fuzzy system."""

from fuzzyctl.identify._anfis import ANFIS
from fuzzyctl.identify._tsk import TSKRegressor, seeded_copy

__all__ = ["ANFIS", "TSKRegressor", "seeded_copy"]
