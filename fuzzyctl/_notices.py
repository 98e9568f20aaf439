"""What the library tells its user: warnings, and through the logger `fuzzyctl` that some work takes long."""

import logging
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

PATIENCE = 2.0  # seconds
_GLANCE = 0.05  # seconds between two looks at the clock

_under_way: list[str | None] = []  # the outermost first
_lock = threading.Lock()


def warn(message: str, category: type[Warning]) -> None:
    """A warning that points at the user's own line, however deep in the library it arises."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    levels = (
        level for level, name in enumerate(modules, 1) if name.partition(".")[0] not in ("fuzzyctl", "contextlib")
    )
    warnings.warn(message, category, stacklevel=next(levels, 2))


class _Watch:
    """Names the work under way when it is `due`. A thread is slow to start, so one serves a row of short jobs."""

    def __init__(self) -> None:
        self.due: float | None = None
        self._thread = threading.Thread()

    def set(self, seconds: float) -> None:
        self.due = time.monotonic() + seconds
        if not self._thread.is_alive():
            self._thread = threading.Thread(target=self._wait, daemon=True)
            self._thread.start()

    def _wait(self) -> None:
        while (due := self.due) is not None and time.monotonic() < due:
            time.sleep(_GLANCE)
        if due is not None and (activities := [*dict.fromkeys(filter(None, _under_way.copy()))]):
            logging.getLogger("fuzzyctl").warning("fuzzyctl is %s ...", ": ".join(activities))


_watch = _Watch()


@contextmanager
def announced(activity: str | None) -> Iterator[None]:
    """A block or a function that is named once if it lasts, with the parts of it that are under way by then.

    With no activity, it shows its progress in another way, and its parts stay silent.
    """
    with _lock:
        is_watched = bool(activity) and not _under_way
        _under_way.append(activity)
    if is_watched:
        _watch.set(PATIENCE)
    try:
        yield
    finally:
        if is_watched:
            _watch.due = None
        with _lock:
            _under_way.remove(activity)
