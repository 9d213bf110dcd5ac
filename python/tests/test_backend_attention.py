"""Attention through the torch.compile backend."""

import math

import pytest

pytest.importorskip("torch")

import backend_support
import torch
import torch.nn.functional as F
from attention_forms import (
    CALLS,
    FORMULAS,
    MATMULS,
    ahead,
    divided_last,
    make,
    naive,
    repeat,
    sdpa,
    triangle,
)
from backend_support import aten, check, compile_quickly
from softmax_mlir.torch._backend import TakeRegions
from torch.nn.attention import SDPBackend, sdpa_kernel


def find_programs(backend):
    """The text and the inputs of each program that contracts."""
    calls = [each for graph in backend.find(torch.ops.softmax_mlir._run.default) for each in graph]
    return [each.args for each in calls if "softmax.dot" in each.args[0]]


def take(function, inputs, exact=None, **options):
    """Checks that one program is all that computes, and gives its text and its inputs."""
    compiled, backend = compile_quickly(function, **options)
    check(compiled, exact or function, inputs, grad=False)
    (program,) = find_programs(backend)
    left = {node.target for node in backend.graphs[0].nodes}
    assert backend.programs == [1] and left.isdisjoint([*MATMULS, aten.clone.default])
    assert not any("attention" in str(target) for target in left)
    return program


@pytest.mark.parametrize("name", FORMULAS)
def test_formulas(name, device):
    function, count = FORMULAS[name]
    assert len(take(function, make(device, e=3))[1]) == count


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("function", [naive, divided_last])
def test_naive_softmax_does_not_overflow(function, dynamic, device):
    def stable(q, k, v, bias):
        return (q @ k.mT * 32).softmax(-1) @ v

    take(function, make(device), stable, dynamic=dynamic)


def test_another_divisor_is_kept(device):
    def function(q, k, v, bias):
        e = (q @ k.mT).exp()
        return e @ v / (e * bias.abs()).sum(-1, keepdim=True)

    check(compile_quickly(function)[0], function, make(device), grad=False)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(("dtype", "groups"), [(torch.float32, 4), (torch.float16, 2)], ids=str)
def test_sdpa(name, dtype, groups, device):
    function, count = CALLS[name]
    others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    with sdpa_kernel(others):
        assert len(take(function, make(device, dtype, groups=groups))[1]) == count


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_mask_for_cudnn_hides():
    """PyTorch gives cuDNN a bias of -65504 for False."""
    with sdpa_kernel([SDPBackend.CUDNN_ATTENTION, SDPBackend.MATH], set_priority=True):
        take(CALLS["blind_rows"][0], make("cuda", torch.float16, groups=2))


def test_only_pytorchs_own_finite_mask_hides(monkeypatch):
    def as_for_cudnn(graph):
        for node in graph.find_nodes(op="call_function", target=aten.scalar_tensor.default):
            if node.args[0] == -math.inf:
                node.update_arg(0, -65504.0)
                changed.append(node)

    def own(q, k, v, bias):
        return sdpa(q * 0, k, v, torch.where(bias > 1, 0, -65504).to(q.dtype))

    changed = []
    monkeypatch.setattr(backend_support, "TakeRegions", lambda **_: TakeRegions(as_for_cudnn))
    take(CALLS["blind_rows"][0], make("cpu"))
    assert changed
    take(own, make("cpu"))


@pytest.mark.parametrize(("name", "dynamic"), [("causal", False), ("blind_rows", True)])
def test_sdpa_as_matmuls(name, dynamic, device):
    inputs = make(device, torch.bfloat16, batch=3, groups=4 if dynamic else 2)
    with sdpa_kernel(SDPBackend.MATH):
        text, operands = take(CALLS[name][0], inputs, dynamic=dynamic)
    assert text.count("softmax.sum") == 2
    assert {node.meta["val"].dtype for node in operands} == {torch.bfloat16}


@pytest.mark.parametrize("sizes", [{"batch": 1, "m": 1}, {"n": 1}, {"d": 1, "e": 1}], ids=str)
def test_sizes_of_one(sizes, device):
    function, inputs = CALLS["bias"][0], make(device, **sizes)
    if device == "cuda" and "d" in sizes:
        # PyTorch writes it out, and a product of depth 1 is no matmul.
        check(compile_quickly(function)[0], function, inputs, grad=False)
    else:
        take(function, inputs)


