# REQUIRES: git-checkout
# RUN: rm -rf %t && %python %s %root %build %t

# The example compiler, with a clone of the last commit. It builds without optimization, and always
# in one folder, so that ccache knows the files.

import sys
from pathlib import Path

from package import check_compiler, configure, make, read_cache, run

root, ours, build = map(Path, sys.argv[1:])
configure(
    ours,
    root / "examples/compiler/fetch_content",
    build,
    f"-DSOFTMAX_URL=file://{root}",
    f"-DSOFTMAX_TAG={run('git', '-C', root, 'rev-parse', 'HEAD').strip()}",
    f"-DMLIR_DIR={read_cache(ours)['MLIR_DIR']}",
)
make(build)
check_compiler(root, build)
built = {path.name for path in build.rglob("libSoftmax*.a")}
assert "libSoftmaxPipelines.a" in built and "libSoftmaxExecution.a" not in built, built
