# RUN: %python %s %root

# No pass crashes on the IR of any test, as it is or after a stage of the pipelines.
# With --pairs, each pass also runs after each other one, which takes about half an hour.

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

root = Path(sys.argv[1])
SEPARATOR = "\n// -----\n"
STAGES = ["outline", "decompose", "to-gpu", "to-loops"]


def run(flags, text=""):
    command = ["softmax-opt", "--split-input-file", "--allow-unregistered-dialect", *flags]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


def apply(name, pieces):
    """What the pass makes of the pieces that it accepts."""
    done = run([f"--softmax-{name}"], SEPARATOR.join(pieces))
    if done.returncode in (0, 1):
        return [piece for piece in done.stdout.split(SEPARATOR.lstrip()) if piece.strip()]
    assert len(pieces) > 1, f"--softmax-{name} crashes on:\n{pieces[0]}\n{done.stderr[-2000:]}"
    middle = len(pieces) // 2
    return apply(name, pieces[:middle]) + apply(name, pieces[middle:])


def split(text):
    """Each function apart too, so that one that is refused does not shield the others."""
    for piece in text.split(SEPARATOR):
        head, *functions = re.split(r"\n(?=func\.func )", piece)
        aliases = "\n".join(re.findall(r"^[#!]\w+ = .*", piece, re.MULTILINE))
        is_apart = len(functions) > 1 and " call @" not in piece and "module" not in head
        functions = [re.sub(r"(?m)^[#!]\w+ = .*", "", each) for each in functions]
        yield from (f"{aliases}\n{each}" for each in functions) if is_apart else [piece]


passes = sorted(set(re.findall(r"^\s+--softmax-([\w-]+)", run(["--help-hidden"]).stdout, re.M)))
files = sorted([*(root / "test").rglob("*.mlir"), *(root / "examples").glob("*.mlir")])
pieces = [piece for file in files for piece in split(file.read_text(errors="replace"))]
assert len(passes) > 25 and len(pieces) > 400, (len(passes), len(pieces))


def try_all(pieces):
    with ThreadPoolExecutor(2) as pool:
        return dict(zip(passes, pool.map(lambda name: apply(name, pieces), passes), strict=True))


results = try_all(pieces)
for stage in passes if "--pairs" in sys.argv else STAGES:
    try_all(results[stage] if "--pairs" in sys.argv else results[stage][::12])
