"""What the page can ask about one saved model.

The page keeps its own edits and sends all of them with each question. So no answer depends on an earlier one, two tabs
never mix, and what a tab saves is what it shows.
"""

import secrets
import threading
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from fuzzyctl.errors import FuzzyctlError, FuzzyctlWarning
from fuzzyctl.explore._fields import fields_of, with_numbers
from fuzzyctl.explore._rule_view import RuleView, Viewpoint, close_span, first_viewpoint, view_rules
from fuzzyctl.explore._saving import free_name, save_new
from fuzzyctl.formats import load
from fuzzyctl.formats.files import naming
from fuzzyctl.formats.writing import check_writable
from fuzzyctl.fuzzy import FuzzySystem, FuzzyTree
from fuzzyctl.loop import Controller
from fuzzyctl.scenario.live import Judged, LiveLoop, LiveScenario

Edits = Mapping[int, str]  #: the text in each field that was changed, by the field's place

_DRAFTS_KEPT = 32


class SupersededError(Exception):
    """A newer edit has come, so a verdict was given up."""


def _system_of(model: FuzzySystem | Controller) -> FuzzySystem | None:
    return model if isinstance(model, FuzzySystem) else model.fuzzy_system


@dataclass(frozen=True)
class _EditedModel:
    """The model with some edits, and the warnings that building it gave."""

    model: FuzzySystem | Controller
    warnings: list[str]
    loop: LiveLoop | None

    @property
    def system(self) -> FuzzySystem | None:
        return _system_of(self.model)


def _warned(caught: list[warnings.WarningMessage]) -> list[str]:
    return list(dict.fromkeys(str(item.message) for item in caught if issubclass(item.category, FuzzyctlWarning)))


def _outline_of(system: FuzzySystem) -> dict[str, object]:
    return {
        "inputs": [{"name": v.name, "range": v.range, "close_span": close_span(v)} for v in system.inputs],
        "outputs": [variable.name for variable in system.outputs],
        "viewpoint": first_viewpoint(system)._asdict(),
    }


class Explorer:
    """A saved system or controller, with the loop of a scenario if one is named. New files go to `folder`."""

    def __init__(
        self, file: Path, scenario: str | None = None, *, folder: Path, seed: int = 0, data: Path | None = None
    ) -> None:
        self._file = file
        self._folder = folder.resolve()
        self._token = secrets.token_hex(8)
        check_writable(self._folder)
        with warnings.catch_warnings(record=True, action="always") as caught:
            model = load(file)
        if not isinstance(model, FuzzySystem | Controller):
            raise FuzzyctlError(
                f"{file} holds neither a fuzzy system nor a controller. "
                f"For the rules inside a model, first run: fuzzyctl export {file} rules.json --rules-only"
            )
        if isinstance(_system_of(model), FuzzyTree):
            raise FuzzyctlError(
                f"{file} holds chained systems, and the explorer edits one system. "
                "Save a part and open that: fz.save(tree.parts[0], 'part.json')."
            )
        self._scenario = None if scenario is None else LiveScenario(scenario, seed=seed, data=data)
        self._quick = threading.RLock()  # A long verdict never holds up a redraw.
        self._slow = threading.Lock()
        self._n_redraws = 0
        self._built = lru_cache(_DRAFTS_KEPT)(self._build)
        with naming(file):
            self._original = self._as_draft(self._scenario.fitted(model) if self._scenario else model, _warned(caught))
            self._fields = fields_of(self._original.model)
            self._warm_up()

    def _warm_up(self) -> None:
        """Compile what a redraw needs, and meet any fault of the loop before the page opens."""
        if system := self._original.system:
            self.rules({}, first_viewpoint(system))
        if self._scenario:
            self.response({}, next(iter(self._scenario.titles)))

    def _as_draft(self, model: FuzzySystem | Controller, warned: list[str]) -> _EditedModel:
        loop = LiveLoop(self._scenario, model) if self._scenario and isinstance(model, Controller) else None
        return _EditedModel(model, warned, loop)

    def _build(self, numbers: frozenset[tuple[int, float]]) -> _EditedModel:
        with warnings.catch_warnings(record=True, action="always") as caught:
            model = with_numbers(self._original.model, {self._fields[place].keys: value for place, value in numbers})
        # A system that was not built again gave no warnings again, but they stand.
        standing = self._original.warnings if _system_of(model) is self._original.system else []
        return self._as_draft(model, [*standing, *_warned(caught)])

    def _draft(self, edits: Edits) -> _EditedModel:
        if not all(0 <= place < len(self._fields) for place in edits):
            raise FuzzyctlError("the page belongs to another file; reload it.")
        numbers = {place: self._fields[place].read(text) for place, text in edits.items()}
        changed = frozenset((place, value) for place, value in numbers.items() if value != self._fields[place].value)
        with self._quick:
            return self._built(changed) if changed else self._original

    def _loop(self, edits: Edits) -> LiveLoop:
        if (loop := self._draft(edits).loop) is None:
            raise FuzzyctlError("there is no loop; start fuzzyctl explore with --scenario.")
        return loop

    @property
    def token(self) -> str:
        """Tells this explorer from any other that has used its port, to whose fields a page's edits would belong."""
        return self._token

    def outline(self) -> dict[str, object]:
        """What never changes: the names, the fields, and the cases to choose from."""
        model = self._original.model
        system = self._original.system
        scenario = self._scenario
        return {
            "token": self._token,
            "file": self._file.name,
            "kind": type(model).__name__,
            "folder": str(self._folder),
            "free_name": free_name(model, self._file, self._folder),
            "fields": self._fields,
            "system": system and _outline_of(system),
            "scenario": scenario and {"name": scenario.name, "cases": scenario.titles, "notes": scenario.notes},
        }

    def check(self, edits: Edits) -> list[str]:
        """The warnings that these edits earn. Impossible ones are refused."""
        return self._draft(edits).warnings

    def rules(self, edits: Edits, viewpoint: Viewpoint) -> RuleView:
        """The inference at one point, and the surface through it."""
        original = self._original.system
        edited = self._draft(edits).system
        if original is None or edited is None:
            raise FuzzyctlError("this controller has no rules.")
        with self._quick:
            return view_rules(original, edited, viewpoint)

    def response(self, edits: Edits, case: str) -> dict[str, object]:
        """One response and the margins, beside the original's. A full verdict that is under way is given up."""
        self._n_redraws += 1
        loops = {"original": self._loop({}), "edited": self._loop(edits)}
        assert self._scenario is not None
        with self._quick:
            return {
                "panels": self._scenario.summary.panels(*(loop.run(case) for loop in loops.values())),
                "figures": {name: loop.figures(case) for name, loop in loops.items()},
                "margins": {name: loop.margins() for name, loop in loops.items()},
            }

    def first_look(self, edits: Edits) -> Judged:
        """The verdict as far as the held-out cases and the margins decide it."""
        return self._loop(edits).first_look()

    def verdict(self, edits: Edits) -> Judged:
        """The full verdict. It raises `SupersededError` if a response is asked for in the meantime."""
        loop = self._loop(edits)
        asked_at = self._n_redraws

        def checkpoint() -> None:
            if self._n_redraws != asked_at:
                raise SupersededError

        with self._slow:
            return loop.in_full(checkpoint)

    def save(self, edits: Edits, name: str) -> dict[str, str]:
        """Write the edited model as a new file. Gives its path, any note on its format, and a name for the next."""
        model = self._draft(edits).model
        with self._quick:
            note = save_new(model, self._folder, name)
        return {"path": str(self._folder / name), "note": note, "free_name": free_name(model, self._file, self._folder)}
