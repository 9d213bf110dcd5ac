"""PyTorch's own samples for the functions that we share with it, forward and backward."""

import pytest

pytest.importorskip("torch")
pytest.importorskip("expecttest", reason="PyTorch's samples need it")

import softmax_mlir.torch as ours
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch_support import (
    assert_attends,
    assert_near,
    assert_trains,
    compare,
    get_leaves,
    make_grad,
    widen,
)

# Newer releases have a linear_cross_entropy too, with another signature than ours.
SHARED = set(ours.__all__) - {"linear_cross_entropy"}
OPS = [op for op in op_db if op.name.removeprefix("nn.functional.") in SHARED]
(ATTENTION,) = [op for op in OPS if op.name.endswith("attention")]
OPS.remove(ATTENTION)
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def get_function(op):
    return getattr(ours, op.name.removeprefix("nn.functional."))


def check_from_output(op, sample):
    """Softmax is differentiated from its output, as in PyTorch, so that is the stored input."""
    found = get_function(op)(sample.input, *sample.args, **sample.kwargs)
    assert_near(found, op(widen(sample.input), *sample.args, **sample.kwargs))
    grad = make_grad(found)
    backward = getattr(torch, f"_{op.name}_backward_data")
    exact = backward(grad.double(), found.double(), *sample.args, torch.float64)
    assert_near(torch.autograd.grad(found, sample.input, grad)[0], exact)
    return found


def test_every_shared_function_has_samples():
    assert len({op.name for op in OPS}) == 5


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("op", OPS, ids=lambda op: op.full_name)
def test_floats(op, dtype, device):
    def move(t):
        return t.detach().to(device).requires_grad_(t.requires_grad) if torch.is_tensor(t) else t

    # Drawn on the CPU, so that every device gets the same numbers.
    samples = [each.transform(move) for each in op.reference_inputs("cpu", dtype, True)]
    assert any(get_leaves(sample.input) for sample in samples)
    for sample in samples:
        if op.name.endswith("softmax"):
            found = check_from_output(op, sample)
        else:
            found = compare(get_function(op), op, sample.input, *sample.args, **sample.kwargs)
        assert found.dtype == op(sample.input, *sample.args, **sample.kwargs).dtype


@pytest.mark.filterwarnings("ignore:Casting complex", "ignore:ComplexHalf")
@pytest.mark.parametrize(
    "op", [op for op in OPS if torch.int64 in op.dtypes], ids=lambda op: op.full_name
)
def test_other_types(op, device):
    for dtype in op.supported_dtypes(device) - set(FLOATS):
        for sample in op.sample_inputs(device, dtype):
            args = sample.input, *sample.args
            found = get_function(op)(*args, **sample.kwargs)
            torch.testing.assert_close(found, op(*args, **sample.kwargs), equal_nan=True)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_attention(dtype, device):
    samples = ATTENTION.sample_inputs(device, dtype, requires_grad=True)
    samples = [each for each in samples if not each.kwargs["dropout_p"]]
    assert len(samples) > 10
    for sample in samples:
        args = sample.input, *sample.args
        found = ours.scaled_dot_product_attention(*args, **sample.kwargs)
        assert_attends(found, *args, **sample.kwargs)
        assert_trains(ours.scaled_dot_product_attention, *args, **sample.kwargs)
