# REQUIRES: compute-sanitizer, gpu-clusters
# RUN: %python %s

from functools import partial
from itertools import product

import tilings
from backward import check_documents, check_ragged
from harness import in_parallel
from kinds import get_pairs, run_kind
from layers import check_a_guessed_pivot
from samplers import check_ranking, check_requests
from server import Server


def check_rows(program, **settings):
    for kind, _ in get_pairs([program]):
        run_kind(kind, program, "bf16", **settings)


def check_tilings(**settings):
    for kind in tilings.KINDS:
        tilings.run_kind(kind, **settings)


CHECKS = [
    *(partial(check_rows, name) for name in ("softmax", "smoothed_loss_and_gradient", "top_k")),
    check_tilings,
    *(
        partial(each, f"--arch={arch}")
        for each in (check_ragged, check_documents, check_a_guessed_pivot)
        for arch in ("sm_80", "sm_90a")
    ),
    partial(check_requests, 8200, "bf16"),
    partial(check_ranking, (2, 8200), 200, "f32"),
]


def check(case):
    tool, run_kernels = case
    server = Server(["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"])
    reports = []

    def call(arguments):
        status, printed = server.call(arguments)
        reports.extend(line for line in printed.splitlines(True) if line.startswith("====="))
        return status, printed

    run_kernels(device="cuda", call=call)
    status, summary = server.close()
    assert status == 0 and "SUMMARY: 0 " in summary, "".join(reports) + summary


in_parallel(check, list(product(["racecheck", "memcheck", "synccheck"], CHECKS)))
