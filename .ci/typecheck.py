"""Run mypy on the source laid out as it installs, with the plugin folders inside the package."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

with tempfile.TemporaryDirectory() as folder:
    skip = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "fuzzyctl", Path(folder, "fuzzyctl"), ignore=skip)
    for plugins in ("plants", "controllers", "scenarios"):
        shutil.copytree(ROOT / plugins, Path(folder, "fuzzyctl", plugins), ignore=skip)
    options = ["--config-file", str(ROOT / "pyproject.toml"), "--cache-dir", str(ROOT / ".mypy_cache")]
    sys.exit(subprocess.run([sys.executable, "-m", "mypy", *options, "fuzzyctl"], cwd=folder, check=False).returncode)
