"""Each edit of the explorer gives the model that Python's own calls would, or is refused and changes nothing."""

import base64
import itertools
import time
import warnings

import coupled
import numpy as np
import pytest
from exploring import FAN, SERVOS, Client, RefusedError, exploring

import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC
from fuzzyctl.errors import FuzzyctlWarning
from fuzzyctl.explore import _explorer, _history
from fuzzyctl.explore._kinds import KINDS
from fuzzyctl.explore._shapes import Corners, corners_of, shaped
from fuzzyctl.fuzzy import IntervalConsequent, constant, linear, linzmf, trimf, type2
from fuzzyctl.fuzzy.sets import SHAPES
from fuzzyctl.loop import Filtered, notch
from fuzzyctl.scenario.live import LiveScenario

TEMPERATURE, HUMIDITY, SPEED = range(3)
_numbers = itertools.count()


@pytest.fixture
def fan(tmp_path):
    with exploring(FAN, tmp_path) as client:
        yield client


def model_of(client):
    with warnings.catch_warnings(action="ignore", category=FuzzyctlWarning):
        return fz.load(client.post("save", name=f"{next(_numbers)}.json")["path"])


def opened(model, folder, scenario=None):
    fz.save(model, folder / "model.json")
    return exploring(folder / "model.json", folder, scenario)


def finished(client):
    while (answer := client.post("tuning"))["stage"] == "running":
        time.sleep(0.02)
    return answer


@pytest.mark.parametrize(
    ("kind", "fields", "cause"),
    [
        ("RenameVariable", {"variable": TEMPERATURE, "name": "speed"}, "another variable is named"),
        ("RenameVariable", {"variable": TEMPERATURE, "name": " "}, "1 to 200 printable"),
        ("RenameTerm", {"variable": TEMPERATURE, "term": 0, "name": "hot"}, "another term of temperature"),
        ("RenameTerm", {"variable": TEMPERATURE, "term": 0, "name": "a\nb"}, "printable"),
        ("DeleteVariable", {"variable": SPEED}, "at least one output"),
        ("DeleteTerm", {"variable": TEMPERATURE, "term": -1}, "no longer has"),
        ("SetRange", {"variable": SPEED, "texts": {0: "10"}}, "must be below"),
        ("SetDefault", {"variable": SPEED, "text": "nan"}, "finite number"),
        ("SetDefault", {"variable": HUMIDITY, "text": "1"}, "no longer has"),
        ("SetShape", {"variable": SPEED, "term": 0, "shape": "linear"}, "unknown shape"),
        ("SetNumbers", {"variable": TEMPERATURE, "term": 0, "texts": {1: "35"}, "together": True}, "shared with mild"),
        ("SetWire", {"variable": TEMPERATURE, "text": "e"}, "wired by the names"),
        ("SetSetting", {"name": "rules", "text": ""}, "unknown setting"),
        ("SetSetting", {"name": "resolution", "text": "1.5"}, "whole number"),
        ("SetOutputMethod", {"variable": SPEED, "name": "defuzzifier", "text": "best"}, "unknown value"),
        ("AddRule", {"sentence": "if temperature is warm then speed is slow"}, "unknown term of temperature"),
        ("AddRule", {"sentence": "x" * 10_001}, "at most 10000"),
        ("SetCondition", {"rule": 0, "text": "temperature is hot then"}, "the end of the condition"),
        ("SetWeight", {"rule": 0, "text": "2"}, "from 0 to 1"),
        ("DeleteRule", {"rule": 4}, "no longer has"),
        ("Unlock", {}, "no form whose rules"),
        ("Explode", {}, "unknown kind of edit"),
    ],
)
def test_an_impossible_edit_changes_nothing(fan, kind, fields, cause):
    before = fan.state
    with pytest.raises(RefusedError, match=cause):
        fan.edit(kind, **fields)
    assert fan.post("move", steps=0) == before


def test_names_are_followed_into_parentheses_and_deletions_take_their_clauses(fan):
    fan.edit("SetCondition", rule=0, text="not (temperature is cold or humidity is very damp) and temperature is hot")
    fan.edit("RenameTerm", variable=HUMIDITY, term=0, name="if wet")
    fan.edit("RenameVariable", variable=TEMPERATURE, name="T")
    assert model_of(fan).rules[0].condition == 'not (T is cold or humidity is very "if wet") and T is hot'
    fan.edit("DeleteVariable", variable=TEMPERATURE)
    assert [rule.condition for rule in model_of(fan).rules] == [
        'humidity is not very "if wet"',
        'humidity is "if wet"',
    ]
    fan.edit("DeleteTerm", variable=0, term=0)
    assert fan.state["system"]["rules"] == []
    with pytest.raises(RefusedError, match="no rules yet"):
        model_of(fan)


