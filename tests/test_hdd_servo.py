"""The main job, run in full and checked from its files."""

import csv
import json
import re

import numpy as np
import pytest

import fuzzyctl as fz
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


def test_distilled_on_the_unit_step(hdd_run):
    law = fz.load(hdd_run / "controllers" / "distilled.json")
    trace = fz.simulate(HDDServo(), law, reference=1.0, duration=0.02)
    assert law.system.n_rules <= 8
    assert trace.until(0.01).t.size == 41 and trace.until(0.01).metrics().rmse <= 0.19
    assert trace.metrics().settling_time <= 1.25e-3 and trace.metrics().overshoot <= 2


def test_the_seek_envelope(hdd_run):
    ratio, overshoot = seek(fz.load(hdd_run / "controllers" / "distilled.json"))
    assert ratio <= 1.7 and overshoot <= 5
    assert seek(fz.load(hdd_run / "controllers" / "pid_tuned.json"))[0] <= 3.3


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
    assert re.findall("<h2>(.*?)</h2>", page)[0] == "Verdict"
    links = re.findall(r'(?:src|href)="([^"]{0,5})', page)
    assert len(links) > 10 and set(links) == {"data:"}
    assert "0.2129" in page and "u_prev" in page
