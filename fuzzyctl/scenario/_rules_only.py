"""The rules of a saved model without the rest of it, and a warning that names that rest."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._notices import warn
from fuzzyctl.errors import ExportWarning, FuzzyctlError
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop import Controller, Filtered
from fuzzyctl.loop.contracts import UNLIMITED
from fuzzyctl.scenario.saved import rules_in

#: The parts of a controller around its rules, each with its fields and the values at which they do nothing.
_PARTS: dict[str, tuple[tuple[str, ...], ArrayLike]] = {
    "the bias": (("bias",), 0.0),
    "the feedforward from the reference": (("kr", "kv", "ka"), 0.0),
    "the scaling gains": (("gains", "output_gains", "ke", "kde", "ku"), 1.0),
    "the PID gains": (("kp", "ki", "kd"), 0.0),
    "the derivative filter": (("tf",), 0.0),
    "the weights in de": (("c", "cu"), 0.0),
    "the limits": (("limits",), UNLIMITED),
    "the rate limits": (("rate_limits",), UNLIMITED),
    "the wrap": (("wrap",), 0.0),
}


def _shown(value: object) -> str:
    return f"[{', '.join(map(_shown, value))}]" if isinstance(value, tuple | list) else f"{value:g}"


def _left_out(controller: Controller) -> Iterator[str]:
    inner = controller.unfiltered
    for part, (fields, neutral) in _PARTS.items():
        values = {name: getattr(inner, name) for name in fields if hasattr(inner, name)}
        if acting := [name for name, own in values.items() if not np.isin(own, neutral).all()]:
            yield f"{part} ({', '.join(f'{name} = {_shown(values[name])}' for name in acting)})"
    if isinstance(controller, Filtered):
        if controller.feedforward:
            yield f"the feedforward from {', '.join(dict.fromkeys(term.signal for term in controller.feedforward))}"
        yield from (
            f"the filters on the {signal}" for signal in ("reference", "command") if getattr(controller, signal)
        )
    if inner.as_law and inner.as_law.integrates:
        yield "the integral, with its anti-windup"
    if controller.relays:
        yield "the time-proportioning of the relay"
    yield "the safe command"
    yield f"the sample time ({controller.dt:g} s)"


def rules_alone(model: object, file: Path) -> FuzzySystem:
    """The fuzzy system that the model of a `file` is or holds."""
    if (rules := rules_in(model)) is None:
        raise FuzzyctlError(f"{file} holds no fuzzy system.")
    if isinstance(model, Controller):
        warn(
            f"the rules alone are not the controller. Left out: {'; '.join(_left_out(model))}. To keep all that, "
            "export it without --rules-only, as .json, .c, .st, .m, .py or .fmu.",
            ExportWarning,
        )
    elif rules is not model:
        warn(
            f"the rules alone are not the {type(model).__name__}. Left out: its states, and how it computes the "
            "rules' inputs and uses their outputs. To keep those, export it without --rules-only, as .json.",
            ExportWarning,
        )
    return rules
