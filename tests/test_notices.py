"""Long work says what it is doing, and a warning points at the user's line."""

import io
import time

import pytest
from rich.console import Console

import fuzzyctl as fz
from fuzzyctl import _notices
from fuzzyctl._progress import ShownStages
from fuzzyctl.controllers import PID
from fuzzyctl.errors import MarginWarning
from fuzzyctl.loop import compiled
from fuzzyctl.plants import HDDServo

TASK = fz.Task(steps=(1, 2), duration=0.01)


def test_only_long_work_is_named_and_only_once(caplog, monkeypatch):
    monkeypatch.setattr(_notices, "PATIENCE", 600)
    fz.tune(HDDServo(), PID, TASK, budget=100)
    assert not caplog.messages
    monkeypatch.setattr(_notices, "PATIENCE", 0)
    fz.tune(HDDServo(), PID, TASK, budget=100, progress=lambda share: time.sleep(0.2))
    compiled(lambda x: x + 1)(1)
    assert caplog.messages == ["fuzzyctl is tuning a controller ...", "fuzzyctl is compiling machine code ..."]


def test_work_under_a_progress_bar_is_not_named(caplog, monkeypatch):
    monkeypatch.setattr(_notices, "PATIENCE", 0)
    with ShownStages(Console(file=io.StringIO())):
        fz.tune(HDDServo(), PID, TASK, budget=100, progress=lambda share: time.sleep(0.2))
    assert not caplog.messages


def test_a_warning_from_deep_in_the_library_points_here():
    with pytest.warns(MarginWarning) as caught:
        fz.tune(HDDServo(), PID, fz.Task(steps=(1, 2), duration=0.01, margin=1.99), budget=100)
    assert {own.filename for own in caught} == {__file__}
