"""Puts a header and its source together from the templates."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.codegen._c_inference import inference
from fuzzyctl.codegen._fixed_point import GAIN_REACH, FixedStep
from fuzzyctl.codegen._text import Numbers, helpers_for, identifier, render
from fuzzyctl.codegen.body import LAST, Body, scale_text
from fuzzyctl.codegen.step import Step
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop import Law
from fuzzyctl.loop.status import LONG_FAILURE
from fuzzyctl.loop.tick import CARRY_ON, FOLLOW, FORCED, GIVEN, MISSED, MODE, TAKE_OVER, state_names

_SHARED_NAMES = {
    "TAKE_OVER": TAKE_OVER,
    "CARRY_ON": CARRY_ON,
    "FOLLOW": FOLLOW,
    "MODE": MODE,
    "GIVEN": GIVEN,
    "MISSED": MISSED,
    "FORCED": FORCED,
    "LAST": LAST,
    "LONG_FAILURE": LONG_FAILURE,
}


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


def sources(
    model: Law | FuzzySystem,
    stem: str,
    numbers: Numbers,
    step: Step | None = None,
    body: Body | None = None,
    vectors: Vectors | None = None,
    fixed: FixedStep | None = None,
) -> Sources:
    """Without `vectors`, they are for use inside another file: all is static, and only what a step needs is there."""
    rules, is_public = model if isinstance(model, FuzzySystem) else model.fuzzy_system, vectors is not None
    is_inferred = not fixed and (is_public or bool(step and step.obstacle))
    values = {
        "name": identifier(stem),
        "NAME": identifier(stem).upper(),
        "stem": stem,
        "model": model,
        "rules": rules,
        "system": rules if is_inferred else None,
        "step": step,
        "body": body,
        "vectors": vectors,
        "fixed": fixed,
        "is_public": is_public,
        "linkage": "" if is_public else "static ",
        "real": "int32_t" if fixed else numbers.precision,
        "scale_text": scale_text,
        "gain_reach": GAIN_REACH,
        **_SHARED_NAMES,
        **numbers.for_templates,
    }
    if step:
        values["state_names"] = partial(state_names, step.law)
        values["safe_words"] = ", ".join("the last" if math.isnan(safe) else f"{safe:g}" for safe in step.safe)
    code = inference(rules, numbers) + render("evaluate.c", **values) if rules and is_inferred else ""
    if step:
        code += render("controller.c", **values)
    helpers = helpers_for(code, render("integers.c" if fixed else "helpers.c", **values))
    return Sources(render("header.h", **values), render("source.c", **values, helpers=helpers, code=code))
