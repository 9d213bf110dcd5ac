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


def get_softmax(shape, dtype):
    t = tensor(shape, dtype)
    return f"""func.func @f(%x: {t}) -> {t} {{
      %y = softmax.softmax %x axis 1 : {t} -> {t}
      return %y : {t}
    }}"""


def get_family(rows, width, dtype):
    t, each, labels = tensor((rows, width), dtype), tensor([rows], "f32"), tensor([rows], "i64")
    top, places = tensor((rows, 8), dtype), tensor((rows, 8), "i64")
    results = f"{each}, {each}, {t}, {each}, {each}, {t}, {top}, {places}"
    return f"""func.func @f(%x: {t}, %z: {t}, %y: {labels}) -> ({results}) {{
      %a = softmax.cross_entropy %x, %y axis 1 reduction none : {t}, {labels} -> {each}
      %b, %c = softmax.cross_entropy_with_grad %z, %y axis 1 reduction none
          : {t}, {labels} -> {each}, {t}
      %d = softmax.entropy %x axis 1 : {t} -> {each}
      %e = softmax.kl_divergence %x, %z axis 1 : {t}, {t} -> {each}
      %f = softmax.softmax_backward %x, %z axis 1 : {t}, {t} -> {t}
      %g, %h = softmax.topk %x axis 1 k 8 : {t} -> {top}, {places}
      return %a, %b, %c, %d, %e, %f, %g, %h : {results}
    }}"""


def check(case):
    source, arch = case
    compiler = ["softmax-compile", "-", f"--arch={arch}", "--emit=ptx", "-o=-"]
    ptx = subprocess.run(
        compiler, input=source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    assembler = ["ptxas", "-v", f"-arch={arch}", "-o", "/dev/null", "-"]
    report = subprocess.run(assembler, input=ptx, capture_output=True, text=True, check=True).stderr
    found = re.findall(r"for (\w+)\n +(\d+) bytes stack frame, (\d+) bytes spill stores", report)
    assert len(found) == ptx.count(".entry"), report
    return [(case, *each) for each in found if each[1:] != ("0", "0")]


cases = [(get_softmax(s, d), "sm_90") for s in SHAPES for d in FLOATS]
cases += [(get_softmax(s, d), "sm_80") for s in SHAPES for d in ("bf16", "f32")]
FAMILY = [(65536, 10), (4096, 1000), (8192, 50257), (64, 128256)]
cases += [(get_family(*s, d), "sm_90") for s in FAMILY for d in ("bf16", "f32")]
spilled = [each for found in in_parallel(check, cases) for each in found]
assert not spilled, "\n".join(map(str, spilled))
