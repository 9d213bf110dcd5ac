"""The least time that work can take, by the bytes that it must move."""

import functools
from functools import partial

import peers
import torch
from results import Row
from timing import check_and_time, gpu_alone, leave_default_stream, make_generator

CEILING_BYTES = 1 << 30


@functools.cache
def measure_ceilings() -> dict[str, float]:
    """Bytes per microsecond of a copy, with both directions counted, and of the best read."""
    leave_default_stream()
    x = torch.randn(CEILING_BYTES // 4, device="cuda", generator=make_generator())
    y = torch.empty_like(x)
    kernels: list[peers.Runner] = [peers.copy, *(partial(peers.read, vectors=n) for n in (4, 8))]

    def time_kernel(kernel: peers.Runner) -> float:
        return check_and_time(lambda _: kernel(x, y), 1, lambda _: 0)

    for kernel in kernels:
        kernel(x, y)
    with gpu_alone():
        copy, *reads = map(time_kernel, kernels)
    return {"copy": 2 * CEILING_BYTES / copy, "read": CEILING_BYTES / min(reads)}


def add_floor(row: Row, least_bytes: int, ceiling: str) -> None:
    ceilings = measure_ceilings()
    row.times["floor"] = least_bytes / ceilings[ceiling]
    row.remark = (
        f"The floor is the least bytes over the speed of a copy kernel "
        f"({ceilings['copy'] / 1e6:.2f} TB/s) or, for work that only reads, of a kernel that only "
        f"reads ({ceilings['read'] / 1e6:.2f} TB/s)."
    )
