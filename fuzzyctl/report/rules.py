"""A rule base as blocks of a report."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fuzzyctl._display import margin, number
from fuzzyctl.design.partition import FAR
from fuzzyctl.design.rule_base import local_pid
from fuzzyctl.fuzzy import FuzzySet, FuzzySystem, Rule, Sugeno, Variable
from fuzzyctl.loop import Controller, Feedforward, Filter, Filtered, FuzzyController, MultiFuzzyController
from fuzzyctl.loop.controller_linearisation import consequents
from fuzzyctl.loop.mimo import LARGEST_ERROR, SUMMARIES, rule_inputs, rule_outputs
from fuzzyctl.report.comparison import Units
from fuzzyctl.report.page import Listing, ReportTable, time_unit, with_unit

ReadableLaw = FuzzyController | MultiFuzzyController

_INTEGRAL_NOTE = (
    "A running sum stops while its command is at a limit (anti-windup). After a bumpless transfer, the command that "
    "was taken over stands in place of the constant."
)
_MINUS = "\N{MINUS SIGN}"


def _parameter(value: float) -> str:
    """Of a membership function. An outermost set has no outer corners."""
    return number(value, 4) if abs(value) < FAR else "-" * (value < 0) + "\N{INFINITY}"


def rules_blocks(system: FuzzySystem, caption: str, *, folded: bool = False) -> list[ReportTable | Listing]:
    """A rule base in words, and the table of its inputs' membership functions."""
    rows = [
        [f"{variable.name} is {name}", term.shape, ", ".join(map(_parameter, term.params))]
        for variable in system.inputs
        for name, term in variable.sets.items()
    ]
    legend = "The membership functions. trimf and trapmf have their corners, and gaussmf has (width, centre)."
    sets = ReportTable(legend, ["Set", "Shape", "Parameters"], rows, folded=True)
    return [Listing(caption, system.sentences(), folded), *([sets] if rows else [])]


def readable_law(controller: Controller) -> ReadableLaw:
    """The rules that design made, within any filters."""
    law = controller.unfiltered
    assert isinstance(law, ReadableLaw)
    return law


def scheduling_variable(law: ReadableLaw) -> Variable:
    """The input whose sets choose among several readable rules; of two, the operating point."""
    return next(variable for variable in reversed(law.system.inputs) if variable.terms)


def signal_unit(law: ReadableLaw, units: Units) -> str:
    """That of the `scheduling_variable`. Measured disturbances and other outputs have their own."""
    tracked = [law.named_channels.outputs[i] for i in law.named_channels.tracked]
    signals = (variable.name for variable in law.system.inputs if variable.terms)
    is_tracked = all(name in SUMMARIES.values() or name.partition("_")[2] in ("", *tracked) for name in signals)
    return units.output if is_tracked and not law.measured else ""


def where_full(term: FuzzySet) -> tuple[float, float]:
    """The span in which a triangle or a trapezoid is 1."""
    low = term.params[1]
    high = term.params[-2]
    return -math.inf if low <= -FAR else low, math.inf if high >= FAR else high


def _span_text(term: FuzzySet, is_size: bool) -> str:
    """Where a set is 1. A size is never below 0."""
    low, high = where_full(term)
    low = max(low, 0.0) if is_size else low
    if math.isinf(low) or math.isinf(high):
        return f"below {number(high)}" if math.isinf(low) else f"above {number(low)}"
    return f"at {number(low)}" if low == high else f"{number(low)} to {number(high)}"


def _sum(names: Sequence[str], row: Sequence[float]) -> str:
    """A linear law as it is written by hand. The last of `row` is its offset."""
    terms = [(value, name) for value, name in zip(row, [*names, ""], strict=True) if value]
    text = " ".join(f"{_MINUS if value < 0 else '+'} {abs(value):g} {name}".rstrip() for value, name in terms)
    return text.removeprefix("+ ") or "0"


def _command_text(name: str, ruled: str, bias: float, terms: Mapping[str, float], summed: str) -> str:
    """A command as the sum of the rules' output, some `terms` of feedforward, its bias, and a `summed` output."""
    added = _sum(list(terms), [*terms.values(), bias])
    parts = [ruled, *([] if added == "0" else [added if added.startswith(_MINUS) else f"+ {added}"])]
    if summed:
        parts.append(f"+ the running sum of {summed}")
    return f"{name} = {' '.join(parts)}"


