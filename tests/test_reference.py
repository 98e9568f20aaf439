"""The API reference finds public names by itself, and is not built while one lacks a docstring."""

import re
import runpy

import pytest
from conftest import ROOT

import fuzzyctl as fz

SOURCE = '''
class Base:
    def inherited(self):
        """From a private base."""

class Gear(Base):
    """A <gear>.

    Parameters
    ----------
    teeth : how many
    """

    def __init__(self, teeth, *, worn=False): ...

    def turn(self, angle: float = 1.0) -> None:
        """By an angle."""

def mesh(a, b):
    """Two gears."""

#: Teeth of the smallest gear.
FEWEST = 8
'''


@pytest.fixture(scope="module")
def build():
    return runpy.run_path(str(ROOT / "docs" / "reference" / "build.py"))["build"]


def project(root, source):
    for package in ("fuzzyctl", "fuzzyctl/gears", "plants", "controllers", "scenarios"):
        (root / package).mkdir()
        (root / package / "__init__.py").write_text('"""A package."""\n')
    (root / "fuzzyctl/gears/_gear.py").write_text(source)
    with (root / "fuzzyctl/gears/__init__.py").open("a") as file:
        file.write('from fuzzyctl.gears._gear import FEWEST, Gear, mesh\n__all__ = ["FEWEST", "Gear", "mesh"]\n')
    return root


def test_every_public_name_of_the_project_has_an_entry(build, tmp_path):
    from fuzzyctl import fuzzy, identify, loop, plants
    from fuzzyctl.loop import parts

    build(ROOT, tmp_path)
    for module in (fz, fuzzy, identify, loop, parts, plants):
        page = tmp_path / ("index.html" if module is fz else f"{module.__name__}.html")
        assert set(re.findall(r'<h2 id="(\w+)"', page.read_text(encoding="utf-8"))) == set(module.__all__)
    assert not (tmp_path / "fuzzyctl.loop.engine.html").exists()


def test_a_new_package_is_found(build, tmp_path):
    build(project(tmp_path, SOURCE), tmp_path / "site")
    page = (tmp_path / "site" / "fuzzyctl.gears.html").read_text(encoding="utf-8")
    for text in (
        "Gear(teeth, *, worn=False)",
        "A &lt;gear&gt;.",
        "<code>teeth</code>: how many",
        "From a private base.",
    ):
        assert text in page
    assert "#: Teeth of the smallest gear.\nFEWEST = 8" in page


@pytest.mark.parametrize(("name", "start"), [("Gear", "A <gear>"), ("Gear.turn", "By an"), ("mesh", "Two")])
def test_a_missing_docstring_fails_the_build(build, tmp_path, name, start):
    source = re.sub(f'"""{start}.*?"""', "pass", SOURCE, count=1, flags=re.S)
    with pytest.raises(SystemExit, match=rf"need a docstring:\s+fuzzyctl.gears.{name}$"):
        build(project(tmp_path, source), tmp_path / "site")
    assert not (tmp_path / "site").exists()
