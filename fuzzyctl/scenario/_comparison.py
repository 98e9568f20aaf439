"""What a comparison of controllers gives, and its files."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from fuzzyctl._notices import warn
from fuzzyctl.errors import ExportWarning, FuzzyctlError
from fuzzyctl.formats.files import PathLike
from fuzzyctl.formats.saved_json import to_json
from fuzzyctl.report.comparison import Comparison
from fuzzyctl.report.control import control_page
from fuzzyctl.report.control_figures import response_figure
from fuzzyctl.report.page import timed_in
from fuzzyctl.scenario._folder import Destination
from fuzzyctl.scenario._job import Job, Outcome, silent, traces_as_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LONGEST_NAME = 64


def controller_file(name: str) -> str:
    """Where a controller is saved among the results. What a file's name may not hold becomes _."""
    stem = re.sub(r"^-|[^\w-]", "_", name)[:_LONGEST_NAME]
    return f"controllers/{stem}.json"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ComparisonResult(Comparison):
    """What `compare` and `run` found."""

    def plot(self) -> "Figure":
        """Draw every controller's response to the task's largest step, upset and move.

        Returns
        -------
        A matplotlib figure, with a column for each case and a row for each output and each command.
        """
        return response_figure(self)

    def outcome(self) -> Outcome:
        """The report, the figures, the traces and the controllers, before they are written."""
        runs = {(entry.name, case): trace for entry in self.entries for case, trace in entry.examples.items()}
        traces = traces_as_csv(["controller", "case"], runs, self.problem.channels)
        controllers = {controller_file(entry.name): entry.controller for entry in self.entries}
        with timed_in(self.units.time):
            return Outcome(control_page(self), self.results(), traces, controllers)

    def save(self, folder: PathLike) -> Path:
        """Write what `fuzzyctl run --out` does: report.html, results.json, traces.csv and controllers/NAME.json.

        No file of yours is replaced, and earlier results with other controllers move to a folder `earlier-N`.
        A controller of a class that no file can hold is left out, with an `ExportWarning`.

        Returns
        -------
        The folder.
        """
        outcome = self.outcome()
        models = dict(outcome.models)
        for name in (entry.name for entry in self.entries):
            try:
                to_json(self.controllers[name])
            except FuzzyctlError as error:
                del models[controller_file(name)]
                warn(f"the controller {name} is left out: {error}", ExportWarning)
        job = Job("comparison", Path(), self.seed, None, silent)
        destination = Destination(job, Path(folder), list(models), way_out="choose another folder")
        destination.check()
        return destination.write(replace(outcome, models=models).files(job))
