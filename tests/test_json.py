import json
import warnings
from dataclasses import dataclass

import control
import numpy as np
import pytest
from random_systems import CURVED, LINEAR, random_points, random_system
from samples import FIXTURES, controllers

import fuzzyctl as fz
from fuzzyctl.errors import CoverageWarning
from fuzzyctl.formats import _upgrade
from fuzzyctl.loop import LinearPlant
from fuzzyctl.plants import HDDServo

DISTILLED = (FIXTURES / "v1" / "distilled.json").read_text()


def reloaded(model, tmp_path):
    fz.save(model, tmp_path / "model.json")
    with warnings.catch_warnings(action="ignore", category=CoverageWarning):
        return fz.load(tmp_path / "model.json")


@pytest.mark.parametrize("name", controllers())
def test_a_reloaded_controller_gives_identical_outputs(name, tmp_path):
    law = controllers()[name]
    again = reloaded(law, tmp_path)
    assert again == law
    np.testing.assert_array_equal(*(fz.simulate(HDDServo(), c, -77.0, 0.02).u for c in (law, again)))


@pytest.mark.parametrize("kind", [fz.Mamdani, fz.Sugeno])
@pytest.mark.parametrize("seed", range(8))
def test_a_reloaded_system_gives_identical_outputs(seed, kind, tmp_path):
    system = random_system(seed, CURVED + LINEAR, kind)
    again, points = reloaded(system, tmp_path), random_points(system, 10)
    assert again == system
    np.testing.assert_array_equal(again(points), system(points))


def test_plants_infinite_limits_and_awkward_names(tmp_path):
    plant = LinearPlant.from_control(control.tf(1, [1, 2, 1]), dt=0.1, delay=0.25, input_limits=(0, np.inf))
    x, y = (fz.Variable.triangles(name, (0, 1), ["type", '"<é>"']) for name in ("terms", "if"))
    system = fz.Mamdani([x], [y], ['if terms is type or terms is "\\"<é>\\"" then "if" is type'])
    for model in (plant, HDDServo(), system):
        assert reloaded(model, tmp_path) == model


NEAR_THEN_FAR = (1.99, 1.98, 2, 2.01, 0, -20)


@pytest.mark.parametrize(
    ("version", "outputs"), [("v1", (0.0, 0.5, 1.2, 1.9)), ("v2", NEAR_THEN_FAR), ("v3", NEAR_THEN_FAR)]
)
def test_files_of_each_format_version_open_and_save_as_the_newest(version, outputs, tmp_path):
    recorded = json.loads((FIXTURES / f"{version}_outputs.json").read_text())
    assert sorted(recorded) == sorted(path.name for path in (FIXTURES / version).iterdir())
    for name, expected in recorded.items():
        model = reloaded(fz.load(FIXTURES / version / name), tmp_path)
        assert json.loads((tmp_path / "model.json").read_text())["version"] == 3
        if isinstance(model, fz.Controller):
            running = model.start()
            found = [running.step(2.0, y) for y in outputs]
        elif isinstance(model, fz.Plant):
            found = model.step(model.step(model.initial_state(), [1.0]), [0.5])
        elif hasattr(model, "partial_fit"):
            found = model.predict_then_learn(np.array([[0.1, 0.2], [0.5, -0.3], [0.1, 0.2]]), [1.0, 2.0, 3.0])
        else:
            found = model(np.outer([0.1, 0.4, 0.9], np.ones(len(model.inputs)))).ravel()
        np.testing.assert_allclose(found, expected, rtol=1e-9, err_msg=name)


