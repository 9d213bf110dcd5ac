# RUN: rm -rf %t && mkdir %t && cd %t
# RUN: cc -shared -fPIC -DJUST_IN_TIME -DRUNNER %root/test/Runtime/Inputs/driver.c -o libcuda.so.1
# RUN: cc -shared -fPIC -DcuLaunchKernelEx=absent %root/test/Runtime/Inputs/driver.c -o libold.so
# RUN: mkdir old && mv libold.so old/libcuda.so.1
# RUN: %python %s

# Each failure of docs/limits.md names its cause, and leaves the output's folder as it was.

import os
import resource
import signal
import subprocess
from pathlib import Path

from harness import tensor

OUTPUT = Path("out/old")
OUTPUT.parent.mkdir()
OUTPUT.write_text("precious")
OPT = ["softmax-opt", "-", "-o", OUTPUT]
COMPILE = ["softmax-compile", "-", "--emit=object", "--device=cpu", "-o", OUTPUT]
RUN = ["softmax-run", "-", f"--output={OUTPUT}"]
ON_CPU = [*RUN, "--device=cpu", "--input=random:2x8"]
ON_GPU = [*RUN, "--device=cuda", "--input=random:2x8"]


def softmax(*shape):
    t = tensor(shape, "f32")
    return f"""func.func @f(%x: {t}) -> {t} {{
      %y = softmax.softmax %x axis 1 : {t} -> {t}
      return %y : {t} }}"""


SMALL = softmax(2, 8)


def fill_disk():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGXFSZ])
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


def fails(command, message, source=SMALL, prepare=None, **environment):
    done = subprocess.run(
        command,
        input=source,
        env={**os.environ, "LD_LIBRARY_PATH": ".", **environment},
        preexec_fn=prepare,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1 and message in done.stderr, (command, message, done.stderr)
    assert list(OUTPUT.parent.iterdir()) == [OUTPUT] and OUTPUT.read_text() == "precious"


for tool in ([*OPT, "--softmax-decompose", "--softmax-to-loops"], COMPILE, ON_CPU):
    fails(tool, "expected a rank of at most 64, but found 65", softmax(*"?" * 65))
    fails(tool, "expected at most 2^56 elements", softmax(2**40, 2**40))
    for bracket in ("[", "tuple<", "affine_map<() -> ("):
        deep = "\nmodule attributes {a = " + bracket * 100000
        fails(tool, "brackets are nested more than 512 deep in line 2", deep)
    chain = "#a0 = []\n" + "".join(f"#a{n + 1} = [#a{n}]\n" for n in range(10000))
    fails(tool, "aliases nest brackets more than 8192 deep in line 8193", chain)
    signs = "#a = affine_map<(i) -> (" + "-" * 100000
    fails(tool, "an expression has more than 4096 operators in line 1", signs)
    fails(tool, "cannot write 'out/old': File too large", prepare=fill_disk)
    fails([str(each).replace("out/", "no/") for each in tool], "there is no folder 'no'")

for tool in (COMPILE, ON_CPU, [*RUN, "--device=reference"]):
    fails([*tool, "--arch=sm_91"], "unknown architecture 'sm_91'")
fails([*OPT, "--softmax-to-nvvm=arch=sm_91"], "unknown architecture 'sm_91'")
fails([*COMPILE, "--header=/dev/full"], "cannot write '/dev/full': No space left on device")

fails([*RUN, "--input=" + "[" * 65], "lists are nested more than 64 deep")
fails([*RUN, "--input=random:" + "x".join("1" * 65)], "expected a rank of at most 64")
deepest = [2, 3] + [1] * 62
command = ["softmax-run", "-", "--device=cpu", "--check", "--output=deepest.npy"]
command.append("--input=random:" + "x".join(map(str, deepest)))
subprocess.run(command, input=softmax(*deepest), text=True, check=True)

TOP = """func.func @f(%x: tensor<1099xf32>) -> tensor<1025xf32> {
  %v, %i = softmax.topk %x axis 0 k 1025 : tensor<1099xf32> -> tensor<1025xf32>, tensor<1025xi64>
  return %v : tensor<1025xf32> }"""
fails(COMPILE, "expects k in [1, 1024], but got 1025", TOP)

no_room = "input 0 needs 64 bytes of GPU memory: cuMemAlloc failed: out of memory"
fails(ON_GPU, no_room, FAIL="cuMemAlloc_v2", CODE="2")
fails(ON_GPU, "the NVIDIA driver is older than CUDA 12", LD_LIBRARY_PATH="old")
for step in ("cuLibraryLoadData", "cuKernelGetFunction"):
    fails(ON_GPU, "the driver is too old for the kernel's PTX", FAIL=step, CODE="222")
fails([*ON_GPU, "--arch=sm_90"], "9.0 or newer, but GPU 0 has 8.6", GPU="86")
fails([*ON_GPU, "--arch=sm_90a"], "9.0 exactly, but GPU 0 has 12.0", GPU="120")
fails(ON_GPU, "expected a GPU of compute capability 8.0 or newer", GPU="75")
