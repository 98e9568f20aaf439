"""What the library tells its user: warnings, and through the logger `fuzzyctl` that some work takes long."""

import logging
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

PATIENCE = 2.0  # seconds

_under_way: list[str | None] = []  # the outermost first
_lock = threading.Lock()


def warn(message: str, category: type[Warning]) -> None:
    """A warning that points at the user's own line, however deep in the library it arises."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    levels = (
        level for level, name in enumerate(modules, 1) if name.partition(".")[0] not in ("fuzzyctl", "contextlib")
    )
    warnings.warn(message, category, stacklevel=next(levels, 2))


def _tell() -> None:
    if activities := [*dict.fromkeys(filter(None, _under_way.copy()))]:
        logging.getLogger("fuzzyctl").warning("fuzzyctl is %s ...", ": ".join(activities))


@contextmanager
def announced(activity: str | None) -> Iterator[None]:
    """A block or a function that is named once if it lasts, with the parts of it that are under way by then.

    With no activity, it shows its progress in another way, and its parts stay silent.
    """
    with _lock:
        timer = threading.Timer(PATIENCE, _tell) if activity and not _under_way else None
        _under_way.append(activity)
    if timer:
        timer.daemon = True
        timer.start()
    try:
        yield
    finally:
        if timer:
            timer.cancel()
        with _lock:
            _under_way.remove(activity)
