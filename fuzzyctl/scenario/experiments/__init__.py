"""The papers' experiments. `runner` runs them all; each kind of scenario is one module, with a class `File`."""
