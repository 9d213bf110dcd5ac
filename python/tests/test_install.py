"""The wheel, in new environments outside the checkout. It is linked from the build's objects."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest
import softmax_mlir
from support import ROOT, SOFTMAX

BUILD = Path(os.environ.get("SOFTMAX_BUILD_DIR", ROOT / "build"))
README = (ROOT / "README.md").read_text()
# What manylinux promises, of what we use.
PROMISED = r"(ld-linux.*|lib(c|m|z|gcc_s|stdc\+\+))\.so\.\d"

# One worker runs all of these, so that the wheel is built once.
pytestmark = pytest.mark.xdist_group("wheel")


def run(*command, succeeds=True, **options):
    options.setdefault("env", {k: v for k, v in os.environ.items() if k != "PYTHONPATH"})
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout if succeeds else done.stdout + done.stderr


def build_wheel(folder, setting, succeeds=True):
    pytest.importorskip("scikit_build_core")
    pytest.importorskip("auditwheel")
    cache = BUILD / "CMakeCache.txt"
    if not (cache.exists() and f"CMAKE_HOME_DIRECTORY:INTERNAL={ROOT}\n" in cache.read_text()):
        pytest.skip("needs the folder that the compiler was built in")
    flags = ["--no-build-isolation", "--no-deps", f"--config-settings=cmake.define.{setting}"]
    return run(sys.executable, "-m", "pip", "wheel", ROOT, "-w", folder, *flags, succeeds=succeeds)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if given := os.environ.get("SOFTMAX_TEST_WHEEL"):
        return Path(given).resolve()
    folder = tmp_path_factory.mktemp("dist")
    build_wheel(folder, f"SOFTMAX_BUILD_DIR={BUILD.resolve()}")
    (wheel,) = folder.iterdir()
    return wheel


class Environment:
    """Has the wheel, and finds neither a CUDA Toolkit nor a library of LLVM's that would load."""

    def __init__(self, folder, wheel):
        self.folder = folder
        venv.create(folder, symlinks=True)
        (self.packages,) = folder.glob("lib/*/site-packages")
        self.package = self.packages / "softmax_mlir"
        pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
        run(*pip, "install", "--no-index", "--no-deps", wheel)
        (folder / "broken").mkdir()
        for name in ("LLVM.so.22.1", "MLIR.so.22.1", "cudart.so.12", "cudart.so.13"):
            (folder / f"broken/lib{name}").write_text("This is not a library. " * 99)

    def run(self, *command, **options):
        kept = {k: v for k, v in os.environ.items() if k.startswith(("SOFTMAX_", "CUDA_VISIBLE"))}
        libraries = [self.folder / "broken", *os.environ.get("LD_LIBRARY_PATH", "").split(":")]
        kept["LD_LIBRARY_PATH"] = ":".join(map(str, filter(None, libraries)))
        kept |= {"PATH": f"{self.folder}/bin:/usr/bin:/bin", "CUDA_HOME": "/nonexistent"}
        return run(*command, env=kept, cwd=self.folder, **options)


@pytest.fixture(scope="module")
def bare(wheel, tmp_path_factory):
    """With NumPy alone."""
    environment = Environment(tmp_path_factory.mktemp("bare venv"), wheel)
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (environment.packages / folder.name).symlink_to(folder)
    (environment.folder / "softmax.mlir").write_text(SOFTMAX)
    return environment


@pytest.fixture(scope="module")
def full(wheel, tmp_path_factory):
    """With the packages that the tests run under."""
    environment = Environment(tmp_path_factory.mktemp("full"), wheel)
    folders = {sysconfig.get_path("purelib")}
    for name in ("jax", "numpy", "torch", "triton"):
        folders.add(str(Path(pytest.importorskip(name).__file__).parents[1]))
    (environment.packages / "others.pth").write_text("\n".join(sorted(folders)))
    # PyTorch loads the CUDA runtime for itself.
    for library in environment.folder.glob("broken/libcudart*"):
        library.unlink()
    return environment


def test_tag_and_size(wheel):
    pytest.importorskip("auditwheel")
    tag = re.search(
        r'tag:\s+"(manylinux_\w+)"', run(sys.executable, "-m", "auditwheel", "show", wheel)
    )
    assert wheel.name == f"softmax_mlir-{softmax_mlir.__version__}-cp311-abi3-{tag[1]}.whl"
    assert wheel.stat().st_size <= 60e6


