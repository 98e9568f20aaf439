"""Labelled data are matched by name, or refused."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fuzzyctl as fz
from fuzzyctl.cluster import FCM, FMNN, KDEClustering, Subtractive
from fuzzyctl.identify import GSETSK, NARX, TSKRegressor

SYSTEM = fz.Sugeno(
    [fz.Variable.triangles(name, (0, 1), ["low", "high"]) for name in "ab"],
    [fz.Variable("y", (0, 11))],
    ["if a is low then y = a + 10*b", "if a is high then y = a + 10*b"],
)


def frame(columns, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).uniform(size=(80, len(columns))), columns=list(columns))


def backwards(table):
    return table[table.columns[::-1]]


def test_a_system_takes_columns_by_name_and_leaves_out_the_others():
    table = frame("btax").assign(note="text")
    expected = table.a + 10 * table.b
    np.testing.assert_allclose(SYSTEM(table), expected)
    np.testing.assert_allclose(SYSTEM.where_fired(table)[:, 0], expected)
    np.testing.assert_allclose(SYSTEM.firing_strengths(table)[:, 1], table.a)


def test_a_system_takes_a_series_by_its_labels():
    row = pd.Series({"b": 0.5, "a": 0.25})
    assert SYSTEM(row) == pytest.approx(5.25)
    assert SYSTEM.firing_strengths(row).tolist() == [0.75, 0.25]
    assert [bar.get_width() for bar in fz.plot_rules(SYSTEM, row, Figure().subplots()).patches] == [0.75, 0.25]


def test_default_labels_go_by_position():
    assert SYSTEM(pd.DataFrame([[0.25, 0.5]])) == pytest.approx([5.25])
    assert SYSTEM(pd.Series([0.25, 0.5])) == pytest.approx(5.25)


@pytest.mark.parametrize(
    ("columns", "message"),
    [("aB", "lacks 'b'; it has 'a', 'B'.*to_numpy"), ([1, 0], "lacks 'a', 'b'"), ("aba", "'a' more than once")],
)
def test_names_that_do_not_match_are_refused(columns, message):
    for call in (SYSTEM, SYSTEM.where_fired, SYSTEM.firing_strengths):
        with pytest.raises(fz.FuzzyctlError, match=message):
            call(frame(columns))


@pytest.mark.parametrize("columns", ["ab", [0, 1], [7, 3]])
@pytest.mark.parametrize("kind", [FCM, FMNN, KDEClustering, Subtractive, GSETSK, lambda: TSKRegressor(max_rules=1)])
def test_estimators_refuse_features_in_another_order(kind, columns):
    table = frame(columns)
    model = kind().fit(table, table.iloc[:, 0])
    model.predict(table)
    with pytest.raises(fz.FuzzyctlError, match="was fitted on"):
        model.predict(backwards(table))


def test_targets_are_matched_by_name_also_after_saving(tmp_path):
    x, y = frame("ab"), frame("aq", seed=1)
    expected = GSETSK().fit(x, y).predict(x)
    begun = GSETSK().fit(x[:40], y[:40])
    fz.save(begun, tmp_path / "begun.json")
    for model in (begun, fz.load(tmp_path / "begun.json")):
        np.testing.assert_allclose(model.partial_fit(x[40:], backwards(y)[40:]).predict(x), expected)
        assert model.score(x, backwards(y)) == model.score(x, y)
        with pytest.raises(fz.FuzzyctlError, match="lacks 'q'"):
            model.partial_fit(x, frame("az"))


@pytest.mark.parametrize(("inputs", "outputs"), [("ab", "pq"), ([4, 2], [9, 7])])
def test_a_narx_matches_signals_by_name(inputs, outputs):
    u = frame(inputs)
    y = pd.DataFrame(np.roll(u.to_numpy(), 1, axis=0) @ [[1, 0], [2, -3]], columns=list(outputs))
    model = NARX(order=1, lag=1, max_rules=1, refine=False).fit(u, y)
    for runner in (model, model.plant_) if inputs == "ab" else (model,):
        np.testing.assert_allclose(runner.simulate(backwards(u), backwards(y)[:5]), y, atol=1e-3)
        with pytest.raises(fz.FuzzyctlError, match="lacks"):
            runner.simulate(y, u[:5])


def test_a_narx_that_was_fitted_without_names_goes_by_position():
    u, y = frame("ab"), frame("p", seed=1)
    model = NARX(order=1, lag=1, max_rules=1, refine=False).fit(u.to_numpy(), y.to_numpy())
    np.testing.assert_array_equal(model.simulate(u, y[:5]), model.simulate(u.to_numpy(), y.to_numpy()[:5]))
