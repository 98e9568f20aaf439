"""The report as people meet it: its first screen in a browser, wide and narrow, and its pages on paper."""

import io
import json
import re
import unicodedata
from decimal import Decimal

import pytest
from conftest import OFFLINE, program
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from fuzzyctl.report.page import Listing, Page, ReportSection, ReportTable

LAPTOP = {"width": 1366, "height": 768}
FAILING = """
[plant]
type = "Tank"
[task]
steps = [0.05, 0.2]
duration = 400
overshoot = 5
settling_time = 300
bounds = { y = [0.2, 0.9] }
[controllers.mine]
type = "PID"
kp = 150
ki = 4
"""


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE).new_page()


def show(tab, folder, size=LAPTOP):
    tab.set_viewport_size(size)
    tab.set_content((folder / "report.html").read_text(encoding="utf-8"))


def rows(table):
    return [row.locator("th, td").all_inner_texts() for row in table.locator("tr").all()]


def test_the_first_screen_has_the_outcome_the_responses_and_the_figures_of_the_results(tab, hdd_run):
    show(tab, hdd_run)
    assert tab.locator(".outcome").inner_text() == "Pass"
    for part in (".verdict", ".first img", ".first table"):
        box = tab.locator(part).bounding_box()
        assert box["y"] + box["height"] <= LAPTOP["height"]
    assert tab.locator("section > h2").all_inner_texts()[1:4] == ["Requirements", "The rules", "The price"]
    header, *others = rows(tab.locator(".first table"))
    results = json.loads((hdd_run / "results.json").read_text())["controllers"]
    assert header == ["Controller", "Rules", "RMSE", "Settling (ms)", "Overshoot", "Margin"]
    assert others[0][0] == "distilled" and {row[0] for row in others} == results.keys()
    for name, _, rmse, settling, overshoot, margin in (row for row in others if results[row[0]]["passed"]):
        own = results[name]
        assert float(rmse) == pytest.approx(own["step"]["rmse"], rel=5e-3)
        assert float(settling) == pytest.approx(1e3 * own["held_out"]["mean_settling_time"], rel=5e-3)
        assert float(overshoot[:-1]) == pytest.approx(own["held_out"]["worst_overshoot"], abs=0.05)
        assert float(margin) == pytest.approx(own["margins"]["least_disk"], abs=0.01)


def test_a_narrow_screen_does_not_scroll_sideways(tab, hdd_run):
    show(tab, hdd_run, {"width": 360, "height": 740})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360
    assert tab.locator(".first .scroll").evaluate("table => table.scrollWidth <= table.clientWidth")


def test_a_failure_gives_its_reason_and_each_requirement_its_required_and_worst_value(tab, cli, tmp_path):
    assert cli("run", "job.toml", "--out", tmp_path / "out", text=FAILING)[0] == 1
    show(tab, tmp_path / "out")
    assert tab.locator(".outcome").inner_text() == "Fail" and "overshoots by" in tab.locator(".verdict").inner_text()
    listed = {row[0]: row[1:4] for row in rows(tab.locator("section table").first)}
    worst = json.loads((tmp_path / "out" / "results.json").read_text())["controllers"]["mine"]["held_out"]
    assert listed["Overshoot at most 5%"] == ["5%", f"{worst['worst_overshoot']:.3g}%", "missed"]
    assert listed["Settles within 300 s"] == ["300 s", f"{worst['worst_settling_time']:.3g} s", "met"]
    assert listed["Settles"] == ["400 cases", "400 cases", "met"] and listed["y from 0.2 to 0.9"][1].endswith("inside")


# For each heading of a column, where a controller's entry in results.json has its figure.
HELD_OUT = {
    "Settling / minimum": "settling_ratio",
    "Mean settling": "mean_settling_time",
    "Worst overshoot": "worst_overshoot",
    "Worst undershoot": "worst_undershoot",
    "Worst offset": "worst_offset",
    "Mean travel": "mean_travel",
    "Mean effort": "mean_control_effort",
    "Settled": "settled cases",
}
SOURCES = {heading: f"held_out.{key}" for heading, key in HELD_OUT.items()} | {
    "Rules": "rules",
    "RMSE": "step.rmse",
    "Settling": "held_out.mean_settling_time",
    "Overshoot": "held_out.worst_overshoot",
    "Margin": "margins.least_disk",
    "Least disk margin": "margins.least_disk",
    "Least disk in the task": "margins.least_disk",
    "Command noise": "margins.noise_gain",
    "Largest pole": "margins.pole_radius",
    "Gain factor": "margins.gain",
    "Phase": "margins.phase",
    "Delay": "margins.delay",
    "Disk": "margins.disk",
    "Peak sensitivity": "margins.peak_sensitivity",
    "Where": "margins.least_disk_where",
    "Works up to a step of": "stress.holds_to",
    "Limit cycle": "stress.limit_cycle",
    "Divergence": "stress.diverges_from",
    "Gain factor at which a small step no longer dies down": "stress.gain_limit",
    "Paper's rules": "published.rules",
    "Paper's RMSE": "published.rmse",
    "Paper's settling": "published.settling_time",
    "Paper's overshoot": "published.overshoot",
}
IN_ONE_STEP = {"Settling": "step.settling_time", "Overshoot": "step.overshoot"}
STAGES = {"1.": "teacher", "2.": "fitted", "3.": "clusters", "even": "even knots", "linear": "linear", "The": "refined"}
NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?")
TABLES = """tables => tables.map(table => [
    table.closest("figure, details").firstElementChild.textContent,
    ...[...table.rows].map(row => [...row.cells].map(cell => cell.textContent))])"""


