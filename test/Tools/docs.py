# RUN: %python %s %root

# The manual's examples work: `mlir` blocks parse, and `console` blocks print what they show.

import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

root = Path(sys.argv[1])
NUMBER = r"-?\d+\.\d+|\d+%"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def loosely(text):
    """Devices may differ in the last digits."""
    return re.sub(NUMBER, lambda n: "%" if "%" in n[0] else f"{float(n[0]):.5f}", text)


commands = 0
for page in [root / "README.md", *sorted((root / "docs").glob("*.md"))]:
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), (page, link)
    for source in blocks(page, "mlir"):
        if "func.func" in source:
            subprocess.run(
                ["softmax-opt", "--softmax-to-nvvm", "-o=/dev/null"],
                input=source,
                text=True,
                check=True,
            )
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "examples").symlink_to(root / "examples")
        for session in blocks(page, "console"):
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", session, re.MULTILINE):
                done = subprocess.run(
                    shlex.split(command), cwd=folder, stdout=subprocess.PIPE, text=True, check=True
                )
                assert loosely(done.stdout) == loosely(shown), (command, done.stdout)
                commands += 1
assert commands >= 6
