"""The whole pipeline from Python gives what a scenario file gives."""

import dataclasses
import json
import tomllib
from pathlib import Path

import control
import coupled
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import fuzzyctl as fz
from fuzzyctl._display import rounded_down, rounded_up
from fuzzyctl.analysis import stress, worst_case
from fuzzyctl.controllers import PID
from fuzzyctl.design import Tuned
from fuzzyctl.errors import ExportWarning
from fuzzyctl.loop import LinearPlant

FILE = """
title = "Comparison of controllers"
plant = { type = "transfer_function", num = [2.0], den = [5.0, 1.0], dt = 0.25, delay = 0.5, input_limits = [-10, 10] }
design = { budget = 300, held_out = 12 }
task = { steps = [0.5, 2.0], duration = 20.0, gain = [0.9, 1.1], margin = 0.4, overshoot = 20, bounds.y = [-3, 3] }
"""
LAG = control.tf(2, [5, 1])
PLANT = LinearPlant.from_control(LAG, dt=0.25, delay=0.5, input_limits=[-10, 10])
TASK = fz.Task(**tomllib.loads(FILE)["task"])
EFFORT = {"budget": 300, "n_cases": 12}
GOOD = PID(1.5, 0.3, dt=0.25)
SLOW = PID(0.1, 0.02, dt=0.25)
PI = control.tf([1.5, 0.3], [1, 0])


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def result():
    return fz.compare(PLANT, {"<b>$mine$": SLOW, "good": GOOD}, TASK, **EFFORT)


def contents(folder):
    files = {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in Path(folder).rglob("[!.]*.*")}
    return files | {"results.json": json.loads(files["results.json"]) | {"scenario": None}}


@pytest.mark.slow
def test_run_writes_what_a_scenario_without_controllers_writes(cli):
    status = cli("run", "job.toml", "--out", "file", "--seed", "3", text=FILE)[0]
    result = fz.run(PLANT, TASK, seed=3, **EFFORT)
    assert contents(result.save("python")) == contents("file")
    assert (result.passed, result.subject.name) == (status == 0, "distilled")


def test_compare_and_assess_decide_as_a_scenario_does(cli):
    text = (
        FILE + 'sweep.cases = 8\ncontrollers.pid.tune = "PID"\ncontrollers.slow = {type = "PID", kp = 0.1, ki = 0.02}'
    )
    assert cli("run", "job.toml", "--out", "file", text=text)[0] == 0
    result = fz.compare(PLANT, {"pid": PID, "slow": SLOW}, TASK, sweep={"cases": 8}, **EFFORT)
    assert contents(result.save("python")) == contents("file")
    verdict = fz.assess(PLANT, result.controllers["pid"], TASK, n_cases=12, sweep={"cases": 8})
    listed = contents("file")["results.json"]["controllers"]["pid"]["requirements"]
    assert verdict.passed and [item._asdict() for item in verdict.requirements] == listed
    assert {"Passes the sweep", "Disk margin at least 0.4"} < {item["name"] for item in listed}


def test_the_first_entry_gets_the_verdict_even_if_a_rival_is_better(result):
    assert not result.passed and result.verdict.unmet[0].name == "Settles"
    assert result.table["passed"].to_dict() == {"<b>$mine$": False, "good": True}
    assert result.table.loc["good", "disk_margin"] == result.entries[1].robustness.least_disk > 0.4
    assert contents(result.save("out"))["results.json"]["verdict"][0].startswith("Do not use <b>$mine$")
    assert fz.load("out/controllers/_b__mine_.json") == result.controllers["<b>$mine$"]


def test_a_verdict_without_its_proof_is_open_and_no_pass(result):
    rival = result.entries[1].verdict
    assert (rival.unmet, rival.status, rival.passed) == ([], "open", False)


def test_saving_spares_a_users_file_and_keeps_earlier_controllers(result):
    Path("lab").mkdir()
    Path("lab/traces.csv").write_text("mine")
    with pytest.raises(fz.FuzzyctlError, match=r"traces\.csv would be replaced.*another folder\.$"):
        result.save("lab")
    assert [path.read_text() for path in Path("lab").iterdir()] == ["mine"]
    result.save("out")
    fz.compare(PLANT, {"good": SLOW}, TASK, **EFFORT).save("out")
    assert fz.load("out/earlier-1/controllers/good.json").kp == GOOD.kp


def test_a_controller_that_no_file_can_hold_does_not_cost_the_report():
    @dataclasses.dataclass(frozen=True)
    class Mine(PID):
        pass

    result = fz.compare(PLANT, {"mine": Mine(1.5, 0.3, dt=0.25), "slow": SLOW}, TASK, **EFFORT)
    with pytest.warns(ExportWarning, match="mine is left out"):
        assert set(contents(result.save("out"))) == {
            "report.html",
            "results.json",
            "traces.csv",
            "controllers/slow.json",
        }


@pytest.mark.parametrize(
    ("controllers", "options", "message"),
    [
        ({}, {}, "by name"),
        ([GOOD], {}, "by name"),
        ({1: GOOD}, {}, "must be text"),
        ({"a b": GOOD, "A_b": SLOW}, {}, "same file"),
        ({"a": "PID"}, {}, "a: the controller must be"),
        ({"a": Tuned(GOOD, 1.0, 1)}, {}, r"Give its \.controller"),
        ({"a": fz.FuzzyController}, {}, "cannot be tuned"),
        ({"a": GOOD.replace(dt=0.1)}, {}, "mismatched sample times"),
        ({"a": GOOD}, {"dt": 0.1}, "mismatched sample times"),
        ({"a": GOOD}, {"sweep": {"case": 5}}, "cases"),
        ({"a": GOOD}, {"budget": 0}, "budget"),
    ],
)
def test_bad_arguments_are_refused(controllers, options, message):
    with pytest.raises(fz.FuzzyctlError, match=message):
        fz.compare(PLANT, controllers, TASK, **options)


