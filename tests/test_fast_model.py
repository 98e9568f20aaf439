"""The search on a fast model of a plant that cannot be traced, and the progress that a long run shows."""

import io
import json
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from reactors import SETTINGS, LibraryReactor, Reactor, build_reactor
from rich.console import Console
from scipy.interpolate import CubicSpline

import fuzzyctl as fz
from fuzzyctl import _progress
from fuzzyctl.controllers import PID
from fuzzyctl.formula import as_value
from fuzzyctl.identify.sparse_polynomial import fit_sparse
from fuzzyctl.loop import trim
from fuzzyctl.report.model_notes import search_notes
from fuzzyctl.task import fast_model
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem


@dataclass(frozen=True)
class Table(fz.Plant):
    """A lag behind a valve that is looked up in a library. `roughness` is a ripple that no short formula follows."""

    roughness: float = 0.0
    n_states = 1

    def step(self, x, u):
        flow = np.interp(u[0].item(), [-2, -0.5, 0.5, 2], [-4, -0.5, 0.5, 1])
        return [x[0] + 0.2 * (flow - x[0]) + self.roughness * float(np.i0(np.sin(300 * x[0])) - 1)]

    def output(self, x):
        return x[0]


def test_a_sparse_fit_finds_products_and_kinks_and_goes_on_linearly():
    def function(a, b, c):
        return 2 * a + a * b**2 + 3 * np.maximum(c - 0.25, 0)

    rows = np.random.default_rng(0).uniform(-1, 1, (400, 3))
    model = fit_sparse(rows, function(*rows.T), np.ones(400), [(), None, (0.25,)])
    for point in np.random.default_rng(1).uniform(-1, 1, (10, 3)):
        assert model.formula([*map(as_value, point)]).number == pytest.approx(function(*point), abs=2e-3)
    far = [model.formula([a, 0.0, 0.0]).number for a in (100.0, 200.0, 300.0)]
    assert far[2] - far[1] == pytest.approx(far[1] - far[0])


@pytest.mark.parametrize("actuators", [["Tc"], []])
def test_it_covers_setpoints_variants_and_disturbances_of_an_unstable_unit(tmp_path, monkeypatch, actuators):
    monkeypatch.setattr(fast_model, "_EXPLORED_SAMPLES", 4000)
    monkeypatch.setattr(fast_model, "_ROWS", 600)
    monkeypatch.setattr("fuzzyctl.task.variants.BETWEEN", 6)
    monkeypatch.setattr("fuzzyctl.task.variants._SETPOINTS", 5)
    unit = fz.FMUPlant(build_reactor(tmp_path), dt=0.02, input_names=actuators, input_limits=(250, 350))
    feed = {"Tf": {"range": (345, 355), "measured": True}}
    task = fz.Task(setpoints=(340, 360), steps=(1, 5), duration=1.5, vary={"UA": (1.9, 2.3)}, disturbances=feed)
    problem = Problem(unit, task)
    cases = problem.draw(24, np.random.default_rng(5), Stream.DESIGN)
    law = PID(10.0, 20.0, 0.1, dt=0.02)
    real = problem.run(law, cases)
    modelled = problem.with_copies(problem.fast_model.plants).run(law, cases)
    assert len(problem.fast_model.plants) == problem.n_for_design and (cases.change != 0).any()
    assert 0 < np.abs(real.y - modelled.y).max() < 0.02 * np.abs(real.errors).max()


def test_a_rest_within_the_limits_is_preferred_to_one_on_a_spline_beyond_them():
    curve = CubicSpline([0, 0.25, 0.5, 0.75, 1], [0, 0.12, 0.35, 0.7, 1])

    class Valve(Table):
        def step(self, x, u):
            return [x[0] + 0.25 * (80 * float(curve(u[0])) - x[0])]

    assert trim(Valve(dt=1.0), output=35.0).u0[0] > 1
    assert trim(Valve(dt=1.0, input_limits=(0, 1)), output=35.0).u0 == pytest.approx(
        curve.solve(35 / 80, extrapolate=False)
    )


