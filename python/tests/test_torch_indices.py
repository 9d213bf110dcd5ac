"""A label or an index out of range, in our ops and in the backend."""

import re

import pytest

pytest.importorskip("torch")

import softmax_mlir.torch as ours
import torch
from backend_support import check, compile_quickly, logits
from support import start_python
from torch.nn import functional


def refuses(index, low, high):
    message = f"out of range: {index} is not in [{low}, {high})"
    return pytest.raises(IndexError, match=re.escape(message))


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_cross_entropy(reduction):
    x = logits(3, 8).requires_grad_()
    for bad in (8, -1, -100):
        with refuses(bad, 0, 8):
            ours.cross_entropy(x, torch.tensor([1, bad, 9]), ignore_index=9, reduction=reduction)
    labels = torch.tensor([1, 7, 9])
    torch.testing.assert_close(
        ours.cross_entropy(x, labels, ignore_index=9, reduction=reduction),
        functional.cross_entropy(x, labels, ignore_index=9, reduction=reduction),
    )


def test_gradients_check_for_themselves():
    x, labels = logits(3, 8).requires_grad_(), torch.tensor([1, 7, 2])
    loss, top = ours.cross_entropy(x, labels), ours.softmax_topk(x, 2)
    # Autograd does not see a change through `data`.
    labels.data[1] = top.indices.data[2, 1] = 11
    for result in (loss, top.values.sum()):
        with refuses(11, 0, 8):
            result.backward()


def test_a_label_that_another_thread_meets():
    labels = torch.zeros(4096, dtype=torch.int64)
    for row in (0, 2500, 4095):
        with refuses(300, 0, 300):
            ours.cross_entropy(logits(4096, 300), labels.index_fill(0, torch.tensor(row), 300))


def one_hot(x, k):
    return torch.zeros_like(x).scatter(1, k[:, None], 1.0)


# Each with its lowest valid index.
FORMULAS = {
    "cross_entropy": (0, lambda x, k: functional.cross_entropy(x, k)),
    "smoothed": (0, lambda x, k: functional.cross_entropy(x, k, label_smoothing=0.125)),
    "nll_loss": (0, lambda x, k: functional.nll_loss(x.log_softmax(1), k, reduction="none")),
    "gather": (0, lambda x, k: x.softmax(1).gather(1, k[:, None]).log()),
    "scatter": (0, lambda x, k: (one_hot(x, k) * x.log_softmax(1)).sum(1)),
    "index": (-8, lambda x, k: x.softmax(1)[torch.arange(3), k].log()),
    "index_put": (-8, lambda x, k: x.softmax(1).index_put((torch.arange(3), k), x[:, 0])),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_backend(name):
    low, formula = FORMULAS[name]
    compiled, _ = compile_quickly(formula)
    x = logits(3, 8, center=0).requires_grad_()
    check(compiled, formula, [x, torch.tensor([low, 7, 2])])
    for bad in (8, low - 1):
        with refuses(bad, low, 8):
            compiled(x, torch.tensor([1, bad, 2]))


def test_backend_with_ignored_rows_and_dynamic_sizes():
    def loss(x, k):
        return functional.cross_entropy(x, k, ignore_index=40)

    compiled, _ = compile_quickly(loss, dynamic=True)
    for classes in (8, 30):
        x = logits(3, classes).requires_grad_()
        check(compiled, loss, [x, torch.tensor([40, classes - 1, 0])])
        with refuses(classes, 0, classes):
            compiled(x, torch.tensor([40, classes, 0]))


def test_an_index_that_varies_along_the_row_is_left_to_pytorch():
    def formula(x, k):
        return x.scatter(0, k[None], -5.0).softmax(1)

    compiled, backend = compile_quickly(formula)
    x, rows = logits(3, 8, center=0).requires_grad_(), torch.arange(8) % 3
    check(compiled, formula, [x, rows])
    assert backend.left_exponentials == 0
    with pytest.raises(RuntimeError, match="index 3 is out of bounds"):
        compiled(x, rows + 1)


ON_A_GPU = {
    "op": "ours.cross_entropy(x, labels)",
    "backend": "torch.compile(F.cross_entropy, backend='softmax_mlir')(x, labels)",
    "sharded": """
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        ours.sharded_cross_entropy(x, labels)""",
}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("way", ON_A_GPU)
def test_a_gpu_fails_an_assertion(way):
    """That ends the context, so each way has a process of its own."""
    code = f"""
        import torch, torch.distributed as dist, torch.nn.functional as F
        import softmax_mlir.torch as ours
        x, labels = torch.randn(64, 1000).cuda(), torch.arange(64).cuda()
        labels[40] = -12345678901
        {ON_A_GPU[way]}
        torch.cuda.synchronize()
    """
    process = start_python(code, GLOO_SOCKET_IFNAME="lo")
    try:
        _, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode != 0 and "device-side assert" in errors, errors
    assert errors.count("out of range: -12345678901 is not in [0, 1000)") == 1, errors
