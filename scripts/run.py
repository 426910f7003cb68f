"""Run a task from noxfile.py with nothing but Python installed: `python scripts/run.py demo`, for example."""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".nox" / "nox"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

if __name__ == "__main__":
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "nox>=2026.12"], check=True)
    task, *arguments = sys.argv[1:] or ["test"]
    if task == "quick":
        task, arguments = "core", ["-m", "not slow", *arguments]
    selection = ["--tags", task, "--parallel", "2"] if task == "test" else ["--sessions", task]
    sys.exit(subprocess.call([PYTHON, "-m", "nox", *selection, "--", *arguments], cwd=ROOT))
