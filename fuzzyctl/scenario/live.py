"""The explorer's loop: one controller after another in a scenario, each judged in stages of rising cost."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fuzzyctl._checks import choice, whole
from fuzzyctl.analysis import Score, Verdict
from fuzzyctl.analysis.robustness import Robustness
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.files import naming
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop import Controller, Trace
from fuzzyctl.report.live_summary import LiveSummary, VerdictSummary
from fuzzyctl.report.model_notes import model_notes, model_warnings
from fuzzyctl.scenario._control import ControlScenario
from fuzzyctl.scenario._job import Job, silent
from fuzzyctl.scenario._recipes import wired
from fuzzyctl.scenario._run import locate, read_toml
from fuzzyctl.scenario.user_code import users_errors


class Judged(NamedTuple):
    """A verdict, and the margins as far as it knows them: a loop that is seen to run away loses its own."""

    verdict: VerdictSummary
    margins: dict[str, str]
    evidence: Verdict


class LiveScenario:
    """A control scenario, given by name or as a .toml file, without the design of its controllers."""

    def __init__(self, scenario: str, *, seed: int = 0, data: Path | None = None) -> None:
        path = locate(scenario)
        job = Job(path.stem, path.parent, whole("the seed", seed, 0), data, silent)
        with naming(scenario), users_errors():
            document = read_toml(path)
            if document.get("kind", "control") != "control":
                raise FuzzyctlError('it has no task to judge a controller on; name a scenario of kind "control".')
            self.study = ControlScenario(document, job).study
        self.name = path.stem
        self.problem = self.study.problem
        self.summary = LiveSummary(self.problem, self.study.units)
        self.titles = {name: self.summary.title(case) for name, case in self.study.cases.items()}
        self.notes = [*model_notes(self.problem), *model_warnings(self.problem)]

    def fitted(self, model: Controller | FuzzySystem) -> Controller:
        """A controller that suits the plant. A bare system is wired by the names of its variables."""
        if isinstance(model, FuzzySystem):
            try:
                model = wired(model, {}, self.problem)
            except FuzzyctlError as error:
                raise FuzzyctlError(
                    f"its names do not say how it is wired: {error} "
                    "Save it inside a FuzzyController with those signals, or leave out --scenario."
                ) from None
        return self.problem.placed(model)


class LiveLoop:
    """One controller in a scenario. Each result is computed once, when it is first asked for."""

    def __init__(self, scenario: LiveScenario, controller: Controller) -> None:
        self._problem = scenario.problem
        self._cases = scenario.study.cases
        self._assessor = replace(scenario.study.assessor, jobs=1)
        self._summary = scenario.summary
        self._controller = controller
        self._runs: dict[str, Trace] = {}
        self._at_rest: Robustness | None = None
        self._score: Score | None = None
        self._full: Judged | None = None

    def run(self, case: str) -> Trace:
        """The response in one of the `titles`. It has no noise or timing faults, so `simulate` repeats it."""
        if choice("case", case, self._cases) not in self._runs:
            with users_errors():
                self._runs[case] = self._problem.response(self._controller, *self._cases[case], quiet=True)
        return self._runs[case]

    def figures(self, case: str) -> dict[str, str]:
        """Of that response."""
        run = self.run(case)
        return self._summary.of_run(self._cases[case], run)

    def margins(self) -> dict[str, str]:
        """Of the loop at rest."""
        return self._summary.of_margins(self._robustness())

    @users_errors()
    def first_look(self) -> Judged:
        """The held-out cases and the margins."""
        score = self._scored()
        robustness = self._robustness()
        if score.any_diverged:
            robustness = Robustness.measure(self._problem, self._controller, diverges=True, long_runs=False)
        return self._judged(self._assessor.verdict(score, robustness))

    @users_errors()
    def in_full(self, checkpoint: Callable[[], None]) -> Judged:
        """The verdict that a run of the scenario gives. `checkpoint` is called now and then, and may raise."""
        if self._full is None:
            self._full = self._judged(self._assessor.full(self._controller, self._scored(), lambda share: checkpoint()))
        return self._full

    def _judged(self, verdict: Verdict) -> Judged:
        return Judged(self._summary.of_verdict(verdict), self._summary.of_margins(verdict.robustness), verdict)

    @users_errors()
    def _robustness(self) -> Robustness:
        if self._at_rest is None:
            self._at_rest = Robustness.measure(self._problem, self._controller, long_runs=False)
        return self._at_rest

    def _scored(self) -> Score:
        if self._score is None:
            self._score = self._assessor.score(self._controller)
        return self._score
