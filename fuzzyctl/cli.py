"""The command line. Exit status: 0 done, 1 the result missed a requirement, 2 bad input, 130 interrupted."""

import atexit
import codecs
import gc
import io
import sys
import threading
import warnings
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from fuzzyctl import __version__
from fuzzyctl._progress import ShownStages
from fuzzyctl.errors import FuzzyctlError

if TYPE_CHECKING:
    from fuzzyctl.report.page import Page

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

_OUT = Path("out")
_WIDTH = 100  # The most columns that a summary takes.

Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write the results.  [default: out]")]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same results.")]
Data = Annotated[Path | None, typer.Option(metavar="PATH", help="The data, for a scenario that needs it.")]
Saved = Annotated[Path, typer.Argument(help="A .json, .fis, .t2fis, .fcl or .fll file.")]
LogPath = Annotated[Path, typer.Argument(help="A CSV, TSV, text, .xlsx, .mat, .parquet or .tdms file.")]
MaxRules = Annotated[int, typer.Option(metavar="N", help="The most rules.")]
Time = Annotated[str | None, typer.Option(metavar="COLUMN", help="The time column, if its name does not show it.")]
TimeUnit = Annotated[str | None, typer.Option(metavar="UNIT", help="Its unit: ns, us, ms, s, min, h, d, hh:mm, mm:ss.")]
Dt = Annotated[float | None, typer.Option(metavar="SECONDS", help="The sample time, if not logged or to resample.")]
Decimal = Annotated[str | None, typer.Option(metavar="MARK", help="The decimal mark, if 1,234 leaves it open.")]
Separator = Annotated[str | None, typer.Option(metavar="MARK", help="What parts the columns: a mark, tab or space.")]
Header = Annotated[str | None, typer.Option(metavar="LINE", help="The line of the names, counted from 1, or none.")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1250, if the names come out wrong.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The worksheet or group; or variables, such as u,y.")]
DateOrder = Annotated[str | None, typer.Option(metavar="ORDER", help="dmy, mdy or ymd, if 03/04/25 leaves it open.")]
SkipBroken = Annotated[bool, typer.Option("--skip-broken", help="Leave out lines that do not fit the table.")]


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    console.width = min(console.width, _WIDTH) if console.is_terminal else _WIDTH
    return console


def _progress_bars() -> ShownStages:
    return ShownStages(_console(stderr=True))


def _present(page: "Page", folder: Path, wanted: Path | None = None) -> None:
    from fuzzyctl.report.console import print_summary

    console = _console()
    print_summary(console, page)
    if wanted and folder != wanted:
        console.print(f"{wanted} keeps the files that it had. The new results are in {folder}.")
    console.print(f"Report: {folder / 'report.html'}", soft_wrap=True)
    if not page.passed:
        raise typer.Exit(1)


def _header(text: str | None) -> int | bool | None:
    """The value of --header, as `read_log` takes it."""
    if text is None:
        return None
    if text.lower() == "none":
        return False
    try:
        return int(text)
    except ValueError:
        raise FuzzyctlError(f"--header must be the line of the names, counted from 1, or none; not {text!r}.") from None


def _ranges(texts: Sequence[str]) -> dict[str, tuple[float, float]]:
    """The values of --range, as `save` takes them."""
    found = {}
    for text in texts:
        name, _, ends = text.rpartition("=")
        try:
            low, high = map(float, ends.split(","))
        except ValueError:
            name = ""
        if not name:
            raise FuzzyctlError(f"--range must be NAME=LOW,HIGH, such as vin=18,30; not {text!r}.")
        found[name] = low, high
    return found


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
    data: Data = None,
) -> None:
    """Run a scenario and write its report. With no argument, list the scenarios."""
    from fuzzyctl.loop.aside import forking_allowed
    from fuzzyctl.scenario import list_scenarios, run_scenario

    if scenario is None:
        for name, title in list_scenarios().items():
            print(f"{name:<18}{title}")
        return
    with _progress_bars() as stage, forking_allowed():
        outcome, folder = run_scenario(scenario, out, seed=seed, data=data, stage=stage)
    _present(outcome.page, folder, out or _OUT)