def numbers_at(entry, path):
    *parents, keys = path.split(".")
    for parent in parents:
        entry = entry[parent]
    return [float(own.replace(",", "")) for key in keys.split() for own in NUMBER.findall(str(entry.get(key)))]


def agrees(cell, heading, exact):
    """To half of the last digit shown; a margin is rounded down, so to a whole one."""
    if cell.startswith("1 - "):  # a pole next to the unit circle
        exact = [1, 1 - exact[0]]
    if cell.startswith("amplitude"):  # The results have the step first.
        exact = exact[::-1]
    shown = [Decimal(own.replace(",", "")) for own in NUMBER.findall(cell)]
    unit = 1e-3 if heading.endswith("(ms)") else 1.0
    middle = 0.5 if re.search("margin|disk", heading, re.I) else 0.0
    return len(shown) == len(exact) and all(
        abs((value / unit - float(own)) / 10 ** own.as_tuple().exponent - middle) <= 0.5 + 1e-6
        for own, value in zip(shown, exact, strict=True)
    )


def compare_figures(tab, results):
    """Whether each figure in the tables of controllers and of stages agrees. A column with no source is an error."""
    entries = results["controllers"] | results.get("checks", {})
    for caption, (kind, *headings), *body in tab.locator("table").evaluate_all(TABLES):
        sources = SOURCES | IN_ONE_STEP if caption.startswith("One step") else SOURCES
        for name, *cells in body if kind in ("Controller", "Stage") else ():
            entry = entries.get(name)
            if kind == "Stage":
                stage = next(STAGES[word] for word in name.split() if word in STAGES)
                entry = {"held_out": entries[results["subject"]]["stages"][stage]}
            for heading, cell in zip(headings, cells, strict=True):
                if NUMBER.search(cell) and (kind, heading) != ("Stage", "Rules"):
                    exact = numbers_at(entry, sources[heading.partition(" (")[0]])
                    yield (name, heading, cell), agrees(cell, heading, exact)


@pytest.mark.parametrize(("passes", "least"), [(True, 200), (False, 25)])
def test_no_figure_in_a_report_differs_from_the_results(tab, cli, tmp_path, request, passes, least):
    folder = request.getfixturevalue("hdd_run") if passes else tmp_path / "out"
    assert passes or cli("run", "job.toml", "--out", folder, text=FAILING)[0] == 1
    show(tab, folder)
    results = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    subject = results["controllers"][results["subject"]]
    compared = list(compare_figures(tab, results))
    assert len(compared) >= least and not [where for where, is_same in compared if not is_same]
    sentences = tab.locator(".verdict p, ul > li").all_text_contents()
    assert sentences == results["verdict"] and results["passed"] == passes
    listed = [[row[0], *row[3:]] for row in rows(tab.locator("section table").first)[1:]]
    assert listed == [[own["name"], own["status"], f"It {own['finding']}."] for own in subject["requirements"]]

    subject["held_out"]["mean_settling_time"] *= 1.01
    assert sum(not is_same for _, is_same in compare_figures(tab, results)) == 2


def test_the_outermost_sets_have_no_outer_corners(hdd_run):
    page = (hdd_run / "report.html").read_text(encoding="utf-8")
    assert "<td>-\N{INFINITY}, -\N{INFINITY}, -" in page and "1e+30" not in page


def squeezed(text):
    return "".join(unicodedata.normalize("NFKC", text).split())


def lost_in_print(tab, paper):
    """The cells and lines that the PDF's text lacks, or has beyond the edge of a page."""
    shown = []
    for page in PdfReader(io.BytesIO(tab.pdf(format=paper))).pages:

        def keep(text, place, own_place, *_, width=page.mediabox.width):
            if place[0] * own_place[4] + place[4] < width:
                shown.append(text)

        page.extract_text(visitor_text=keep)
    text = squeezed("".join(shown))
    return [cell for cell in tab.locator("td, th, li").all_text_contents() if squeezed(cell) not in text]


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_printing_loses_no_cell_and_no_folded_part(tab, hdd_run, paper):
    show(tab, hdd_run)
    assert tab.locator("details").count() and not lost_in_print(tab, paper)


def test_nor_of_a_very_wide_table_or_a_long_law_unless_the_style_for_print_is_left_out(tab):
    law = " + ".join(f"{1.01 * i:.2f} de_position" for i in range(30))
    figures = [f"{29.4 + i:.4g}" for i in range(18)]
    wide = ReportTable("Wide", ["Controller", *(f"Worst of {i}" for i in range(18))], [["linear_tuned", *figures]])
    worded = ReportTable("Rules", ["When", "u", "du"], [["e is small", law, "0.123"]], worded=[1])
    html = Page("A", ["B."], [ReportSection("C", [wide, worded, Listing("Folded", ["hidden"], folded=True)])]).html()
    tab.set_content(html)
    assert not lost_in_print(tab, "A4")
    tab.set_content(html.replace("@media print", "@media speech"))
    assert {"hidden", figures[-1]} <= set(lost_in_print(tab, "A4"))
