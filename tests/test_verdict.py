"""The exit status and `passed` follow every requirement, and each requirement can fail."""

import json
import re
import shutil
from pathlib import Path

import control
import numpy as np
import pytest
from samples import FIXTURES

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.errors import MarginWarning, UnstableError
from fuzzyctl.loop import LinearPlant
from fuzzyctl.loop.metrics import travel

LAG = """
plant = { type = "transfer_function", num = [2.0], den = [5.0, 1.0], delay = 0.4, dt = 0.1, input_limits = [-10, 10] }
design = { held_out = 20, budget = 2000 }
[task]
steps = [0.2, 3.0]
duration = 30.0
"""
GOOD = '[controllers.good]\ntype = "PID"\nkp = 2.0\nki = 0.4\n'
FRAGILE = '[controllers.fragile]\ntype = "PID"\nkp = 6.5\nki = 1.0\n'
SLOW_RESONANCE = LinearPlant.from_control(
    control.tf([0.9, -0.04, 900.0], [1.0, 1.06, 900.06, 900.0]), dt=0.01, input_limits=(-10, 10)
)


@pytest.fixture
def run(cli):
    """Runs a scenario's text, or a file of fixtures/plants. Gives the exit status and results.json."""

    def run(scenario):
        shutil.copytree(FIXTURES / "plants", ".", dirs_exist_ok=True)
        status, _, error = cli("run", "job.toml", text=Path(scenario).read_text() if ".toml" in scenario else scenario)
        assert status < 2, error
        results = json.loads(Path("out/results.json").read_text(encoding="utf-8"))
        assert results["passed"] == (status == 0) != results["verdict"][0].startswith("Do not use")
        return status, results

    return run


def unmet(results):
    listed = results["controllers"][results["subject"]]["requirements"]
    return {item["name"]: item["status"] for item in listed if item["status"] != "met"}


def test_a_plant_that_stops_short_of_the_step_fails(cli):
    shutil.copytree(FIXTURES / "plants", ".", dirs_exist_ok=True)
    status, out, error = cli("run", "end_stop.toml")
    assert status != 0 and "settles in all" not in out
    assert re.search("moves the output by only 2 |fails to settle in 50 of 50", out + error)


def test_a_failed_sweep_fails_the_run(run):
    status, results = run("failed_sweep.toml")
    assert (status, unmet(results)) == (1, {"Passes the sweep": "missed"})
    assert "passes 0 of the sweep's 50 cases" in results["verdict"][0]


def test_a_missed_margin_fails_the_run(run):
    status, results = run(LAG + FRAGILE)
    assert (status, unmet(results)) == (1, {"Disk margin at least 0.5": "missed"})
    assert run(LAG + "margin = 0.2\n" + FRAGILE)[0] == 0


def test_a_comparison_row_may_fail(run):
    status, results = run(LAG + FRAGILE + GOOD)
    assert (status, results["subject"], results["controllers"]["fragile"]["passed"]) == (0, "good", False)
    assert "but it has a disk margin of" in results["verdict"][1]


def test_a_mode_that_grows_slowly_fails_the_run_even_with_no_margin_asked(run):
    text = (FIXTURES / "plants" / "slow_resonance.toml").read_text().replace("[design]", "margin = 0\n[design]")
    status, results = run(text.replace('tune="PID"', 'type = "PID"\nkp = 23\nki = 110\nkd = 1\ntf = 0.002\nb = 0'))
    assert results["controllers"]["pid"]["held_out"]["settled"] == 50
    assert (status, unmet(results)) == (1, {"Stable at rest": "missed", "Stays settled": "missed"})


def test_design_on_a_slow_resonance_is_stable_or_fails(run):
    status, _ = run("slow_resonance.toml")
    late = fz.simulate(SLOW_RESONANCE, fz.load("out/controllers/pid.json"), 1.0, 300).y[-1000:]
    assert status == 1 or np.abs(late - 1).max() < 0.02


@pytest.mark.slow
def test_a_margin_out_of_reach_fails_with_what_can_be_reached(run):
    plant = 'plant = { type = "transfer_function", num = [1], den = [1, -1], delay = 0.5, dt = 0.05 }\n'
    task = "task = { steps = [0.5, 1], duration = 30, margin = 0.9 }\ndesign = { budget = 4000, held_out = 20 }\n"
    status, results = run(plant + task + 'controllers.pid.tune = "PID"')
    reached = results["controllers"]["pid"]["margins"]["disk"]
    assert status == 1 and 0.3 < reached < 0.9
    assert f"reached on this plant is a disk margin of {np.floor(100 * reached) / 100:.2f}" in " ".join(
        results["verdict"]
    )


@pytest.mark.slow
def test_a_margin_that_cannot_be_checked_is_no_pass(run):
    Path("stepped.py").write_text(
        "import control, numpy as np\n"
        "rate = lambda t, x, u, params: np.floor(1000 * u + 0.25) / 1000 - x\n"
        "plant = control.nlsys(rate, lambda t, x, u, params: x, inputs=1, outputs=1, states=1)\n"
    )
    text = 'plant = { type = "stepped:plant", dt = 0.1 }\ndesign.held_out = 5\n[task]\nsteps = [1, 2]\nduration = 40\n'
    status, results = run(text + GOOD)
    assert status == 1 and set(unmet(results).values()) == {"not checked"}
    status, results = run(text + "margin = 0\n" + GOOD)
    assert status == 0 and "only simulation speaks for its stability" in results["verdict"][2]


def test_the_library_hands_over_no_unstable_loop_and_warns_of_a_thin_margin():
    def plant(delay):
        return LinearPlant.from_control(control.tf(1, [1, -1]), dt=0.1, delay=delay)

    task = fz.Task(steps=(0.5, 1), duration=20, margin=0.9)
    with pytest.raises(UnstableError):  # No PID holds this plant once the delay passes 2 s.
        fz.tune(plant(2.5), PID, task, budget=1000)
    assert fz.tune(plant(2.5), PID, task, budget=1000, strict=False).disk == 0
    with pytest.warns(MarginWarning, match="the task asks for 0.9"):
        fz.tune(plant(0.5), PID, task, budget=3000)


def test_a_required_goal_is_missed_until_the_tuner_aims_at_it():
    plant, plain = LinearPlant.from_control(control.tf(1, [4, 1]), dt=0.1), {"steps": (1, 2), "duration": 20}
    task, found = fz.Task(**plain, goals=[fz.Goal(travel, at_most=3.0)]), []
    for tuned_on in (fz.Task(**plain), task):
        law = fz.tune(plant, PID, tuned_on, budget=3000).controller
        listed = fz.assess(plant, law, task).requirements
        found.append(
            ([item.name for item in listed if item.status != "met"], fz.sweep(plant, law, task).pass_rate == 1)
        )
    assert found == [(["travel at most 3"], False), ([], True)]


@pytest.mark.slow
def test_a_stiff_plant_is_simulated(run):
    status, results = run("stiff.toml")
    assert (status, results["controllers"]["pid"]["held_out"]["diverged"]) == (0, 0)