def test_consequents_keep_their_meaning_as_inputs_come_and_go(tmp_path):
    x, w = (fz.Variable.triangles(name, (0, 1), ["low", "high"]) for name in "xw")
    terms = {"a": linear([1, 2], 3), "b": constant(4), "c": IntervalConsequent.between(linear([1, 2]), linear([2, 4]))}
    rules = ["if x is low and w is low then y is a", "if w is high then y is b", "if w is low then y is c"]
    with opened(
        fz.SugenoType2([x, w], [fz.Variable("y", (0, 9), terms)], rules, defaults={"y": 1}), tmp_path
    ) as client:
        client.edit("AddVariable", side="inputs")
        client.edit("DeleteVariable", variable=0)
        interval = IntervalConsequent.between(linear([2, 0]), linear([4, 0]))
        assert model_of(client).outputs[0].terms == {"a": linear([2, 0], 3), "b": constant(4), "c": interval}
        client.edit("AddVariable", side="outputs")
        client.edit("SetConclusion", rule=1, output=1, term=2)
        client.edit("DeleteVariable", variable=2)
        assert "'y'" not in " ".join(client.state["warnings"])
        assert list(map(str, model_of(client).rules)) == ["if w is high then output2 is high"]


def test_a_controller_keeps_its_wiring_within_its_filters(tmp_path):
    law = fz.load(SERVOS / "distilled.json").replace(gains=[1, 2, 3, 4])
    notched = Filtered(law, command=[notch(1000, 0.1, 0.5)])
    with opened(notched, tmp_path) as client:
        client.edit("RenameVariable", variable=0, name="error")
        client.edit("DeleteVariable", variable=1)
        client.edit("AddVariable", side="inputs")
        client.edit("SetWire", variable=3, text="ie")
        client.edit("AddVariable", side="outputs")
        saved = model_of(client)
    inner = saved.controller
    assert (inner.signals, inner.gains, inner.roles) == (("e", "u_prev", "dr", "ie"), (1, 3, 4, 1), ("u", "du"))
    assert saved.command == notched.command


def test_a_mimo_controller_is_wired_by_its_names(tmp_path):
    n_inputs = len(coupled.two_rules().system.inputs)
    with opened(coupled.two_rules(), tmp_path) as client:
        client.edit("AddVariable", side="inputs")
        assert model_of(client).system.n_rules == 2 and len(model_of(client).system.inputs) == n_inputs + 1
        with pytest.raises(RefusedError, match="all the outputs that this loop offers"):
            client.edit("AddVariable", side="outputs")
        with pytest.raises(RefusedError, match="unknown variable of the rules"):
            client.edit("RenameVariable", variable=0, name="mine")


@pytest.mark.parametrize("shape", SHAPES)
def test_a_set_of_any_shape_stands_where_its_corners_say(shape):
    term = shaped(shape, Corners(1000, 3000, 5000, 7000), (0, 10_000))
    assert term(4000.0) > 0.85 or shape in ("linzmf", "zmf")
    assert min(term(0.0), term(10_000.0)) < 0.3
    found = corners_of(term, (0, 10_000))
    assert list(found) == sorted(found) and found.b < 4100 and found.c > 3900


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(KINDS, 2)))
def test_each_kind_of_system_becomes_each_other(tmp_path, first, second):
    with exploring(None, tmp_path) as client:
        client.edit("Convert", to=first)
        client.edit("FillRules")
        client.edit("Convert", to=second)
        client.edit("AddTerm", variable=2)
        client.edit("AddVariable", side="inputs")
        system = model_of(client)
    assert type(system).__name__ == second and system.n_rules == 9 and not system.gaps
    assert system([0.1, 0.1, 0.5]) < 0.45 and system([0.9, 0.9, 0.5]) > 0.55


def test_a_new_shape_keeps_the_footprint_and_spreading_keeps_the_shapes(fan):
    fan.edit("SetRange", variable=TEMPERATURE, texts={1: "100"}, spread=True)
    terms = model_of(fan).inputs[0].terms
    assert (terms["cold"], terms["mild"]) == (linzmf(0, 50), trimf(0, 50, 100))
    fan.edit("Convert", to="MamdaniType2")
    fan.edit("SetShape", variable=TEMPERATURE, term=0, shape="trimf")
    assert model_of(fan).inputs[0].terms["cold"] == type2(trimf(-50, 0, 50), lag=0.2)


def test_shared_knots_outlast_renaming_and_deleting_but_not_moving_apart(fan):
    def shared_with(term):
        return [field["shared_with"] for field in fan.post("terms", variable=0)["terms"][term]["fields"]]

    fan.edit("RenameTerm", variable=TEMPERATURE, term=2, name="warm")
    fan.edit("DeleteTerm", variable=TEMPERATURE, term=0)
    assert shared_with(0) == [[], ["warm"], ["warm"]]
    for text in ("21", "20"):
        fan.edit("SetNumbers", variable=TEMPERATURE, term=0, texts={1: text})
    assert shared_with(0) == [[], [], ["warm"]]


