# REQUIRES: ptxas
# RUN: %python %s

# An output layer's product runs on wgmma, and its epilogue neither spills nor holds that up.

import re
import subprocess

from harness import in_parallel
from layers import STEP, TYPES, linear


def check(source):
    compiler = ["softmax-compile", "-", "--arch=sm_90a", "--emit=ptx", "-o=-"]
    ptx = subprocess.check_output(compiler, input=source, text=True)
    assembler = ["ptxas", "-v", "-arch=sm_90a", "-o", "/dev/null", "-"]
    report = subprocess.run(assembler, input=ptx, capture_output=True, text=True, check=True).stderr
    assert "Performance Loss" not in report, report
    spills = re.findall(r"for \w+_deep_wgmma\w*\n.* (\d+) bytes spill stores", report)
    assert spills == ["0"], report


SLOPES = dict.fromkeys(("pivot", "total_slope", "picked_slope"), "f32")
in_parallel(
    check,
    [
        linear.write_state(TYPES, linear.Options()),
        linear.write_state(TYPES, linear.Options(temperature=0.7, has_moment=True)),
        STEP,
        linear.write_gradient(TYPES | SLOPES, linear.Options(), "bf16"),
    ],
)
