# REQUIRES: ptxas
# RUN: %python %s

# ptxas accepts what the tuning table leads to, and no kernel uses local memory.

import re
import subprocess

from harness import FLOATS, in_parallel, tensor

WIDTHS = [3, 16, 27, 197, 1024, 1500, 4096, 16384, 32768, 50257, 128256, 262144, 1048576]
SHAPES = [((1 << 27) // w, w) for w in WIDTHS] + [(1, 128256), (4, 1048589), (1, 1 << 26)]
SHAPES += [(16, 21, 262144), (32, 150, 16384), (1, 8192, 16384), (8, 19, 263169)]
SHAPES += [("?", "?"), ("?", "?", "?")]


def check(case):
    shape, dtype, arch = case
    t = tensor(shape, dtype)
    source = f"""func.func @f(%x: {t}) -> {t} {{
      %y = softmax.softmax %x axis 1 : {t} -> {t}
      return %y : {t}
    }}"""
    compiler = ["softmax-compile", "-", f"--arch={arch}", "--emit=ptx", "-o=-"]
    ptx = subprocess.run(
        compiler, input=source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    assembler = ["ptxas", "-v", f"-arch={arch}", "-o", "/dev/null", "-"]
    report = subprocess.run(assembler, input=ptx, capture_output=True, text=True, check=True).stderr
    found = re.findall(r"for (\w+)\n +(\d+) bytes stack frame, (\d+) bytes spill stores", report)
    assert len(found) == ptx.count(".entry"), report
    return [(case, *each) for each in found if each[1:] != ("0", "0")]


cases = [(s, d, "sm_90") for s in SHAPES for d in FLOATS]
cases += [(s, d, "sm_80") for s in SHAPES for d in ("bf16", "f32")]
spilled = [each for found in in_parallel(check, cases) for each in found]
assert not spilled, "\n".join(map(str, spilled))
