"""The commands that work on a saved file: show, eval and plot."""

import io
import itertools
import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import choice, finite_array
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import column, load
from fuzzyctl.formats.files import is_among, naming, plain_contents
from fuzzyctl.formats.writing import write_files
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop import Controller, Plant, respond
from fuzzyctl.loop.channels import Channels
from fuzzyctl.report import plot_rules, plot_sets, plot_surface
from fuzzyctl.report.rules import filters_text
from fuzzyctl.scenario._job import as_csv
from fuzzyctl.scenario._log_files import LogFile

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NEGLIGIBLE = 1e-9  # of an output's reach
_MAX_PANELS = 18
_STEP_SAMPLES = 60
_PANEL_INCHES = (5, 3.6)
_DOTS_PER_INCH = 110

_INCHES_PER_METRE = 1 / 0.0254
# How matplotlib starts and ends a PNG file. An image editor writes other chunks, or these in another order.
_MATPLOTLIB_PNG = re.compile(
    rb"\x89PNG.{8}IHDR(?P<width>.{4})(?P<height>.{4}).{13}"
    rb"tEXtSoftware\x00Matplotlib .{1,100}?pHYs(?P<dots_per_metre>.{4}).*IEND.{4}",
    re.DOTALL,
)


def _is_our_picture(path: Path) -> bool:
    """Every release has drawn whole panels at one unusual resolution, which tells its pictures from others."""
    if not (png := _MATPLOTLIB_PNG.fullmatch(plain_contents(path) or b"")):
        return False
    width, height, dots_per_metre = map(int.from_bytes, png.groups())
    panel_width, panel_height = (round(inches * _DOTS_PER_INCH) for inches in _PANEL_INCHES)
    has_whole_panels = width % panel_width == 0 and height % panel_height == 0
    return has_whole_panels and dots_per_metre == round(_DOTS_PER_INCH * _INCHES_PER_METRE)


def _default_picture_file(model_file: Path) -> Path:
    """NAME.png in the working folder, or NAME-2.png and so on if that is the user's."""
    numbered = (f"{model_file.stem}-{number}" for number in itertools.count(2))
    paths = (Path(f"{stem}.png") for stem in itertools.chain([model_file.stem], numbered))
    return next(path for path in paths if not os.path.lexists(path) or _is_our_picture(path))


def rules_in(model: object) -> FuzzySystem | None:
    """The fuzzy system that a saved model is or holds."""
    found = model if isinstance(model, FuzzySystem) else getattr(model, "system", getattr(model, "system_", None))
    return found if isinstance(found, FuzzySystem) else None


def _reach_text(system: FuzzySystem) -> str:
    lines = ["Within the inputs' ranges, as far as a search finds:"]
    for output, ends in zip(system.outputs, system.reach(), strict=True):
        low, high = np.where(np.abs(ends) < _NEGLIGIBLE * np.ptp(ends), 0.0, ends)
        found = "has no rule that fires" if np.isnan(low) else f"reaches {low:.4g} to {high:.4g}"
        lines.append(f"    {output.name} {found}; its range is {output.range[0]:g} to {output.range[1]:g}")
    return "\n".join(lines)


def describe(file: Path) -> str:
    """A saved model in words. Control characters in its names cannot reach the terminal."""
    model = load(file)
    rules = rules_in(model)
    text = str(model) if rules in (None, model) else f"{model}\n\n{rules}"
    if rules:
        text += f"\n\n{_reach_text(rules)}"
    if isinstance(model, Controller) and (around := filters_text(model)):
        text += f"\n\n{around}"
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)


