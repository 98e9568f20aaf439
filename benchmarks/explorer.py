"""How long the explorer takes, from an action in Chromium to the next frame that shows the result.

It edits systems of 500 rules, and then the disk servo's controllers in their loop; the argument "rules" or "loop"
chooses one of those. It needs Chromium on the PATH. The browser runs beside the server, which has one thread for its
simulations.
"""

from common import one_core

one_core()

import itertools
import shutil
import statistics
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

import fuzzyctl as fz
from fuzzyctl.explore import Explorer, address_of, listen
from fuzzyctl.fuzzy import FuzzySystem, gaussmf, type2
from fuzzyctl.scenario import run_scenario

EDITS = 15
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# The controller, the tab and the variable to open, and the field to step.
FIELDS = [
    ("distilled", "Variables", "Input e", "Input e, small, c"),
    ("distilled", "Variables", "Output u", "Output u, small, de"),
    ("pd_flc", "Gains", "", "Gains, spacing, 1"),
    ("pid_tuned", "Gains", "", "Gains, kp"),
]
# Acts on a control, and gives the milliseconds until each of the wanted stages is painted.
ACT = """async (control, stages) => {
  const byId = (id) => document.getElementById(id);
  const painted = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const changed = (element) => new Promise((resolve) => {
    new MutationObserver((_, observer) => resolve(observer.disconnect())).observe(element, { attributes: true });
  });
  const until = async (element, isDone) => { do await changed(element); while (!isDone(element)); };
  const isIdle = (element) => element.getAttribute("aria-busy") === "false";
  const start = performance.now();
  const waits = {
    edit: () => until(byId("editor"), isIdle),
    response: () => until(byId("response"), isIdle),
    first: () => until(byId("verdict-edited"), (box) => ["open", "passes", "fails"].includes(box.dataset.status)),
    full: () => until(byId("verdict-edited"), (box) => box.dataset.full === "true"),
  };
  const times = stages.map((stage) => waits[stage]().then(painted).then(() => performance.now() - start));
  const key = control.toggleAttribute("data-is-lowered") ? "ArrowDown" : "ArrowUp"; // So no edit is refused.
  if (control.tagName === "BUTTON") control.click();
  else if (control.tagName === "INPUT") control.dispatchEvent(new KeyboardEvent("keydown", { key }));
  else {
    control.focus();
    control.selectedIndex = control.selectedIndex === 1 ? 2 : 1;
    control.dispatchEvent(new Event("change"));
  }
  return Promise.all(times);
}"""
INTO_THE_FULL_VERDICT = 450  # ms after an edit
BETWEEN_EDITS = 100  # ms


def large_system(kind: type[FuzzySystem], sizes: Sequence[int], *, is_curved: bool = False) -> FuzzySystem:
    """With a rule for each combination of so many sets. Each Sugeno rule has a linear consequent of its own."""

    def variable(name: str, size: int) -> fz.Variable:
        sets = fz.Variable.triangles(name, (0, 1), [f"s{k}" for k in range(size)]).sets
        terms = {own: gaussmf(0.5 / size, term.params[1]) if is_curved else term for own, term in sets.items()}
        return fz.Variable(name, (0, 1), {own: type2(t, lag=0.2) if kind.is_type2 else t for own, t in terms.items()})

    rules = []
    for cell in itertools.product(*map(range, sizes)):
        condition = " and ".join(f"x{i} is s{k}" for i, k in enumerate(cell))
        conclusion = f"= {sum(cell) / 50}*x0 + 0.1" if kind is fz.Sugeno else f"is s{sum(cell) % 7}"
        rules.append(f"if {condition} then y {conclusion}")
    output = fz.Variable("y", (0, 1)) if kind is fz.Sugeno else variable("y", 7)
    return kind([variable(f"x{i}", size) for i, size in enumerate(sizes)], [output], rules)


def clustered_system(n_rules: int) -> FuzzySystem:
    """Each rule has Gaussian sets and a linear consequent of its own."""
    rng = np.random.default_rng(0)
    inputs = [fz.Variable(f"x{i}", (0, 1)) for i in range(3)]
    centres = rng.random((n_rules, len(inputs)))
    rows = rng.random((n_rules, 1, len(inputs) + 1))
    return fz.Sugeno.from_gaussians(inputs, [fz.Variable("y", (0, 1))], centres, np.full_like(centres, 0.1), rows)


@contextmanager
def opened(browser: Browser, file: Path, scenario: str | None = None) -> Iterator[Page]:
    with listen(Explorer(file, scenario, folder=file.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with browser.new_page(viewport={"width": 1400, "height": 900}) as page:
            page.goto(address_of(server))
            yield page
        server.shutdown()


def summary(times: dict[str, Sequence[float]]) -> str:
    return "; ".join(f"{name} {statistics.median(own):.0f} ({max(own):.0f})" for name, own in times.items())


def measure_rules(page: Page, first_set: str) -> str:
    actions = {
        "a knot": ("Variables", f"Input x0, {first_set}, c"),
        "a conclusion": ("Rules", "Rule 2, y"),
        "deleting a rule": ("Rules", "Delete rule 2"),
    }
    times: dict[str, Sequence[float]] = {}
    for name, (tab, label) in actions.items():
        page.get_by_role("tab", name=tab).click()
        control = page.locator(f'[aria-label="{label}"]')
        own = []
        for _ in range(EDITS):
            page.wait_for_timeout(BETWEEN_EDITS)
            own += control.evaluate(ACT, ["edit"])
        times[name] = own
    return summary(times)


def measure_loop(page: Page, tab: str, variable: str, label: str) -> str:
    page.wait_for_selector('#verdict-edited[data-full="true"]', timeout=0)
    page.get_by_role("tab", name=tab).click()
    if variable:
        page.get_by_role("button", name=variable, exact=True).click()
    field = page.get_by_label(label, exact=True)
    at_rest = [field.evaluate(ACT, ["response", "first", "full"]) for _ in range(EDITS)]
    busy = []
    for _ in range(EDITS):
        busy.append(field.evaluate(ACT, ["response", "first"])[0])
        page.wait_for_timeout(INTO_THE_FULL_VERDICT)
    names = "response and margins", "first look", "full verdict", "response during a full verdict"
    return summary(dict(zip(names, [*zip(*at_rest, strict=True), busy[1:]], strict=True)))


def main(parts: Sequence[str]) -> None:
    print(f"Median (and longest) of {EDITS} edits, in ms")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        systems = {
            "Mamdani, 10 x 10 x 5": large_system(fz.Mamdani, (10, 10, 5)),
            "Mamdani, 25 x 20 with its grid": large_system(fz.Mamdani, (25, 20)),
            "Mamdani, Gaussian sets": large_system(fz.Mamdani, (10, 10, 5), is_curved=True),
            "Sugeno, 500 linear consequents": large_system(fz.Sugeno, (10, 10, 5)),
            "Sugeno, 500 sets on each input": clustered_system(500),
            "Mamdani, type 2": large_system(fz.MamdaniType2, (10, 10, 5)),
        }
        for name, system in systems.items() if "rules" in parts else ():
            fz.save(system, file := Path(folder, "large.json"))
            with opened(browser, file) as page:
                print(f"{name}: {measure_rules(page, next(iter(system.inputs[0].terms)))}", flush=True)
        if "loop" in parts:
            _, out = run_scenario("hdd_servo", Path(folder, "servo"))
            for name, *place, label in FIELDS:
                with opened(browser, out / "controllers" / f"{name}.json", "hdd_servo") as page:
                    print(f"{name}, {label}: {measure_loop(page, *place, label)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["rules", "loop"])
