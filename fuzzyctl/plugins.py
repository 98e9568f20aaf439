"""Find plants, controllers and scenarios by name: the built-in ones, then those of installed packages."""

from functools import cache
from importlib import import_module, resources
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from fuzzyctl.errors import FuzzyctlError, unknown


@cache
def _known(group: str) -> dict[str, Any]:
    package = f"fuzzyctl.{group}"
    if group == "scenarios":
        files = sorted(Path(str(file)) for file in resources.files(package).iterdir())
        found: dict[str, Any] = {file.stem: file for file in files if file.suffix == ".toml"}
    else:
        module = import_module(package)
        found = {name: getattr(module, name) for name in module.__all__}
    for entry in entry_points(group=package):
        found.setdefault(entry.name, entry)
    return found


def names(group: str) -> list[str]:
    """The names in a group: "plants", "controllers" or "scenarios"."""
    return list(_known(group))


def name_of(group: str, cls: type) -> str | None:
    """The name under which a class is known, if it is."""
    for name, plugin in _known(group).items():
        if plugin is cls or (isinstance(plugin, EntryPoint) and plugin.attr == cls.__name__ and plugin.load() is cls):
            return name
    return None


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def has(group: str, name: str) -> bool:
    """Whether `find` knows the name."""
    return _plain(name) in map(_plain, _known(group))


def find(group: str, name: str) -> Any:
    """A plugin's class, or a scenario's path. Letter case and underscores in `name` do not matter."""
    known = _known(group)
    matches = [name] if name in known else [key for key in known if _plain(key) == _plain(name)]
    if not matches:
        raise unknown(group.removesuffix("s"), name, known)
    plugin = known[matches[0]]
    if not isinstance(plugin, EntryPoint):
        return plugin
    try:
        return plugin.load()
    except (ImportError, AttributeError) as error:
        raise FuzzyctlError(f"the installed plugin {name!r} ({plugin.value}) does not load: {error}") from error
