# RUN: rm -rf %t && %python %s %root %build %t

# As a subproject we leave the parent's settings alone, and ask for no more than we need.

import json
import sys
from pathlib import Path

from package import configure, read_cache, run

root, ours, build = map(Path, sys.argv[1:])
flags = [f"-DSOFTMAX={root}", f"-DMLIR_DIR={read_cache(ours)['MLIR_DIR']}"]
configure(
    ours, root / "test/Package/Inputs/parent", build, *flags, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
)

cache = read_cache(build)
assert cache["CMAKE_BUILD_TYPE"] == ""
assert not [name for name in cache if name.startswith(("MPFR", "CPACK", "SOFTMAX_LIT"))]
commands = json.loads((build / "compile_commands.json").read_text())
(mine,) = (each["command"] for each in commands if each["file"].endswith("main.c"))
assert "kernels.softmax" in mine and " -W" not in mine and " -f" not in mine, mine
run("cmake", "--install", build, "--prefix", build / "installed")
assert not (build / "installed").exists()
