"""Row programs that stress different parts of the generator, on `outer x width x inner`."""

from dataclasses import dataclass

import numpy as np
from harness import encode, peaked, tensor

MAPS = {"all": "a, w, b", "row": "a, b", "column": "w", "side": "a, k, b", "scalar": ""}


@dataclass
class Program:
    """Operands are (span, type), where type T is the element type and C the computing type."""

    inputs: list
    outputs: list
    # Sees %in0, ... as they are stored and %x, input 0 as C. Defines %out0, ... as C.
    body: str


# Not among PROGRAMS, since the labels that `instantiate` draws would fail it.
CHECKED = Program(
    [("all", "T"), ("row", "i64")],
    [("row", "C")],
    """%label = arith.index_cast %in1 : i64 to index
    %width = softmax.size 1
    softmax.check_index "label" %label below %width
    %max = softmax.max %x : C
    %logit = softmax.gather %x at %label : C
    %out0 = arith.subf %max, %logit : C""",
)

PROGRAMS = {
    "softmax": Program(
        [("all", "T")],
        [("all", "T")],
        """%e = math.exp %x : C
        %l = softmax.sum %e : C
        %out0 = arith.divf %e, %l : C""",
    ),
    "log_softmax_and_logsumexp": Program(
        [("all", "T")],
        [("all", "C"), ("row", "C")],
        """%e = math.exp %x : C
        %l = softmax.sum %e : C
        %out1 = math.log %l : C
        %out0 = arith.subf %x, %out1 : C""",
    ),
    "weighted_mean": Program(
        [("all", "T"), ("column", "C")],
        [("row", "C")],
        """%e = math.exp %x : C
        %ew = arith.mulf %e, %in1 : C
        %a = softmax.sum %ew : C
        %l = softmax.sum %e : C
        %out0 = arith.divf %a, %l : C""",
    ),
    "masked_with_row_scale": Program(
        [("all", "T"), ("all", "i1"), ("row", "C")],
        [("all", "T")],
        """%i = softmax.index 1
        %c0 = arith.constant 0 : index
        %first = arith.cmpi eq, %i, %c0 : index
        %keep = arith.ori %in1, %first : i1
        %s = arith.mulf %x, %in2 : C
        %e = math.exp %s : C
        %zero = arith.constant 0.0 : C
        %kept = arith.select %keep, %e, %zero : C
        %l = softmax.sum %kept : C
        %out0 = arith.divf %kept, %l : C""",
    ),
    "three_sweeps_with_positions": Program(
        [("all", "T")],
        [("all", "T"), ("row", "C")],
        """%a = softmax.index 0
        %w = softmax.index 1
        %b = softmax.index 2
        %aw = arith.addi %a, %w : index
        %awb = arith.subi %aw, %b : index
        %n = arith.index_cast %awb : index to i32
        %place = arith.sitofp %n : i32 to C
        %m = softmax.max %x : C
        %d = arith.subf %x, %m : C
        %dp = arith.mulf %d, %place : C
        %out1 = softmax.sum %dp : C
        %out0 = arith.addf %d, %place : C""",
    ),
    "smoothed_loss_and_gradient": Program(
        [("all", "T"), ("row", "i64"), ("column", "C")],
        [("all", "T"), ("row", "C")],
        """%label = arith.index_cast %in1 : i64 to index
        %e = math.exp %x : C
        %l = softmax.sum %e : C
        %p = arith.divf %e, %l : C
        %logp = math.log %p : C
        %weighted = arith.mulf %logp, %in2 : C
        %soft = softmax.sum %weighted : C
        %xw = arith.mulf %x, %in2 : C
        %hard = softmax.gather %xw at %label : C
        %out1 = arith.addf %soft, %hard : C
        %column = softmax.index 1
        %before = arith.cmpi ugt, %label, %column : index
        %less = arith.subf %p, %in2 : C
        %out0 = arith.select %before, %less, %p : C""",
    ),
    "divergence_at_a_temperature": Program(
        [("all", "T"), ("all", "C"), ("row", "C")],
        [("row", "C")],
        """%size = math.absf %in2 : C
        %t = math.exp %size : C
        %s = arith.divf %x, %t : C
        %e = math.exp %s : C
        %l = softmax.sum %e : C
        %p = arith.divf %e, %l : C
        %f = math.exp %in1 : C
        %n = softmax.sum %f : C
        %q = arith.divf %f, %n : C
        %logp = math.log %p : C
        %logq = math.log %q : C
        %ratio = arith.subf %logp, %logq : C
        %term = arith.mulf %p, %ratio : C
        %out0 = softmax.sum %term : C""",
    ),
    "top_k": Program(
        [("all", "T"), ("side", "C")],
        [("side", "C"), ("side", "C"), ("row", "C")],
        """%top, %position = softmax.largest %x dim 3 : C
        %e = math.exp %x : C
        %l = softmax.sum %e : C
        %f = math.exp %top : C
        %out0 = arith.divf %f, %l : C
        %n = arith.index_cast %position : index to i32
        %out1 = arith.sitofp %n : i32 to C
        %product = arith.mulf %out0, %in1 : C
        %out2 = softmax.side_sum %product dim 3 : C""",
    ),
}