def test_an_upgrade_takes_each_step_from_the_files_version_on_and_reaches_nested_objects(monkeypatch, tmp_path):
    monkeypatch.setitem(_upgrade.STEPS[1], "Oldest", _upgrade.renamed("Older", gain="k"))
    monkeypatch.setitem(_upgrade.STEPS[2], "Older", _upgrade.renamed("PID", k="kp"))
    saved = FIXTURES / "v1" / "filtered.json"
    text = saved.read_text().replace('"PID"', '"Oldest"').replace('"kp"', '"gain"')
    document = json.loads(text)
    assert _upgrade.upgrade(document) == _upgrade.upgrade(json.loads(saved.read_text()))
    assert document == json.loads(text)
    (tmp_path / "old.json").write_text(text)
    assert fz.load(tmp_path / "old.json") == fz.load(saved)
    (tmp_path / "old.json").write_text(text.replace('"version": 1', '"version": 2'))
    with pytest.raises(fz.FuzzyctlError, match="unknown type 'Oldest'"):
        fz.load(tmp_path / "old.json")


def test_an_upgrade_refuses_an_object_that_lacks_what_its_change_needs(monkeypatch):
    monkeypatch.setitem(_upgrade.STEPS[2], "PID", lambda saved: saved | {"kp": saved["gain"]})
    with pytest.raises(fz.FuzzyctlError, match=r"pid_tuned.json: its PID is damaged.*gain.*restore"):
        fz.load(FIXTURES / "v2" / "pid_tuned.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DISTILLED[:900], r"bad.json: line \d+.*truncated"),
        ("", "not valid JSON"),
        ("[1, 2]", "not a saved fuzzyctl model"),
        ("[" * 100_000, "nested more than"),
        (DISTILLED.replace('"version": 1', '"version": 4'), "newer.*Upgrade fuzzyctl"),
        (DISTILLED.replace('"version": 1', '"version": 0'), 'it needs "version": 3'),
        (DISTILLED.replace('"dt": 0.00025', '"dt": ' + "[" * 500 + "]" * 500), "nested more than"),
        (DISTILLED.replace('"FuzzyController"', '"os:system"'), "unknown type 'os:system'"),
        (DISTILLED.replace('"dt": 0.00025', '"dt": NaN'), "dt must be a finite number"),
        (DISTILLED.replace('"dt": 0.00025', '"dt": "soon"'), "dt: it should be a valid number"),
        (DISTILLED.replace('"dt": 0.00025,', ""), "dt is missing"),
        (DISTILLED.replace('"dt": 0.00025,', '"dt": 1, "dt": 2,'), "given twice"),
        (DISTILLED.replace('"gains"', '"gain"'), "unknown key 'gain'. Did you mean 'gains'"),
        (DISTILLED.replace('"gaussmf"', '"trimf"', 1), "system: inputs: terms: near .*trimf takes 3 parameters"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_files(text, message, tmp_path):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(fz.FuzzyctlError, match=message):
        fz.load(tmp_path / "bad.json")


def test_any_damaged_value_gives_a_model_or_our_error(tmp_path):
    rng, junk, refused = np.random.default_rng(0), [None, [], {}, "x", -1, 1e400, [[1]], {"type": []}, True, 10**400], 0
    files = sorted((FIXTURES / "v1").iterdir())
    for _ in range(300):
        node = document = json.loads(files[rng.integers(len(files))].read_text())
        key = "model"
        while isinstance(node[key], dict | list) and node[key] and rng.random() < 0.85:
            node = node[key]
            key = (list(node) if isinstance(node, dict) else range(len(node)))[rng.integers(len(node))]
        node[key] = junk[rng.integers(len(junk))]
        (tmp_path / "damaged.json").write_text(json.dumps(document))
        try:
            with warnings.catch_warnings(action="ignore", category=CoverageWarning):
                fz.load(tmp_path / "damaged.json")
        except fz.FuzzyctlError:
            refused += 1
    assert refused > 200


def test_a_failed_save_leaves_the_earlier_file(tmp_path):
    @dataclass(frozen=True)
    class Private(fz.Controller):
        pass

    path = tmp_path / "kept.json"
    fz.save(HDDServo(), path)
    with pytest.raises(fz.FuzzyctlError, match="Private cannot be saved"):
        fz.save(Private(dt=1), path)
    with pytest.raises(fz.FuzzyctlError, match="cannot write to"):
        fz.save(HDDServo(), path / "below.json")
    assert fz.load(path) == HDDServo() and list(tmp_path.iterdir()) == [path]