@pytest.mark.parametrize(
    "figures",
    [
        lambda *pair, **dt: fz.margins(*pair, **dt).disk,
        lambda *pair, **dt: fz.evaluate(*pair, TASK, n_cases=5, **dt).slowness,
        lambda *pair, **dt: fz.sweep(*pair, TASK, cases=5, jobs=1, **dt).mean_settling_time,
        lambda *pair, **dt: fz.prove(*pair, TASK, work=1e7, **dt).reason,
        lambda *pair, **dt: worst_case(*pair, TASK, **dt).step,
        lambda *pair, **dt: stress(*pair, TASK, **dt).gain_limit,
        lambda *pair, **dt: fz.assess(*pair, TASK, n_cases=5, **dt).requirements,
        lambda plant, law, **dt: fz.compare(plant, {"pi": law}, TASK, n_cases=5, **dt).verdict.requirements,
    ],
)
def test_continuous_systems_take_dt_or_the_controllers(figures):
    assert figures(LAG, PI, dt=0.25) == figures(LAG, PI.sample(0.25))
    with pytest.raises(fz.FuzzyctlError, match="give dt"):
        figures(LAG, PI)


def test_design_takes_dt_and_every_result_shows_itself(result):
    tuned = fz.tune(LAG, PID, TASK, dt=0.25, budget=300, strict=False)
    assert tuned == fz.tune(LinearPlant.from_control(LAG, dt=0.25), PID, TASK, budget=300, strict=False)
    rules = fz.distill(LAG, PI, TASK, dt=0.25, max_rules=1, strict=False, proof_work=0, **EFFORT)
    assert rules.controller.dt == 0.25
    verdict = result.verdict
    robustness = verdict.robustness
    swept = fz.sweep(PLANT, GOOD, TASK, cases=5, jobs=1)
    parts = (verdict.score, verdict.proof, robustness.margins, robustness.stress, result.subject.largest)
    for shown in (tuned, rules, swept, result, verdict, *parts):
        assert repr(shown).startswith(f"<{type(shown).__name__}: ") and len(repr(shown)) < 200
        assert "<table" in shown._repr_html_()
    assert result._repr_html_().count("&lt;b&gt;$mine$") == 2 and "<b>$" not in result._repr_html_()


def test_the_plot_of_a_comparison_shows_each_run(result):
    figure = result.plot()
    figure.savefig("plot.png")
    output, command = figure.axes
    for entry, y, u in zip(result.entries, output.lines, command.lines, strict=False):
        shown = entry.largest.until(y.get_xdata()[-1])
        np.testing.assert_array_equal([y.get_ydata(), u.get_ydata()], [shown.y, shown.u])
    assert len(command.lines) == len(figure.legends[0].texts) == 2


def test_a_trace_as_a_table_and_a_figure():
    trace = fz.simulate(PLANT, GOOD, 2.0, 5.0)
    expected = pd.DataFrame({"t": trace.t, "r": trace.r, "y": trace.y, "u": trace.u, "status": trace.status})
    pd.testing.assert_frame_equal(trace.to_frame(), expected)
    figure = fz.simulate(PLANT, SLOW, 2.0, 5.0).plot(trace.plot(label="good"), label="slow")
    assert [text.get_text() for text in figure.axes[0].get_legend().texts] == ["good", "reference", "slow"]
    np.testing.assert_array_equal(figure.axes[1].lines[0].get_ydata(), trace.u)
    column = fz.simulate(coupled.wood_berry(), coupled.blt(), [1.0, 0.0], 10.0)
    assert list(column.to_frame())[1:-1] == ["r_top", "r_bottom", "y_top", "y_bottom", "u_reflux", "u_steam"]
    assert [axes.get_ylabel() for axes in column.plot().axes] == ["top", "bottom", "reflux", "steam"]
    with pytest.raises(fz.FuzzyctlError, match="with 4 axes"):
        column.plot(figure)


@pytest.mark.parametrize(("table", "cls"), [("task", fz.Task), ("plant", fz.Plant)])
def test_a_table_takes_the_keys_of_its_constructor(cli, table, cls):
    """A value that no field takes is refused as that field's, and not as an unknown key."""
    heads = {
        "task": "plant = { type = 'Tank' }\n[task]\n",
        "plant": "task.steps = [1, 2]\ntask.duration = 9\n[plant]\n",
    }
    known = {
        "task": {"duration": "9", "upsets": "[1, 2]"},
        "plant": {"type": "'transfer_function'", "num": "[1]", "den": "[1, 1]", "dt": "1"},
    }
    for name in [field.name for field in dataclasses.fields(cls) if field.name != "goals"] + ["other"]:
        text = heads[table] + "".join(
            f"{key} = {value}\n" for key, value in (known[table] | {name: "12:00:00"}).items()
        )
        status, _, error = cli("run", "job.toml", text=text)
        assert status == 2 and name in error and ("unknown key" in error) == (name == "other"), error


def test_a_rounded_bound_stays_a_bound():
    for value in (10 ** np.random.default_rng(0).uniform(-9, 9, 200)).tolist():
        ends = rounded_down(value), rounded_up(value)
        assert ends[0] <= value <= ends[1] <= 1.0100001 * ends[0]
        assert all(end == float(f"{end:.3g}") for end in ends)
    assert (rounded_up(0.1 + 0.2), rounded_down(0.7 + 0.1), f"{rounded_up(0.0):g}") == (0.3, 0.8, "0")
