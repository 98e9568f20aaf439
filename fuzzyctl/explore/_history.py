"""Revisions of the model, and the way through them that each tab of the browser has taken."""

import itertools
import time
from dataclasses import dataclass, field

from fuzzyctl.explore._edits import Design
from fuzzyctl.scenario.live import LiveLoop

MAX_STEPS = 200  #: that can be undone

_numbers = itertools.count()


@dataclass(frozen=True, eq=False)
class Revision:
    """The model after some edits.

    Attributes
    ----------
    warnings : those that building its rules gave
    is_comparable : whether it still has the variables of the file, so that outputs can be shown beside the original's
    gesture : names the drag that made it, if any
    saved : by the name of each file that holds it, the note on that format
    """

    design: Design
    warnings: list[str]
    loop: LiveLoop | None
    is_comparable: bool
    gesture: str = ""
    saved: dict[str, str] = field(default_factory=dict)
    number: int = field(default_factory=lambda: next(_numbers))
    made_at: float = field(default_factory=time.time)


@dataclass
class History:
    """One tab's revisions, and the place of the one that it shows. Those after it were undone."""

    revisions: list[Revision]
    place: int = 0

    @property
    def current(self) -> Revision:
        return self.revisions[self.place]

    def push(self, revision: Revision) -> None:
        """All the steps of one drag are undone together."""
        goes_on = bool(revision.gesture) and revision.gesture == self.current.gesture
        past = self.revisions[: self.place + (not goes_on)]
        self.revisions = [*past[-MAX_STEPS:], revision]
        self.place = len(self.revisions) - 1

    def move(self, steps: int) -> None:
        """Undo with -1, and redo with 1, as far as there is anything."""
        self.place = min(max(self.place + steps, 0), len(self.revisions) - 1)

    def copy(self) -> "History":
        return History(list(self.revisions), self.place)