def test_repeated_heads_are_read_once(device):
    def layer(q, k, v, bias):
        p = (q @ repeat(k, q).mT + bias).softmax(
            -1, dtype=torch.promote_types(q.dtype, torch.float)
        )
        return p.to(q.dtype) @ repeat(v, q)

    take(layer, make(device, torch.bfloat16, groups=2))


# What a GPU's graph holds. Tracing these needs no GPU, and our program takes their place.
def padded(bias):
    return F.pad(bias, (0, 1))[..., :-1].expand(-1, 4, -1, -1)


GPU_OPS = {
    "flash": (
        lambda q, k, v, bias: aten._scaled_dot_product_flash_attention(q, k, v, 0.0, True)[0],
        lambda q, k, v, bias: sdpa(q, k, v, ahead(bias) <= 2),
    ),
    "efficient": (
        lambda q, k, v, bias: aten._scaled_dot_product_efficient_attention(
            q, k, v, padded(bias), False
        )[0],
        CALLS["bias"][0],
    ),
    "cudnn": (
        lambda q, k, v, bias: aten._scaled_dot_product_cudnn_attention(
            q, k, v, None, False, 0.0, True, scale=0.25
        )[0],
        CALLS["causal"][0],
    ),
    "lower_right": (
        lambda q, k, v, bias: aten._efficient_attention_forward(
            *(x.transpose(1, 2) for x in (q, k, v)), None, None, None, None, None, 0.0, 2
        )[0].transpose(1, 2),
        lambda q, k, v, bias: sdpa(q, k, v, ahead(bias) <= 2),
    ),
}


@pytest.mark.parametrize("name", GPU_OPS)
def test_ops_of_a_gpu(name):
    function, exact = GPU_OPS[name]
    _, inputs = take(function, make("cpu"), exact)
    assert all(node.op == "placeholder" for node in inputs)


@pytest.mark.parametrize(
    ("function", "groups"), [(triangle, 4), (CALLS["index_mask"][0], 2)], ids=["matmuls", "sdpa"]
)
def test_dynamic_sizes(function, groups, device):
    compiled, backend = compile_quickly(function, dynamic=True)
    for batch, m, n, d in [(3, 5, 7, 8), (6, 19, 40, 8), (3, 5, 7, 16)]:
        inputs = make(device, batch=batch, groups=groups, m=m, n=n, d=d, e=d)
        check(compiled, function, inputs, grad=False)
    # Only a head size compiles again.
    assert len(find_programs(backend)) == len(backend.graphs) == 2


def test_attention_feeds_attention(device):
    def layers(q, k, v, bias):
        x = ((q @ k.mT).softmax(-1) @ v).transpose(1, 2).contiguous().transpose(1, 2)
        return (x @ k.mT + x[..., :1] + x).softmax(-1) @ v

    compiled, backend = compile_quickly(layers)
    check(compiled, layers, make(device, n=8), grad=False)
    assert len(find_programs(backend)) == 2 and backend.find(aten.bmm.default) == [[]]


def with_weights(q, k, v, bias):
    p = (q @ k.mT).softmax(-1)
    return p @ v, p


@pytest.mark.parametrize(
    ("function", "sizes"),
    [
        (with_weights, {}),
        (triangle, {"d": 264}),
        (CALLS["causal"][0], {"d": 264, "e": 264}),
        (lambda q, k, v, bias: (q @ k.mT).softmax(-2) @ v, {}),
    ],
    ids=["weights", "wide", "wide_sdpa", "other_axis"],
)
def test_left_to_pytorch(function, sizes):
    compiled, backend = compile_quickly(function)
    check(compiled, function, make("cpu", **sizes), grad=False)
    assert not find_programs(backend)


def test_dropout_is_left_to_pytorch(device):
    compiled, backend = compile_quickly(lambda q, k, v, bias: sdpa(q, k, v, dropout_p=0.5))
    found = compiled(*make(device))
    # On the CPU, PyTorch writes it out, and the program reads the mask that it draws.
    assert len(find_programs(backend)) == (device == "cpu")
    assert not torch.equal(found, compiled(*make(device)))