def instantiate(program, shape, dtype, schedule="", dynamic=False, seed=0):
    """The source of `program`, and inputs for it."""
    compute = "f64" if dtype == "f64" else "f32"
    sizes = dict(zip("awb", shape, strict=True), k=min(shape[1], 5))
    spans = [span for span, _ in program.inputs + program.outputs]
    domain, side = ("a, w, b, k", "side 3") if "side" in spans else ("a, w, b", "")

    def resolve(kind):
        return {"T": dtype, "C": compute}.get(kind, kind)

    def dims(span):
        return MAPS[span].split(", ") if MAPS[span] else []

    def type_of(span, kind):
        extents = ["?" if dynamic and d != "k" else sizes[d] for d in dims(span)]
        return tensor(extents, resolve(kind))

    ins, outs = ([type_of(*each) for each in side] for side in (program.inputs, program.outputs))
    lines = [f"func.func @f({', '.join(f'%t{n}: {t}' for n, t in enumerate(ins))})"]
    lines.append(f"-> ({', '.join(outs)}) {{")
    for n, d in enumerate("awb"):
        lines += [
            f"%k{n} = arith.constant {n} : index",
            f"%size_{d} = tensor.dim %t0, %k{n} : {ins[0]}",
        ]
    for n, (span, _) in enumerate(program.outputs):
        extents = ", ".join(f"%size_{d}" for d in dims(span) if d != "k") if dynamic else ""
        lines.append(f"%o{n} = tensor.empty({extents}) : {outs[n]}")

    def names(stem, items):
        return ", ".join(f"%{stem}{n}" for n in range(len(items)))

    maps = ", ".join(f"affine_map<({domain}) -> ({MAPS[span]})>" for span in spans)
    lines.append(f"{names('r', outs)} = softmax.rows axis 1 {side} maps [{maps}]")
    lines.append(f"schedule {schedule}" if schedule else "")
    lines.append(f"ins({names('t', ins)} : {', '.join(ins)})")
    lines.append(f"outs({names('o', outs)} : {', '.join(outs)}) {{")
    stored = ", ".join(f"%in{n}: {resolve(k)}" for n, (_, k) in enumerate(program.inputs))
    lines.append(f"^bb0({stored}):")
    body = program.body.replace(" C", f" {compute}")
    if dtype == compute:
        body = body.replace("%x", "%in0")
    else:
        lines.append(f"%x = arith.extf %in0 : {dtype} to {compute}")
    lines.append(body)
    kinds, yielded = [resolve(kind) for _, kind in program.outputs], []
    for n, kind in enumerate(kinds):
        yielded.append(f"%out{n}" if kind == compute else f"%narrow{n}")
        if kind != compute:
            lines.append(f"%narrow{n} = arith.truncf %out{n} : {compute} to {kind}")
    lines.append(f"softmax.yield {', '.join(yielded)} : {', '.join(kinds)}\n}}")
    lines.append(f"return {names('r', outs)} : {', '.join(outs)}\n}}")

    rng = np.random.default_rng(seed)
    arrays = [encode(peaked(shape, 1, seed), dtype)]
    for span, kind in program.inputs[1:]:
        values = rng.normal(0, 1, [sizes[d] for d in dims(span)])
        if kind == "i64":
            # Labels, a few of them out of range.
            values = rng.integers(-1, shape[1] + 1, values.shape)
        arrays.append(encode(values > 0 if kind == "i1" else values, resolve(kind)))
    return "\n".join(lines), arrays
