"""The manual's examples run, and its links lead somewhere. With REDRAW=1, their plots replace those in docs/img."""

import os
import re
import shlex
import sys
import tomllib
import types
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from conftest import ROOT

import fuzzyctl as fz
from fuzzyctl.scenario._job import Job
from fuzzyctl.scenario._run import prepare

MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
# A block of code, and the plot that stands right after it.
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```(?:\n\n!\[[^\]]*\]\((img/\w+\.png)\))?", flags=re.M | re.S)


def anchors(page):
    """Of its headings, as GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in links(page):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page_and_an_example_draws_every_plot():
    assert {ROOT / file for file, _ in links(ROOT / "README.md")} >= set(MANUAL)
    drawn = {plot for page in MANUAL for *_, plot in BLOCK.findall(page.read_text(encoding="utf-8")) if plot}
    assert drawn == {f"img/{file.name}" for file in (ROOT / "docs" / "img").glob("*.png")}


def check_command(cli, session):
    """It starts and ends as the page shows. The figures in between may differ between machines."""
    command, shown = session.split("\n", 1)
    status, out, _ = cli(*shlex.split(command.removeprefix("$ fuzzyctl")))
    assert status == 0 and out.split()[:2] == shown.split()[:2]
    assert out.replace(os.sep, "/").splitlines()[-1] == shown.splitlines()[-1]


@pytest.mark.parametrize("page", [ROOT / "README.md", *MANUAL], ids=lambda page: page.name)
def test_examples(page, cli, tmp_path, monkeypatch, request):
    text = page.read_text(encoding="utf-8")
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    if '"out/controllers/' in text:
        (tmp_path / "out").symlink_to(request.getfixturevalue("hdd_run"))
    for language, code, plot in BLOCK.findall(text):
        plt.close("all")
        if language == "python":
            exec(compile(code, page.name, "exec"), vars(module))
        elif language == "toml":
            prepare(tomllib.loads(code), Job("example", tmp_path, 0, None, pytest.fail))
            if name := re.match(r"# (\w+\.toml)\n", code):
                Path(name[1]).write_text(code, encoding="utf-8")
        elif language == "json":
            Path("example.json").write_text(code)
            fz.load("example.json")
        elif language == "console":
            check_command(cli, code)
        if plot:
            assert plt.gcf().axes, f"the example before {plot} draws nothing"
            if os.environ.get("REDRAW"):
                plt.savefig(page.parent / plot, dpi=100, metadata={"Software": None})
    plt.close("all")
