# REQUIRES: dpkg
# RUN: %python %s %root %build

# The .deb declares what its binaries need, and works where it is unpacked.

import re
import sys
import tempfile
from pathlib import Path

from package import check_c_program, run

root, ours = map(Path, sys.argv[1:])
with tempfile.TemporaryDirectory() as folder:
    scratch = Path(folder).resolve()
    run("cpack", "--config", ours / "CPackConfig.cmake", "-B", scratch, cwd=scratch)
    (deb,) = scratch.glob("softmax-mlir_*.deb")
    depends = run("dpkg-deb", "--field", deb, "Depends")
    names = set(re.findall(r"(?:^|, )([^ ,\n]+)", depends))
    assert names >= {"libc6", "libstdc++6", "libmpfr6", "libmlir-22", "libllvm22"}, depends
    assert "c-compiler" in run("dpkg-deb", "--field", deb, "Recommends")

    run("dpkg-deb", "--extract", deb, scratch / "unpacked")
    prefix = scratch / "unpacked/usr"
    for name in ("bin/softmax-lsp-server", "lib/SoftmaxPlugin.so", "lib/libsoftmax_c.so.1"):
        assert "not found" not in run("ldd", prefix / name), name
    version = run("dpkg-deb", "--field", deb, "Version")
    assert run(prefix / "bin/softmax-run", "--version") == f"softmax-mlir {version}"
    check_c_program(root, ours, prefix, scratch / "c")
