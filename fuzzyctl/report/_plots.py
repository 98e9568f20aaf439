"""Plots of a fuzzy system. Each draws on matplotlib axes, new ones if none are given, and returns them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._checks import choice, finite_array
from fuzzyctl._display import literal
from fuzzyctl._jit import Array
from fuzzyctl.fuzzy import FuzzySystem, Type2Set, Type2System, Variable
from fuzzyctl.fuzzy.variables import Named, by_name
from fuzzyctl.report.drawing import colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FILL = "#b9d7ea"
_RULES_SHARE = 0.62  # of the height of the axes
_GAP = 0.05  # between their parts


def _axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def plot_sets(system: FuzzySystem, variable: str | None = None, ax: "Axes | None" = None) -> "Axes":
    """The membership functions of one variable; by default the first input.

    A singleton is a stem with a dot, and the footprint of a type-2 set is shaded.

    Returns
    -------
    The matplotlib axes: `ax`, or else new ones.

    Examples
    --------
    >>> from fuzzyctl import Mamdani, Variable
    >>> e, u = (Variable.triangles(name, (-1, 1), ["low", "high"]) for name in "eu")
    >>> system = Mamdani([e], [u], ["if e is low then u is low", "if e is high then u is high"])
    >>> plot_sets(system, "u").get_xlabel()
    'u'
    """
    variables = {v.name: v for v in (*system.inputs, *system.outputs)}
    shown = variables[choice("variable", variable or system.inputs[0].name, variables)]
    ax = _axes(ax)
    sets = shown.sets
    for i, (name, term) in enumerate(sets.items()):
        ax.plot(*term.outline(*shown.range, 400), color=colour(i), label=literal(name))
        if isinstance(term, Type2Set):
            ax.fill_between(*term.band(*shown.range, 400), color=colour(i), alpha=0.25)
        if (places := term.singletons(*shown.range)).size:
            ax.plot(places, term(places), "o", color=colour(i), clip_on=False)
    ax.set(xlabel=literal(shown.name), ylabel="membership", ylim=(-0.03, 1.05), xlim=shown.range)
    if 0 < len(sets) <= 16:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, fontsize="small", frameon=False)
    return ax


def plot_surface(
    system: FuzzySystem,
    inputs: Sequence[str] | None = None,
    output: str | None = None,
    at: Mapping[str, float] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """An output over one or two inputs; by default the first ones. Where no rule fires, the plot is blank.

    The other inputs are held at their values in `at`, or in the middle of their ranges.

    Returns
    -------
    The matplotlib axes: `ax`, or else new ones.

    Examples
    --------
    >>> from fuzzyctl import Mamdani, Variable
    >>> e, u = (Variable.triangles(name, (-1, 1), ["low", "high"]) for name in "eu")
    >>> system = Mamdani([e], [u], ["if e is low then u is low", "if e is high then u is high"])
    >>> plot_surface(system).get_ylabel()
    'u'
    """
    names = [v.name for v in system.inputs]
    outputs = [v.name for v in system.outputs]
    ax = _axes(ax)
    varied = [names.index(choice("input", name, names)) for name in (inputs or names)[:2]]
    column = outputs.index(choice("output", output or outputs[0], outputs))
    held = {choice("input", name, names): value for name, value in (at or {}).items()}
    grids = np.meshgrid(*(np.linspace(*system.inputs[i].range, 400 // len(varied) ** 2 + 1) for i in varied))
    x = np.tile([held.get(v.name, sum(v.range) / 2) for v in system.inputs], (grids[0].size, 1))
    x[:, varied] = np.column_stack([grid.ravel() for grid in grids])
    z = system.where_fired(x)[:, column].reshape(grids[0].shape)
    if len(varied) == 1:
        ax.plot(grids[0], z, color=colour(0))
    else:
        ax.figure.colorbar(ax.pcolormesh(*grids, z, rasterized=True), ax=ax, label=literal(outputs[column]))
    ax.set(xlabel=literal(names[varied[0]]), ylabel=literal(names[varied[1]] if varied[1:] else outputs[column]))
    return ax


def _draw_lower_edge(system: Type2System, output: Variable, point: Array, ax: "Axes") -> None:
    """What is concluded for certain is darker, and the centroid is a band."""
    values, lower, _ = system.footprint(point, output.name)
    if output.sets:
        ax.fill_between(values, lower, color=colour(0), alpha=0.6)
    else:
        ax.vlines(values, 0, lower, color=colour(0), linewidth=4)
    ends = system.centroid(point)[system.outputs.index(output)]
    if np.isfinite(ends).all():
        ax.axvspan(*ends, color=colour(1), alpha=0.2)


def _draw_output_set(system: FuzzySystem, output: Variable, point: Array, ax: "Axes") -> None:
    """The aggregated set, with a line at the number that it gives."""
    values, degrees = system.output_set(point, output.name)
    if not system.methods(output.name).is_weighted:
        ax.fill_between(values, degrees, facecolor=_FILL, edgecolor=colour(0))
        ax.set_xlim(output.range)
    else:
        ax.vlines(values, 0, degrees, color=colour(0))
        ax.plot(values, degrees, "o", color=colour(0), markersize=4)
    if isinstance(system, Type2System):
        _draw_lower_edge(system, output, point, ax)
    label = output.name
    result = system.where_fired(point)[0, system.outputs.index(output)]
    if np.isfinite(result):
        ax.axvline(result, color=colour(1))
        label += f" = {result:.4g}"
    ax.set(xlabel=literal(label), ylim=(0, 1.05 * degrees.max(initial=1.0)))


def plot_rules(
    system: FuzzySystem, x: Named, ax: "Axes | None" = None, *, outputs: Sequence[str] | None = None
) -> "Axes":
    """The twelve strongest rules at one point, in words, and below them the aggregated sets of some outputs.

    By default these are the first three outputs; `outputs=[]` leaves them out. Their axes are `ax.child_axes`.

    Returns
    -------
    The matplotlib axes: `ax`, or else new ones.

    Examples
    --------
    >>> from fuzzyctl import Mamdani, Variable
    >>> e, u = (Variable.triangles(name, (-1, 1), ["low", "high"]) for name in "eu")
    >>> system = Mamdani([e], [u], ["if e is low then u is low", "if e is high then u is high"])
    >>> [label.get_text() for label in plot_rules(system, [0.5]).get_yticklabels()]
    ['rule 2', 'rule 1']
    """
    point = finite_array("the point", by_name("the point", x, [v.name for v in system.inputs])).ravel()
    known = {variable.name: variable for variable in system.outputs}
    shown = [known[choice("output", name, known)] for name in (list(known)[:3] if outputs is None else outputs)]
    strengths = system.firing_strengths(point)
    sentences = system.sentences()
    ax = _axes(ax)
    fired = [r for r in np.argsort(-strengths, kind="stable")[:12].tolist() if strengths[r] > 0]
    ax.barh(range(len(fired)), strengths[fired], color=_FILL)
    if isinstance(system, Type2System):
        ax.barh(range(len(fired)), system.firing_intervals(point)[fired, 0], color=colour(0), alpha=0.35)
    for row, r in enumerate(fired):
        ax.text(0.01, row, literal(sentences[r]), va="center", fontsize="x-small", clip_on=True)
    ax.set_yticks(range(len(fired)), [f"rule {r + 1}" for r in fired])
    rows = max(len(fired), 4) / (_RULES_SHARE if shown else 1)
    ax.set(xlabel="firing strength" if fired else "no rule fires", xlim=(0, 1), ylim=(rows - 0.5, -0.5))
    if shown:
        ax.xaxis.set(ticks_position="top", label_position="top")
        ax.spines[:].set_visible(False)
        ax.spines["top"].set_visible(True)
        ax.grid(False)
    width = (1 + _GAP) / max(len(shown), 1)
    for i, output in enumerate(shown):
        inset = ax.inset_axes((i * width, 0, width - _GAP, 1 - _RULES_SHARE - _GAP))
        _draw_output_set(system, output, point, inset)
        if i:
            inset.set_yticks([])
    return ax
