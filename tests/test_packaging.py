import ast
import graphlib
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from conftest import ROOT

# A package imports only from rows below its own.
LAYERS = [
    {"scenario", "explore", "cli", "__main__"},
    {"report"},
    {"formats"},
    {"codegen"},
    {"design"},
    {"analysis"},
    {"task"},
    {"identify"},
    {"loop"},
    {"fuzzy", "cluster"},
    {"formula"},
    {
        "errors",
        "plugins",
        "_cache",
        "_checks",
        "_display",
        "_progress",
        "_jit",
        "_linking",
        "_lowering",
        "_notices",
        "_views",
    },
]
ROW = {name: row for row, names in enumerate(LAYERS) for name in names}
USE = """
import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.plants import HDDServo
print(fz.__file__, fz.simulate(HDDServo(), PID(0.5, dt=0.00025), 1.0, 0.001).y[1])
"""


def imports(path, for_types=True):
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    guards = [node for node in nodes if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"]
    for node in nodes:
        if isinstance(node, ast.ImportFrom | ast.Import) and (for_types or not any(node in g.body for g in guards)):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (name.split(".")[1:] for a in node.names if (name := prefix + a.name).startswith("fuzzyctl."))


def test_packages_import_only_from_lower_layers():
    for path in (ROOT / "fuzzyctl").rglob("*.py"):
        package = path.relative_to(ROOT / "fuzzyctl").parts[0].removesuffix(".py")
        for target, *rest in imports(path) if package != "__init__" else ():
            if target not in (package, "__version__"):
                peers = ROW[target] == ROW[package] and ROW[package] in (0, len(LAYERS) - 1)
                assert peers or ROW[target] > ROW[package], f"{path} imports {target}"
                assert not rest or not rest[0].startswith("_"), f"{path} reaches inside {target}"


def test_no_modules_import_each_other_in_a_circle():
    paths = {path.relative_to(ROOT / "fuzzyctl").with_suffix("").parts: path for path in ROOT.glob("fuzzyctl/**/*.py")}
    modules = {name[:-1] if name[-1] == "__init__" else name: path for name, path in paths.items()}
    graph = {
        name: {tuple(parts) if tuple(parts) in modules else tuple(parts[:-1]) for parts in imports(path, False)}
        - {name, ()}
        for name, path in modules.items()
    }
    # `Controller.start`, `to_control` and `linearize` import what runs a controller when they are called.
    graph["loop", "contracts"] -= {("loop", "_running"), ("loop", "_control_systems")}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(modules)


def test_plugins_use_only_public_names():
    for path in (*(ROOT / "plants").glob("*.py"), *(ROOT / "controllers").glob("*.py")):
        for parts in imports(path):
            assert not any(part.startswith("_") for part in parts), path


def python(code, cwd, **env):
    run = subprocess.run([sys.executable, "-c", code], cwd=cwd, env=os.environ | env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A wheel of the project, unpacked as an installer would."""
    folder = tmp_path_factory.mktemp("wheel")
    for name in ("fuzzyctl", "plants", "controllers", "scenarios"):
        shutil.copytree(ROOT / name, folder / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder / "source")
    python("from setuptools import build_meta; build_meta.build_wheel('..')", folder / "source")
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_every_file_under_one_package(installed):
    assert [path.name for path in installed.iterdir() if "dist-info" not in path.name] == ["fuzzyctl"]
    for name in ("fuzzyctl", "plants", "controllers", "scenarios"):
        for path in (ROOT / name).rglob("*.*"):
            if "__pycache__" not in path.parts:
                assert (
                    installed / "fuzzyctl" / path.relative_to(ROOT / "fuzzyctl" if name == "fuzzyctl" else ROOT)
                ).exists()


@pytest.mark.slow
def test_the_wheel_runs_beside_a_users_controllers_folder_and_compiles_once(installed, tmp_path):
    (tmp_path / "controllers").mkdir()
    (tmp_path / "controllers" / "__init__.py").write_text("raise RuntimeError('not ours')")
    first, second = (python(USE, tmp_path, PYTHONPATH=str(installed), NUMBA_DEBUG_CACHE="1") for _ in range(2))
    assert f"{installed / 'fuzzyctl' / '__init__.py'} 0.692" in first
    assert "data saved" in first and "data saved" not in second and "data loaded" in second


@pytest.mark.slow
def test_runs_where_no_cache_can_be_written(installed, tmp_path):
    site = shutil.copytree(installed, tmp_path / "site", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [path for path in site.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()  # A file in the folder's place stops root too.
    nowhere = str(site / "fuzzyctl" / "__pycache__")
    out = python(USE, tmp_path, PYTHONPATH=str(site), HOME=nowhere, XDG_CACHE_HOME=nowhere, NUMBA_DEBUG_CACHE="1")
    assert "0.692" in out and "data saved" not in out


def test_the_cache_follows_an_edit_in_another_file(tmp_path):
    head = "from fuzzyctl.loop import compiled\n"
    (tmp_path / "outer.py").write_text(f"{head}from inner import g\n@compiled\ndef f():\n    return g()\n")
    for value in ("1", "22"):
        (tmp_path / "inner.py").write_text(f"{head}@compiled\ndef g():\n    return {value}\n")
        assert python("import outer; print(outer.f())", tmp_path, PYTHONPATH=str(ROOT)).strip() == value
