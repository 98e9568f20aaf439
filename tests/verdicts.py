"""Scenarios that once got a false verdict, and their plants."""

import importlib.util
import json
import shutil
import sys
from pathlib import Path

import control
from samples import FIXTURES

from fuzzyctl.loop import LinearPlant

FOLDER = FIXTURES / "verdicts"
_spec = importlib.util.spec_from_file_location("verdict_plants", FOLDER / "myplants.py")
plants = sys.modules["verdict_plants"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(plants)


def text_of(name):
    return (FOLDER / f"{name}.toml").read_text(encoding="utf-8")


def lag(num, den, **settings):
    return LinearPlant.from_control(control.tf(num, den), **{"dt": 0.1, **settings})


def ran(cli, text):
    """Runs a scenario's text beside those files. Gives the exit status, results.json or None, and the errors."""
    shutil.copytree(FOLDER, ".", dirs_exist_ok=True)
    shutil.rmtree("results", ignore_errors=True)
    status, _, error = cli("run", "job.toml", "--out", "results", text=text)
    results = Path("results/results.json")
    return status, json.loads(results.read_text(encoding="utf-8")) if results.exists() else None, error


def missed(results):
    """The finding of each requirement that the verdict's controller does not meet."""
    listed = results["controllers"][results["subject"]]["requirements"]
    return {item["name"]: item["finding"] for item in listed if item["status"] != "met"}
