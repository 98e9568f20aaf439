"""From a plant to a small, readable fuzzy controller, compared fairly with PID."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

__version__ = "0.3.0"

# In a checkout, plants/, controllers/ and scenarios/ stand beside this package instead of inside it.
# A folder of that name proves nothing: an uninstalled release may have left its caches there.
if not (Path(__file__).parent / "plants" / "__init__.py").is_file():
    __path__.append(str(Path(__file__).parent.parent))

if TYPE_CHECKING:
    from fuzzyctl.analysis import Spec, assess, evaluate, margins, prove, sweep
    from fuzzyctl.design import distill, tune, tune_system
    from fuzzyctl.errors import FuzzyctlError
    from fuzzyctl.formats import load, read_log, save
    from fuzzyctl.fuzzy import FuzzyTree, Mamdani, MamdaniType2, Sugeno, SugenoType2, Tsukamoto, Variable
    from fuzzyctl.loop import (
        Controller,
        FMUPlant,
        FuzzyController,
        ODEPlant,
        Plant,
        Ramp,
        Sine,
        Step,
        Timing,
        simulate,
        simulate_batch,
    )
    from fuzzyctl.report import plot_rules, plot_sets, plot_surface
    from fuzzyctl.scenario import compare, run
    from fuzzyctl.task import Goal, Task

__all__ = [
    "Controller",
    "FMUPlant",
    "FuzzyController",
    "FuzzyTree",
    "FuzzyctlError",
    "Goal",
    "Mamdani",
    "MamdaniType2",
    "ODEPlant",
    "Plant",
    "Ramp",
    "Sine",
    "Spec",
    "Step",
    "Sugeno",
    "SugenoType2",
    "Task",
    "Timing",
    "Tsukamoto",
    "Variable",
    "assess",
    "compare",
    "distill",
    "evaluate",
    "load",
    "margins",
    "plot_rules",
    "plot_sets",
    "plot_surface",
    "prove",
    "read_log",
    "run",
    "save",
    "simulate",
    "simulate_batch",
    "sweep",
    "tune",
    "tune_system",
]


def __getattr__(name: str) -> object:
    """Import a public name at its first use, lowest layer first, so that `import fuzzyctl` is instant."""
    if name in __all__:
        for layer in ("errors", "fuzzy", "loop", "task", "analysis", "design", "formats", "report", "scenario"):
            module = import_module(f"fuzzyctl.{layer}")
            if name in getattr(module, "__all__", vars(module)):
                globals()[name] = getattr(module, name)
                return globals()[name]
    raise AttributeError(f"module 'fuzzyctl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