@app.command()
def sweep(
    scenario: Annotated[str, typer.Argument(help="A scenario's name, or a .toml file: the plant, task and [sweep].")],
    controller: Annotated[Path, typer.Argument(help="A saved controller.")],
    cases: Annotated[int | None, typer.Option(metavar="N", help="How many, at each point of the shown.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="[default: out/sweep-SCENARIO-CONTROLLER]")] = None,
    seed: Seed = 0,
    jobs: Annotated[int | None, typer.Option(metavar="N", help="How many local cores.  [default: all]")] = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")] = None,
    replay: Annotated[int | None, typer.Option(metavar="CASE", help="Only print this case's run, as CSV.")] = None,
    data: Data = None,
) -> None:
    """Count the cases in which a controller meets a specification. If interrupted, the same command resumes."""
    from fuzzyctl.scenario.commands import replay_case, sweep_scenario

    if replay is not None:
        print(replay_case(scenario, controller, replay, seed=seed, cases=cases, data=data), end="")
        return
    with _progress_bars() as stage:
        outcome, folder = sweep_scenario(
            scenario, controller, out, stage, seed=seed, cases=cases, jobs=jobs, cluster=cluster, data=data
        )
    _present(outcome.page, folder)


@app.command()
def prove(
    scenario: Annotated[str, typer.Argument(help="A scenario's name, or a .toml file: the plant and the task.")],
    controller: Annotated[Path, typer.Argument(help="A saved controller.")],
    seconds: Annotated[float, typer.Option(metavar="S", help="The time after which it gives up.")] = 60.0,
    noise: Annotated[float | None, typer.Option(metavar="BOUND", help="A bound on the task's noise.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="[default: out/prove-SCENARIO-CONTROLLER]")] = None,
    data: Data = None,
) -> None:
    """Prove that a controller does every case of a task, or find one that it fails. Only a proof exits with 0."""
    from fuzzyctl.scenario.commands import prove_scenario

    with _progress_bars() as stage:
        outcome, folder = prove_scenario(scenario, controller, out, stage, seconds=seconds, noise=noise, data=data)
    _present(outcome.page, folder)


@app.command()
def new(file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("scenario.toml")) -> None:
    """Write a commented scenario to start from."""
    from fuzzyctl.scenario import write_template

    write_template(file)
    print(f"Wrote {file}. Put your plant in it, then: fuzzyctl run {file}")


@app.command()
def identify(
    logs: Annotated[list[Path], typer.Argument(help="Logs of one plant: CSV, text, .xlsx, .mat, .parquet or .tdms.")],
    input: Annotated[list[str], typer.Option(metavar="COLUMN", help="The plant's input; repeat it for several.")],
    output: Annotated[list[str], typer.Option(metavar="COLUMN", help="The plant's output; repeat it for several.")],
    reference: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="The set-point, if the loop was closed.")
    ] = None,
    input_before: Annotated[
        list[float] | None,
        typer.Option(metavar="VALUE", help="The input before a log that starts at its step; repeat it for several."),
    ] = None,
    out: Out = None,
    max_rules: MaxRules = 8,
    held_out: Annotated[float, typer.Option(help="The share of each log, at its end, kept for the test.")] = 0.25,
    ahead: Annotated[int, typer.Option(metavar="SAMPLES", help="How far ahead to predict, beside the free run.")] = 10,
    time: Time = None,
    time_unit: TimeUnit = None,
    dt: Dt = None,
    decimal: Decimal = None,
    separator: Separator = None,
    header: Header = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    date_order: DateOrder = None,
    skip_broken: SkipBroken = False,
) -> None:
    """Identify a plant from step tests or other logs, and write it as model.json with a report."""
    from fuzzyctl.scenario.logs import Columns, LogFile, identify_logs

    files = [
        LogFile(log, decimal, separator, _header(header), encoding, sheet, skip_broken, date_order) for log in logs
    ]
    columns = Columns(input, output, reference or (), time, time_unit, dt, input_before or ())
    with _progress_bars() as stage:
        outcome, folder = identify_logs(files, columns, out, stage, max_rules=max_rules, held_out=held_out, steps=ahead)
    _present(outcome.page, folder, out or _OUT)


@app.command()
def distill(
    log: LogPath,
    reference: Annotated[str, typer.Option(metavar="COLUMN", help="The reference.")] = "r",
    output: Annotated[str, typer.Option(metavar="COLUMN", help="The plant's measured output.")] = "y",
    input: Annotated[str, typer.Option(metavar="COLUMN", help="The plant's input: the controller's command.")] = "u",
    plant: Annotated[Path | None, typer.Option(metavar="FILE", help="A scenario or saved plant to test on.")] = None,
    out: Out = None,
    max_rules: MaxRules = 9,
    seed: Seed = 0,
    time: Time = None,
    time_unit: TimeUnit = None,
    dt: Dt = None,
    decimal: Decimal = None,
    separator: Separator = None,
    header: Header = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    date_order: DateOrder = None,
    skip_broken: SkipBroken = False,
) -> None:
    """Fit a few rules to the log of an existing controller."""
    from fuzzyctl.scenario.logs import Columns, LogFile, distill_log

    source = LogFile(log, decimal, separator, _header(header), encoding, sheet, skip_broken, date_order)
    columns = Columns([input], [output], [reference], time, time_unit, dt)
    with _progress_bars() as stage:
        outcome, folder = distill_log(source, columns, out, stage, plant_file=plant, max_rules=max_rules, seed=seed)
    _present(outcome.page, folder, out or _OUT)


@app.command()
def tune(
    file: Saved,
    target: Annotated[Path, typer.Argument(help="The file to write: .json, .fis, .fcl or .fll.")],
    table: Annotated[Path | None, typer.Option(metavar="LOG", help="Data, with a column for each variable.")] = None,
    scenario: Annotated[str | None, typer.Option(metavar="NAME", help="Or a .toml file: tune in that loop.")] = None,
    cost: Annotated[str | None, typer.Option(metavar="MODULE:NAME", help="Your function of a system.")] = None,
    free: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="gains, sets, rules, weights, e, e.NB or 'rule 3'; repeat it for several."),
    ] = None,
    signal: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="In a loop, what feeds each input, such as e and de.")
    ] = None,
    role: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="In a loop, each output: u, du, kp, ki or kd.")
    ] = None,
    symmetric: Annotated[bool | None, typer.Option(help="Whether mirrored sets and rules must stay so.")] = None,
    prune: Annotated[bool, typer.Option("--prune", help="Drop the rules that do not matter.")] = False,
    budget: Annotated[int | None, typer.Option(metavar="N", help="About the most candidates in a search.")] = None,
    seed: Seed = 0,
    data: Data = None,
    decimal: Decimal = None,
    separator: Separator = None,
    header: Header = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    skip_broken: SkipBroken = False,
) -> None:
    """Tune your own system against a --table, in a --scenario's loop or against a --cost, and print what changed.

    By default its sets and rules are free, and in a loop its gains too.
    """
    from fuzzyctl.scenario.saved import TableFile
    from fuzzyctl.scenario.tuning import Tuning

    if [table, scenario, cost].count(None) != 2:
        raise FuzzyctlError("give one of --table, --scenario and --cost.")
    tuning = Tuning(file, target, free or (), symmetric, prune, budget, seed)
    if scenario is not None:
        with _progress_bars() as stage:
            lines = tuning.in_loop(scenario, signal or (), role or (), data, stage)
    elif table is not None:
        lines = tuning.on_table(TableFile(table, decimal, separator, _header(header), encoding, sheet, skip_broken))
    else:
        lines = tuning.on_cost(cost or "")
    for line in (*lines, f"Wrote {target}"):
        print("".join(character if character.isprintable() else " " for character in line))


