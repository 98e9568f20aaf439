"""What the page can ask about one model, and do to it.

Each tab of the browser has its own history of revisions, which lasts until the command ends. A revision never changes,
and a question names the one that it is about. So two tabs never mix, and what a tab saves is what it shows.
"""

import secrets
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from fuzzyctl.errors import ConclusionWarning, CoverageWarning, FuzzyctlError, FuzzyctlWarning
from fuzzyctl.explore._edits import Design, read_edit
from fuzzyctl.explore._failing_case import failing_case
from fuzzyctl.explore._fields import check_size
from fuzzyctl.explore._history import History, Revision
from fuzzyctl.explore._kinds import new_system
from fuzzyctl.explore._models import Model, rules_of, system_of
from fuzzyctl.explore._outline import Plain, outline_of, terms_of, zoomed_span
from fuzzyctl.explore._rule_view import RuleView, Viewpoint, view_rules
from fuzzyctl.explore._saving import free_name, save_new
from fuzzyctl.explore._tuning import MAX_TABLE_BYTES, Tuning, TuningRequest, freedoms_of, search_for
from fuzzyctl.formats import load
from fuzzyctl.formats.files import naming
from fuzzyctl.formats.writing import check_writable
from fuzzyctl.fuzzy import FuzzySystem, FuzzyTree
from fuzzyctl.loop import Controller
from fuzzyctl.scenario.live import Judged, LiveLoop, LiveScenario

MAX_TABS = 200

_NEW_FILE = Path("untitled.fis")


class SupersededError(Exception):
    """A newer edit has come, so an answer was given up."""


@dataclass
class _Tab:
    history: History
    tuning: Tuning | None = None


def _warned(caught: list[warnings.WarningMessage], *kinds: type[Warning]) -> list[str]:
    return list(dict.fromkeys(str(item.message) for item in caught if issubclass(item.category, kinds)))


def _loaded(file: Path) -> Model:
    model = load(file)
    if not isinstance(model, FuzzySystem | Controller):
        raise FuzzyctlError(
            f"{file} holds neither a fuzzy system nor a controller. "
            f"For the rules inside a model, first run: fuzzyctl export {file} rules.json --rules-only"
        )
    if isinstance(system_of(model), FuzzyTree):
        raise FuzzyctlError(
            f"{file} holds chained systems, and the explorer edits one system. "
            "Save a part and open that: fz.save(tree.parts[0], 'part.json')."
        )
    return model


def _sizes(model: Model) -> tuple[int, int] | None:
    system = system_of(model)
    return (len(system.inputs), len(system.outputs)) if system else None


