# REQUIRES: compute-sanitizer, gpu-clusters
# RUN: %python %s

import tilings
from backward import check_ragged
from harness import in_parallel
from kinds import get_pairs, run_kind
from server import Server


def check(tool):
    server = Server(["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"])
    for kind, program in get_pairs(["softmax", "smoothed_loss_and_gradient", "top_k"]):
        run_kind(kind, program, "bf16", device="cuda", call=server.call)
    for kind in tilings.KINDS:
        tilings.run_kind(kind, device="cuda", call=server.call)
    for arch in ("sm_80", "sm_90a"):
        check_ragged(f"--arch={arch}", device="cuda", call=server.call)
    status, summary = server.close()
    assert status == 0 and "SUMMARY: 0 " in summary, summary


in_parallel(check, ["memcheck", "racecheck", "synccheck"])