@app.command()
def show(file: Saved) -> None:
    """Print a saved system, controller or plant."""
    from fuzzyctl.scenario.saved import describe

    print(describe(file))


@app.command("eval", context_settings={"ignore_unknown_options": True})
def evaluate(
    file: Saved,
    values: Annotated[
        list[float] | None,
        typer.Argument(help="One for each input. A controller takes r, y and its measured disturbances."),
    ] = None,
    table: Annotated[Path | None, typer.Option(metavar="LOG", help="A file with a row for each point.")] = None,
    resolution: Annotated[int | None, typer.Option(metavar="N", help="Sum over N points; MATLAB uses 101.")] = None,
    decimal: Decimal = None,
    separator: Separator = None,
    header: Header = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    date_order: DateOrder = None,
    skip_broken: SkipBroken = False,
) -> None:
    """Evaluate a system at a point, or step a controller or plant. With --table, print CSV."""
    from fuzzyctl.scenario.saved import TableFile, evaluate_file

    source = (
        TableFile(table, decimal, separator, _header(header), encoding, sheet, skip_broken, date_order)
        if table
        else None
    )
    print(evaluate_file(file, values or [], source, resolution), end="")


@app.command()
def plot(
    file: Saved,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A .png, .svg or .pdf.  [default: NAME.png]")] = None,
    at: Annotated[str | None, typer.Option(metavar="X1,X2", help="Also show the rules fired at this point.")] = None,
) -> None:
    """Draw the membership functions and surfaces of a saved system or controller, or else its step response."""
    from fuzzyctl.scenario.saved import plot_file

    print(f"Wrote {plot_file(file, out, at)}")