def _whole_law(law: ReadableLaw) -> str:
    """All that each command has beside the table's u."""
    channels = law.named_channels
    origins = np.ravel(law.origin)
    names = rule_outputs(channels)
    concluded = law.roles if isinstance(law, FuzzyController) else [output.name for output in law.system.outputs]
    starts = [f"{channels.outputs[i]}(0)" if law.integrates else f"{origins[i]:g}" for i in channels.tracked]
    moves = [f"({r} {_MINUS} {start})" for r, start in zip(rule_inputs(channels)["r"], starts, strict=True)]
    rates = {"r'": law.kv, "r''": law.ka} if isinstance(law, FuzzyController) else {}
    commands = []
    for j, (name, bias) in enumerate(zip(channels.inputs, law.rest_command(), strict=True)):
        terms = dict(zip(moves, np.atleast_2d(law.kr)[j], strict=True)) | rates
        summed = names["du"][j] if names["du"][j] in concluded else ""
        commands.append(_command_text("command" if channels.is_single else name, names["u"][j], bias, terms, summed))
    sentences = [f"{'; '.join(commands)}, within the limits."]
    if any(rates.values()):
        sentences.append("r' and r'' are backward differences, per second.")
    if rests := [f"{channels.outputs[i]} = {origins[i]:g}" for i in channels.untracked]:
        sentences.append(f"Without a reference, e is measured from {', '.join(rests)}.")
    if not channels.is_single:
        return " ".join([*sentences, "u_prev is the same actuator's last command, less all terms but its u."])
    has_more = commands != ["command = u"]
    return " ".join([*sentences, f"u_prev is the last command{', less all terms but u' if has_more else ''}."])


def _condition(system: Sugeno, rule: Rule) -> tuple[str, str]:
    """When a rule holds, in words, and where it holds alone."""
    sets = {variable.name: variable.sets for variable in system.inputs}
    plain = rule.clauses if rule.is_conjunction else []
    spans = (_span_text(sets[own.variable][own.term], own.variable == LARGEST_ERROR) for own in plain)
    return " and ".join(f"{own.variable} is {own.term}" for own in plain) or rule.condition, "; ".join(spans)


def _as_pids(law: FuzzyController, system: Sugeno, units: Units) -> tuple[dict[str, list[str]], int]:
    """A row for each rule, with its sums and the PID that it amounts to; and how many of the columns are words."""
    laws = [consequents(system, rule).tolist() for rule in range(system.n_rules)]
    pids = [local_pid(system, rule, law.dt) for rule in range(system.n_rules)]
    size, unit = time_unit(max([2 * law.dt, *(abs(pid.td) for pid in pids if math.isfinite(pid.td))]))
    columns = {
        with_unit(output.name, units.input): [_sum(law.signals, rows[o]) for rows in laws]
        for o, output in enumerate(system.outputs)
    }
    gain_unit = f"{units.input} per {units.output}" if units.input and units.output else ""
    columns[with_unit("Kp", gain_unit)] = [number(pid.kp) for pid in pids]
    if "du" in law.roles:
        columns[f"Ti ({unit})"] = [number(pid.ti / size) for pid in pids]
    columns[f"Td ({unit})"] = [number(pid.td / size) for pid in pids]
    return columns, len(system.outputs)


def _as_matrices(law: MultiFuzzyController, system: Sugeno) -> tuple[dict[str, list[str]], int]:
    """As `_as_pids`, but with a row of gains for each output of each rule, since sums would be too long."""
    gains = np.vstack([consequents(system, rule) for rule in range(system.n_rules)])
    own_last = rule_inputs(law.named_channels)["u_prev"]  # Each command reads only its own, so they share a column.
    names = ["u_prev" if variable.name in own_last else variable.name for variable in system.inputs] + ["offset"]
    columns = {name: gains[:, np.equal(names, name)].sum(axis=1) for name in names}
    cells = {name: [f"{gain:g}" if gain else "" for gain in own] for name, own in columns.items() if own.any()}
    return {"Gives": [output.name for output in system.outputs] * system.n_rules, **cells}, 1


