"""A rule base as blocks of a report."""

import math
from collections.abc import Mapping, Sequence

from fuzzyctl._display import margin, number
from fuzzyctl.design import FAR, local_pid
from fuzzyctl.fuzzy import FuzzySet, FuzzySystem, Sugeno, Variable
from fuzzyctl.loop import Controller, Filter, Filtered, FuzzyController, MultiFuzzyController
from fuzzyctl.loop.controller_linearisation import consequents
from fuzzyctl.report.comparison import Units
from fuzzyctl.report.page import Grid, Listing, time_unit, with_unit

TAKING_OVER = (
    "A running sum stops while its command is at a limit. A controller that takes over from a command has that one "
    "in place of its constant."
)
MINUS = "\N{MINUS SIGN}"


def rules_blocks(system: FuzzySystem, caption: str, *, folded: bool = False) -> list[Grid | Listing]:
    """A rule base in words, and the table of its input sets."""
    rows = [
        [f"{variable.name} is {name}", term.shape, ", ".join(number(value, 4) for value in term.params)]
        for variable in system.inputs
        for name, term in variable.terms.items()
    ]
    legend = "The sets. trimf and trapmf have their corners, and gaussmf has (width, centre)."
    sets = Grid(legend, ["Set", "Shape", "Parameters"], rows, folded=True)
    return [Listing(caption, system.sentences(), folded), *([sets] if rows else [])]


def readable_law(controller: Controller) -> FuzzyController | MultiFuzzyController:
    """The rules that design made, within any filters."""
    law = controller.unfiltered
    assert isinstance(law, FuzzyController | MultiFuzzyController)
    return law


def scheduling_signal(law: FuzzyController | MultiFuzzyController) -> Variable:
    """The input whose sets choose among several readable rules; of two, the operating point."""
    return next(variable for variable in reversed(law.system.inputs) if variable.terms)


def where_full(term: FuzzySet) -> tuple[float, float]:
    """The span in which a triangle or a trapezoid is 1."""
    low, high = term.params[1], term.params[-2]
    return -math.inf if low <= -FAR else low, math.inf if high >= FAR else high


def span_text(term: FuzzySet, is_size: bool = False) -> str:
    """Where a set is 1. A size is never below 0."""
    low, high = where_full(term)
    low = max(low, 0.0) if is_size else low
    if math.isinf(low) or math.isinf(high):
        return f"below {number(high)}" if math.isinf(low) else f"above {number(low)}"
    return f"at {number(low)}" if low == high else f"{number(low)} to {number(high)}"


def _sum(names: Sequence[str], row: Sequence[float]) -> str:
    """A linear law as it is written by hand. The last of `row` is its offset."""
    terms = [(value, name) for value, name in zip(row, [*names, ""], strict=True) if value]
    text = " ".join(f"{MINUS if value < 0 else '+'} {abs(value):g} {name}".rstrip() for value, name in terms)
    return text.removeprefix("+ ") or "0"


def command_text(name: str, ruled: str, bias: float, terms: Mapping[str, float], summed: str) -> str:
    """A command as the sum of the rules' output, some `terms` of feedforward, its bias, and a `summed` output."""
    added = _sum(list(terms), [*terms.values(), bias])
    parts = [ruled, *([] if added == "0" else [added if added.startswith(MINUS) else f"+ {added}"])]
    if summed:
        parts.append(f"+ the running sum of {summed}")
    return f"{name} = {' '.join(parts)}"


def _whole_law(law: FuzzyController) -> str:
    """All that the command has beside the table's u."""
    start = "y(0)" if law.integrates else f"{law.origin:g}"
    terms = {f"(r {MINUS} {start})": law.kr, "r'": law.kv, "r''": law.ka}
    sentences = [
        f"{command_text('command', 'u', law.bias, terms, 'du' if 'du' in law.roles else '')}, within the limits."
    ]
    if law.kv or law.ka:
        sentences.append("r' and r'' are backward differences, per second.")
    has_more = law.bias or any(terms.values()) or "du" in law.roles
    return " ".join([*sentences, f"u_prev is the last command{', less all terms but u' if has_more else ''}."])


def rules_table(caption: str, law: FuzzyController, units: Units, margins: Sequence[float] = ()) -> Grid:
    """Readable rules, each with the PID that it amounts to. `margins` are those of the rules' own linear laws."""
    system = law.system
    assert isinstance(system, Sugeno)
    laws = [consequents(system, rule).tolist() for rule in range(system.n_rules)]
    pids = [local_pid(system, rule, law.dt) for rule in range(system.n_rules)]
    size, unit = time_unit(max([2 * law.dt, *(abs(pid.td) for pid in pids if math.isfinite(pid.td))]))
    columns: dict[str, list[str]] = {"When": ["always"]}
    if system.n_rules > 1:
        sets, spans = {variable.name: variable.sets for variable in system.inputs}, []
        columns["When"] = []
        for rule in system.rules:
            plain = rule.clauses if rule.is_conjunction else []
            columns["When"].append(" and ".join(f"{c.variable} is {c.term}" for c in plain) or rule.condition)
            spans.append("; ".join(span_text(sets[clause.variable][clause.term]) for clause in plain))
        columns[with_unit("Holds alone", units.output)] = spans
    for o, output in enumerate(system.outputs):
        columns[with_unit(output.name, units.input)] = [_sum(law.signals, rows[o]) for rows in laws]
    worded = range(1, len(columns))
    columns[with_unit("Kp", f"{units.input} per {units.output}" if units.input and units.output else "")] = [
        number(pid.kp) for pid in pids
    ]
    if "du" in law.roles:
        columns[f"Ti ({unit})"] = [number(pid.ti / size) for pid in pids]
    columns[f"Td ({unit})"] = [number(pid.td / size) for pid in pids]
    if margins:
        columns["Own disk margin"] = [margin(disk) if disk else "unstable" for disk in margins]
    return Grid(caption, list(columns), list(zip(*columns.values(), strict=True)), worded=worded, note=_whole_law(law))


def law_text(law: FuzzyController) -> str:
    """What the signals of readable rules mean."""
    sentences = ["Between the places where one rule holds alone, its neighbours blend in proportion."]
    if law.system.n_rules == 1:
        sentences = []
    sentences += [
        "e is the reference r less the output y. Over the last sample, y fell by de and r rose by dr.",
        *([TAKING_OVER] if law.integrates else []),
        "Each rule is also a PID with a filter on its derivative, for which the table has Kp and the times.",
    ]
    return " ".join(sentences)


def _filter_text(section: Filter) -> str:
    text = f"at {number(section.frequency, 4)} Hz, damping {number(section.damping)}"
    return f"a low-pass {text}" if section.depth is None else f"a notch {text}, depth {number(section.depth)}"


def filters_text(controller: Controller) -> str:
    """The filters around a controller, if it has any."""
    if not isinstance(controller, Filtered):
        return ""
    signals = {"reference": controller.reference, "command": controller.command}
    return " ".join(f"On the {name}: {'; '.join(map(_filter_text, own))}." for name, own in signals.items() if own)
