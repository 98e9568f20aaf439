"""A header and its source in C, put together from the templates."""

import math
import re
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.codegen._c_dialects import C
from fuzzyctl.codegen._c_inference import inference
from fuzzyctl.codegen._fixed_point import GAIN_REACH, FixedStep
from fuzzyctl.codegen.body import body_of
from fuzzyctl.codegen.printer import identifier
from fuzzyctl.codegen.step import ControllerStep
from fuzzyctl.fuzzy import FuzzySystem, FuzzyTree
from fuzzyctl.loop.tick import CARRY_ON, FOLLOW, TAKE_OVER


class Sources(NamedTuple):
    header: str
    source: str


class Vectors(NamedTuple):
    """For the self-test: a row of inputs and of outputs for each call, and how far each output may be off.

    A controller follows its outputs at the `manual` calls, and is without its sensor at the `failed` ones.
    """

    inputs: Array
    outputs: Array
    tolerances: Array
    manual: range = range(0)
    failed: range = range(0)

    @property
    def rows(self) -> Array:
        return np.hstack([self.inputs, self.outputs])


def _scale_text(exponent: int) -> str:
    """The integer that stands for 1, or a fraction if no integer does."""
    return str(2**-exponent) if -63 < exponent <= 0 else repr(math.ldexp(1.0, -exponent))


def _helpers_for(code: str, helpers: str) -> str:
    """Only those of some functions that the code uses, since an unused one is a warning. Blank lines part them."""
    used: list[str] = []
    for helper in reversed(helpers.strip().split("\n\n")):
        name = re.findall(r"static \w+ (\w+)\(", helper)[0]
        if re.search(rf"\b{name}\(", re.sub(r"/\*.*?\*/", "", code + "".join(used), flags=re.DOTALL)):
            used.insert(0, helper + "\n\n")
    return "".join(used)


def _part(part: FuzzySystem, number: int, dialect: C, name: str) -> str:
    """A part of a tree, with its own operators. All that it defines has its number as a suffix."""
    code = inference(part, dialect) + dialect.render("evaluate.c", system=part, NAME=name.upper(), is_public=False)
    code = _helpers_for(code, dialect.render("operators.c", system=part)) + code
    defined = {"LOWER", "UPPER", *re.findall(r"^(?:static \w+|\}) (\w+)[(;]", code, flags=re.MULTILINE)}
    words = re.compile(r"/\*.*?\*/|\w+", flags=re.DOTALL)
    return words.sub(lambda word: f"{word[0]}_{number}" if word[0] in defined else word[0], code)


def _inference(system: FuzzySystem, dialect: C, name: str) -> str:
    if isinstance(system, FuzzyTree):
        return "\n".join(_part(part, number, dialect, name) for number, part in enumerate(system.parts, 1))
    return inference(system, dialect)


def sources(
    subject: FuzzySystem | ControllerStep | FixedStep, stem: str, dialect: C, vectors: Vectors | None = None
) -> Sources:
    """Without `vectors`, they are for use inside another file: all is static, and only what a step needs is there."""
    name = identifier(stem)
    fixed = subject if isinstance(subject, FixedStep) else None
    own = subject.in_integers(f"{name.upper()}_BEYOND_SPAN") if isinstance(subject, FixedStep) else subject
    step = own if isinstance(own, ControllerStep) else None
    rules = own.law.fuzzy_system if isinstance(own, ControllerStep) else own
    is_public = vectors is not None
    is_inferred = not fixed and (is_public or bool(step and step.obstacle))
    values = {
        "name": name,
        "NAME": name.upper(),
        "stem": stem,
        "model": step.law if step else rules,
        "rules": rules,
        "system": rules if is_inferred else None,
        "step": step,
        "body": body_of(step, dialect) if step else None,
        "vectors": vectors,
        "fixed": fixed,
        "is_public": is_public,
        "linkage": "" if is_public else "static ",
        "scale_text": _scale_text,
        "gain_reach": GAIN_REACH,
    }
    code = _inference(rules, dialect, name) + dialect.render("evaluate.c", **values) if rules and is_inferred else ""
    if step:
        safe = step.law.safe_commands
        values["safe_words"] = ", ".join("the last" if math.isnan(number) else f"{number:g}" for number in safe)
        code += dialect.render("controller.c", **values, TAKE_OVER=TAKE_OVER, CARRY_ON=CARRY_ON, FOLLOW=FOLLOW)
    helpers = _helpers_for(code, dialect.render("integers.c" if fixed else "helpers.c", **values))
    return Sources(
        dialect.render("header.h", **values), dialect.render("source.c", **values, helpers=helpers, code=code)
    )
