"""The identification scenarios, against the figures of their papers."""

import json
import tomllib

import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl import plugins
from fuzzyctl.scenario import run_scenario
from fuzzyctl.scenario._job import Job
from fuzzyctl.scenario._run import prepare


def first_experiment(name, data=None, **changes):
    document = tomllib.loads(plugins.find("scenarios", name).read_text(encoding="utf-8"))
    document["experiments"] = [document["experiments"][0] | changes]
    if name == "abalone":
        document["experiments"][0]["models"]["default"] = {"max_rules": 2}  # to save time
    outcome = prepare(document, Job(name, plugins.find("scenarios", name).parent, 0, data, lambda label: float)).run()
    return next(iter(outcome.results["experiments"].values()))


def assert_matches_the_paper(model):
    assert abs(model["rules"][0] - model["published"]["rules"]) <= 2
    assert list(model["rmse"].values())[-1][0] <= model["published"]["rmse"][-1]


@pytest.mark.slow
def test_mackey_glass(tmp_path):
    run_scenario("mackey_glass", tmp_path)
    models = json.loads((tmp_path / "results.json").read_text())["experiments"]["Six steps ahead"]
    for name in ("cfmn_a", "cfmn_b", "cfmn_c", "fmnn", "anfis"):
        assert_matches_the_paper(models[name])
    assert models["default"]["rules"][0] <= 16 and models["default"]["rmse"]["test"][0] <= 0.0015
    assert fz.load(tmp_path / "models" / "1_default.json").inputs[0].name == "y(k-18)"


@pytest.mark.slow
def test_juang_lin():
    models = first_experiment("juang_lin")
    assert_matches_the_paper(models["cfmn_a"])
    assert_matches_the_paper(models["cfmn_b"])


@pytest.mark.slow
def test_gas_furnace(shared):
    models = first_experiment("gas_furnace", shared / "data" / "gas_furnace.csv")
    assert_matches_the_paper(models["cfmn"])
    assert models["linear"]["mse"]["train"][0] == pytest.approx(0.176, abs=5e-4)


@pytest.mark.parametrize("name", ["abalone", "auto_mpg"])
@pytest.mark.slow
def test_tables_4_and_5_lie_within_the_spread_over_splits(shared, name):
    models = first_experiment(name, shared / "data", repeats=10)
    ours, paper = models["cfmn"]["rmse"]["test"], models["cfmn"]["published"]["rmse"][-1]
    assert min(ours) <= paper <= max(ours)
    assert np.median(models["default"]["rmse"]["test"]) < np.median(models["linear"]["rmse"]["test"])


@pytest.mark.slow
def test_table_1_runs_at_the_papers_rule_counts():
    models = first_experiment("narendra", repeats=1)
    for name in ("kde", "subtractive", "anfis"):
        assert models[name]["rules"] == [models[name]["published"]["rules"]]
        assert models[name]["mse"]["train"] < models["linear"]["mse"]["train"]


@pytest.mark.slow
def test_missing_data_is_named_with_its_source(tmp_path):
    with pytest.raises(fz.FuzzyctlError, match=r"needs the file abalone\.csv.*--data.*UCI"):
        run_scenario("abalone", tmp_path)
    outcome, _ = run_scenario("clustering", tmp_path)
    assert "x12.csv" in outcome.page.verdict[-1] and "ppclust" in outcome.page.verdict[-1]
    found = outcome.results["examples"]["CFMN example 1"]
    assert [len(found[name]["centres"]) for name in list(found)[:3]] == [3, 2, 3]
