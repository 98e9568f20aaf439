"""What MkDocs adds to the pages in docs/: the API's pages, the changelog, and the files that pages link to."""

import re
import shutil
from itertools import takewhile
from pathlib import Path
from types import ModuleType

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files
from public_api import public_modules, public_names

import fuzzyctl

_ROOT = Path(__file__).resolve().parents[2]
_MODULES = {f"api/{module.__name__}.md": module for module in public_modules() if public_names(module)}
_PUBLIC = {name for module in _MODULES.values() for name in public_names(module)}


def _lay_out_source() -> None:
    """As it installs, with the plugin folders inside the package."""
    package = _ROOT / "build" / "api" / "fuzzyctl"
    shutil.rmtree(package, ignore_errors=True)
    skip = shutil.ignore_patterns("__pycache__")
    shutil.copytree(_ROOT / "fuzzyctl", package, ignore=skip)
    for plugins in ("plants", "controllers", "scenarios"):
        shutil.copytree(_ROOT / plugins, package / plugins, ignore=skip)


@event_priority(100)  # mkdocstrings looks for the source as it is configured.
def on_config(config: MkDocsConfig) -> None:
    """List the API's pages."""
    _lay_out_source()
    reference = next(section["Reference"] for section in config.nav if "Reference" in section)
    reference[-1]["Python API"] = list(_MODULES)


def _shortcuts() -> str:
    """The top level only passes names on, so it links to their entries."""
    rows = []
    for name in public_names(fuzzyctl):
        item = getattr(fuzzyctl, name)
        home = next(own for own in _MODULES.values() if own is not fuzzyctl and name in public_names(own))
        summary = item.__doc__.splitlines()[0].partition(". ")[0].rstrip(".")
        rows.append(f"| [`fz.{name}`][{home.__name__}.{name}] | {summary} |")
    return "\n".join(["After `import fuzzyctl as fz`:", "", "| Name | Is |", "|---|---|", *rows])


def _entry(module: ModuleType, name: str) -> str:
    """A class links to its public bases, and shows as its own what it has from the others."""
    bases = getattr(getattr(module, name), "__mro__", ())[1:]
    hidden = takewhile(lambda base: base.__name__ not in _PUBLIC, bases)
    inherited = sorted({own for base in hidden for own in vars(base) if not own.startswith("_")})
    return f"::: {module.__name__}.{name}\n    options:\n      inherited_members: {inherited}"


def _api_page(module: ModuleType) -> str:
    entries = [_entry(module, name) for name in public_names(module)]
    body = [_shortcuts()] if module is fuzzyctl else entries
    return "\n\n".join([f"# {module.__name__}", module.__doc__ or "", *body])


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add what is not in docs/."""
    for page in files.documentation_pages():
        for path in re.findall(r"\]\(\.\./([^)]+)\)", page.content_string):
            if path not in files.src_uris:
                files.append(File.generated(config, path, abs_src_path=str(_ROOT / path)))
    changelog = (_ROOT / "CHANGELOG.md").read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "CHANGELOG.md", content=changelog))
    for path, module in _MODULES.items():
        files.append(File.generated(config, path, content=_api_page(module)))


def on_page_markdown(markdown: str, **_: object) -> str:
    """A linked file of the repository is inside the site."""
    return markdown.replace("](../", "](")