@app.command()
def explore(
    file: Annotated[
        Path | None, typer.Argument(help="A .json, .fis, .t2fis, .fcl or .fll file. Without one, a new system.")
    ] = None,
    scenario: Annotated[str | None, typer.Option(metavar="NAME", help="Or a .toml file: close that loop.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder in which the page may save new files.")] = Path(),
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="On 127.0.0.1; 0 takes a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Whether to open the page.")] = True,
    seed: Seed = 0,
    data: Data = None,
) -> None:
    """Open a page on which to design a system: edit its sets, rules and gains, try its inputs, and tune it."""
    from fuzzyctl.explore import Explorer, address_of, launch_address_of, listen

    print("Preparing. The first time, this also compiles.", file=sys.stderr)
    with listen(Explorer(file, scenario, folder=out, seed=seed, data=data), port) as server:
        print(f"Exploring {file or 'a new system'} at {address_of(server)} (Ctrl-C ends it)", flush=True)
        if browser:
            address = launch_address_of(server)
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()  # It may block.
        server.serve_forever()


@app.command()
def export(
    file: Saved,
    target: Annotated[Path, typer.Argument(help="A .json, .fis, .fcl, .fll, .c, .st, .m, .py or .fmu file.")],
    precision: Annotated[str, typer.Option(metavar="TYPE", help="double; float (.c, .st); or fixed (.c).")] = "double",
    span: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="The range of r and y, for fixed point.")
    ] = None,
    ranges: Annotated[
        list[str] | None,
        typer.Option("--range", metavar="NAME=LOW,HIGH", help="That of a measured disturbance; repeat it for several."),
    ] = None,
    tunable: Annotated[bool, typer.Option("--tunable", help="Let the code's gains and limits be changed.")] = False,
    scenario: Annotated[
        str | None, typer.Option(metavar="NAME", help="Or a .toml file: check it in that loop.")
    ] = None,
    data: Data = None,
    rules_only: Annotated[bool, typer.Option("--rules-only", help="Export only the fuzzy system inside it.")] = False,
) -> None:
    """Write a saved model in another format. Code is checked against the original first."""
    from fuzzyctl.scenario.commands import export_file

    verification = export_file(
        file,
        target,
        precision=precision,
        span=span,
        ranges=_ranges(ranges or ()),
        tunable=tunable,
        rules_only=rules_only,
        scenario=scenario,
        data=data,
    )
    print(f"Wrote {target}" + (f" and {target.with_suffix('.h')}" if target.suffix.lower() == ".c" else ""))
    if verification:
        print(verification)


_RESPELL = "fuzzyctl.respell"
_LOOKALIKES = {
    "\N{MINUS SIGN}": "-",
    "\N{EN DASH}": "-",
    "\N{MICRO SIGN}": "u",
    "\N{DEGREE SIGN}": "deg",
    "\N{SUPERSCRIPT TWO}": "^2",
    "\N{SUPERSCRIPT THREE}": "^3",
}


def _respell(error: UnicodeError) -> tuple[str, int]:
    """Text that the output's encoding lacks, in ASCII. Redirected on Windows, that is a code page such as 1252."""
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(str.maketrans(_LOOKALIKES))
    return text.encode("ascii", "backslashreplace").decode(), error.end


# At Python's own 700, collecting garbage takes a tenth of the time to import and to compile.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_YOUNG_COLLECTIONS = 100  # before one of older objects, which are mostly modules and compiled code


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, turning bad input into one short message."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, _YOUNG_COLLECTIONS)
    atexit.register(gc.freeze)  # The process is ending, so a last search for garbage would only delay that.
    codecs.register_error(_RESPELL, _respell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_RESPELL)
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
