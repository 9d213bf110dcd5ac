# Needs no generated file, so a build can be copied to a GPU machine and tested there:
#   lit test --param build=DIR --param llvm_tools=DIR

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import lit.formats

tests = Path(__file__).resolve().parent
root = tests.parent
build = Path(lit_config.params.get("build", root / "build")).resolve()
llvm_tools = Path(lit_config.params.get("llvm_tools", "/usr/lib/llvm-22/bin")).resolve()

config.name = "softmax"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir", ".test", ".py", ".c"]
config.excludes = ["Inputs", "Support", "lit.cfg.py"]
config.test_source_root = str(tests)
config.test_exec_root = str(build / "test")

toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"
path = os.pathsep.join(map(str, [build / "bin", llvm_tools, os.environ["PATH"], toolkit]))
config.environment["PATH"] = path
config.environment["PYTHONPATH"] = f"{tests / 'Support'}{os.pathsep}{root / 'benchmarks'}"
config.environment["PYTHONDONTWRITEBYTECODE"] = "1"
# For a sanitized build. LLVM's inlined allocators poison memory that its own library hands out.
config.environment["ASAN_OPTIONS"] = "allow_user_poisoning=0"
for name in ("HOME", "CUDA_HOME", "CUDA_VISIBLE_DEVICES", "CUDA_CACHE_PATH"):
    if name in os.environ:
        config.environment[name] = os.environ[name]


def succeeds(*command):
    done = subprocess.run(command, env=config.environment, capture_output=True, check=False)
    return done.returncode == 0


if not shutil.which("softmax-run", path=path):
    lit_config.fatal(f"there is no softmax-run in {build / 'bin'}")

pythons = filter(None, [shutil.which("python3"), sys.executable])
python = next((each for each in pythons if succeeds(each, "-c", "import numpy")), None)
if python is None:
    lit_config.fatal("the tests need NumPy; run `tools/dev setup`, or install python3-numpy")
config.substitutions += [
    ("%python", python),
    ("%root", str(root)),
    ("%build", str(build)),
    ("%cuda", str(toolkit.parent)),
    ("%llvm_tools", str(llvm_tools)),
    ("%runtime", str(build / "lib" / "libsoftmax_runtime.a")),
]

for tool in ("compute-sanitizer", "iree-compile", "mlir-runner", "nvcc", "ptxas"):
    if shutil.which(tool, path=path):
        config.available_features.add(tool)

config.available_features.add(platform.machine())

if (toolkit.parent / "include/cuda.h").exists():
    config.available_features.add("cuda-header")

if shutil.which("localedef") and Path("/usr/share/i18n/locales/de_DE").exists():
    config.available_features.add("locales")

if (llvm_tools / "mlir-tblgen").exists():
    config.available_features.add("mlir-tblgen")

if (llvm_tools / "mlir-opt").exists():
    config.available_features.add("stock-mlir-opt")

# Asks the driver itself, so that a fault in our runtime fails tests rather than skips them.
PROBE = """import ctypes, sys
cuda, major = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
assert cuda.cuInit(0) == 0 and cuda.cuDeviceGetAttribute(ctypes.byref(major), 75, 0) == 0
assert major.value >= int(sys.argv[1])"""
if succeeds(python, "-c", PROBE, "8"):
    config.available_features.add("gpu")
    if succeeds(python, "-c", PROBE, "9"):
        config.available_features.add("gpu-clusters")
    if succeeds(python, "-c", "import torch; assert torch.cuda.is_available()"):
        config.available_features.add("torch")

# SOFTMAX_TEST_SMS puts every launch on a stream of a green context with so many multiprocessors.
in_context = "env"
if (sms := os.environ.get("SOFTMAX_TEST_SMS")) and "gpu" in config.available_features:
    config.environment["SOFTMAX_TEST_SMS"] = sms
    green = build / "test" / "green"
    green.mkdir(parents=True, exist_ok=True)
    flags = [f"-I{toolkit.parent}/include", f"-L{toolkit.parent}/lib64/stubs", "-lcuda", "-pthread"]
    source, library = tests / "GPU/Inputs/green.c", green / "green.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, *flags], check=True)
    in_context = f"env LD_PRELOAD={library}"
    script = green / "softmax-run"
    script.write_text(f'#!/bin/sh\nexec {in_context} {build}/bin/softmax-run "$@"\n')
    script.chmod(0o755)
    config.environment["PATH"] = f"{green}{os.pathsep}{path}"
config.substitutions.append(("%in_context", in_context))
