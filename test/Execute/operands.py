# RUN: %python %s

# Ops with several operands, each with a layout of its own. softmax-run compares with the
# reference, and fails if a gap between elements or an input changes.

import formulas
import ops
from builder import evaluate, given, select
from harness import in_parallel, run_tests
from numpy import inf
from samples import labels, logits, uniform


def check(values, *layouts):
    """Layouts are those of the inputs, and then of the outputs."""
    evaluate(values, *(f"--internal-layout={layout}" for layout in layouts))


def test_each_operand_has_its_own_alignment():
    shape = (2, 30522)
    x, other = logits(shape, "bf16"), logits(shape, "bf16", seed=1)
    y, mask = given(formulas.softmax(x.array), "bf16"), given(other.array < 2, "i1")
    work = [
        ([ops.kl_divergence(x, other, out="f32")], "+2", "+0"),
        ([ops.softmax_backward(y, other)], "+0", "+2", "+0"),
        ([ops.softmax_backward(y, other)], "+0", "+0", "+2"),
        ([ops.softmax(select(mask, x, -inf))], "+2", "+0", "+0"),
        (ops.cross_entropy_with_grad(x, labels(shape)), "+2", "+1", "+0", "+0"),
        (ops.topk(x, 4), "+2", "+1", "+3"),
    ]
    in_parallel(lambda each: check(*each), work)


def test_strided_operands():
    x, y, weight = logits((2, 3)), labels((2, 3)), uniform((3,), 0.2, 2)
    both = ops.cross_entropy_with_grad(x, y, weight=weight, reduction="none")
    check(both, "1,2", "3", "-2", "5", "6,2")
    check(ops.topk(x, 2), "dense", "6,2", "1,3")
    check([ops.log_softmax(x, temperature=uniform((2,), 0.5, 3))], "dense", "4", "6,2")


def test_the_logits_of_all_tokens_but_the_last():
    shape = (3, 4, 1001)
    both = ops.cross_entropy_with_grad(logits(shape, "bf16"), labels(shape), out="f32")
    check(both, "5005,1001,1", "5,1+1")


def test_the_same_bits_every_time():
    shape = (64, 1024)
    x, y = logits(shape), labels(shape)
    values = [*ops.cross_entropy_with_grad(x, y), ops.entropy(x), *ops.topk(x, 8)]
    evaluate(values, "--internal-repeat=10")


run_tests(globals())
