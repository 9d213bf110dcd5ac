# REQUIRES: stock-mlir-opt
# RUN: %python %s %root %build %llvm_tools

# The package works once it is installed outside the checkout, and moved.

import re
import sys
import tempfile
from pathlib import Path

from package import check_c_program, check_compiler, configure, make, read_cache, run

root, ours, llvm_tools = map(Path, sys.argv[1:])
example = root / "examples/softmax.mlir"
mlir = f"-DMLIR_DIR={read_cache(ours)['MLIR_DIR']}"


def check_files(prefix):
    # Whatever is added here is promised for good.
    include = prefix / "include"
    assert sorted(str(path.relative_to(include)) for path in include.rglob("*.h")) == [
        "softmax-c/softmax.h",
        "softmax/Conversion/Passes.h",
        "softmax/Dialect/SoftmaxOps.h",
        "softmax/Passes.h",
        "softmax/Pipelines/Pipelines.h",
        "softmax/Runtime/softmax.h",
        "softmax/Transforms/Passes.h",
    ]
    for path in (prefix / "lib/cmake/SoftmaxMLIR").iterdir():
        text = path.read_text()
        assert not any(f"{tree}/" in text for tree in (root, ours)), path
    for path in [*(prefix / "bin").iterdir(), *(prefix / "lib").glob("*.so")]:
        assert f"{ours}/" not in run("readelf", "--dynamic", path), path


def check_tools(prefix, scratch):
    tools = prefix / "bin"
    said = run(tools / "softmax-run", example, "--device=cpu", "--input=[[1000,1000]]")
    assert said == "[[0.5, 0.5]]\n", said
    assert "softmax.rows" in run(tools / "softmax-opt", example, "--softmax-decompose")
    assert "--lit-test" in run(tools / "softmax-lsp-server", "--help")
    library = scratch / "libkernels.so"
    run(
        tools / "softmax-compile",
        root / "test/Plugin/Inputs/linalg.mlir",
        "--emit=shared",
        "-o",
        library,
    )
    assert "softmax_softmax_query" in run("nm", "-D", library)

    plugin = f"--load-dialect-plugin={prefix}/lib/SoftmaxPlugin.so"
    passes = "--pass-pipeline=builtin.module(softmax-to-nvvm)"
    assert "nvvm.shfl.sync" in run(llvm_tools / "mlir-opt", plugin, passes, example)


def check_refusals(prefix, scratch):
    for number, (request, flags, message) in enumerate(
        [
            ("99", [], 'compatible with requested version "99"'),
            ("COMPONENTS Nothing", [], "There is no component Nothing"),
            ("COMPONENTS Compiler", ["-DCMAKE_DISABLE_FIND_PACKAGE_MLIR=ON"], "needs MLIR 22"),
        ]
    ):
        source = scratch / f"refused{number}"
        source.mkdir()
        (source / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.22)\nproject(refused C)\n"
            f"find_package(SoftmaxMLIR {request} CONFIG REQUIRED)\n"
        )
        flags.append(f"-DCMAKE_PREFIX_PATH={prefix}")
        said = configure(ours, source, source / "build", *flags, succeeds=False)
        assert message in re.sub(r"\s+", " ", said), said


def check_host(host):
    said = run(host, root / "examples/host/classifier.mlir")
    assert "kept linalg.matmul" in said and "calls @main_softmax_0" in said, said
    assert said.split()[-4:] == ["0.268941", "0.731059", "0.500000", "0.500000"], said


with tempfile.TemporaryDirectory() as folder:
    scratch = Path(folder).resolve()
    run("cmake", "--install", ours, "--prefix", scratch / "installed")
    prefix = (scratch / "installed").rename(scratch / "moved here")
    find = f"-DCMAKE_PREFIX_PATH={prefix}"
    check_files(prefix)
    check_tools(prefix, scratch)
    check_refusals(prefix, scratch)
    check_c_program(root, ours, prefix, scratch / "c")

    configure(ours, root / "examples/compiler/find_package", scratch / "compiler", find, mlir)
    make(scratch / "compiler")
    check_compiler(root, scratch / "compiler")

    configure(ours, root / "examples/host", scratch / "host", find, mlir)
    make(scratch / "host")
    check_host(scratch / "host/host")

    configure(ours, root / "test/Package/Inputs/headers", scratch / "headers", find, mlir)
    make(scratch / "headers")
    run(scratch / "headers/c-api")
