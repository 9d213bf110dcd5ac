# REQUIRES: torch
# RUN: %in_context %python %s

# Attention at length 131072, whose scores would take 64 GB a head, and past 32-bit offsets.

import math

import torch
from compiler import build, get_compile_flags, tensor_type
from timing import DTYPES


def check(heads, queries, keys, dtype, flags, options=""):
    t = tensor_type(("?", "?", 128), dtype)
    function = build(
        f"""func.func @main(%q: {t}, %k: {t}, %v: {t}) -> {t} {{
          %o = softmax.attention %q, %k, %v {options} : {t}, {t}, {t} -> {t}
          return %o : {t}
        }}""",
        flags,
    )
    q, k, v = (
        torch.randn((heads, length, 128), dtype=DTYPES[dtype], device="cuda")
        for length in (queries, keys, keys)
    )
    # Values of one sign let the errors of a long sum add up.
    v.abs_()
    o = torch.full_like(q, math.nan)
    assert function.workspace_bytes([q, k, v]) < 1 << 24
    function([q, k, v], [o])
    assert not o.isnan().any()
    for row in {0, queries // 3, queries - 1}:
        seen = row + 1 if options else keys
        scores = k[-1, :seen].double() @ q[-1, row].double() / math.sqrt(128)
        exact = scores.softmax(0) @ v[-1, :seen].double()
        bound = 6e-6 if dtype == "f32" else torch.finfo(o.dtype).eps
        assert ((o[-1, row] - exact).abs() <= bound * exact).all(), (dtype, flags, row)


for flags in (get_compile_flags(), ["--arch=sm_80"]):
    check(2, 131072, 131072, "f16", flags, "causal")
    check(300, 128, 131072, "bf16", flags)
    check(3, 1, 1 << 22, "f16", flags)
check(1, 131072, 131072, "f32", flags, "causal")
