"""Machine code is kept outside the package, and never outlives the source that gave it."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

# A compiled function of ours that calls into another of our files.
PROBE = """
from fuzzyctl._jit import compiled
from fuzzyctl.callee import answer

@compiled
def a_function_with_a_name_that_is_far_longer_than_any_path_has_room_for():
    return answer()

run = a_function_with_a_name_that_is_far_longer_than_any_path_has_room_for
"""
CALLEE = "from numba.extending import register_jitable\n@register_jitable\ndef answer():\n    return {}\n"
RUN = "from fuzzyctl.probe import run; print(run(), 'loaded' if run.stats.cache_hits else 'compiled')"
LONG_AGO = (1e9, 1e9)


@pytest.fixture
def checkout(tmp_path):
    """A copy of the code under test, laid out as a checkout even if it is a wheel's."""
    plugins = "plants", "controllers", "scenarios"
    for package in ("fuzzyctl", *(f"fuzzyctl.{name}" for name in plugins)):
        folder = Path(find_spec(package).origin).parent
        copy = tmp_path / "checkout" / folder.name
        shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("__pycache__", *plugins))
    (tmp_path / "checkout" / "fuzzyctl" / "probe.py").write_text(PROBE)
    edit(tmp_path / "checkout", 1)
    return tmp_path / "checkout"


def edit(checkout, answer):
    (checkout / "fuzzyctl" / "callee.py").write_text(CALLEE.format(answer))


def python(checkout, code=RUN, **settings):
    own = {"PYTHONPATH": checkout, "PYTHONDONTWRITEBYTECODE": 1, "NUMBA_CACHE_DIR": checkout.parent / "cache"}
    env = os.environ | {name: str(value) for name, value in (own | settings).items()}
    run = subprocess.run([sys.executable, "-c", code], cwd=checkout.parent, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout.strip()


def test_an_edit_anywhere_compiles_again_and_old_folders_go(checkout):
    root = checkout.parent / "cache" / "fuzzyctl"
    assert [python(checkout), python(checkout)] == ["1 compiled", "1 loaded"]
    (first,) = root.iterdir()
    assert max(len(str(path.relative_to(root))) for path in root.rglob("*")) <= 50

    installs = {"a" * 12: checkout.parent, "b" * 12: checkout / "removed", "c" * 12: checkout / "elsewhere"}
    for key, install in installs.items():
        shutil.copytree(first, root / key)
        (root / key / "install.txt").write_text(f"{install}\n")
    for key in ("a" * 12, "b" * 12):
        os.utime(root / key / "install.txt", LONG_AGO)
    (root / ("d" * 12)).mkdir()
    (first / "notes.txt").write_text("mine")

    edit(checkout, 2)
    assert python(checkout) == "2 compiled"
    for plugin in ("plants/axis.py", "controllers/pid.py"):
        (checkout / plugin).write_bytes((checkout / plugin).read_bytes() + b"# edited\n")
        assert python(checkout) == "2 compiled"
    assert [path.name for path in first.iterdir()] == ["notes.txt"]
    others = {path.name for path in root.iterdir()} - {first.name}
    assert len(others) == 6 and others > {"a" * 12, "c" * 12, "d" * 12}


def test_kept_code_runs_without_numbas_compiler(checkout):
    code = """
import sys, fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.plants import HDDServo
trace = fz.simulate(HDDServo(), PID(0.1, 0, 7e-5, dt=HDDServo().dt), 5.0, 0.02)
print(trace.y.sum(), "numba.np.linalg" in sys.modules)
"""
    (first, compiles), (second, compiles_again) = (python(checkout, code).split() for _ in range(2))
    assert first == second and (compiles, compiles_again) == ("True", "False")


def test_code_that_is_edited_under_a_running_process_is_not_kept(checkout):
    change = (
        f"import fuzzyctl._jit; open({str(checkout / 'fuzzyctl' / 'callee.py')!r}, 'w').write({CALLEE.format(2)!r})"
    )
    assert python(checkout, f"{change}; {RUN}") == "2 compiled"
    edit(checkout, 1)
    assert python(checkout) == "1 compiled"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not take the user's folders from the environment")
def test_nothing_is_written_into_the_package_even_with_no_other_place(checkout):
    before = set(checkout.rglob("*"))
    home = checkout.parent / "home"
    assert python(checkout, NUMBA_CACHE_DIR="", HOME=home, XDG_CACHE_HOME=home) == "1 compiled"
    assert list(home.rglob("fuzzyctl/*/*.nbc"))
    assert python(checkout, NUMBA_CACHE_DIR=Path(__file__, "below a file")) == "1 compiled"
    assert set(checkout.rglob("*")) == before


def test_the_remains_of_an_old_cache_do_not_hide_the_plugins(checkout):
    for name in ("plants", "controllers"):
        (checkout / "fuzzyctl" / name / "__pycache__" / "0123456789abcdef").mkdir(parents=True)
    code = "import fuzzyctl.plants as plants; print(plants.HDDServo.__name__, plants.__file__)"
    assert python(checkout, code) == f"HDDServo {checkout / 'plants' / '__init__.py'}"


FORMULA = """
import numpy as np
from fuzzyctl.formula import _llvm, symbols
from fuzzyctl.formula.routine import Routine, call
made = []
kept = _llvm.object_code
_llvm.object_code = lambda key, make: kept(key, lambda: made.append(key) or make())
(x,) = symbols(1)
values = np.array([2.0])
call(Routine.of([[x]], {{(0, 0): {} * x}}).address, values, values, values, values)
print(values[0], "compiled" if made else "loaded")
"""


def test_a_formula_is_compiled_once_and_damaged_code_is_never_run(checkout):
    assert [python(checkout, FORMULA.format(factor)) for factor in (3.0, 3.0)] == ["6.0 compiled", "6.0 loaded"]
    (path,) = (checkout.parent / "cache").rglob("*.o")
    assert python(checkout, FORMULA.format(3.0000001)) == "6.0000002 compiled"
    path.write_bytes(path.read_bytes()[:-100])
    assert python(checkout, FORMULA.format(3.0)) == "6.0 compiled"


def test_only_so_many_formulas_are_kept(checkout):
    python(checkout, FORMULA.format(3.0))
    (path,) = (checkout.parent / "cache").rglob("*.o")
    for number in range(6):
        os.utime(shutil.copy(path, path.with_stem(f"{number:032}")), (1e9 + number,) * 2)
    python(checkout, "import fuzzyctl._cache as cache; cache._KEPT_OBJECTS = 4" + FORMULA.format(4.0))
    left = {other.stem for other in path.parent.glob("*.o")}
    assert len(left) == 3 and left > {path.stem, f"{5:032}"}
