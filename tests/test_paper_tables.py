"""The identification scenarios, against the figures of their papers."""

import json
import tomllib

import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl import plugins
from fuzzyctl.cluster import KDEClustering
from fuzzyctl.identify import TSKRegressor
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
        assert models[name]["rules"][0] == models[name]["published"]["rules"]
        assert models[name]["mse"]["train"][0] < models["linear"]["mse"]["train"][0]
    kde = models["kde"]
    for ours, paper in zip(kde["mse"].values(), kde["published"]["mse"], strict=True):
        assert len(ours) == 40 and min(ours) <= paper <= max(ours)


def test_unscaled_kde_rules_are_the_papers_equation_6():
    rng = np.random.default_rng(0)
    x = rng.normal([[0, 0]] * 40 + [[3, 1]] * 40 + [[1, 8]] * 40, 0.3)
    model = TSKRegressor(KDEClustering(), scaling="none", refine=False).fit(x, x.sum(axis=1))
    centres = model.clusterer_.cluster_centers_[:, :2]
    degrees = np.exp(-4 * len(centres) ** 2 * ((x[:, None] - centres) ** 2).sum(axis=2))
    assert len(centres) == 3
    np.testing.assert_allclose(model.system_.firing_strengths(x), degrees, atol=1e-12)
    for bad in (TSKRegressor(scaling="none"), TSKRegressor(KDEClustering(), scaling="raw")):
        with pytest.raises(fz.FuzzyctlError, match="scaling"):
            bad.fit(x, x[:, 0])


def test_the_report_says_which_of_the_papers_errors_lie_within_the_spread():
    path = plugins.find("scenarios", "narendra")
    document = tomllib.loads(path.read_text(encoding="utf-8"))
    line = {"max_rules": 1, "repeats": 6, "published": {"rules": 1, "errors": [0.52, 1e-9, 99.0]}}
    document["experiments"] = [document["experiments"][0] | {"repeats": 1, "models": {"default": line}}]
    outcome = prepare(document, Job("narendra", path.parent, 0, None, lambda label: float)).run()
    errors = outcome.results["experiments"]["Table 1"]["default"]["mse"]["train"]
    assert len(errors) == 6 and min(errors) < 0.52 < max(errors)
    assert "within our spread between draws: 1 of 3 for default." in outcome.page.verdict[0]
    line["repeats"] = 1001
    with pytest.raises(fz.FuzzyctlError, match="repeats can be 1000 at most"):
        prepare(document, Job("narendra", path.parent, 0, None, lambda label: float))


@pytest.mark.slow
def test_missing_data_is_named_with_its_source(tmp_path):
    with pytest.raises(fz.FuzzyctlError, match=r"needs the file abalone\.csv.*--data.*UCI"):
        run_scenario("abalone", tmp_path)
    outcome, _ = run_scenario("clustering", tmp_path)
    assert "x12.csv" in outcome.page.verdict[-1] and "ppclust" in outcome.page.verdict[-1]
    found = outcome.results["examples"]["CFMN example 1"]
    assert [len(found[name]["centres"]) for name in list(found)[:3]] == [3, 2, 3]
