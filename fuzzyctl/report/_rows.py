"""Rules for several channels as a table, with a row of gains for each actuator."""

from collections.abc import Sequence

import numpy as np

from fuzzyctl._display import margin
from fuzzyctl.fuzzy import Sugeno
from fuzzyctl.loop import MultiFuzzyController
from fuzzyctl.loop.controller_linearisation import consequents
from fuzzyctl.loop.mimo import LARGEST_ERROR, rule_inputs
from fuzzyctl.report.comparison import Units
from fuzzyctl.report.page import Grid, with_unit
from fuzzyctl.report.rules import MINUS, TAKING_OVER, command_text, span_text


def _whole_law(law: MultiFuzzyController) -> str:
    """All that each command has beside the table's u."""
    channels = law.named_channels
    concluded = [output.name for output in law.system.outputs]
    starts = [f"{channels.outputs[i]}(0)" if law.integrates else f"{law.origin[i]:g}" for i in channels.tracked]
    moves = [f"(r_{name} {MINUS} {start})" for name, start in zip(channels.track, starts, strict=True)]
    commands = []
    for name, bias, gains in zip(channels.inputs, law.bias, law.kr, strict=True):
        summed = f"du_{name}" if f"du_{name}" in concluded else ""
        commands.append(command_text(name, f"u_{name}", bias, dict(zip(moves, gains, strict=True)), summed))
    sentences = [f"{'; '.join(commands)}, within the limits."]
    if rests := [f"{channels.outputs[i]} = {law.origin[i]:g}" for i in channels.untracked]:
        sentences.append(f"Without a reference, e is measured from {', '.join(rests)}.")
    return " ".join([*sentences, "u_prev is the same actuator's last command, less all terms but its u."])


def rows_table(caption: str, law: MultiFuzzyController, units: Units, margins: Sequence[float] = ()) -> Grid:
    """Each row is the sum of its numbers times the signals above them. `margins` are those of the rules' own laws."""
    system = law.system
    assert isinstance(system, Sugeno)
    gains = np.array([consequents(system, rule) for rule in range(system.n_rules)])
    own_last = rule_inputs(law.named_channels)["u_prev"]  # Each command reads only its own, so they share a column.
    names = ["u_prev" if variable.name in own_last else variable.name for variable in system.inputs] + ["offset"]
    columns = {name: gains[..., np.equal(names, name)].sum(axis=2) for name in names}
    columns = {name: values for name, values in columns.items() if values.any()}
    sets, rows = {variable.name: variable.sets for variable in system.inputs}, []
    for r, rule in enumerate(system.rules):
        heads = ["always", ""]
        for clause in rule.clauses:
            heads = [
                f"{clause.variable} is {clause.term}",
                span_text(sets[clause.variable][clause.term], clause.variable == LARGEST_ERROR),
            ]
        if not rule.is_conjunction:
            heads = [rule.condition, ""]
        tail = [margin(margins[r]) if margins[r] else "unstable"] if margins else []
        for o, output in enumerate(system.outputs):
            cells = [f"{values[r, o]:g}" if values[r, o] else "" for values in columns.values()]
            rows.append([*heads, output.name, *cells, *tail])
            heads, tail = ["", ""], [""] * len(tail)
    header = [
        "When",
        with_unit("Holds alone", units.output),
        "Gives",
        *columns,
        *(["Own disk margin"] if margins else []),
    ]
    if system.n_rules == 1:
        return Grid(
            caption, [header[0], *header[2:]], [[row[0], *row[2:]] for row in rows], worded=[1], note=_whole_law(law)
        )
    return Grid(caption, header, rows, worded=[1, 2], note=_whole_law(law))


def rows_text(law: MultiFuzzyController) -> str:
    """What the signals mean."""
    channels, sentences = law.named_channels, ["A row gives the sum of its numbers times the signals above them."]
    if law.system.n_rules > 1:
        sentences.append("Between the places where one rule holds alone, its neighbours blend in proportion.")
    target = "its reference, or without one its value at rest," if channels.untracked else "its reference"
    sentences.append(
        f"For an output, e is {target} less the output. Over the last sample, it fell by de and its "
        "reference rose by dr."
    )
    if any(variable.name == LARGEST_ERROR for variable in law.system.inputs):
        sentences.append(f"{LARGEST_ERROR} is the size of the largest e among {', '.join(channels.track)}.")
    return " ".join([*sentences, TAKING_OVER] if law.integrates else sentences)