def test_a_plant_that_is_traced_gets_none():
    problem = Problem(trim(Reactor(**SETTINGS), output=350), fz.Task(steps=(1, 5), duration=1))
    assert not problem.fast_model.plants and not list(search_notes(problem))


def test_a_winner_confirms_a_good_model_and_a_bad_one_is_refitted_and_given_up(monkeypatch):
    monkeypatch.setattr(fast_model, "_EXPLORED_SAMPLES", 1000)
    monkeypatch.setattr(fast_model, "_ROWS", 500)
    task = fz.Task(steps=(0.2, 0.6), duration=3)
    law = PID(1.0, 3.0, dt=0.1)
    for roughness, revision, words in ((0.0, 0, "ran on a fast model"), (0.3, 3, "misled the search")):
        problem = Problem(Table(roughness, dt=0.1, input_limits=(-2, 2)), task)
        cases = problem.draw(8, np.random.default_rng(0), Stream.DESIGN)
        for _ in range(3):
            problem.fast_model.check(
                law, cases, task.bands(cases.step), lambda runs: np.abs(runs.errors[:, -10:]).mean()
            )
        assert problem.fast_model.revision == revision and words in next(search_notes(problem))
    assert problem.searched(0) is problem.plant


@pytest.mark.slow
def test_tuning_through_a_library_call_is_as_good_as_on_the_twin():
    task = fz.Task(steps=(1, 8), duration=1.5, tolerance=0.1)
    opaque, twin = (trim(kind(**SETTINGS), output=350) for kind in (LibraryReactor, Reactor))
    problem = Problem(opaque, task)
    ours, theirs = (fz.tune(plant, PID, task, budget=3000) for plant in (problem, twin))
    assert problem.fast_model.plants and ours.cost == pytest.approx(theirs.cost, rel=0.1)


@pytest.mark.slow
def test_a_scenario_on_a_unit_says_that_a_fast_model_was_used(cli):
    file = build_reactor(".", 3)
    text = f"""
    [plant]
    file = "{file}"
    dt = 0.02
    input_names = ["Tc"]
    input_limits = [250, 350]
    params = {{ UA = 2.2 }}
    operating_point = {{ output = 350 }}
    [task]
    steps = [1, 5]
    duration = 2
    tolerance = 0.1
    [design]
    budget = 2000
    held_out = 40
    [controllers.pid]
    tune = "PID"
    """
    status, _, _ = cli("run", "job.toml", text=text)
    assert status == 0 and "tuning ran on a fast model" in Path("out/report.html").read_text(encoding="utf-8")
    assert json.loads(Path("out/results.json").read_text())["controllers"]["pid"]["margins"]["least_disk"] >= 0.5
    twin = trim(Reactor(**SETTINGS, UA=2.2), output=350)
    assert fz.simulate(twin, fz.load("out/controllers/pid.json"), 354.0, 2.0).y[-20:] == pytest.approx(354.0, abs=0.1)


def test_the_time_left_is_of_the_whole_run_once_its_stages_are_known():
    now = [0.0]
    timer = _progress.StageTimer(lambda: now[0])
    timer.begin("loading")
    assert timer.line() == "0:00:00 loading: 0%, estimating the time left"
    now[0], timer.share = 10.0, 0.25
    assert timer.time_left() == "about 0:00:30 left"
    timer.expect({"a": 1.0, "b": 9.0})
    timer.begin("a")
    timer.begin("b")
    now[0], timer.share = 30.0, 1 / 9
    assert timer.line() == "0:00:30 b: 11%, about 0:01:20 left"


def test_redirected_output_gets_lines_while_a_stage_runs(monkeypatch):
    monkeypatch.setattr(_progress, "_FIRST_PAUSE", 0.01)
    log = io.StringIO()
    with _progress.ShownStages(Console(file=log, force_terminal=False)) as stage:
        stage("search")(0.5)
        for _ in range(3000):
            if "search: 50%, about" in log.getvalue():
                break
            time.sleep(0.01)
        assert "search: 50%, about" in log.getvalue()
