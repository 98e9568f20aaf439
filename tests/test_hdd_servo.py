"""The main job, run in full and checked from its files."""

import csv
import json
import re
from dataclasses import replace

import control
import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC
from fuzzyctl.plants import HDDServo

NAMES = ["pid_paper", "pid_tuned", "linear_tuned", "pd_flc", "kde_paper", "distilled", "ptos"]


def seek(controller, n=1000):
    """Settling / bang-bang time and overshoot on fresh cases, in a loop that shares nothing with the engine."""
    rng, ratios, overshoots = np.random.default_rng(12345), [], []
    for _ in range(n):
        r, gain = rng.choice([-1, 1]) * np.exp(rng.uniform(np.log(0.5), np.log(500))), rng.uniform(0.9, 1.1)
        running, y, v, ys = controller.start(), 0.0, 0.0, []
        for _ in range(81):
            ys.append(y / r)
            u = running.step(r, y)
            assert abs(u) <= 3
            y, v = y + 1.664 * v + 1.384 * gain * u, v + 1.664 * gain * u
        settling = np.flatnonzero(np.abs(np.array(ys) - 1) > 0.02)[-1] + 1
        assert settling < 70
        ratios.append(settling / max(2, np.ceil(2 * np.sqrt(abs(r) / (3 * 1.664**2)))))
        overshoots.append(100 * (max(ys) - 1))
    return np.mean(ratios), max(overshoots)


def least_disk(law):
    drives = (control.tf(gain * (1.664 / law.dt) ** 2, [1, 0, 0]) for gain in (0.9, 1.0, 1.1))
    return min(fz.margins(drive, law).disk for drive in drives)


def assert_meets_the_targets(law):
    trace = fz.simulate(HDDServo(), law, reference=1.0, duration=0.02)
    assert law.system.n_rules <= 5 and least_disk(law) >= 0.7
    assert trace.until(0.01).t.size == 41 and trace.until(0.01).metrics().rmse <= 0.19
    assert trace.metrics().settling_time <= 1.0001e-3 and trace.metrics().overshoot <= 2
    ratio, overshoot = seek(law)
    assert ratio <= 1.55 and overshoot <= 3


def test_distilled_meets_its_targets(hdd_run):
    assert_meets_the_targets(fz.load(hdd_run / "controllers" / "distilled.json"))


@pytest.mark.parametrize("seed", range(1, 5))
@pytest.mark.slow
def test_so_it_does_with_other_seeds(seed, envelope):
    task = replace(envelope, margin=0.7)
    teacher = fz.tune(HDDServo(), PDFLC, task, seed=seed).controller
    assert_meets_the_targets(fz.distill(HDDServo(), teacher, task, seed=seed).controller)


@pytest.mark.parametrize(("name", "ratio"), [("pd_flc", 2.0), ("linear_tuned", 2.3), ("pid_tuned", 2.8), ("ptos", 2.2)])
def test_the_rivals_are_tuned_well_at_the_same_margin(hdd_run, name, ratio):
    law = fz.load(hdd_run / "controllers" / f"{name}.json")
    assert seek(law)[0] <= ratio and least_disk(law) >= 0.7


def test_the_verdict_names_the_best_rival_and_every_stage_is_scored(hdd_run):
    results = json.loads((hdd_run / "results.json").read_text(encoding="utf-8"))
    assert results["passed"] and results["verdict"][1].startswith("The best rival, pd_flc")
    ratios = {name: stage["settling_ratio"] for name, stage in results["controllers"]["distilled"]["stages"].items()}
    assert ratios.keys() == {"teacher", "linear", "fitted", "clusters", "even knots", "refined"}
    assert ratios["refined"] < ratios["teacher"] < ratios["linear"]


def test_the_files_agree_with_the_saved_controllers(hdd_run):
    results = json.loads((hdd_run / "results.json").read_text())["controllers"]
    rows = list(csv.DictReader((hdd_run / "traces.csv").read_text().splitlines()))
    assert list(results) == NAMES
    for name in NAMES:
        trace = fz.simulate(HDDServo(), fz.load(hdd_run / "controllers" / f"{name}.json"), 1.0, 0.02)
        assert [float(row["y"]) for row in rows if (row["controller"], row["case"]) == (name, "step")] == [*trace.y]
        assert results[name]["step"]["rmse"] == trace.until(0.01).metrics().rmse
    assert results["pid_paper"]["step"]["rmse"] == pytest.approx(0.2835, abs=5e-5)


def test_the_papers_recipe_works_for_its_one_step_only(hdd_run):
    recipe = json.loads((hdd_run / "results.json").read_text())["controllers"]["kde_paper"]
    assert recipe["step"]["status"] == "settled"
    assert recipe["held_out"]["settled"] < recipe["held_out"]["cases"] / 2


def test_the_report_is_self_contained_and_starts_with_the_verdict(hdd_run):
    page = (hdd_run / "report.html").read_text(encoding="utf-8")
    assert re.findall("<h2.*?>(.*?)</h2>", page)[0] == "Pass"
    links = re.findall(r'(?:src|href)="([^"]{0,5})', page)
    assert len(links) > 10 and set(links) == {"data:"}
    assert "0.2129" in page and "u_prev" in page
