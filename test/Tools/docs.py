# RUN: %python %s %root

# The manual's links lead somewhere, and its examples work: see docs/testing.md. A second argument
# is an installed package. With it, the pages whose commands use $PREFIX run, and else the others.

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

root = Path(sys.argv[1])
prefix = sys.argv[2] if len(sys.argv) > 2 else None
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# A command goes on after a backslash, and through a here-document. What follows is its output.
COMMAND = re.compile(r"^\$ (.*<<'EOF'.*\n(?:.*\n)*?EOF\n|(?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)", re.M)
FILE_NAME = re.compile(r"(?://|#) (From )?([\w/]+\.\w+)\n")
NUMBER = r"-?\d+\.\d+|\d+%"


def anchors(page):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{page.name}: {link}"


def loosely(text):
    """Devices may differ in the last digits."""
    return re.sub(NUMBER, lambda n: "%" if "%" in n[0] else f"{float(n[0]):.5f}", text)


def run_session(session, folder):
    commands = COMMAND.findall(session)
    assert commands, session
    environment = {**os.environ, "PREFIX": prefix or ""}
    for command, shown in commands:
        shell = ["bash", "-e", "-o", "pipefail", "-c", command]
        printed = subprocess.check_output(shell, cwd=folder, env=environment, text=True)
        assert loosely(printed) == loosely(shown), (command, printed)
    return len(commands)


def follow(page, folder):
    """Does what a reader would, in an empty folder. Gives the number of commands."""
    blocks = BLOCK.findall(page.read_text())
    if any(kind == "console" and "$PREFIX" in text for kind, text in blocks) != bool(prefix):
        return 0
    # The README's examples must work with no file of the repository.
    if page.parent != root:
        (folder / "examples").symlink_to(root / "examples")
    commands = 0
    for kind, text in blocks:
        name = FILE_NAME.match(text)
        if name and name[1]:
            excerpt, whole = text[name.end() :], (root / name[2]).read_text()
            assert " ".join(excerpt.split()) in " ".join(whole.split()), (page, text)
        elif name:
            (folder / name[2]).write_text(text)
        elif kind == "console":
            commands += run_session(text, folder)
        elif page.name not in ("ops.md", "passes.md", "performance.md"):
            assert kind in ("mlir", "pycon", "sh", "text"), (page, "nothing tests this", text)
        if kind == "mlir" and "func.func" in text:
            compile_ = ["softmax-opt", "--softmax-to-nvvm", "-o=/dev/null"]
            subprocess.run(compile_, input=text, text=True, check=True)
    return commands


pages = [root / "README.md", root / "CHANGELOG.md", *sorted((root / "docs").glob("*.md"))]
commands = 0
for page in pages:
    with tempfile.TemporaryDirectory() as folder:
        commands += follow(page, Path(folder))
assert commands >= 6, commands

if not prefix:
    broken = [link for page in pages for link in broken_links(page)]
    assert not broken, broken
    index = (root / "docs/README.md").read_text()
    for page in (root / "docs").glob("*.md"):
        assert page.name == "README.md" or f"]({page.name})" in index, (page, "not in the index")
