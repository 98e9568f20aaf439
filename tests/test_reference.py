"""Every public name has a docstring, for the API reference."""

import inspect
import re
import runpy
import types
from dataclasses import dataclass
from functools import cached_property

import pytest
from conftest import ROOT

API = types.SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "site" / "public_api.py")))


def written(item):
    """Its docstring. A dataclass or a named tuple that has none is given its signature, which does not count."""
    text = getattr(item, "__doc__", None) or ""
    return "" if text.startswith(f"{getattr(item, '__name__', '')}(") and "\n" not in text and text[-1] == ")" else text


def undocumented_members(cls):
    """An override may rely on the docstring above it, and any member on a mention in its class's."""
    lineage = [owner for owner in cls.__mro__ if owner.__module__.partition(".")[0] == cls.__module__.partition(".")[0]]
    described = "\n".join(inspect.cleandoc(written(owner)) for owner in lineage)
    for name in sorted({name for owner in lineage for name in vars(owner) if not name.startswith("_")}):
        versions = [vars(owner)[name] for owner in lineage if name in vars(owner)]
        is_code = isinstance(versions[0], types.FunctionType | property | cached_property | classmethod | staticmethod)
        is_mentioned = re.search(rf"^[\w, ]*\b{name}\b[\w, ]* : |`{name}\(", described, flags=re.M)
        if is_code and not is_mentioned and not any(map(written, versions)):
            yield name


def undocumented(module):
    if not module.__doc__:
        yield module.__name__
    for name in API.public_names(module):
        item = getattr(module, name)
        if (inspect.isclass(item) or inspect.isfunction(inspect.unwrap(item))) and not written(item):
            yield name
        if inspect.isclass(item):
            yield from (f"{name}.{member}" for member in undocumented_members(item))


def test_every_public_name_has_a_docstring():
    found = {module.__name__: list(undocumented(module)) for module in API.public_modules()}
    assert {"fuzzyctl", "fuzzyctl.plants", "fuzzyctl.loop.fmu", "fuzzyctl.loop.parts"} <= found.keys()
    assert "fuzzyctl.loop.engine" not in found
    assert not {name: missing for name, missing in found.items() if missing}


@pytest.mark.parametrize("docstring", ["A gear.\n\nteeth : how many", None])
def test_a_missing_docstring_is_found(docstring):
    class Base:
        def turn(self):
            """By one tooth."""

        def wear(self): ...

    @dataclass
    class Gear(Base):
        __doc__ = docstring
        size: float

        def turn(self): ...

        @property
        def teeth(self): ...

    gears = types.ModuleType("gears", "Gears.")
    vars(gears).update(__all__=["Gear", "mesh"], Gear=Gear, mesh=lambda a, b: None)
    without_docstring = [] if docstring else ["Gear", "Gear.teeth"]
    assert list(undocumented(gears)) == [*without_docstring, "Gear.wear", "mesh"]
