"""What design hands over goes the right way, and what the report says agrees with its figures."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path

import control
import numpy as np
import pytest
from verdicts import FOLDER, lag, missed, plants, ran, text_of

import fuzzyctl as fz
from fuzzyctl.analysis import stress
from fuzzyctl.controllers import PDFLC, PID
from fuzzyctl.design import LinearRule
from fuzzyctl.errors import ImpossibleTaskError, NoiseWarning
from fuzzyctl.loop import trim
from fuzzyctl.plants import InvertedPendulum

INVERSE = lag([-1, 1], [2, 3, 1], input_limits=(-20, 20))
PI = PID(0.5, 0.2, dt=0.1)
GIVEN = """
plant = { type = "transfer_function", num = [-1, 1], den = [2, 3, 1], dt = 0.1, input_limits = [-20, 20] }
controllers.mine = { type = "PID", kp = 0.5, ki = 0.2 }
design.held_out = 20
[task]
steps = [0.5, 2]
duration = 60
"""


def test_undershoot_is_that_of_python_control():
    loop = control.feedback(control.c2d(control.tf([-1, 1], [2, 3, 1]), 0.1) * control.tf([0.52, -0.5], [1, -1], 0.1))
    expected = control.step_info(loop, T=np.arange(601) * 0.1)["Undershoot"]
    for step in (2, -2):
        assert fz.simulate(INVERSE, PI, step, 60).metrics().undershoot == pytest.approx(expected, rel=1e-6)
    assert str(fz.simulate(lag(1, [1, 1]), PI, 1, 60).metrics().undershoot) == "0.0"
    assert math.isnan(fz.simulate(INVERSE, PI, fz.Sine(1, 0.1), 60).metrics().undershoot)


def test_undershoot_is_a_column_and_a_requirement_of_the_run_the_sweep_and_the_proof(cli):
    status, results, _ = ran(cli, GIVEN + "undershoot = 5")
    assert status == 1 and "undershoots by" in missed(results)["Undershoot at most 5%"]
    assert "Worst undershoot" in Path("results/report.html").read_text(encoding="utf-8")
    seen = results["controllers"]["mine"]["held_out"]["worst_undershoot"]
    for share, status, rate in ((0.99, "refuted", 0), (1.05, "proved", 1)):
        task = fz.Task(steps=(0.5, 2), duration=60, undershoot=share * seen)
        assert (fz.prove(INVERSE, PI, task).status, fz.sweep(INVERSE, PI, task, cases=20).pass_rate) == (status, rate)


def test_the_proof_finds_an_undershoot_that_the_search_misses():
    odd = fz.Variable("r", (-5, 5), {"odd": fz.fuzzy.trapmf(1.2345, 1.2345003, 1.2345022, 1.2345025)})
    gain = fz.Variable("kp", (-1, 1), {"more": fz.fuzzy.constant(0.3), "usual": fz.fuzzy.constant(0.0)})
    rules = fz.Sugeno([odd], [gain], ["if r is odd then kp is more", "if r is not odd then kp is usual"])
    law = fz.FuzzyController(rules, dt=0.1, kp=0.5, ki=0.2)
    task = fz.Task(steps=(0.5, 2), duration=60, undershoot=1.1 * fz.simulate(INVERSE, PI, 1, 60).metrics().undershoot)
    case = fz.prove(INVERSE, law, task).counterexample
    assert 1.2345 < case.step < 1.2345025 and "undershoots" in case.finding


def test_a_buck_converter_does_not_go_the_wrong_way():
    buck = trim(plants.Buck(dt=2e-5, delay=2e-5, input_limits=(0, 1)), output=12.0)
    task = fz.Task(steps=(0.5, 3), upsets=(0.02, 0.1), vary={"vin": [18, 30]}, noise=0.003, duration=0.006)
    law = fz.tune(buck, LinearRule, task, budget=3000).controller
    assert fz.simulate(buck, law, 9.0, 0.006).y.max() < 12.05


@pytest.mark.parametrize("family", [PID, LinearRule])
def test_an_inverse_response_stays_about_the_plants_own_unless_the_task_allows_more(family):
    own = control.step_info(control.tf([-1, 1], [2, 3, 1]))["Undershoot"]
    task = fz.Task(steps=(0.5, 2), duration=40)
    usual, free = (
        fz.evaluate(INVERSE, fz.tune(INVERSE, family, goal, budget=3000).controller, task, n_cases=20)
        for goal in (task, replace(task, undershoot=80))
    )
    assert usual.worst_undershoot < own + 2 < free.worst_undershoot and free.slowness < usual.slowness < math.inf


def test_a_required_settling_time_comes_before_the_default_undershoot():
    task = fz.Task(steps=(0.5, 2), duration=40, settling_time=4)
    assert not fz.evaluate(INVERSE, fz.tune(INVERSE, LinearRule, task, budget=6000).controller, task).missed


def test_the_step_that_a_controller_works_up_to_holds_on_every_variant():
    lane = plants.Lane(dt=0.02, delay=0.06, input_limits=(-0.3, 0.3), rate_limits=(-0.4, 0.4))
    law = fz.load(FOLDER / "lane_distilled.json")
    task = fz.Task(steps=(0.2, 1), variants=[lane.replace(speed=35)], tolerance=0.02, duration=30)
    limit = stress(lane, law, task).holds_to
    settled = [fz.simulate(lane.replace(speed=35), law, step, 30).metrics().settled for step in (limit, 1.05 * limit)]
    assert settled == [True, False]


@pytest.mark.parametrize(
    ("more", "limit"),
    [("bounds = { y = [-3, 9] }", 3), ("gain = [0.5, 1]", 0.5 * 20 / 0.98), ("setpoints = [0, 5]", 5)],
)
def test_that_step_follows_the_requirements_the_gains_and_the_set_points(cli, more, limit):
    text = GIVEN.replace("num = [-1, 1], den = [2, 3, 1]", "num = [1], den = [2.5, 1]").replace("60", "120")
    status, results, _ = ran(cli, text + more)
    stated = float(re.search(r"for steps up to ([\d.]+)", " ".join(results["verdict"]))[1])
    assert status == 0 and 0.96 * limit <= stated <= limit
    assert stated == results["controllers"]["mine"]["stress"]["holds_to"]


def test_a_constant_offset_is_no_runaway(cli):
    text = GIVEN.replace("kp = 0.5, ki = 0.2", "kp = 0.5, bias = 19").replace("[0.5, 2]", "[0.01, 0.02]")
    status, results, _ = ran(cli, text)
    mine = results["controllers"]["mine"]
    assert status == 1 and "runs away" not in " ".join(results["verdict"])
    assert mine["margins"]["status"] == "stable" and mine["stress"]["diverges_from"] is None


def test_moves_are_quoted_by_the_mean_that_ranks_them(cli):
    text = GIVEN.replace("steps = [0.5, 2]", "moves = { distance = [0.5, 4], speed = 0.5, acceleration = 0.1 }")
    _, results, _ = ran(cli, text)
    assert f"{results['controllers']['mine']['held_out']['mean_following_error']:.3g}" in results["verdict"][0]


def test_the_printed_rules_are_the_whole_law_and_each_sentence_has_its_figures(cli):
    text = text_of("noise_tuned").replace("input_limits", "operating_point = { input = 2, output = 30 }\ninput_limits")
    status, _, _ = cli("run", "job.toml", text=text)
    results = json.loads(Path("out/results.json").read_text())
    distilled = results["controllers"]["distilled"]
    law = fz.load("out/controllers/distilled.json")
    terms = f"{'-' if law.kr < 0 else '+'} {abs(law.kr):g} (r - y(0)) + 2 + the running sum of du"
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert status == 0 and f"command = u {terms}" in page.replace("\N{MINUS SIGN}", "-")
    disk = distilled["margins"]["least_disk"]
    assert f"{math.floor(1000 * disk) / 1000:.3f}" in page
    one, several = (distilled["stages"][name]["mean_settling_time"] for name in ("refined", "clusters"))
    assert ("One linear rule does as well" in page) == (distilled["rules"] == 1 and one <= 1.05 * several)


def test_a_margin_reads_the_same_wherever_it_stands(cli):
    _, results, _ = ran(cli, GIVEN.replace("kp = 0.5", "kp = 0.51"))
    disk = results["controllers"]["mine"]["margins"]["disk"]
    cells = re.findall(r"[>\s](\d\.\d{2,3})[<.\s]", Path("results/report.html").read_text(encoding="utf-8"))
    near = {cell for cell in cells if abs(float(cell) - disk) < 0.01}
    assert round(disk, 3) > disk and len(near) > 1 and all(f"{disk:.6f}".startswith(cell) for cell in near)


def test_noise_that_no_loop_can_filter_out_of_the_band_is_refused_at_once(cli):
    status, _, error = ran(cli, text_of("cstr_noise_band"))
    assert status == 2 and "the noise of 0.03 exceeds the band of 0.02" in error and "tolerance" in error


@pytest.mark.filterwarnings("default::fuzzyctl.errors.NoiseWarning")
def test_other_noise_above_the_band_is_named_first_and_in_a_failed_verdict(cli):
    status, results, error = ran(cli, GIVEN + "noise = 0.2")
    assert status == 1 and error.startswith("warning: the noise of 0.2 exceeds the band of 0.01")
    assert any("likely cause" in sentence and "tolerance" in sentence for sentence in results["verdict"])
    with pytest.warns(NoiseWarning, match="tolerance"):
        fz.tune(INVERSE, PID, fz.Task(steps=(0.5, 2), duration=20, noise=0.02), budget=500)


def test_a_step_that_pumping_can_do_is_not_impossible():
    hanging = InvertedPendulum(x0=(math.pi, 0.0), input_limits=(-1, 1))
    score = fz.evaluate(hanging, PID(1.0, dt=0.01), fz.Task(steps=(3.14, 3.1416), duration=8), n_cases=4)
    assert not score.left_out and not score.all_settled
    with pytest.raises(ImpossibleTaskError, match="moves the output by only"):
        fz.evaluate(hanging, PID(1.0, dt=0.01), fz.Task(steps=(3.14, 3.1416), duration=0.4))


def test_rules_that_never_act_are_not_given_the_credit():
    plant = lag(4, [1, 0.6, 4], dt=0.45, input_limits=(-10, 10))
    task = fz.Task(steps=(0.5, 3), gain=(0.9, 1.1), overshoot=2, settling_time=8, margin=0.4, duration=25)
    teacher, linear = (fz.tune(plant, family, task, budget=8000) for family in (PDFLC, LinearRule))
    system = fz.distill(
        plant, teacher.controller, task, contrast=True, budget=8000, linear=linear, n_cases=20
    ).controller.system
    assert system.n_rules == 1 or system.inputs[0].sets["small"](3.0) < 1
