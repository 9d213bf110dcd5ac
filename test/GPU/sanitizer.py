# REQUIRES: compute-sanitizer, gpu-clusters
# RUN: %python %s

from harness import in_parallel, run
from kinds import KINDS, get_attribute
from programs import PROGRAMS, instantiate
from server import Server


def check(tool):
    server = Server(["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"])
    for kind, (_, shape) in KINDS.items():
        source, inputs = instantiate(PROGRAMS["softmax"], shape, "bf16", get_attribute(kind))
        printed = run(source, inputs, "--explain", device="cuda", call=server.call).printed
        assert get_attribute(kind) in printed, printed
    status, summary = server.close()
    assert status == 0 and "SUMMARY: 0 " in summary, summary


in_parallel(check, ["memcheck", "racecheck", "synccheck"])