def rules_table(caption: str, controller: Controller, units: Units, margins: Sequence[float] = ()) -> ReportTable:
    """Readable rules, with the whole law and its filters below. `margins` are those of the rules' own linear laws."""
    law = readable_law(controller)
    system = law.system
    assert isinstance(system, Sugeno)
    laws, n_worded = _as_pids(law, system, units) if isinstance(law, FuzzyController) else _as_matrices(law, system)
    rows_per_rule = len(next(iter(laws.values()))) // system.n_rules

    def once_per_rule(cells: Sequence[str]) -> list[str]:
        return [text for cell in cells for text in (cell, *[""] * (rows_per_rule - 1))]

    heads = {"When": once_per_rule(["always"])}
    if system.n_rules > 1:
        conditions, spans = zip(*(_condition(system, rule) for rule in system.rules), strict=True)
        heads = {
            "When": once_per_rule(conditions),
            with_unit("Holds alone", signal_unit(law, units)): once_per_rule(spans),
        }
    columns = heads | laws
    if margins:
        columns["Own disk margin"] = once_per_rule([margin(disk) if disk else "unstable" for disk in margins])
    rows = list(zip(*columns.values(), strict=True))
    note = f"{_whole_law(law)} {filters_text(controller)}".rstrip()
    return ReportTable(caption, list(columns), rows, worded=range(1, len(heads) + n_worded), note=note)


def law_text(law: ReadableLaw) -> str:
    """What the signals of readable rules mean."""
    channels = law.named_channels
    sentences = []
    if law.system.n_rules > 1:
        sentences.append("Between the places where one rule holds alone, its neighbours blend in proportion.")
    if channels.is_single:
        sentences += [
            "e is the reference r less the output y. Over the last sample, y fell by de and r rose by dr.",
            "Each rule is also a PID with a filter on its derivative, for which the table has Kp and the times.",
        ]
    else:
        target = "its reference, or without one its value at rest," if channels.untracked else "its reference"
        sentences += [
            "A row gives the sum of its numbers times the signals above them.",
            f"For an output, e is {target} less the output. Over the last sample, it fell by de and its reference "
            "rose by dr.",
        ]
    meanings = {"e": "the size of the largest e among", "y": "the mean of", "r": "the mean of the references of"}
    read = {variable.name for variable in law.system.inputs}
    outputs = zip(rule_inputs(channels)["y"], channels.outputs, strict=True)
    sentences += [f"{name} is {output} itself." for name, output in outputs if name in read and name != output]
    sentences += [
        f"{name} is {meanings[kind]} {', '.join(channels.track)}." for kind, name in SUMMARIES.items() if name in read
    ]
    return " ".join([*sentences, _INTEGRAL_NOTE] if law.integrates else sentences)


def _filter_text(section: Filter) -> str:
    text = f"at {number(section.frequency, 4)} Hz, damping {number(section.damping)}"
    return f"a low-pass {text}" if section.depth is None else f"a notch {text}, depth {number(section.depth)}"


def _feedforward_text(term: Feedforward, command: str) -> str:
    moved = f"({_sum([term.signal], [1, -term.origin]).removeprefix('1 ')})" if term.origin else term.signal
    parts = [f"Feedforward adds {_sum([moved], [term.gain, 0])} to {command}"]

    def listed(values: Sequence[float], size: float = 1.0) -> str:
        return ", ".join(f"{value / size:.4g}" for value in values)

    def timed(leads: Sequence[float], lags: Sequence[float]) -> str:
        size, unit = time_unit(max(*map(abs, leads), *lags, np.finfo(float).tiny))
        return f"with a lead of {listed(leads, size)} and a lag of {listed(lags, size)} {unit}"

    for table in term.tables:
        where = f"at {table.signal} = {listed(table.points)}"
        if table.factors:
            parts.append(f"times {listed(table.factors)} {where}")
        if table.leads:
            parts.append(f"{timed(table.leads, table.lags)} {where}")
    if term.lead != term.lag and not any(table.leads for table in term.tables):
        parts.append(timed([term.lead], [term.lag]))
    return f"{'; '.join(parts)}."


def filters_text(controller: Controller) -> str:
    """The filters around a controller and its feedforward, if it has any."""
    if not isinstance(controller, Filtered):
        return ""
    signals = {"reference": controller.reference, "command": controller.command}
    commands = ["the command"] if controller.named_channels.is_single else controller.named_channels.inputs
    sentences = [_feedforward_text(term, commands[term.command]) for term in controller.feedforward]
    sentences += [f"On the {name}: {'; '.join(map(_filter_text, own))}." for name, own in signals.items() if own]
    return " ".join(sentences)
