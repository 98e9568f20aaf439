"""From data to a fuzzy system or a plant: in a batch, online, or with memory."""

from importlib import import_module
from typing import TYPE_CHECKING

from fuzzyctl.identify.dynamics._narx_model import NARXModel, TwoStageModel
from fuzzyctl.identify.dynamics._process import Process
from fuzzyctl.identify.dynamics._process_model import ProcessModel
from fuzzyctl.identify.dynamics.learnt_plant import LearntPlant, Quality

if TYPE_CHECKING:
    from fuzzyctl.identify._anfis import ANFIS
    from fuzzyctl.identify._gsetsk import GSETSK
    from fuzzyctl.identify._recurrent import RecurrentSystem, signal
    from fuzzyctl.identify._recurrent_training import train
    from fuzzyctl.identify._tsk import TSKRegressor
    from fuzzyctl.identify.dynamics._narx import NARX

__all__ = [
    "ANFIS", "GSETSK", "NARX", "LearntPlant", "NARXModel", "Process", "ProcessModel", "Quality", "RecurrentSystem",
    "TSKRegressor", "TwoStageModel", "signal", "train",
]  # fmt: skip


def __getattr__(name: str) -> object:
    """Import a name at its first use, so that running a saved model does not wait for scikit-learn."""
    if name in __all__:
        for module in ("_recurrent", "_recurrent_training", "_tsk", "_anfis", "_gsetsk", "dynamics._narx"):
            if hasattr(found := import_module(f"fuzzyctl.identify.{module}"), name):
                return getattr(found, name)
    raise AttributeError(f"module 'fuzzyctl.identify' has no attribute {name!r}")