def test_what_is_bundled_has_its_notice(wheel):
    archive = zipfile.ZipFile(wheel)
    notices = {
        Path(name).name: name for name in archive.namelist() if re.search("/licenses/.*txt", name)
    }
    notice = archive.read(notices["NOTICE.txt"]).decode()
    assert set(re.findall(r"[\w.-]+\.txt", notice)) == set(notices) - {"NOTICE.txt"}
    copied = re.findall(r"softmax_mlir\.libs/lib(\w+)-", " ".join(archive.namelist()))
    assert sorted(copied) == ["gmp", "mpfr", "zstd"]
    assert all(name in notice.lower() for name in copied)
    assert any(name.endswith(".dist-info/sboms/auditwheel.cdx.json") for name in archive.namelist())


def test_binaries_need_only_what_manylinux_promises(bare):
    binaries = [*bare.package.glob("*.so*"), *bare.package.glob("bin/*")]
    assert len(binaries) == 6
    for binary in binaries:
        for name, place in re.findall(r"(\S+) => (.*)", bare.run("ldd", binary)):
            assert place.startswith(str(bare.packages)) or re.fullmatch(PROMISED, name), name


def test_nothing_of_llvm_is_exported(bare):
    def list_exports(name):
        listing = run("nm", "--dynamic", "--defined-only", "--demangle", bare.package / name)
        return re.findall(r"^\w+ [^A] (.*)", listing, re.MULTILINE)

    exports = list_exports("libsoftmax_c.so.1")
    assert "softmaxCompile@@SOFTMAX_0.1" in exports
    assert [name for name in exports if not name.startswith("softmax")] == []
    assert not re.search("llvm|mlir", " ".join(list_exports("_native.abi3.so")), re.IGNORECASE)


def test_numpy_alone(bare):
    assert (bare.package / "py.typed").exists()
    report = bare.run("python", "-m", "softmax_mlir")
    assert re.search(r"^torch +not installed$", report, re.MULTILINE)
    assert re.search(r"^cpu .*: check passed$", report, re.MULTILINE)
    said = bare.run("python", "-c", "import softmax_mlir.torch", succeeds=False)
    assert said.endswith("No module named 'torch'\n")


@pytest.mark.parametrize("where", ["cpu", "emulator", "cuda"])
def test_softmax_run(bare, where):
    if where == "cuda" and "cuda:0" not in bare.run("python", "-m", "softmax_mlir"):
        pytest.skip("needs a GPU")
    flags = [f"--device={where}", "--input=random:3x300", "--output=y.npy", "--check"]
    assert "check passed: 900 values" in bare.run("softmax-run", "softmax.mlir", *flags)


def test_softmax_opt(bare):
    """Upstream's passes are there too."""
    flags = ["--softmax-decompose", "--softmax-to-linalg", "--one-shot-bufferize"]
    assert "memref.alloc" in bare.run("softmax-opt", "softmax.mlir", *flags)
    assert "<stdin>:1:1: error" in bare.run("softmax-opt", input="nonsense", succeeds=False)


def test_softmax_compile(bare):
    ptx = bare.run("softmax-compile", "softmax.mlir", "--emit=ptx", "-o", "-")
    assert ".entry" in ptx and "__nv_" not in ptx

    (bare.folder / "main.c").write_text("""#include "kernels.h"
#include <stdio.h>
int main(void) {
  float x[] = {1000, 1000}, y[2];
  int64_t sizes[] = {1, 2}, strides[] = {2, 1};
  SoftmaxTensor in = {x, sizes, strides}, out = {y, sizes, strides};
  int status = softmax_softmax(&in, &out, 0, 0, 0);
  printf("%d %g %g", status, y[0], y[1]);
}""")
    runtime = bare.run("softmax-compile", "--print-runtime").strip()
    assert Path(runtime).is_relative_to(bare.package)
    for kind, files in [("shared", ["./kernels.so"]), ("object", ["kernels.o", runtime, "-lm"])]:
        flags = ["--device=cpu", f"--emit={kind}", "--header=kernels.h", "-o", files[0]]
        bare.run("softmax-compile", "softmax.mlir", *flags)
        bare.run("cc", "main.c", *files, "-o", "main")
        assert bare.run("./main") == "0 0.5 0.5"


