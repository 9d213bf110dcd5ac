# REQUIRES: ptxas
# RUN: %python %s

# Attention uses the instructions that it is meant to, and ptxas finds nothing that would slow it:
# hardly a spill, and no wgmma that has to wait for another.

import re
import subprocess

from harness import in_parallel, tensor


def check(case):
    size, dtype, arch, options, wanted = case
    q, k = tensor(("?", 32, "?", size), dtype), tensor(("?", 8, "?", size), dtype)
    mask, lengths = tensor(("?", "?"), "i1"), tensor("?", "i32")
    types = ", ".join([q, k, k] + [mask] * ("%m" in options) + [lengths] * ("%l" in options))
    source = f"""func.func @f(%q: {q}, %k: {k}, %v: {k}, %m: {mask}, %l: {lengths}) -> {q} {{
      %o = softmax.attention %q, %k, %v {options} : {types} -> {q}
      return %o : {q}
    }}"""
    compiler = ["softmax-compile", "-", f"--arch={arch}", "--emit=ptx", "-o=-"]
    ptx = subprocess.check_output(compiler, input=source, text=True)
    found = {name for name in ("mma.sync", "cp.async.cg", "wgmma", "cp.async.bulk") if name in ptx}
    assert found == wanted, (case, found)
    assembler = ["ptxas", "-v", f"-arch={arch}", "-o", "/dev/null", "-"]
    report = subprocess.run(assembler, input=ptx, capture_output=True, text=True, check=True).stderr
    assert "Performance Loss" not in report, (case, report)
    spills = re.findall(r"(\d+) bytes spill stores", report)
    # The largest tile of mma.sync takes all 255 registers, and keeps a few addresses in memory.
    most = 64 if wanted == AMPERE else 0
    assert len(spills) == ptx.count(".entry"), (case, report)
    *others, worst = sorted(map(int, spills))
    # So do three warpgroups that take no maxima, which are faster all the same.
    assert max(others) <= most and worst <= (40 if case == SKIPS_MAXIMA else most), (case, report)


AMPERE = {"mma.sync", "cp.async.cg"}
HOPPER = AMPERE | {"wgmma", "cp.async.bulk"}
SKIPS_MAXIMA = (64, "f16", "sm_90a", "causal", HOPPER)
in_parallel(
    check,
    [
        SKIPS_MAXIMA,
        (128, "bf16", "sm_90a", "causal lengths %l window_left 512", HOPPER),
        (256, "bf16", "sm_90a", "", HOPPER),
        (64, "bf16", "sm_90a", "mask %m", HOPPER),
        (128, "f16", "sm_80", "causal", AMPERE),
        (128, "f32", "sm_80", "", {"cp.async.cg"}),
    ],
)