def _signature(model: object) -> tuple[list[str], list[str], Callable[[Array], ArrayLike]]:
    """The names of a model's inputs and outputs, and the function from rows to rows."""
    if isinstance(model, Controller):
        running = model.start()
        r, y, u = model.named_channels.labels

        def step(row: Array) -> float | Array:
            references, outputs, measured = np.split(row, [len(r), len(r) + len(y)])
            return running.step(references, outputs, **dict(zip(model.measured, measured, strict=True)))

        return [*r, *y, *model.measured], list(u), lambda rows: np.array([step(row) for row in rows])
    if isinstance(model, Plant):  # Each row's output is the one after its input has acted.
        _, y, u = Channels.of(model.n_outputs, model.n_inputs, model.output_names, model.input_names).labels
        return list(u), list(y), lambda rows: respond(model, np.vstack([rows, rows[-1]]))[1:]
    if (system := rules_in(model)) is None:
        raise FuzzyctlError("this file holds nothing to evaluate.")
    return [v.name for v in system.inputs], [v.name for v in system.outputs], system


@dataclass(frozen=True)
class TableFile(LogFile):
    """A file with a row for each point."""

    def columns(self, names: Sequence[str]) -> Array:
        """Columns by name, or else all of them in order if no name matches and their number is right."""
        log = self.read()
        any_name_matches = {name.lower() for name in names} & {name.lower() for name in log}
        by_order = log.shape[1] == len(names) and not any_name_matches
        with naming(self.path):
            return np.column_stack([column(log, name) for name in (log.columns if by_order else names)])


def evaluate_file(file: Path, values: Sequence[float], table: TableFile | None, resolution: int | None) -> str:
    """The outputs at one point as lines of text, or for a table as CSV."""
    inputs, outputs, function = _signature(load(file, resolution=resolution))
    if len(values) != (0 if table else len(inputs)):
        raise FuzzyctlError(f"give one value for each of {', '.join(inputs)}, or else --table FILE.")
    rows = table.columns(inputs) if table else finite_array("the input", [values])
    results = np.reshape(function(rows), (len(rows), -1))
    if table:
        return as_csv([*inputs, *outputs], np.hstack([rows, results]).tolist()).decode()
    return "".join(f"{name} = {value:.10g}\n" for name, value in zip(outputs, results[0], strict=True))


def _step_response(model: object, ax: "Axes") -> None:
    inputs, outputs, function = _signature(model)
    assert isinstance(model, Controller | Plant)  # Anything else has rules to draw, or was refused.
    rows = np.zeros((_STEP_SAMPLES, len(inputs))) + (model.rest_input() if isinstance(model, Plant) else 0)
    if isinstance(model, Controller) and model.measured:
        rows[:, -len(model.measured) :] = [model.measured_origins.get(name, 0.0) for name in model.measured]
    rows[:, 0] += 1
    ax.step(np.arange(_STEP_SAMPLES) * model.dt, np.reshape(function(rows), (_STEP_SAMPLES, -1)), where="post")
    ax.set(xlabel="time (s)", ylabel=", ".join(outputs), title=f"After a unit step in {inputs[0]}")


def check_differs(target: Path, source: Path) -> None:
    """Refuse to write over the file that is being read."""
    if is_among(target, [source]):
        raise FuzzyctlError(f"{target} is the file being read; choose another name.")


def plot_file(file: Path, out: Path | None, at: str | None) -> Path:
    """Draw a saved model into an image file, and return that file."""
    from matplotlib.figure import Figure

    model = load(file)
    out = out or _default_picture_file(file)
    check_differs(out, file)
    kind = choice("kind of image", out.suffix.lower(), (".png", ".svg", ".pdf"))[1:]
    panels: list[Callable[[Axes], object]] = []
    if system := rules_in(model):
        panels += [partial(plot_rules, system, at.split(","))] if at else []
        panels += [partial(plot_surface, system, None, v.name, None) for v in system.outputs]
        panels += [partial(plot_sets, system, v.name) for v in (*system.inputs, *system.outputs) if v.sets]
    panels = panels[:_MAX_PANELS] or [partial(_step_response, model)]
    columns = min(len(panels), 2 if len(panels) == 4 else 3)
    rows = -(-len(panels) // columns)
    width, height = _PANEL_INCHES
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    image = io.BytesIO()
    for i, draw in enumerate(panels, 1):
        draw(figure.add_subplot(rows, columns, i))
    with warnings.catch_warnings(action="once"):
        figure.savefig(image, format=kind, dpi=_DOTS_PER_INCH)
    write_files({out: image.getvalue()})
    return out
