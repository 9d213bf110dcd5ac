# RUN: %python %s %t

# Upstream's tiling and fusion keep every op's meaning.

import sys
from pathlib import Path

import ops
from builder import evaluate, generic
from family import get_means, get_separable
from harness import run, run_tests
from numpy.testing import assert_allclose
from programs import PROGRAMS, instantiate
from samples import logits, uniform
from stock import Stock

ANY = "!transform.any_op"
FOR = f"""%tiled, %loop = transform.structured.tile_using_for %op tile_sizes [2]
    : ({ANY}) -> ({ANY}, {ANY})"""
FORALL = f"""%tiled, %loop = transform.structured.tile_using_forall %op tile_sizes [2]
    : ({ANY}) -> ({ANY}, {ANY})"""
FUSE = f"""%tiled, %loop = transform.structured.fuse %op tile_sizes [2]
    : ({ANY}) -> ({ANY}, {ANY})"""


def transform(name, match, action, *before):
    """Applies `action` to each op that `match` finds, as %op, and lowers what is left."""
    script = Path(f"{sys.argv[1]}.{name}.mlir")
    script.write_text(f"""module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @__transform_main(%root: {ANY} {{transform.readonly}}) {{
        %ops = transform.structured.match {match} in %root : ({ANY}) -> {ANY}
        transform.foreach %ops : {ANY} {{
        ^bb0(%op: {ANY}):
          {action}
        }}
        transform.yield
      }}
    }}""")
    preload = f"--transform-preload-library=transform-library-paths={script}"
    tidy = ("--resolve-ranked-shaped-type-result-dims", "--canonicalize")
    return Stock(*before, preload, "--transform-interpreter", *tidy, "--softmax-to-linalg")


def test_every_named_op():
    for name, action, dynamic in [("for", FOR, True), ("forall", FORALL, False)]:
        values = get_separable((5, 7, 3), dynamic=dynamic)
        call = transform(name, "interface{TilingInterface}", action)
        lowered = evaluate(values, call=call).printed
        assert lowered.count(f"scf.{name} ") >= 21, lowered


def test_positions_and_sides():
    call = transform("rows", 'ops{["softmax.rows"]}', FOR)
    for name in ("three_sweeps_with_positions", "smoothed_loss_and_gradient", "top_k"):
        source, inputs = instantiate(PROGRAMS[name], (5, 7, 3), "f32", dynamic=True)
        found = run(source, inputs, results=len(PROGRAMS[name].outputs), call=call)
        assert "tensor.insert_slice" in found.printed


def test_the_gradient_of_a_mean_counts_all_rows():
    call = transform("mean", 'ops{["softmax.rows"]}', FOR, "--softmax-decompose")
    for dynamic in (False, True):
        _, _, entropy, _, binary = get_means((5, 7, 3), dynamic=dynamic)
        assert "tensor.insert_slice" in evaluate([entropy, binary], call=call).printed


def test_fusion_of_producers():
    call = transform("fuse", 'ops{["softmax.entropy"]}', FUSE)
    for dynamic in ((), (0, 1)):
        x, scale = logits((5, 7), dynamic=dynamic), uniform((7,), 1, 2, dynamic=dynamic[:1])
        scaled = generic("%r = arith.mulf %a, %b : f32", ops.log_softmax(x), (scale, "j"))
        value = ops.entropy(ops.softmax(scaled))
        lowered = evaluate([value], call=call, check=False)
        assert_allclose(lowered[0], evaluate([value], device="reference")[0], rtol=1e-5)
        assert "math.exp" not in lowered.printed.split("scf.for")[0], lowered.printed


run_tests(globals())
