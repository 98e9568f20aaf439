"""The manual as a site that opens from disk, and its notebook. Both need the extra `docs`."""

import importlib.util
import json
import subprocess
import sys

import pytest
from conftest import OFFLINE, ROOT, missing, program
from playwright.sync_api import expect, sync_playwright
from test_reference import API

pytestmark = pytest.mark.slow
NOTEBOOK = ROOT / "examples" / "servo.ipynb"


@pytest.fixture(scope="module", autouse=True)
def extra():
    if not all(map(importlib.util.find_spec, ["mkdocs", "nbclient"])):
        missing("the extra docs is not installed")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", folder], cwd=ROOT, check=True)
    return folder


def test_every_public_name_has_an_entry(site):
    _, *modules = API.public_modules()
    for module in (own for own in modules if API.public_names(own)):
        page = (site / "api" / f"{module.__name__}.html").read_text(encoding="utf-8")
        assert not [name for name in API.public_names(module) if f'id="{module.__name__}.{name}"' not in page]


def test_the_search_finds_guides_and_names_with_no_server_and_no_network(site):
    searches = [("index", "time-proportioning", "hardware"), ("api/fuzzyctl", "TSKRegressor", "identify")]
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE).new_page()
        requested = []
        tab.on("request", lambda request: requested.append(request.url))
        tab.context.set_offline(True)
        for start, words, page in searches:
            tab.goto((site / f"{start}.html").as_uri())
            tab.get_by_role("textbox", name="Search").press_sequentially(words)
            expect(tab.locator(f".md-search-result a[href*='{page}.html']").first).to_be_visible(timeout=60_000)
    assert requested and not [url for url in requested if not url.startswith(("file:", "data:"))]


def test_the_notebook_runs_from_a_plant_to_a_report_and_an_export(tmp_path):
    import nbclient
    import nbformat

    notebook = nbclient.execute(nbformat.read(NOTEBOOK, as_version=4), cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert json.loads((tmp_path / "out" / "servo" / "results.json").read_text())["passed"]
    assert {"report.html", "servo.c", "servo.h"} <= {file.name for file in (tmp_path / "out").rglob("*")}
