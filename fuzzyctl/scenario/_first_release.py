"""Recognising the results of release 0.1.0, which have no manifest, by their contents and their times."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, JsonValue

from fuzzyctl.formats import plain_contents

# A run wrote its files together. One whose time is further than this from that of results.json is not of that run.
_SECONDS_TO_WRITE = 10

_TRACE_HEADERS = (
    rb"controller,case,t,r,y,u",
    rb"case,t,r,y,u",
    rb"change,controller,t,r,y,u",
    rb"example,method,x,y,cluster",
    rb"experiment,model,part,row,target,prediction",
    rb"experiment,row,target,.*",
    rb"model,variable,k,plant,free run",
    rb"t,r,y,u,distilled u",
    rb"t,.*linear ARX .*",
)
_SIGNATURES = {
    "results.json": re.compile(rb'\A\{\n  "scenario": .*\n  "fuzzyctl": '),
    "report.html": re.compile(rb"<footer>Computed by fuzzyctl .*</footer>\n</body>\n</html>\s*\Z"),
    "traces.csv": re.compile(rb"\A(%b)\n" % b"|".join(_TRACE_HEADERS)),
}
_MODEL_SIGNATURE = re.compile(rb'\A\{\s*"format": "fuzzyctl",')


class _Results(BaseModel):
    """The keys of results.json that tell which models were saved beside it."""

    scenario: str
    fuzzyctl: str
    controllers: Mapping[str, JsonValue] = {}
    changes: Mapping[str, Mapping[str, JsonValue]] = {}
    experiments: Mapping[str, Mapping[str, JsonValue]] = {}
    models: Mapping[str, JsonValue] = {}
    order: JsonValue = None  #: of an identified plant
    fit: JsonValue = None  #: of rules distilled from a log

    def model_files(self) -> list[str]:
        controllers = {*self.controllers, *(name for change in self.changes.values() for name in change)}
        if self.fit is not None:
            controllers.add("distilled")
        names = [f"controllers/{name}.json" for name in sorted(controllers)]
        names += [f"models/{i}_recurrent.json" for i in range(1, len(self.models) + 1)]
        for i, experiment in enumerate(self.experiments.values(), 1):
            names += [f"models/{i}_{name}.json" for name in ("gsetsk", *experiment)]
        if self.order is not None:
            names.append("model.json")
        return [name for name in names if ".." not in name]


def _has_signature(path: Path, signature: re.Pattern[bytes]) -> bool:
    return bool(signature.search((plain_contents(path) or b"").replace(b"\r\n", b"\n")))


def recognise_results(folder: Path) -> tuple[str, list[Path]]:
    """The name of the scenario whose results a folder holds, and those of its files that look unedited."""
    try:
        results = _Results.model_validate(json.loads(plain_contents(folder / "results.json") or b""))
    except (ValueError, RecursionError):
        return "", []
    signatures = _SIGNATURES | dict.fromkeys(results.model_files(), _MODEL_SIGNATURE)
    files = [folder / name for name, signature in signatures.items() if _has_signature(folder / name, signature)]
    try:
        written = (folder / "results.json").stat().st_mtime
        return results.scenario, [path for path in files if abs(path.stat().st_mtime - written) <= _SECONDS_TO_WRITE]
    except OSError:  # Another command is replacing them.
        return "", []
