#!/usr/bin/env python3
"""Runs clang-tidy on C++ files: tidy.py BUILD_DIR FILE...

Whatever the file, clang-tidy spends 6 s on MLIR's headers. So the files of a folder are first
checked as one text. If that fails, by a finding or by a clash of private names, its halves are
checked, and so on. Only what a single file gives is reported.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def tidy(build: str, files: list[Path]) -> subprocess.CompletedProcess[str]:
    """Checks the joined files in the place of the first, with its flags."""
    with tempfile.TemporaryDirectory() as folder:
        joined, overlay = Path(folder, "joined.cpp"), Path(folder, "overlay.json")
        joined.write_text("".join(file.read_text() for file in files))
        swap = {"type": "file", "name": str(files[0]), "external-contents": str(joined)}
        overlay.write_text(json.dumps({"version": 0, "use-external-names": False, "roots": [swap]}))
        command = [
            "clang-tidy-22",
            "-p",
            build,
            "--quiet",
            f"--vfsoverlay={overlay}",
            str(files[0]),
        ]
        return subprocess.run(command, capture_output=True, text=True, check=False)


def check(build: str, files: list[Path]) -> bool:
    done = tidy(build, files)
    if done.returncode == 0:
        return True
    if len(files) == 1:
        print(done.stdout + done.stderr, end="", flush=True)
        return False
    middle = len(files) // 2
    return check(build, files[:middle]) & check(build, files[middle:])


def main() -> int:
    build, *names = sys.argv[1:]
    folders = defaultdict(list)
    for file in map(Path, names):
        folders[file.parent].append(file.resolve())
    batches = sorted(folders.values(), key=len, reverse=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda files: check(build, files), batches))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
