# REQUIRES: compute-sanitizer, gpu-clusters
# RUN: %python %s

import itertools

from harness import in_parallel, run
from kinds import KINDS, get_attribute
from programs import PROGRAMS, instantiate


def check(case):
    kind, tool = case
    source, inputs = instantiate(PROGRAMS["softmax"], KINDS[kind][1], "bf16", get_attribute(kind))
    sanitizer = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]
    printed = run(source, inputs, "--explain", device="cuda", prefix=sanitizer).printed
    assert get_attribute(kind) in printed, printed
    assert "SUMMARY: 0 " in printed, printed


in_parallel(check, list(itertools.product(KINDS, ["memcheck", "racecheck", "synccheck"])))
