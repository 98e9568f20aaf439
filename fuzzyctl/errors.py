"""The errors and warnings that fuzzyctl raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class FuzzyctlError(ValueError):
    """Bad input. The message names the cause and the remedy; the command line prints it alone."""


class ImpossibleTaskError(FuzzyctlError):
    """No controller could do this task on this plant."""


class UnstableError(FuzzyctlError):
    """Design found no controller whose loop is stable."""


class FuzzyctlWarning(UserWarning):
    """Base of every warning from fuzzyctl."""


class CoverageWarning(FuzzyctlWarning):
    """Some inputs within a system's ranges fire no rule."""


class ConclusionWarning(CoverageWarning):
    """A set that rules conclude lies outside its output's range, or is a singleton among wide sets."""


class NoRuleWarning(FuzzyctlWarning):
    """No rule fired, so an output is the middle of its range."""


class ClusterWarning(FuzzyctlWarning):
    """Clustering ended badly: centres have merged, or hyperboxes never came to rest."""


class ExportWarning(FuzzyctlWarning):
    """A format cannot hold something that the model has."""


class FisWarning(FuzzyctlWarning):
    """A .fis file was read in spite of an oddity, such as a stale count."""


class RuleFileWarning(FuzzyctlWarning):
    """A .fcl or .fll file was read in spite of an oddity, such as a term that is defined twice."""


class LogWarning(FuzzyctlWarning):
    """Broken lines of a log were left out, as asked."""


class MarginWarning(FuzzyctlWarning):
    """Design did not reach the task's margin."""


class TracingWarning(FuzzyctlWarning):
    """A plant's equations could not be compiled, so design is slower."""


class NoiseWarning(FuzzyctlWarning):
    """A task's noise exceeds the band within which its smallest step must settle."""


class ModelWarning(FuzzyctlWarning):
    """An identified model failed its validation."""


class SignalWarning(FuzzyctlWarning):
    """A controller met a value that is not finite and sent its safe command."""


def unknown(what: str, name: object, choices: Iterable[str]) -> FuzzyctlError:
    """The error for a name that is not among `choices`, with the nearest one suggested."""
    valid = list(choices)
    near = get_close_matches(str(name).lower(), [choice.lower() for choice in valid], n=1)
    hint = "".join(f" Did you mean {choice!r}?" for choice in valid if [choice.lower()] == near)
    listed = ", ".join(valid[:40]) + (", ..." if len(valid) > 40 else "")
    return FuzzyctlError(f"unknown {what} {name!r}.{hint} Choose from: {listed or '(none defined)'}.")