def test_softmax_lsp_server(bare):
    document = {"uri": "test:///a.mlir", "languageId": "mlir", "version": 1}
    document["text"] = SOFTMAX.replace("axis 1", "axis 7")
    messages = [
        {"id": 0, "method": "initialize", "params": {"capabilities": {}}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
        {"id": 1, "method": "shutdown"},
        {"method": "exit"},
    ]
    session = "".join(json.dumps({"jsonrpc": "2.0"} | each) + "\n// -----\n" for each in messages)
    assert "'softmax.softmax' op" in bare.run("softmax-lsp-server", "--lit-test", input=session)


def test_the_readmes_commands(bare):
    def round_numbers(text):
        return re.sub(
            r"\d+\.\d+", lambda number: f"{float(number[0]):.5f}", re.sub(r"\d+%", "", text)
        )

    sessions = "".join(re.findall(r"^```console\n(.*?)^```", README, re.DOTALL | re.MULTILINE))
    # A command goes on through a here-document. What follows is its output.
    commands = re.findall(r"^\$ (.*<<'EOF'\n(?:.*\n)*?EOF\n|.*\n)((?:[^$].*\n)*)", sessions, re.M)
    assert commands
    if "examples/" in sessions:
        (bare.folder / "examples").symlink_to(ROOT / "examples")
    for command, shown in commands:
        assert round_numbers(bare.run("bash", "-c", command)) == round_numbers(shown)


def test_the_readmes_python(full):
    assert ">>> " in README
    (full.folder / "README.md").write_text(README.replace("```", ""))
    full.run("python", "-m", "doctest", "README.md")


USES = {
    "ours": """
import numpy, softmax_mlir
assert softmax_mlir.softmax(numpy.full({n}, 1000.0))[0] == 1 / {n}
""",
    "jax": """
import jax
assert jax.jit(lambda x: jax.numpy.exp(x).sum())(jax.numpy.zeros({n})) == {n}
""",
    "triton": """
import triton, kernel
from triton.backends.compiler import GPUTarget
source = triton.compiler.ASTSource(kernel.fill, {{"x": "*fp32", "n": "constexpr"}}, {{"n": {n}}})
assert "ex2" in triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"]
""",
}


@pytest.mark.parametrize("order", ["ours triton jax", "triton jax ours", "jax ours triton"])
def test_beside_other_copies_of_llvm(full, order):
    """Each compiles before the next is loaded, and again once all are."""
    (full.folder / "kernel.py").write_text("""import triton, triton.language as tl
@triton.jit
def fill(x, n: tl.constexpr):
    tl.store(x + tl.arange(0, n), tl.exp(tl.load(x + tl.arange(0, n))))
""")
    code = "import os; os.environ |= dict(SOFTMAX_MLIR_CACHE_DIR='', TRITON_ALWAYS_COMPILE='1')\n"
    code += "os.environ |= dict(TRITON_HOME=os.getcwd(), XLA_PYTHON_CLIENT_PREALLOCATE='false')\n"
    code += "".join(USES[name].format(n=n) for n in (2, 4) for name in order.split())
    code += """
import softmax_mlir.jax
assert softmax_mlir.jax.softmax(jax.numpy.full(2, 1000.0))[0] == 0.5
print(open("/proc/self/maps").read())
"""
    loaded = full.run("python", "-c", code)
    assert str(full.package / "libsoftmax_c.so.1") in loaded and "libtriton" in loaded
    assert not re.search("libLLVM|libMLIR", loaded)


def test_building_without_mlir(tmp_path):
    said = build_wheel(tmp_path, "CMAKE_DISABLE_FIND_PACKAGE_MLIR=ON", succeeds=False)
    assert "apt install libmlir-22-dev" in said


def test_building_from_a_folder_that_is_no_build(tmp_path):
    said = build_wheel(tmp_path, f"SOFTMAX_BUILD_DIR={tmp_path}", succeeds=False)
    assert "`tools/dev build` has not made" in " ".join(said.split())