def test_the_foot_of_a_shoulder_is_not_shared(fan, tmp_path):
    fan.edit("SetNumbers", variable=SPEED, term=0, texts={0: "0"})
    with opened(model_of(fan), tmp_path) as client:
        client.edit("SetNumbers", variable=SPEED, term=0, texts={0: "-1", 1: "1"}, together=True)
        terms = model_of(client).outputs[0].terms
    assert (terms["slow"], terms["medium"]) == (trimf(-1, 1, 5), trimf(1, 5, 10))


def test_all_combinations_of_signed_inputs_are_the_diagonal_table(tmp_path):
    table = PDFLC.standard_system()
    with pytest.warns(FuzzyctlWarning, match="no rule fires"):
        started = table.replace(rules=table.rules[:1])
    with opened(started, tmp_path) as client:
        client.edit("FillRules")
        assert set(model_of(client).rules) == set(table.rules)
        with pytest.raises(RefusedError, match="has its rule"):
            client.edit("FillRules")


def test_of_very_many_sets_those_of_the_strongest_rules_are_drawn(tmp_path):
    x = fz.Variable.triangles("x", (0, 99), [f"s{i}" for i in range(100)])
    system = fz.Sugeno([x], [fz.Variable("y", (0, 99))], [f"if x is s{i} then y = {i}" for i in range(100)])
    with opened(system, tmp_path) as client:
        view = client.post("rules", viewpoint={"point": [80.25]})
        assert [len(client.post("terms", lists_all=wanted)["terms"]) for wanted in (False, True)] == [30, 100]
    assert [curve["name"] for curve in view["sets"][0][:2]] == ["s80", "s81"] and len(view["sets"][0]) == 30
    assert view["outputs"][0]["sets"][0]["x"] == [80]


def test_too_many_combinations_are_refused_at_once(tmp_path):
    with exploring(None, tmp_path) as client:
        for _ in range(7):
            client.edit("AddVariable", side="inputs")
        with pytest.raises(RefusedError, match="19,683 combinations"):
            client.edit("FillRules")


def test_history_is_bounded_and_no_tabs_own_work_is_forgotten(fan, monkeypatch):
    monkeypatch.setattr(_history, "MAX_STEPS", 2)
    monkeypatch.setattr(_explorer, "MAX_TABS", 2)
    for weight in ("0.1", "0.2", "0.3", "0.4"):
        fan.edit("SetWeight", rule=0, text=weight)
    assert not fan.post("move", steps=-9)["can_undo"] and model_of(fan).rules[0].weight == 0.2
    fan.edit("SetWeight", rule=0, text="0.5")
    Client(fan.url)
    third = Client(fan.url)  # It takes the place of the second, which is a mere copy.
    third.edit("SetWeight", rule=0, text="0.6")
    with pytest.raises(RefusedError, match="2 tabs have unsaved edits"):
        Client(fan.url)
    assert model_of(fan).rules[0].weight == 0.5


def test_a_tables_faults_are_named_by_its_own_name(fan):
    table = {"name": "mine.csv", "content": base64.b64encode(b"temperature,wind\n1,2\n3,4\n").decode()}
    fan.post("tune", tuning={"free": ["sets"], "table": table})
    answer = finished(fan)
    assert answer["stage"] == "failed" and answer["error"].startswith("mine.csv") and "humidity" in answer["error"]
    assert "--scenario" in fan.refusal("tune", tuning={"free": ["sets"]})
    assert "at least one" in fan.refusal("tune", tuning={"free": [], "table": table})


def test_tuning_a_system_reports_its_progress():
    x = np.random.default_rng(0).uniform(0, [40, 100], (20, 2))
    shares = []
    found = fz.tune_system(fz.load(FAN), x, x[:, 0] / 4, budget=100, progress=shares.append, full_output=True)
    assert len(shares) >= found.evaluations > 0 and shares == sorted(shares) and 0 < shares[0] < shares[-1] <= 1


@pytest.mark.slow
@pytest.mark.parametrize("file", ["distilled.json", "pid_tuned.json"])
def test_tuning_in_a_loop_is_that_of_python(tmp_path, file):
    law = fz.load(SERVOS / file)
    problem = LiveScenario("hdd_servo").problem
    with exploring(SERVOS / file, tmp_path, "hdd_servo") as client:
        client.post("tune", tuning={"free": ["gains"], "is_quick": True})
        assert finished(client)["stage"] == "done"
        family = law if law.fuzzy_system else type(law)
        assert model_of(client) == fz.tune(problem, family, problem.task, budget=2000, strict=False).controller


@pytest.mark.slow
@pytest.mark.parametrize(("scenario", "names"), [("hdd_servo", ["e", "de"]), ("wood_berry", ["e_top", "de_top"])])
def test_a_new_system_is_wired_to_its_scenario(tmp_path, scenario, names):
    with exploring(None, tmp_path, scenario) as client:
        assert [own["name"] for own in client.state["system"]["inputs"]][:2] == names
        client.edit("FillRules")
        case = next(iter(client.about["scenario"]["cases"]))
        lines = client.post("response", case=case)["panels"][0]["lines"]
        assert lines["edited"] != lines["original"] and isinstance(model_of(client), fz.Controller)
