# RUN: rm -rf %t && mkdir %t && cd %t
# RUN: %python %s %root

# Files work as editors and shells save them, under any name.

import subprocess
import sys
from pathlib import Path

import numpy as np

root = Path(sys.argv[1])
folder = Path("é ü")
folder.mkdir()
source, tuning, header, x = (folder / name for name in ("a b.mlir", "ñ.mlir", "a b.h", "x y.npy"))
# Brackets in comments and strings do not count as nesting.
TEXT = f"""// é {"(" * 600}
func.func private @unused() attributes {{note = "\\"{"[" * 600}"}}
{(root / "examples/softmax.mlir").read_text()}"""
TABLE = (root / "test/Transforms/Inputs/tuning.mlir").read_text()


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, (command, done.stderr)
    return done


printed = set()
for encoding, newline in [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]:
    source.write_bytes(TEXT.replace("\n", newline).encode(encoding))
    tuning.write_bytes(TABLE.replace("\n", newline).encode(encoding))
    schedule = f"--softmax-schedule=tuning='{tuning}'"
    printed.add(run("softmax-opt", source, "--softmax-decompose", schedule).stdout)
    ran = run("softmax-run", source, "--device=reference", "--input=[[1E3, 1E3, -inf,]]")
    assert ran.stdout == "[[0.5, 0.5, 0]]\n"
assert len(printed) == 1

# A file that is replaced keeps its permissions.
header.touch(0o600)
library = folder / "lib é.so"
run("softmax-compile", source, "--device=cpu", "--emit=shared", "-o", library, "--header", header)
assert "softmax_softmax(" in header.read_text() and header.stat().st_mode & 0o777 == 0o600

np.save(x, [[0.1, 0.1, -1e300]])
ran = run("softmax-run", source, "--device=reference", f"--input={x}")
assert ran.stdout == "[[0.5, 0.5, 0]]\n"
note = "converted from f64 to f32, which made 1 of its values infinite"
assert ran.stderr == f"note: argument 0 of @softmax ({x}): {note}\n", ran.stderr
