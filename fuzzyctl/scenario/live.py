"""One controller after another on a scenario's loop, each judged in stages of rising cost."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from fuzzyctl._checks import choice, whole
from fuzzyctl.analysis import Score, Tolerance, evaluate, prove, sweep
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import naming
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop import Controller, Trace
from fuzzyctl.report import of_model, requirements, with_proof
from fuzzyctl.report.live_summary import Glance, Verdict
from fuzzyctl.report.model_notes import model_notes
from fuzzyctl.scenario._control import PROOF_WORK, ControlScenario
from fuzzyctl.scenario._controllers import wired
from fuzzyctl.scenario._job import Job, silent
from fuzzyctl.scenario._run import locate, read_toml
from fuzzyctl.scenario._user_code import users_errors


class Judged(NamedTuple):
    """A verdict, and the margins as far as it knows them: a loop that is seen to run away loses its own."""

    verdict: Verdict
    margins: dict[str, str]


class TrialGround:
    """A control scenario, given by name or as a .toml file, without the design of its controllers."""

    def __init__(self, scenario: str, *, seed: int = 0, data: Path | None = None) -> None:
        path = locate(scenario)
        job = Job(path.stem, path.parent, whole("the seed", seed, 0), data, silent)
        with naming(scenario), users_errors():
            document = read_toml(path)
            if document.get("kind", "control") != "control":
                raise FuzzyctlError('it has no task to judge a controller on; name a scenario of kind "control".')
            self.scenario = ControlScenario(document, job)
        self.name, self.problem = path.stem, self.scenario.problem
        self.glance = Glance(self.problem, self.scenario.units)
        self.titles = {name: self.glance.title(case) for name, case in self.scenario.example_cases.items()}
        self.notes = list(model_notes(self.problem))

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
        self.problem.check(model)
        return model.placed(self.problem.plant)


class Trial:
    """One controller on a ground. Each result is computed once, when it is first asked for."""

    def __init__(self, ground: TrialGround, controller: Controller) -> None:
        self._ground, self._scenario, self._problem = ground, ground.scenario, ground.problem
        self._controller = controller
        self._runs: dict[str, Trace] = {}
        self._at_rest: Tolerance | None = None
        self._score: Score | None = None
        self._full: Judged | None = None

    def run(self, case: str) -> Trace:
        """The response in one of the ground's `titles`. It has no noise or timing faults, so `simulate` repeats it."""
        cases = self._scenario.example_cases
        if choice("case", case, cases) not in self._runs:
            with users_errors():
                self._runs[case] = self._problem.response(self._controller, *cases[case], quiet=True)
        return self._runs[case]

    def figures(self, case: str) -> dict[str, str]:
        """Of that response."""
        run = self.run(case)
        return self._ground.glance.of_run(self._scenario.example_cases[case], run)

    def margins(self) -> dict[str, str]:
        """Of the loop at rest."""
        return self._ground.glance.of_margins(self._tolerance())

    @users_errors()
    def first_look(self) -> Judged:
        """The held-out cases and the margins."""
        problem, glance, score = self._problem, self._ground.glance, self._scored()
        tolerance = self._tolerance()
        if score.any_diverged:
            tolerance = Tolerance.measure(problem, self._controller, diverges=True, long_runs=False)
        listed = [*of_model(problem.plant), *requirements(problem.task, score, tolerance)]
        return Judged(glance.verdict(listed, score), glance.of_margins(tolerance))

    @users_errors()
    def in_full(self, checkpoint: Callable[[], None]) -> Judged:
        """The verdict that a run of the scenario gives. `checkpoint` is called now and then, and may raise."""
        if self._full:
            return self._full
        problem, law, glance = self._problem, self._controller, self._ground.glance
        scenario, task, score, swept = self._scenario, problem.task, self._scored(), None

        def progress(share: float) -> None:
            checkpoint()

        checkpoint()
        tolerance = Tolerance.measure(problem, law, diverges=score.any_diverged)
        checkpoint()
        if scenario.file.sweep is not None:
            swept = sweep(problem, law, task, **scenario.sweep, seed=scenario.job.seed, jobs=1, progress=progress)
        proof = prove(problem, law, task, seconds=math.inf, work=PROOF_WORK, progress=progress)
        listed = with_proof([*of_model(problem.plant), *requirements(task, score, tolerance, swept)], proof)
        self._full = Judged(glance.verdict(listed, score, proof), glance.of_margins(tolerance))
        return self._full

    @users_errors()
    def _tolerance(self) -> Tolerance:
        if self._at_rest is None:
            self._at_rest = Tolerance.measure(self._problem, self._controller, long_runs=False)
        return self._at_rest

    def _scored(self) -> Score:
        if self._score is None:
            n_cases, seed = self._scenario.file.design.held_out, self._scenario.job.seed
            self._score = evaluate(self._problem, self._controller, self._problem.task, n_cases=n_cases, seed=seed)
        return self._score
