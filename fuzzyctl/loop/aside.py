"""Work in Python that a forked copy of this process does on another core, which a thread could not.

The copy only saves time. Whatever goes amiss there, the work is done again here, where its errors and warnings show.
"""

import io
import os
import pickle
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from contextvars import ContextVar
from functools import cache, partial
from typing import IO, NoReturn, Self, TypeVar, cast

from fuzzyctl._jit import has_compiled
from fuzzyctl.loop.parallel import n_cores

T = TypeVar("T")

_may_fork = ContextVar("may_fork", default=False)
_is_copy = ContextVar("is_copy", default=False)


@contextmanager
def forking_allowed() -> Iterator[None]:
    """For a program that knows all of its threads. A foreign one might hold a lock that the copy then waits for."""
    token = _may_fork.set(True)
    try:
        yield
    finally:
        _may_fork.reset(token)


def is_copy() -> bool:
    """Whether this process does some work aside. It must then show no progress."""
    return _is_copy.get()


def _can_fork() -> bool:
    """The libraries of macOS do not survive it. With an empty cache, both processes would compile the same kernels."""
    return _may_fork.get() and not is_copy() and sys.platform == "linux" and n_cores() > 1 and not has_compiled()


class _Pickler(pickle.Pickler):
    shared: dict[int, object]

    def persistent_id(self, value: object) -> int | None:
        return id(value) if id(value) in self.shared else None


class _Unpickler(pickle.Unpickler):
    shared: dict[int, object]

    def persistent_load(self, key: int) -> object:
        return self.shared[key]


class Aside:
    """Some jobs, which a copy of the process does in their order once it is started. It ends with the block.

    Parameters
    ----------
    shared : where a result holds any of these objects, it comes back with our own and not with a pickled one
    state : all that a job may change and that another's result depends on. Once it has changed in either process, the
        copy's results are void. So each result is what it would have been, had it been found here when asked for.
    """

    def __init__(self, shared: Iterable[object] = (), state: Callable[[], object] = tuple) -> None:
        self._shared = {id(own): own for own in shared}
        self._state = state
        self._jobs: list[Callable[[], object]] = []
        self._files: list[IO[bytes]] = []
        self._n_done = 0
        self._closing = ExitStack()
        self._is_running = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._is_running = False
        self._closing.close()

    def later(self, work: Callable[[], T]) -> Callable[[], T]:
        """Add a job. What this returns gives its result: the copy's, or else that of doing it then."""
        job = cache(partial(self._result, len(self._jobs), work))
        self._jobs.append(job)
        return cast(Callable[[], T], job)

    def start(self) -> bool:
        """Make the copy. Returns whether there can be one."""
        if not _can_fork():
            return False
        self._first_state = self._state()
        with suppress(OSError), ExitStack() as in_copy:
            self._files = [self._closing.enter_context(tempfile.TemporaryFile()) for _ in self._jobs]
            reading, writing = os.pipe()  # It carries a byte for each job that is done.
            self._ticks = self._closing.enter_context(os.fdopen(reading, "rb", buffering=0))
            ticks = in_copy.enter_context(os.fdopen(writing, "wb", buffering=0))
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # that there are threads
                process = os.fork()
            if not process:
                self._serve(ticks)
            self._closing.callback(_end, process)
            self._is_running = True
        return self._is_running

    def _serve(self, ticks: IO[bytes]) -> NoReturn:
        try:
            _is_copy.set(True)
            self._ticks.close()
            said = io.StringIO()
            with redirect_stdout(said), redirect_stderr(said), warnings.catch_warnings(record=True) as warned:
                for job, file in zip(self._jobs, self._files, strict=True):
                    pickler = _Pickler(file, pickle.HIGHEST_PROTOCOL)
                    pickler.shared = self._shared
                    pickler.dump(job())
                    if warned or said.getvalue() or self._state() != self._first_state:
                        break
                    file.flush()
                    ticks.write(b".")
        finally:
            os._exit(0)  # Nothing of the program that it was copied from may run on.

    def _is_done(self, place: int) -> bool:
        """Wait until the copy has done a job, or has ended."""
        while self._n_done <= place and self._ticks.read(1):
            self._n_done += 1
        return self._n_done > place

    def _result(self, place: int, work: Callable[[], T]) -> T:
        if self._is_running and self._state() == self._first_state and self._is_done(place):
            self._files[place].seek(0)
            unpickler = _Unpickler(self._files[place])
            unpickler.shared = self._shared
            with suppress(Exception):  # A plugin's class may fail in any way to be built again.
                return cast(T, unpickler.load())
        return work()


def _end(process: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):  # A program may have its children removed as they end.
        os.kill(process, signal.SIGKILL)
        os.waitpid(process, 0)
