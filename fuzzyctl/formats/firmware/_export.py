"""From `save` to the files of C or an FMU. Nothing is written unless the export passes its checks."""

from pathlib import Path

from numpy.typing import ArrayLike

from fuzzyctl._jit import one_thread
from fuzzyctl.formats._files import naming
from fuzzyctl.formats._writing import write_files
from fuzzyctl.formats.firmware._c import Options, to_c
from fuzzyctl.formats.firmware._files import write_c
from fuzzyctl.formats.firmware._fmu import to_fmu
from fuzzyctl.formats.firmware._verify import Verification
from fuzzyctl.task import Task
from fuzzyctl.task.problem import Problem, ProblemLike


@one_thread()
def export(
    model: object,
    file: Path,
    *,
    precision: str,
    span: ArrayLike | None,
    tunable: bool,
    plant: "ProblemLike | None",
    task: Task | None,
) -> Verification:
    """See `save`."""
    with naming(file):
        problem = None if plant is None or task is None else Problem.of(plant, task)
    if file.suffix.lower() == ".fmu":
        with naming(file):
            data, verification = to_fmu(model, file.stem, problem)
        write_files({file: data})
    else:
        with naming(file):
            texts, verification = to_c(model, file.stem, Options(precision, span, tunable, problem))
        write_c(file, *texts)
    return verification
