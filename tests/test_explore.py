"""The explorer's answers are the engine's, and it touches nothing that it was not given."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import warnings
from pathlib import Path
from urllib.parse import urlsplit

import control
import coupled
import numpy as np
import pytest
from conftest import ROOT, link
from exploring import FAN, SERVOS, Client, exploring, serving

import fuzzyctl as fz
from fuzzyctl.analysis.robustness import Robustness
from fuzzyctl.controllers import PDFLC, PID
from fuzzyctl.errors import FuzzyctlWarning
from fuzzyctl.explore import Explorer, _fields, address_of, launch_address_of, listen
from fuzzyctl.fuzzy import trimf, type2
from fuzzyctl.loop import LinearPlant
from fuzzyctl.plants import HDDServo

PEAK, DAMPING = "Input temperature, mild, b", "Output u, small, de"
LAG = """
[plant]
type = "transfer_function"
num = [2.0]
den = [5.0, 1.0]
dt = 0.1
input_limits = [-10.0, 10.0]
[task]
steps = [0.2, 3.0]
duration = 30.0
[design]
held_out = 20
"""


@pytest.fixture
def fan(tmp_path):
    (tmp_path / "mine").mkdir()
    (file := tmp_path / "mine" / "fan.fis").write_bytes(FAN.read_bytes())
    with exploring(file, file.parent) as client:
        yield client


@pytest.fixture(scope="module")
def servo(tmp_path_factory):
    with exploring(SERVOS / "distilled.json", tmp_path_factory.mktemp("servo"), "hdd_servo") as client:
        yield client


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_rule_view_is_the_engines(fan):
    original, point = fz.load(FAN), [17.0, 60.0]
    edited = original.with_term("temperature", "mild", trimf(10, 24, 30))
    view = fan.ask("rules", {PEAK: 24}, viewpoint={"point": point, "across": 1, "up": 0})
    (output,), surface = view["outputs"], view["surface"]
    assert (output["value"], output["original"]) == pytest.approx((edited(point), original(point)), rel=1e-12)
    assert {rule["number"]: rule["strength"] for rule in view["fired"]} == {
        number: strength for number, strength in enumerate(edited.firing_strengths(point), 1) if strength
    }
    assert view["fired"][0]["sentence"] == "if temperature is mild then speed is medium"
    assert surface["values"][10][50] == pytest.approx(edited([surface["up"][10], surface["across"][50]]))
    x, y = (np.array(output["concluded"][axis]) for axis in "xy")
    assert np.trapezoid(x * y, x) / np.trapezoid(y, x) == pytest.approx(output["value"], abs=1e-3)  # 1,001 points


def test_a_type_2_system_shows_both_edges(tmp_path):
    sets = {"low": type2(trimf(-1, 0, 1), scale=0.8, lag=0.2), "high": type2(trimf(0, 1, 2), trimf(0.2, 1, 1.8))}
    rules = ["if x is low then y is high", "if x is high then y is low"]
    blurred = fz.MamdaniType2([fz.Variable("x", (0, 1), sets)], [fz.Variable("y", (0, 1), sets)], rules)
    fz.save(blurred, tmp_path / "blurred.json")
    edits = {
        "Input x, low, lag 2": 0.4,
        "Input x, low, scale": 0.5,
        "Input x, high, lower a": 0.1,
    }
    edited = blurred.with_term("x", "low", type2(trimf(-1, 0, 1), scale=0.5, lag=(0.2, 0.4)))
    edited = edited.with_term("x", "high", type2(trimf(0, 1, 2), trimf(0.1, 1, 1.8)))
    with exploring(tmp_path / "blurred.json", tmp_path) as client:
        view = client.ask("rules", edits, viewpoint={"point": [0.3]})
        assert "above the upper" in client.refusal("check", {"Input x, high, lower a": -0.5})
        assert fz.load(client.ask("save", edits, name="new.json")["path"]) == edited
    assert [[rule["lower"], rule["strength"]] for rule in view["fired"]] == edited.firing_intervals([0.3]).tolist()
    assert view["outputs"][0]["centroid"] == edited.centroid([0.3])[0].tolist()
    assert view["outputs"][0]["concluded"]["lower"] == edited.footprint([0.3]).lower.tolist()
    assert max(view["sets"][0][0]["lower"]) == 0.5


def test_a_gap_is_warned_of_and_has_the_value_of_a_call(fan):
    narrow = {"Input temperature, cold, b": 12, "Input temperature, mild, a": 15, "Input humidity, damp, sigma": 0.01}
    assert fan.ask("check") == [] and "no rule fires" in fan.ask("check", narrow)[0]
    viewpoint = {"point": [13, 0], "up": None}
    view = fan.ask("rules", narrow, viewpoint=viewpoint)
    assert view["n_fired"] == 0 and not view["outputs"][0]["fired"] and view["outputs"][0]["value"] == 5
    assert None in view["surface"]["values"] and None not in view["surface"]["original"]
    for no_rule, words in (("nan", "NaN"), ("error", "an error")):
        fan.edit("SetSetting", name="no_rule", text=no_rule)
        (output,) = fan.post("rules", viewpoint=viewpoint)["outputs"]
        assert output["value"] is None and output["fallback"]["words"] == words


def numbers_of(system):
    return [value for _, value in _fields.numbers_in([system.inputs, system.outputs])]


def test_every_real_system_can_be_shown_and_edited(shared, tmp_path):
    files = sorted((shared / "fis").rglob("*.fis"))
    assert len(files) > 25
    for file in files:
        with exploring(file, tmp_path) as client, warnings.catch_warnings(action="ignore", category=FuzzyctlWarning):
            system = fz.load(file)
            assert [own["name"] for own in client.state["system"]["outputs"]] == [own.name for own in system.outputs]
            assert len(client.state["system"]["rules"]) == system.n_rules
            first = next(place for place, own in enumerate(system.inputs) if own.terms)
            field = client.post("terms", variable=first)["terms"][0]["fields"][0]
            client.edit("SetNumbers", variable=first, term=0, texts={0: repr(field["value"] - field["step"])})
            saved = fz.load(client.post("save", name=f"{file.stem}.json")["path"])
        changed = np.subtract(numbers_of(saved), numbers_of(system))
        assert changed == pytest.approx([-field["step"]] + [0] * (len(changed) - 1)), file


@pytest.mark.parametrize(
    ("text", "cause"),
    [("35", r"trimf.* need a <= b <= c"), ("warm", "finite number"), ("1,5", "finite number"), ("inf", "finite")],
)
def test_an_impossible_edit_is_refused_and_never_saved(fan, tmp_path, text, cause):
    before = files_in(tmp_path)
    assert re.search(cause, fan.refusal("check", {PEAK: text}))
    assert re.search(cause, fan.refusal("save", {PEAK: text}, name="new.json"))
    assert files_in(tmp_path) == before


def test_a_saved_edit_simulates_as_the_page_showed(servo):
    edits = {DAMPING: 0.2, "Input e, small, c": 4}
    saved = fz.load(servo.ask("save", edits, name="slower.json")["path"])
    for case, size in (("step", 1.0), ("largest_step", 500.0)):
        shown = servo.ask("response", edits, case=case)
        for name, law in (("edited", saved), ("original", fz.load(SERVOS / "distilled.json"))):
            trace = fz.simulate(HDDServo(), law, size, 0.02)
            for panel, signal_ in zip(shown["panels"], (trace.y, trace.u), strict=True):
                milliseconds, values = panel["lines"][name]
                assert len(values) > 10 and values == signal_[: len(values)].tolist()
                assert milliseconds == pytest.approx(1e3 * trace.t[: len(values)])
            assert shown["figures"][name]["Overshoot"] == f"{trace.metrics().overshoot:.1f}%"
            assert 0 <= fz.margins(HDDServo(), law).disk - float(shown["margins"][name]["Disk margin"]) < 1e-3
        assert shown["panels"][0]["lines"]["edited"] != shown["panels"][0]["lines"]["original"]


def test_a_noisy_task_shows_a_response_that_can_be_repeated(tmp_path):
    (tmp_path / "job.toml").write_text(LAG.replace("[design]", "noise = 0.001\n[design]"))
    fz.save(law := PID(2.0, 0.4, dt=0.1), tmp_path / "pid.json")
    with exploring(tmp_path / "pid.json", tmp_path, str(tmp_path / "job.toml")) as client:
        shown = client.ask("response", case="largest_step")
    plant = LinearPlant.from_control(control.tf([2.0], [5.0, 1.0]), dt=0.1, input_limits=(-10, 10))
    _, values = shown["panels"][0]["lines"]["edited"]
    assert values == pytest.approx(fz.simulate(plant, law, 3.0, 30.0).y[: len(values)], abs=1e-12)


def test_only_the_full_verdict_passes(servo):
    first, full = (servo.ask(topic)["verdict"] for topic in ("first_look", "verdict"))
    assert first["status"] == "open" and first["covers"].startswith("Only 400 held-out cases")
    assert full["status"] == "passes" and full["covers"].startswith("Proved")


@pytest.mark.parametrize(("damping", "finding"), [(0.45, "asks for 0.7"), (-0.3, "fails to settle")])
def test_a_harmful_edit_fails_at_the_first_look(servo, damping, finding):
    for topic in ("first_look", "verdict"):
        verdict = servo.ask(topic, {DAMPING: damping})["verdict"]
        assert verdict["status"] == "fails" and finding in verdict["headline"]


def test_the_full_verdict_is_that_of_a_run_and_can_overturn_the_first_look(cli, tmp_path):
    fz.save(PID(2.0, 0.4, dt=0.1), "pid.json")
    job = f'{LAG}[sweep]\ncases = 10\nsettling_time = 1.0\n[controllers.mine]\nfile = "pid.json"'
    assert cli("run", "job.toml", text=job)[0] == 1
    with exploring(Path("pid.json"), tmp_path, "job.toml") as client:
        first, full = (client.ask(topic)["verdict"] for topic in ("first_look", "verdict"))
        failing = client.ask("verdict")["failing"]
    assert failing["caption"].startswith("The sweep's worst case") and failing["charts"][0]["deadline"] == 1.0
    assert first["status"] == "open" and full["headline"] == "Does not pass: it passes 0 of the sweep's 10 cases."
    of_run = json.loads(Path("out/results.json").read_text())["controllers"]["mine"]["requirements"]
    assert full["requirements"] == [list(item.values()) for item in of_run]


def test_a_missed_margin_is_drawn_where_it_is_least(servo):
    judged = servo.ask("first_look", {DAMPING: 0.45})
    (chart,) = judged["failing"]["charts"]
    ((_, _, disks),) = chart["lines"]
    assert 0 <= min(disks) - float(judged["margins"]["Least over the task"]) < 1e-3  # It is rounded down.
    assert chart["bounds"][0][2] == [0.7, 0.7] and servo.ask("first_look")["failing"] is None


@pytest.mark.parametrize(
    ("asked", "bound", "level"),
    [("overshoot = 2.0", "overshoot of 2%", None), ("bounds = { y = [-3.1, 3.1] }", "bounds of y", 3.1)],
)
def test_the_failing_case_is_the_one_that_the_verdict_names_and_crosses_its_bound(tmp_path, asked, bound, level):
    (tmp_path / "job.toml").write_text(LAG.replace("[design]", f"{asked}\n[design]"))
    fz.save(PID(2.0, 2.0, dt=0.1), tmp_path / "pid.json")
    with exploring(tmp_path / "pid.json", tmp_path, str(tmp_path / "job.toml")) as client:
        judged = client.ask("first_look")
    chart = judged["failing"]["charts"][0]
    lines = {name: np.abs(values) for name, _, values in chart["lines"]}
    step = lines["reference"][-1]
    drawn = next(abs(values[0]) for name, _, values in chart["bounds"] if name == bound)
    assert f"{step:.3g}" in judged["verdict"]["headline"]
    assert drawn == pytest.approx(level or 1.02 * step) and lines["response"].max() > drawn


def test_a_newer_edit_ends_a_full_verdict(tmp_path, monkeypatch):
    measure = Robustness.measure
    with exploring(SERVOS / "pid_tuned.json", tmp_path, "hdd_servo") as client:

        def edited_meanwhile(*arguments, **options):
            monkeypatch.undo()
            client.edit("SetGains", texts={0: "0.02"})
            return measure(*arguments, **options)

        monkeypatch.setattr(Robustness, "measure", edited_meanwhile)
        assert client.post("verdict") is None
        assert client.ask("verdict")["verdict"]["is_full"]


@pytest.mark.parametrize(
    ("make", "field"), [(coupled.blt, "Gains, loops 2, kp"), (coupled.two_rules, "Output u_steam, small, e_bottom")]
)
def test_several_channels(tmp_path, make, field):
    fz.save(make(), tmp_path / "column.json")
    with exploring(tmp_path / "column.json", tmp_path, "wood_berry") as client:
        assert client.about["scenario"]["cases"]["largest_step_2"] == "A step of 1 in bottom"
        panels = client.ask("response", {field: -0.05}, case="largest_step_2")["panels"]
        saved = fz.load(client.ask("save", {field: -0.05}, name="new.json")["path"])
    trace = fz.simulate(coupled.wood_berry(input_limits=(-0.5, 0.5)), saved, [0.0, 1.0], 200.0)
    assert [panel["y_label"] for panel in panels] == ["top (wt%)", "bottom (wt%)", "reflux (lb/min)", "steam (lb/min)"]
    for panel, column in zip(panels, np.hstack([trace.y, trace.u]).T, strict=True):
        values = panel["lines"]["edited"][1]
        assert values == pytest.approx(column[: len(values)]) and values != panel["lines"]["original"][1]


@pytest.mark.parametrize(
    ("file", "field", "changed"),
    [
        ("pd_flc.json", "Gains, spacing, 3", lambda law: law.spacing[2]),
        ("filtered.json", "Gains, command 1, damping", lambda law: law.command[0].damping),
        ("distilled.json", "Gains, gains, de", lambda law: law.gains[1]),
    ],
)
def test_nested_gains_are_named_and_edited(tmp_path, file, field, changed):
    with exploring(SERVOS / file, tmp_path) as client:
        assert changed(fz.load(client.ask("save", {field: 0.625}, name=file)["path"])) == 0.625


def test_a_bare_system_is_wired_by_its_names(tmp_path):
    law = fz.load(SERVOS / "distilled.json")
    fz.save(law.system, tmp_path / "rules.json")
    with exploring(tmp_path / "rules.json", tmp_path, "hdd_servo") as client:
        assert fz.load(client.ask("save", name="law.json")["path"]) == law


def test_saving_follows_no_link(fan, tmp_path):
    link(tmp_path / "mine" / "link.json", tmp_path / "elsewhere.json")
    before = files_in(tmp_path)
    assert "no file is ever replaced" in fan.refusal("save", {PEAK: 24}, name="link.json")
    assert files_in(tmp_path) == before


def test_saving_makes_new_files_in_one_folder(fan, tmp_path):
    before = files_in(tmp_path)
    assert "no file is ever replaced" in fan.refusal("save", {PEAK: 24}, name="fan.fis")
    for name in ("../up.json", str(tmp_path / "far.json"), "a/b.json", "a\\b.json", ".json", "", "x" * 300):
        assert "with no folder" in fan.refusal("save", name=name)
    assert "unknown suffix" in fan.refusal("save", name="fan.c")
    assert files_in(tmp_path) == before
    assert fan.ask("save", {PEAK: 24}, name=fan.about["state"]["free_name"])["free_name"] == "fan-edited-2.fis"
    assert files_in(tmp_path).keys() - before.keys() == {"mine/fan-edited.fis"}
    assert fz.load(tmp_path / "mine" / "fan-edited.fis").inputs[0].terms["mild"] == trimf(10, 24, 30)


def test_saving_works_without_links(fan, tmp_path, monkeypatch):
    def refuse(*paths):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    assert fz.load(fan.ask("save", name="copy.json")["path"]) == fz.load(FAN)
    assert "no file is ever replaced" in fan.refusal("save", {PEAK: 24}, name="copy.json")


def test_a_format_that_would_change_the_system_is_refused(tmp_path):
    fz.save(fz.load(FAN).replace(outside="clamp"), tmp_path / "clamped.json")
    with exploring(tmp_path / "clamped.json", tmp_path) as client:
        assert "Save it as .json" in client.refusal("save", name="clamped.fis")
    assert list(files_in(tmp_path)) == ["clamped.json"]


def test_a_loss_that_only_another_tool_meets_is_noted(tmp_path):
    fz.save(
        system := PDFLC.standard_system().replace(and_method="einstein_product", outside="extend"),
        tmp_path / "einstein.json",
    )
    with exploring(tmp_path / "einstein.json", tmp_path) as client:
        saved = client.ask("save", name="einstein.fis")
    assert "MATLAB does not know" in saved["note"] and fz.load(saved["path"]) == system


@pytest.mark.parametrize("suffix", [".fcl", ".fll"])
def test_a_rule_file_is_saved_in_its_own_format(tmp_path, suffix):
    with exploring(FAN.with_suffix(suffix), tmp_path) as client:
        client.edit("SetNumbers", variable=0, term=0, texts={0: "-1.25"})
        saved = Path(client.post("save", name=client.state["free_name"])["path"])
    assert saved.suffix == suffix and numbers_of(fz.load(saved))[0] == -1.25


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("Host", "other.example:{port}", 400),
        ("Host", "127.0.0.1.other.example:{port}", 400),
        ("Origin", "http://other.example", 403),
        ("Origin", "http://127.0.0.1:1", 403),
        ("Origin", "null", 403),
    ],
)
def test_other_origins_and_host_names_are_refused(fan, tmp_path, header, value, status):
    forged, before = {header: value.format(port=fan.port)}, files_in(tmp_path)
    assert fan.request("POST", "/api/save", fan.body(name="new.json"), forged)[0] == status
    assert fan.request("POST", "/api/open", "{}", forged)[0] == fan.request("GET", "/", None, forged)[0] == status
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("prefix", ["", "/" + "0" * 48, "/%C3%A9", "/{short}"])
def test_nothing_is_reached_without_the_token(fan, tmp_path, prefix):
    token = urlsplit(fan.url).path.strip("/")
    prefix = prefix.format(short=token[:-1])
    before = files_in(tmp_path)
    for method, path in (("GET", "/"), ("GET", "/static/main.js"), ("POST", "/api/open"), ("POST", "/api/save")):
        status, answer = fan.request(method, prefix + path, fan.body(name="new.json"), with_token=False)
        assert status == 403 and token.encode() not in answer
    assert files_in(tmp_path) == before and fan.request("GET", "/static/main.js")[0] == 200


def test_each_server_has_its_own_token_and_a_browsers_command_line_serves_once(tmp_path):
    explorer = Explorer(FAN, folder=tmp_path)
    with serving(explorer) as server, listen(explorer) as other:
        assert urlsplit(address_of(server)).path != urlsplit(address_of(other)).path
        client = Client(address_of(server))
        ticket = urlsplit(launch_address_of(server)).path
        assert ticket not in client.url
        status, answer = client.request("GET", ticket, with_token=False)
        assert status == 302 and urlsplit(client.url).path.encode() in answer
        assert client.request("GET", ticket, with_token=False)[0] == 403


def test_bad_requests(fan):
    own = {"Host": f"localhost:{fan.port}", "Origin": f"http://localhost:{fan.port}"}
    assert fan.request("POST", "/api/open", fan.body(), own)[0] == 200
    assert fan.request("POST", "/api/open", fan.body(), {"Content-Type": "text/plain"})[0] == 415  # as a form sends
    assert fan.request("POST", "/api/open", "{")[0] == 400
    assert fan.request("POST", "/api/open", "", {"Content-Length": "2000000"})[0] == 413
    assert fan.request("GET", "/static/../_server.py")[0] == 404
    assert "reload it" in fan.refusal("move", tab="of an earlier explorer")
    assert fan.ask("rules", revision=-1) is None
    assert "one value for each" in fan.refusal("rules", viewpoint={"point": [1]})
    assert "two different ones" in fan.refusal("rules", viewpoint={"point": [1, 1], "up": 0})
    assert "--scenario" in fan.refusal("verdict")


def test_it_listens_on_the_loopback_address_only(tmp_path):
    with listen(Explorer(FAN, folder=tmp_path)) as server:
        assert server.socket.getsockname()[0] == "127.0.0.1"


def test_the_command_refuses_bad_input(cli, monkeypatch):
    fz.save(HDDServo(), "plant.json")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        for arguments, cause in (
            ([FAN, "--port", busy.getsockname()[1]], "Leave out --port"),
            (["absent.json"], "cannot read it"),
            (["plant.json"], "neither a fuzzy system nor a controller"),
            ([FAN, "--out", "plant.json"], "cannot write to"),
            ([FAN, "--scenario", "hdd_servo"], "do not say how it is wired"),
            ([FAN, "--scenario", "narendra"], "no task"),
            ([SERVOS / "pid_tuned.json", "--scenario", "dead_time"], "sample time"),
        ):
            status, _, error = cli("explore", "--no-browser", *map(str, arguments))
            assert status == 2 and cause in error
    monkeypatch.setattr(_fields, "MAX_RULES", 3)
    assert "more than 3 rules" in cli("explore", "--no-browser", str(FAN))[2]
    monkeypatch.setattr(_fields, "MAX_FIELDS", 5)
    assert "more than 5 knots and gains" in cli("explore", "--no-browser", str(FAN))[2]


def test_the_command_serves_until_it_is_interrupted_and_saved_work_stays(tmp_path):
    command = [sys.executable, "-m", "fuzzyctl", "explore", FAN, "--no-browser", "--out", tmp_path / "edits"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            Client(re.search(r"http://\S+", process.stdout.readline())[0]).ask("save", {PEAK: 24}, name="new.json")
            if sys.platform != "win32":  # There, Ctrl-C cannot be sent to one process alone.
                process.send_signal(signal.SIGINT)
                assert "Traceback" not in process.communicate(timeout=60)[1] and process.returncode == 0
        finally:
            process.kill()
    assert fz.load(tmp_path / "edits" / "new.json").inputs[0].terms["mild"] == trimf(10, 24, 30)
