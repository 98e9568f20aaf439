"""The manual's examples run, and its links lead somewhere."""

import re
import sys
import tomllib
import types

import pytest
from conftest import ROOT

import fuzzyctl as fz
from fuzzyctl.scenario._job import Job
from fuzzyctl.scenario._run import prepare

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    """Of its headings, as GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch, request):
    text, module = page.read_text(encoding="utf-8"), types.ModuleType("example")
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", module)
    if '"out/controllers/' in text:
        (tmp_path / "out").symlink_to(request.getfixturevalue("hdd_run"))
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, flags=re.M | re.S):
        if language == "python":
            exec(compile(code, page.name, "exec"), vars(module))
        elif language == "toml":
            prepare(tomllib.loads(code), Job("example", tmp_path, 0, None, pytest.fail))
        elif language == "json":
            (tmp_path / "example.json").write_text(code)
            fz.load("example.json")