class Explorer:
    """A saved system or controller, or with no file a new system; with the loop of a scenario, if one is named.

    New files go to `folder`.
    """

    def __init__(
        self, file: Path | None, scenario: str | None = None, *, folder: Path, seed: int = 0, data: Path | None = None
    ) -> None:
        self._file = file
        self._folder = folder.resolve()
        self._seed = seed
        check_writable(self._folder)
        with warnings.catch_warnings(record=True, action="always") as caught:
            model = file and _loaded(file)
        self._scenario = None if scenario is None else LiveScenario(scenario, seed=seed, data=data)
        self._problem = self._scenario.problem if self._scenario else None
        self._tabs: dict[str, _Tab] = {}  # The one that was edited last comes last.
        self._editing = threading.RLock()
        self._responding = threading.Lock()  # Neither a slow plant nor a long verdict holds up an edit.
        self._judging = threading.Lock()
        self._tuning = threading.Lock()
        with naming(file or "a new system"), warnings.catch_warnings(action="ignore", category=CoverageWarning):
            model = model or new_system(self._problem)
            design = Design.of(self._scenario.fitted(model) if self._scenario else model)
            self._original = self._revision(design, _warned(caught, FuzzyctlWarning), is_comparable=file is not None)
            self._warm_up()

    def _warm_up(self) -> None:
        """Compile what a redraw needs, and meet any fault of the loop before the page opens."""
        if system := system_of(self._original.design.model):
            point = tuple(sum(variable.range) / 2 for variable in system.inputs)
            self._view(self._original, Viewpoint(point, up=1 if point[1:] else None))
        if self._scenario:
            self._response(self._original, next(iter(self._scenario.titles)))

    def _revision(self, design: Design, warned: list[str], *, is_comparable: bool, gesture: str = "") -> Revision:
        model = design.model
        check_size(model)
        loop = LiveLoop(self._scenario, model) if self._scenario and isinstance(model, Controller) else None
        return Revision(design, warned, loop, is_comparable, gesture)

    def _tab(self, tab: str) -> _Tab:
        if tab not in self._tabs:
            raise FuzzyctlError("the explorer does not know this tab; reload it.")
        return self._tabs[tab]

    def _shown(self, tab: str, revision: int) -> Revision:
        for own in (self._original, *self._tab(tab).history.revisions):
            if own.number == revision:
                return own
        raise SupersededError

    def open(self, tab: str) -> Plain:
        """What never changes, and the name of the tab. One that is not known goes on from the latest edits of any."""
        with self._editing:
            if tab not in self._tabs:
                tab = secrets.token_hex(8)
                latest = [*self._tabs.values()][-1].history.copy() if self._tabs else History([self._original])
                self._make_room()
                self._tabs = {tab: _Tab(latest), **self._tabs}
        scenario = self._scenario
        return {
            "tab": tab,
            "file": self._file and self._file.name,
            "folder": str(self._folder),
            "original": self._original.number,
            "max_table_bytes": MAX_TABLE_BYTES,
            "scenario": scenario and {"name": scenario.name, "cases": scenario.titles, "notes": scenario.notes},
            "state": self.state(tab),
        }

    def _make_room(self) -> None:
        """Only a tab whose work is also elsewhere is forgotten."""
        if len(self._tabs) < MAX_TABS:
            return
        shown_in = Counter(own.history.current for own in self._tabs.values())
        for name, own in self._tabs.items():
            if own.history.current.saved or shown_in[own.history.current] > 1:
                del self._tabs[name]
                return
        raise FuzzyctlError(f"{MAX_TABS} tabs have unsaved edits; save some of them first.")

    def _elsewhere(self, tab: str) -> list[Revision]:
        """The unsaved work of other tabs, open or closed, from which no tab has gone on."""
        histories = [own.history for own in self._tabs.values()]
        passed = {revision for own in histories for revision in own.revisions[: own.place]}
        passed |= {self._original, *self._tab(tab).history.revisions}
        ends = dict.fromkeys(own.current for own in histories)
        return [revision for revision in ends if revision not in passed and not revision.saved]

    def state(self, tab: str) -> Plain:
        """The revision that a tab shows, and what can be done from there."""
        with self._editing:
            own = self._tab(tab)
            history = own.history
            current = history.current
            model = current.design.model
            system = system_of(model)
            wanted = self._file.with_stem(f"{self._file.stem}-edited") if self._file else _NEW_FILE
            return outline_of(model, self._original.design.model) | {
                "revision": current.number,
                "warnings": current.warnings if not system or rules_of(system) else [],
                "can_undo": history.place > 0,
                "can_redo": history.place < len(history.revisions) - 1,
                "is_saved": bool(current.saved),
                "free_name": free_name(model, wanted, self._folder),
                "elsewhere": [{"revision": other.number, "made_at": other.made_at} for other in self._elsewhere(tab)],
                "freedoms": freedoms_of(model, self._problem),
                "is_tuning": own.tuning is not None,
            }

    def _change(self, tab: str, change: Callable[[History], None]) -> Plain:
        with self._editing:
            own = self._tab(tab)
            if own.tuning:
                raise FuzzyctlError("it is being tuned; wait for that, or stop it.")
            change(own.history)
            self._tabs = {name: other for name, other in self._tabs.items() if name != tab} | {tab: own}
            return self.state(tab)

    def _build(self, history: History, make: Callable[[Design], Design], gesture: str = "") -> None:
        before = history.current
        with warnings.catch_warnings(record=True, action="always") as caught:
            design = make(before.design)
        if design.model is before.design.model:
            return
        if self._problem and isinstance(design.model, Controller):
            self._problem.check(design.model)
        # Rules that were not built again gave no warnings again, but those stand.
        is_rebuilt = system_of(design.model) is not system_of(before.design.model)
        warned = _warned(caught, CoverageWarning, ConclusionWarning) if is_rebuilt else before.warnings
        is_comparable = before.is_comparable and _sizes(design.model) == _sizes(before.design.model)
        history.push(self._revision(design, warned, is_comparable=is_comparable, gesture=gesture))

    def edit(self, tab: str, edit: Mapping[str, object], gesture: str = "") -> Plain:
        """Apply an edit, or refuse it and change nothing. Those of one `gesture` are undone together."""
        return self._change(tab, lambda history: self._build(history, read_edit(edit).applied, gesture))

    def move(self, tab: str, steps: int) -> Plain:
        """Undo with -1, and redo with 1."""
        return self._change(tab, lambda history: history.move(steps))

    def restore(self, tab: str, revision: int) -> Plain:
        """Go on from the original, or from another tab's work. That can be undone too."""

        def push(history: History) -> None:
            found = [own for own in (self._original, *self._elsewhere(tab)) if own.number == revision]
            if not found:
                raise FuzzyctlError("the other tab has gone on since.")
            if found[0] is not history.current:
                history.push(found[0])

        return self._change(tab, push)

    def terms(self, tab: str, revision: int, variable: int, *, is_zoomed: bool, lists_all: bool) -> Plain:
        """The fields and the chart of one variable."""
        design = self._shown(tab, revision).design
        return terms_of(design, self._original.design.model, variable, is_zoomed=is_zoomed, lists_all=lists_all)

    def _view(self, shown: Revision, viewpoint: Viewpoint) -> RuleView:
        original = self._original.design
        system = shown.design.system
        spans = [zoomed_span(own, original.model) if viewpoint.is_zoomed else own.range for own in system.inputs]
        compared = original.system if shown.is_comparable else None
        return view_rules(compared, system, viewpoint, spans, is_in_controller=isinstance(original.model, Controller))

    def rules(self, tab: str, revision: int, viewpoint: Viewpoint) -> RuleView:
        """The inference at one point, and the surface through it."""
        return self._view(self._shown(tab, revision), viewpoint)

    def _loop(self, shown: Revision) -> tuple[LiveScenario, LiveLoop]:
        if self._scenario is None or shown.loop is None:
            raise FuzzyctlError("there is no loop; start fuzzyctl explore with --scenario.")
        return self._scenario, shown.loop

    def _response(self, shown: Revision, case: str) -> Plain:
        scenario, edited = self._loop(shown)
        loops = {"original": self._loop(self._original)[1], "edited": edited}
        with self._responding:
            return {
                "panels": scenario.summary.panels(*(loop.run(case) for loop in loops.values())),
                "figures": {name: loop.figures(case) for name, loop in loops.items()},
                "margins": {name: loop.margins() for name, loop in loops.items()},
            }

    def response(self, tab: str, revision: int, case: str) -> Plain:
        """One response and the margins, beside the original's."""
        return self._response(self._shown(tab, revision), case)

    def _judged(self, shown: Revision, judged: Judged) -> Plain:
        model = shown.design.model
        assert isinstance(model, Controller)
        failing = failing_case(self._loop(shown)[0], model, judged.evidence)
        return {"verdict": judged.verdict, "margins": judged.margins, "failing": failing}

    def first_look(self, tab: str, revision: int) -> Plain:
        """The verdict as far as the held-out cases and the margins decide it, with any failing case."""
        shown = self._shown(tab, revision)
        return self._judged(shown, self._loop(shown)[1].first_look())

    def verdict(self, tab: str, revision: int) -> Plain:
        """The full verdict. It raises `SupersededError` if the tab is edited in the meantime."""
        shown = self._shown(tab, revision)
        history = self._tab(tab).history
        asked_at = history.current

        def checkpoint() -> None:
            if history.current is not asked_at:
                raise SupersededError

        with self._judging:
            return self._judged(shown, self._loop(shown)[1].in_full(checkpoint))

    def tune(self, tab: str, request: TuningRequest) -> Plain:
        """Start to tune what the tab shows. It takes no edits until that has ended."""
        with self._editing:
            own = self._tab(tab)
            if own.tuning is None:
                search = search_for(own.history.current.design.model, self._problem, request, self._seed)
                own.tuning = Tuning(search, self._tuning)
            return self.state(tab)

    def tuning(self, tab: str, *, stop: bool = False) -> Plain:
        """How far it has got. At its end, the result is one more edit, and the answer has the tab's `state`."""
        with self._editing:
            own = self._tab(tab)
            job = own.tuning
            if job and job.state == "running" and not stop:
                return {"stage": "running", "share": job.share, "seconds": job.seconds}
            own.tuning = None
            if job is None or stop:
                if job:
                    job.stop()
                return {"stage": "stopped", "state": self.state(tab)}
            if (outcome := job.outcome) is None:
                return {"stage": "failed", "error": job.error, "state": self.state(tab)}
            state = self._change(tab, lambda history: self._build(history, lambda old: _rebuilt(old, outcome.model)))
            return {"stage": "done", "summary": outcome.summary, "changes": outcome.changes, "state": state}

    def save(self, tab: str, revision: int, name: str) -> Plain:
        """Write a revision as a new file. To ask for the same again, as a double click does, changes nothing."""
        with self._editing:
            shown = self._shown(tab, revision)
            model = shown.design.model
            if (system := system_of(model)) and not rules_of(system):
                raise FuzzyctlError("there are no rules yet; add one first.")
            if name not in shown.saved or not (self._folder / name).is_file():
                shown.saved[name] = save_new(model, self._folder, name)
            next_name = free_name(model, Path(name), self._folder)
            return {"path": str(self._folder / name), "note": shown.saved[name], "free_name": next_name}


def _rebuilt(before: Design, tuned: Model) -> Design:
    """A tuner builds its rules without their warnings, so they are built once more."""
    system = system_of(tuned)
    if system is not None and system is not system_of(before.model):
        system.replace()
    return before.with_model(tuned)
