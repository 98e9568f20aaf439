"""Run the notebook in an empty folder, and keep its outputs."""

import tempfile
from pathlib import Path

import nbclient
import nbformat

path = Path(__file__).resolve().parents[2] / "examples" / "servo.ipynb"
with tempfile.TemporaryDirectory() as folder:
    notebook = nbclient.execute(nbformat.read(path, as_version=4), cwd=folder, record_timing=False)
for cell in notebook.cells:
    if cell.cell_type == "code":  # Notices of progress depend on the machine.
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
nbformat.write(notebook, path)
