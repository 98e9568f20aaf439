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


_LAYERS = {
    "analysis": "Spec assess evaluate margins prove sweep",
    "design": "distill tune tune_system",
    "errors": "FuzzyctlError",
    "formats": "load read_log save",
    "fuzzy": "FuzzyTree Mamdani MamdaniType2 Sugeno SugenoType2 Tsukamoto Variable",
    "loop": "Controller FMUPlant FuzzyController ODEPlant Plant Ramp Sine Step Timing simulate simulate_batch",
    "report": "plot_rules plot_sets plot_surface",
    "scenario": "compare run",
    "task": "Goal Task",
}


def __getattr__(name: str) -> object:
    """Import a public name at its first use, with only its own layer, so that `import fuzzyctl` is instant."""
    for layer, names in _LAYERS.items():
        if name in names.split():
            globals()[name] = getattr(import_module(f"fuzzyctl.{layer}"), name)
            return globals()[name]
    raise AttributeError(f"module 'fuzzyctl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
