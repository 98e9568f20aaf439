"""A controller as an FMI 2.0 unit of both kinds, with its source and its binaries."""

import io
import math
import uuid
import zipfile
from pathlib import PurePosixPath
from typing import NamedTuple

from fuzzyctl._notices import warn
from fuzzyctl.analysis import margins
from fuzzyctl.codegen._binaries import EXTRA, GNU_FLAGS, MSVC_FLAGS, binaries
from fuzzyctl.codegen._c_dialects import Double, comment, render
from fuzzyctl.codegen._c_source import sources
from fuzzyctl.codegen.printer import Identifiers, identifier
from fuzzyctl.codegen.step import ControllerStep
from fuzzyctl.codegen.targets import Export, Options, in_double_precision
from fuzzyctl.codegen.verification import Verification
from fuzzyctl.errors import ExportWarning, FuzzyctlError
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop import Law
from fuzzyctl.loop.tick import TAKE_OVER
from fuzzyctl.task.problem import Problem

_USUAL_STEPS = 100  # in each sample. One of them costs under 2 degrees of phase, even at half the sampling rate.
_MARGIN_SHARE = 0.1
_OTHER_VARIABLES = ("manual", "status")  # that are not real
_NO_LIMIT = 1e300  # Not every tool reads an infinite start value.


class _ScalarVariable(NamedTuple):
    """One of the real variables. Its place among them is its value reference."""

    name: str
    description: str
    causality: str
    variability: str
    start: float | None = None


def _variables(step: ControllerStep) -> list[_ScalarVariable]:
    """In the order that unit.c expects."""
    r, y, u = ([comment(label) for label in labels] for labels in step.law.named_channels.labels)
    limits = {end for pair in step.limits for end in pair}
    found = [_ScalarVariable(name, "reference", "input", "continuous", 0.0) for name in r]
    found += [_ScalarVariable(name, "measurement", "input", "continuous", 0.0) for name in y]
    for name in step.law.measured:  # One that is left unconnected then adds no feedforward.
        start = step.law.measured_origins.get(name, 0.0)
        found.append(_ScalarVariable(comment(name), "measured disturbance", "input", "continuous", start))
    found += [_ScalarVariable(name, "command", "output", "discrete") for name in u]
    found += [
        _ScalarVariable(f"{name}_manual", "the command while manual is true", "input", "continuous", 0.0) for name in u
    ]
    about_start = f"the command from which it takes over, or {_NO_LIMIT:g} for none"
    found += [_ScalarVariable(f"{name}_start", about_start, "parameter", "fixed", _NO_LIMIT) for name in u]
    for setting, value in step.settings.items():
        start = min(max(value, -_NO_LIMIT), _NO_LIMIT)
        found.append(
            _ScalarVariable(setting.name, "limit" if setting in limits else "gain", "parameter", "tunable", start)
        )
    for place, variable in enumerate(found):  # An input may be called like another one's limit.
        if variable.name in (taken := [*_OTHER_VARIABLES, *(earlier.name for earlier in found[:place])]):
            found[place] = variable._replace(name=Identifiers(taken).fresh(variable.name))
    return found


def _steps_per_sample(law: Law, problem: Problem | None) -> int:
    """A master may pass the command on one of its steps late, so that step must be small beside the delay margin."""
    if problem is None:
        return _USUAL_STEPS
    try:
        tolerated = margins(problem.plant, law).delay
    except FuzzyctlError:  # The plant has no Jacobian, so nothing is known of the loop.
        return _USUAL_STEPS
    return max(_USUAL_STEPS, math.ceil(law.dt / (_MARGIN_SHARE * tolerated))) if tolerated > 0 else _USUAL_STEPS


def _holds(platforms: list[str]) -> str:
    if not platforms:
        return "It holds only its source, and no binary."
    return f"Its {'binary is' if len(platforms) == 1 else 'binaries are'} for {', '.join(platforms)}."


def export(model: object, stem: str, options: Options) -> Export:
    """The file `stem`.fmu."""
    if isinstance(model, FuzzySystem):
        raise FuzzyctlError("an FMU holds a controller, with inputs r and y. Wrap a fuzzy system in a FuzzyController.")
    step, verification = in_double_precision(model, options._replace(tunable=True))
    law = step.law
    name = identifier(stem)
    controller = sources(step, "controller", Double())
    steps = _steps_per_sample(law, options.problem)
    values = {
        "name": name,
        "title": comment(getattr(law.fuzzy_system, "name", "") or stem),
        "law": law,
        "guid": f"{{{uuid.uuid5(uuid.NAMESPACE_OID, controller.source)}}}",
        "variables": _variables(step),
        "settings": [setting.name for setting in step.settings],
        "step_size": law.dt / steps,
        "flags": " ".join(GNU_FLAGS),
        "msvc_flags": " ".join(MSVC_FLAGS),
        "TAKE_OVER": TAKE_OVER,
        "resting": law.rest_command().tolist(),
    }
    source = render("unit.c", controller=controller, **values)
    built = binaries(name, source)
    holds = _holds([PurePosixPath(path).parent.name for path in built])
    if not built:
        warn(
            "no C compiler was found, so the FMU holds only its source, and runs only in a tool that compiles that. "
            f"For binaries, {EXTRA}.",
            ExportWarning,
        )
    files = {
        "modelDescription.xml": render("modelDescription.xml", **values).encode(),
        "documentation/index.html": render("unit.html", holds=holds, **values).encode(),
        **{f"binaries/{path}": binary for path, binary in built.items()},
        f"sources/{name}.c": source.encode(),
    }
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in files.items():
            archive.writestr(path, data)
    notes = (
        holds + (f" For other platforms, leave CC unset and {EXTRA}." if len(built) == 1 else ""),
        f"For co-simulation it suggests a step of {law.dt / steps:.6g} s, which is 1/{steps} of its sample time.",
        *verification.notes,
    )
    return Export(out.getvalue(), Verification("double", notes=notes))
