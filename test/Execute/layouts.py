# RUN: %python %s

# Strides, offsets and outputs in place. softmax-run itself fails if a gap or an input changes.

from harness import DEVICE, Softmax, in_parallel, peaked, run_tests, softmax

WIDTHS = (3, 16, 27, 200, 1024, 1501, 30522)


def check(shape, dtype, x="dense", y="dense", *flags, axis=-1, dynamic=False):
    case = Softmax(peaked(shape, axis), dtype, axis, dynamic=dynamic)
    layouts = [f"--internal-layout={x}", f"--internal-layout={y}"]
    return softmax([case], "--explain", *layouts, *flags).printed


def test_each_operand_has_its_own_alignment():
    offsets = [("+2", "+0"), ("+0", "+2"), ("+3", "+3"), ("+1", "+5")]
    work = [((5, w), "bf16", x, y) for w in (16, 27, 1501, 30522) for x, y in offsets]
    in_parallel(lambda each: check(*each), work)


def test_sliced_rows_are_read_in_vectors():
    """Each row starts at another place in a vector, and the last ends with the memory."""

    def run(case):
        width, x, dynamic = case
        printed = check((9, width), "bf16", x, dynamic=dynamic)
        assert DEVICE == "cpu" or "access = skewed" in printed, printed

    in_parallel(run, [(1501, "1504,1", False), (1504, "1505,1+1", True), (30522, "30523,1", True)])


def test_strided_output_leaves_its_gaps():
    check((2, 3), "f32", "dense", "6,2")


def test_padded_rows():
    work = [
        ((6, w), "f32", f"{w + a},1", f"{w + b},1") for w in WIDTHS for a, b in [(4, 8), (1, 2)]
    ]
    in_parallel(lambda each: check(*each), work)


def test_transposed_reversed_and_broadcast_inputs():
    work = [((6, w), "bf16", x) for w in (16, 1501) for x in ("1,6", f"-{w},-1", f"-{w},1")]
    in_parallel(lambda each: check(*each), work)


def test_a_slice_of_a_batch():
    """As logits[:, :-1] is: no one stride leads from each row to the next."""
    for dynamic in (False, True):
        check((3, 4, 1024), "bf16", "5120,1024,1", dynamic=dynamic)
        check((3, 4, 1001), "f32", "5005,1001,1", dynamic=dynamic)


def test_other_axes():
    layouts = [
        ("+1", "dense"),
        ("dense", "1400,66,1"),
        ("1344,1,21", "dense"),
        ("2720,128,2", "+4"),
    ]
    in_parallel(lambda pair: check((2, 21, 64), "bf16", *pair, axis=1), layouts)


def test_in_place():
    work = [((5, w), "dense", -1) for w in (*WIDTHS, 300001)]
    work += [((5, 1024), "2050,2+1", -1), ((2, 150, 64), "dense", 1)]
    in_parallel(lambda w: check(w[0], "bf16", w[1], w[1], "--internal-in-place", axis=w[2]), work)


run_tests(globals())
