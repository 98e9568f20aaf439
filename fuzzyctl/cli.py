"""The command line. Exit status: 0 done, 1 the result failed its held-out cases, 2 bad input, 130 interrupted."""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box, progress
from rich.console import Console
from rich.table import Table

from fuzzyctl import __version__
from fuzzyctl.errors import FuzzyctlError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write the results.  [default: out]")]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same results.")]


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    return console


@contextmanager
def _progress_bars() -> Iterator[Callable[[str], Callable[[float], None]]]:
    """Gives the function that opens the bar of a new stage, which completes the bar before it."""
    label = progress.TextColumn("{task.description}", markup=False)
    columns = label, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    bars = progress.Progress(*columns, console=_console(stderr=True), refresh_per_second=4)

    def complete() -> None:
        for task in bars.task_ids:
            bars.update(task, completed=1.0)

    def stage(name: str) -> Callable[[float], None]:
        complete()
        task = bars.add_task(name, total=1.0)
        bars.start()
        return lambda share: bars.update(task, completed=min(share, 0.99))

    try:
        yield stage
        complete()
    finally:
        if bars.task_ids:
            bars.stop()


def _present(page: Any, folder: Path) -> None:
    console = _console()
    for grid in page.summary:
        table = Table(
            title=grid.caption, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 0, 0, 1)
        )
        for i, name in enumerate(grid.header):
            widest = max(len(text) for text in (*name.split(), *(row[i] for row in grid.rows)))
            table.add_column(name, justify="right" if i else "left", min_width=widest, overflow="fold")
        for row in grid.rows:
            table.add_row(*row, style="bold" if row[0] in grid.strong else None)
        console.print(table, crop=False)
    for sentence in page.verdict:
        console.print(sentence, soft_wrap=True)
    console.print(f"\nReport: {folder / 'report.html'}", soft_wrap=True)
    if not page.passed:
        raise typer.Exit(1)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fuzzyctl {__version__}")
        raise typer.Exit


@app.callback()
def _top(version: Annotated[bool, typer.Option("--version", callback=_print_version)] = False) -> None:
    """From a plant to a small, readable fuzzy controller, compared fairly with PID."""


@app.command()
def run(
    scenario: Annotated[str | None, typer.Argument(help="A scenario's name, or a .toml file.")] = None,
    out: Out = None,
    seed: Seed = 0,
    data: Annotated[Path | None, typer.Option(metavar="PATH", help="The data, for a scenario that needs it.")] = None,
) -> None:
    """Run a scenario and write its report. With no argument, list the scenarios."""
    from fuzzyctl.scenario import list_scenarios, run_scenario

    if scenario is None:
        for name, title in list_scenarios().items():
            print(f"{name:<18}{title}")
        return
    with _progress_bars() as stage:
        outcome, folder = run_scenario(scenario, out, seed=seed, data=data, stage=stage)
    _present(outcome.page, folder)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, turning bad input into one short message."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *more, **most: print(f"warning: {message}", file=sys.stderr)
        try:
            app(arguments, prog_name="fuzzyctl")
        except FuzzyctlError as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2)
        except MemoryError:
            print("error: this run does not fit in memory; shorten it or use fewer cases.", file=sys.stderr)
            sys.exit(2)
