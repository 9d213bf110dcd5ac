# REQUIRES: compute-sanitizer, gpu-clusters
# RUN: %python %s

import tilings
from backward import check_documents, check_ragged
from harness import in_parallel
from kinds import get_pairs, run_kind
from layers import check_a_guessed_pivot
from samplers import check_ranking, check_requests
from server import Server


def check(tool):
    server = Server(["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"])
    reports = []

    def call(arguments):
        status, printed = server.call(arguments)
        reports.extend(line for line in printed.splitlines(True) if line.startswith("====="))
        return status, printed

    for kind, program in get_pairs(["softmax", "smoothed_loss_and_gradient", "top_k"]):
        run_kind(kind, program, "bf16", device="cuda", call=call)
    for kind in tilings.KINDS:
        tilings.run_kind(kind, device="cuda", call=call)
    for arch in ("sm_80", "sm_90a"):
        for check_one in (check_ragged, check_documents, check_a_guessed_pivot):
            check_one(f"--arch={arch}", device="cuda", call=call)
    check_requests(8200, "bf16", device="cuda", call=call)
    check_ranking((2, 8200), 200, "f32", device="cuda", call=call)
    status, summary = server.close()
    assert status == 0 and "SUMMARY: 0 " in summary, "".join(reports) + summary


in_parallel(check, ["memcheck", "racecheck", "synccheck"])
