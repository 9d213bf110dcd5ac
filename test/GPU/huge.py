# REQUIRES: torch
# RUN: %in_context %python %s

# Sizes past 32 bits, through a shared library. Each case needs up to 20 GB of GPU memory.

import torch
from compiler import build, softmax_source, with_schedule

SM90 = torch.cuda.get_device_capability()[0] >= 9
FLAGS = ["--arch=sm_90" if SM90 else "--arch=sm_80"]


def check_peaks(rows, width, dynamic=False, schedule=""):
    """Row r is zeros, with log(width) at r % width: about half of the row's weight."""
    source = softmax_source("??" if dynamic else (rows, width), "f16", 1)
    function = build(with_schedule(source, schedule) if schedule else source, FLAGS)
    x = torch.zeros((rows, width), dtype=torch.float16, device="cuda")
    y = torch.full_like(x, torch.nan)
    peak = torch.tensor(width).log().half().item()
    total = width - 1 + torch.tensor(peak, dtype=torch.float64).exp().item()
    step = (1 << 26) // width

    def chunks():
        for first in range(0, rows, step):
            at = torch.arange(first, min(first + step, rows), device="cuda") % width
            yield slice(first, first + step), at[:, None]

    for part, at in chunks():
        x[part].scatter_(1, at, peak)
    function([x], [y])
    for part, at in chunks():
        exact = torch.full_like(y[part], 1 / total, dtype=torch.float32)
        exact.scatter_(1, at, (total - width + 1) / total)
        assert ((y[part] - exact).abs() <= 1e-3 * exact + 6e-8).all(), (rows, width, part)


def check_one_row(width):
    x = torch.zeros((1, width), dtype=torch.bfloat16, device="cuda")
    x[0, -1] = 16
    y = torch.full_like(x, torch.nan)
    build(softmax_source((1, width), "bf16", 1), FLAGS)([x], [y])
    total = width - 1 + torch.e**16
    low, high = y[0, :-1].aminmax()
    assert low == high and abs(low.item() * total - 1) < 4e-3
    assert abs(y[0, -1].item() * total / torch.e**16 - 1) < 4e-3


def check_other_axis(shape):
    x = torch.zeros(shape, dtype=torch.float16, device="cuda")
    x[-1, -1, -1] = 30
    build(softmax_source(shape, "f16", 1), FLAGS)([x], [x])
    assert x[-1, :, -1].tolist() == [0] * (shape[1] - 1) + [1]
    x[-1, :, -1] = 1 / shape[1]
    assert [each.item() for each in x.aminmax()] == [1 / shape[1]] * 2


check_peaks(2097153, 1024)
check_peaks(4194305, 1024, dynamic=True)
check_peaks(85461, 50257)
# More rows than a grid has blocks.
check_peaks(
    2**31 + 5, 2, schedule="#softmax.schedule<vector = 1, vectors = 1, threads = 32, keep = input>"
)
if SM90:
    # More clusters than a float counts exactly.
    clusters = "#softmax.schedule<vector = 1, vectors = 1, threads = 32, blocks = 3, keep = input>"
    check_peaks(2**24 + 9, 80, schedule=clusters)
check_one_row(2**31 - 1)
check_one_row(2**32 + 3)
check_other_axis((1025, 16, 262144))
