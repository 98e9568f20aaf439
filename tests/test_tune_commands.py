"""Tuning a given system from the command line and from scenario files."""

import json

import numpy as np
import pytest
from test_tune_system import X, rmse, table

import fuzzyctl as fz
from fuzzyctl.cli import main

TRUTH = table(e=[-1, -0.3, 0, 0.3, 1])
LOOP = """
[plant]
type = "transfer_function"
num = [4]
den = [0.5, 1, 0]
dt = 0.1
input_limits = [-1, 1]

[task]
steps = [0.3, 3.0]
duration = 6.0

[design]
budget = 600
held_out = 40

[controllers.mine]
file = "mine.fis"
tune = true
gains = [0.1, 0.3]
output_gains = [8.0]
free = ["sets", "rules"]
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fz.save(table().replace(outside="extend"), "mine.fis")
    np.savetxt("rows.csv", np.column_stack([TRUTH(X), X]), delimiter=",", header="u,e,de", comments="")
    (tmp_path / "loop.toml").write_text(LOOP)
    (tmp_path / "own_costs.py").write_text(
        "def miss(system):\n    return abs(system([0.3, 0.0]) - 0.45)\n\ndef broken(system):\n    return {}['k']\n"
    )


def status(command):
    with pytest.raises(SystemExit) as ended:
        main(command.split())
    return ended.value.code


def test_against_a_table_and_a_cost(capsys):
    assert status("tune mine.fis fitted.fis --table rows.csv") == 0
    assert "e.Z: trimf(-0.5, 0, 0.5) -> trimf(-0.3, 0, 0.3)" in capsys.readouterr().out
    assert rmse(fz.load("fitted.fis"), TRUTH) < 1e-3
    assert status("tune mine.fis shaped.json --cost own_costs:miss --free e --budget 200") == 0
    assert fz.load("shaped.json")([0.3, 0.0]) == pytest.approx(0.45, abs=0.01)


def test_in_a_loop(capsys):
    assert status("tune mine.fis law.json --scenario loop.toml --signal e --signal de --role u --budget 600") == 0
    assert "output_gains: 1 -> " in capsys.readouterr().out
    assert fz.load("law.json").dt == 0.1


def test_scenario_files_say_what_changed(tmp_path):
    (tmp_path / "fit.toml").write_text('kind = "tuning"\nfile = "mine.fis"\ndata = { file = "rows.csv" }\n')
    assert status("run fit.toml --out fit") == 0
    assert rmse(fz.load("fit/tuned.json"), TRUTH) < 1e-3
    assert len(json.loads((tmp_path / "fit/results.json").read_text())["systems"]["mine.fis"]["changes"]) == 5
    assert status("run loop.toml --out loop") == 0
    assert "What tuning changed in mine" in (tmp_path / "loop/report.html").read_text()
    law = fz.load("loop/controllers/mine.json")
    assert law.gains == (0.1, 0.3)
    assert law.system != fz.load("mine.fis")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("tune mine.fis a.fis", "one of --table, --scenario and --cost"),
        ("tune mine.fis mine.fis --table rows.csv", "is the file being read"),
        ("tune mine.fis a.png --table rows.csv", "unknown suffix of the target"),
        ("tune mine.fis a.fis --table rows.csv --free knots", "unknown name in free, 'knots'"),
        ("tune mine.fis a.fis --cost own_costs:broken", "the cost raised KeyError"),
        ("run wrong.toml", "[controllers.mine]: unknown name in free, 'knots'"),
    ],
)
def test_bad_input(command, message, tmp_path, capsys):
    (tmp_path / "wrong.toml").write_text(LOOP.replace('"sets"', '"knots"'))
    assert status(command) == 2
    assert message in capsys.readouterr().err
