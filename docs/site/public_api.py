"""Which modules and names are public. The site shows these, and a test holds that each has a docstring."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

# Every package is public, and so are these plain modules.
_MODULES = ("fuzzyctl.errors", "fuzzyctl.plugins", "fuzzyctl.identify.excitation", "fuzzyctl.loop.parts")


def public_modules(name: str = "fuzzyctl") -> Iterator[ModuleType]:
    """A module, and those below it."""
    module = import_module(name)
    yield module
    for found in sorted(pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}."), key=lambda own: own.name):
        # In a checkout, the package's path also holds the checkout, and so the package itself.
        if (found.ispkg and found.name != "fuzzyctl.fuzzyctl") or found.name in _MODULES:
            yield from public_modules(found.name)


def public_names(module: ModuleType) -> list[str]:
    """Those in `__all__`, or else the classes and functions that the module defines."""
    own = (name for name, item in vars(module).items() if getattr(item, "__module__", None) == module.__name__)
    return sorted(getattr(module, "__all__", (name for name in own if not name.startswith("_"))), key=str.lower)
