import os
import shutil
from pathlib import Path

import pytest

import fuzzyctl as fz
from fuzzyctl.cli import main
from fuzzyctl.scenario import run_scenario

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's data, which stands beside the checkout and is not part of it."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("the public data in ../shared is absent")
    return folder


@pytest.fixture(scope="session")
def hdd_run(tmp_path_factory):
    """The folder of one full run of the main job."""
    return run_scenario("hdd_servo", tmp_path_factory.mktemp("hdd_servo"))[1]


@pytest.fixture
def envelope():
    return fz.Task(steps=(0.5, 500), gain=(0.9, 1.1), duration=0.02)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command line in an empty folder, after writing `text` to job.toml. Gives (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, text=None):
        if text is not None:
            Path("job.toml").write_text(text, encoding="utf-8")
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        return stop.value.code, *capsys.readouterr()

    return run


def program(name):
    """The path of an outside program. Without it a test is skipped, except in CI."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"the program {name} is not installed")
    return path
