"""Fuzzy systems and controllers as C99: no heap, no writable globals, and only math.h."""

import math
import re
import textwrap
from functools import cache
from typing import Any

import numpy as np

from fuzzyctl import __version__
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import SHAPES, Clause, FuzzySystem, Mamdani, table_of
from fuzzyctl.loop import Controller, limit_rows, rules_of
from fuzzyctl.loop.internals import FOLLOW, TAKE_OVER

MAX_RULES = 5000


def identifier(stem: str) -> str:
    """A prefix for C names, from a file's name. Every use adds a suffix, so a keyword does no harm."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_")
    return name if re.match("[A-Za-z]", name) else f"fuzzy_{name}".rstrip("_")


def comment(text: object) -> str:
    """Text that cannot end its comment, start another, form a trigraph or join lines."""
    plain = "".join(c if c.isprintable() else " " for c in str(text))
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", plain)


@cache
def templates() -> Any:
    """The Jinja environment for C and XML. Only XML is escaped by itself; C gets names through `comment`."""
    from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

    return Environment(
        loader=PackageLoader("fuzzyctl.formats"),
        autoescape=select_autoescape(["xml"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


class _Writer:
    """Numbers and expressions in one precision."""

    def __init__(self, precision: str) -> None:
        self.single = precision == "float"

    def number(self, value: float) -> str:
        if math.isinf(value):
            return "(real)INFINITY" if value > 0 else "-(real)INFINITY"
        if not self.single:
            return repr(float(value))
        if abs(value) > 3.4e38:
            raise FuzzyctlError(f"{value:g} does not fit in a float; export in double.")
        return f"{float(f'{np.float32(value):.9g}')!r}f"

    def numbers(self, values: Any) -> str:
        words = [str(v) if isinstance(v, int) else self.number(v) for v in np.ravel(values).tolist()]
        return "\n        ".join(textwrap.wrap(", ".join(words), 108))

    def degree(self, clause: Clause, term: Any, x: str, side: str) -> str:
        record = term.record()
        shape = {0: "trapezoid", 7: "spline"}.get(int(record[0]), term.shape)
        if shape == "discretemf":
            text = f"polyline({x}, {side}, {len(term.params) // 2}, (const real[]){{{self.numbers(term.params)}}})"
        else:
            sided = shape in ("trapezoid", "spline", "concavemf", "cosinemf")
            values = record[3:] if SHAPES[term.shape].corners else term.params
            text = f"{shape}({', '.join([x, *[side] * sided, *map(self.number, values)])})"
        if clause.power != 1:
            text = f"MATH(pow)(most({text}, 0), {self.number(clause.power)})"
        return f"1 - {text}" if clause.negated else text


def _general(system: FuzzySystem, writer: _Writer) -> dict[str, Any]:
    """Each distinct premise and conclusion once, and the rules in terms of them."""
    place = {variable.name: (i, variable) for i, variable in enumerate(system.inputs)}
    premises = {clause: i for i, clause in enumerate(dict.fromkeys(c for r in system.rules for c in r.premises))}
    strengths = []
    for rule in system.rules:
        text, *others = [f"mu[{premises[clause]}]" for clause in rule.premises] or ["1"]
        for other in others:
            text = f"{rule.connective}_of({text}, {other})"
        strengths.append(text if rule.weight == 1 else f"{writer.number(rule.weight)} * {text}")
    sets: dict[Clause, str] = {}
    outputs: list[dict[str, object]] = []
    for output in system.outputs:
        own = [(r, c) for r, rule in enumerate(system.rules) for c in rule.conclusions if c.variable == output.name]
        if isinstance(system, Mamdani):
            sets |= {c: writer.degree(c, output.terms[c.term], "x", "side") for _, c in own}
            order = {clause: i for i, clause in enumerate(sets)}
            pairs = sorted((order[c], r) for r, c in own)
            straight = all(t.is_linear for t in output.terms.values()) and all(c.power == 1 for _, c in own)
            shape = {"knots": output.knots(), "singletons": system.singletons[len(outputs)], "straight": straight}
            outputs.append({"place": len(outputs), "pairs": pairs, **shape})
        else:
            outputs.append(
                {"place": len(outputs), "pairs": [(r, output.terms[c.term].row(len(place))) for r, c in own]}
            )
    degrees = [
        writer.degree(c, place[c.variable][1].terms[c.term], *[f"x[{place[c.variable][0]}]"] * 2) for c in premises
    ]
    return {
        "premises": list(zip(premises, degrees, strict=True)),
        "strengths": strengths,
        "sets": sets,
        "outputs": outputs,
    }


def _inference(system: FuzzySystem, writer: _Writer, shared: dict[str, Any]) -> str:
    if system.n_rules > MAX_RULES:
        raise FuzzyctlError(f"C export takes at most {MAX_RULES} rules, since its working memory is on the stack.")
    details: dict[str, Any]
    if system.path == "table":
        name, details = "table", dict(zip(("inputs", "outputs"), table_of(system), strict=True))
    elif system.path == "gaussian":
        n, size = len(system.inputs), 1 + 2 * len(system.inputs) + len(system.outputs) * (len(system.inputs) + 1)
        rows = system.packed[-system.n_rules * size :].reshape(system.n_rules, size)
        name, details = "gaussian", {"rows": [np.split(row, [1, 1 + n, 1 + 2 * n]) for row in rows]}
    else:
        name, details = "general", _general(system, writer)
    return str(templates().get_template(f"{name}.c").render(**shared, **details))


def _helpers(code: str, shared: dict[str, Any]) -> str:
    """Only the helper functions that the code uses, since an unused one is a warning."""
    used: list[str] = []
    for helper in reversed(templates().get_template("helpers.c").render(**shared).strip().split("\n\n")):
        name = re.findall(r"static real (\w+)\(", helper)[0]
        if re.search(rf"\b{name}\(", re.sub(r"/\*.*?\*/", "", code + "".join(used), flags=re.DOTALL)):
            used.insert(0, helper + "\n\n")
    return "".join(used)


def to_c(model: Any, stem: str, precision: str = "double") -> tuple[str, str]:
    """The header and the source, for files named `stem`.h and `stem`.c."""
    law = model.to_c() if isinstance(model, Controller) else None
    system = model if isinstance(model, FuzzySystem) else rules_of(model) if law else None
    if law is None and system is None:
        raise FuzzyctlError(f"a {type(model).__name__} has no C form. Fuzzy systems, fuzzy controllers and PID have.")
    if re.search(r"""["'\\]|\?\?|/\*""", stem) or not stem.isprintable():
        raise FuzzyctlError("C cannot include a header with quotes, backslashes or ?? in its name; choose another.")
    writer = _Writer(precision)
    shared = {
        "name": identifier(stem), "stem": stem, "precision": precision, "version": __version__, "system": system,
        "law": law, "model": model, "number": writer.number, "numbers": writer.numbers, "comment": comment,
    }  # fmt: skip
    code = _inference(system, writer, shared) if system else ""
    if law:
        (low, high), channels = limit_rows(model.limits, model.n_commands).T, model.named_channels
        guard = {"LOW": low, "HIGH": high, "SAFE": np.clip(model.safe_command(), low, high)}
        constants = {name: value for name, value in law.constants.items() if name not in guard}
        if channels.is_single:
            constants = law.constants | {name: values.item() for name, values in guard.items()}
        given = [name for name in law.starts if name.startswith("given")]
        shared |= {"channels": channels, "guard": guard, "given": given}
        shared |= {"takes_over": bool(given), "modes": {"take_over": TAKE_OVER, "follow": FOLLOW}}
        shared |= {"constants": constants, "body": textwrap.indent(textwrap.dedent(law.body).strip(), "    ")}
    code += templates().get_template("entry.c").render(**shared)
    source = templates().get_template("source.c").render(**shared, helpers=_helpers(code, shared), code=code)
    return templates().get_template("header.h").render(**shared), source
