# RUN: %python %s

# Equal row programs share their code, and no others do.

import subprocess

import numpy as np
from harness import DEVICE, peaked, run, run_tests


def chain(temperatures):
    """Each step is along the other axis, so that none fuses with the last."""
    steps = "\n".join(
        f"%x{n + 1} = softmax.softmax %x{n} axis {n % 2} temperature {t} : !t -> !t"
        for n, t in enumerate(temperatures)
    )
    return f"""!t = tensor<24x40xf32>
    func.func @f(%x0: !t) -> !t {{
      {steps}
      return %x{len(temperatures)} : !t
    }}"""


def count_functions(source):
    passes = ["--softmax-decompose", "--softmax-stabilize", "--softmax-fuse-online"]
    if DEVICE == "cpu":
        passes += ["--softmax-to-loops", "--softmax-internal-host-to-llvm"]
    else:
        passes += ["--softmax-schedule", "--softmax-to-gpu"]
    command = ["softmax-opt", *passes]
    text = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    return text.count("llvm.func @softmax.task" if DEVICE == "cpu" else "gpu.func @")


def test_a_longer_chain_has_no_more_code():
    few = count_functions(chain([0.5] * 6))
    assert 0 < few == count_functions(chain([0.5] * 20))
    assert few < count_functions(chain([0.5] * 3 + [0.25] + [0.5] * 2))


def test_each_program_still_computes_its_own():
    run(chain([0.1, 0.1, 0.1, 0.2, 0.1, 0.1]), [np.asarray(peaked((24, 40)), "f4")])


run_tests(globals())
