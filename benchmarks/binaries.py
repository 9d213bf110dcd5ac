"""Finds the project's tools."""

import os
import shutil
from pathlib import Path


def find_tool(name: str) -> str:
    """A tool from PATH, or else from this checkout's build folder."""
    built = Path(__file__).resolve().parents[1] / "build" / "bin"
    path = shutil.which(name, path=f"{os.environ.get('PATH', '')}{os.pathsep}{built}")
    if path is None:
        raise SystemExit(f"error: {name} is neither on PATH nor in {built}; run `tools/dev build`")
    return path
