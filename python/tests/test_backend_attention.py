"""Attention through the torch.compile backend."""

import math

import pytest

pytest.importorskip("torch")

import backend_support
import torch
import torch.nn.functional as F
from backend_support import aten, check, compile_quickly, logits
from softmax_mlir.torch._backend import TakeRegions
from torch.nn.attention import SDPBackend, sdpa_kernel

MATMULS = aten.mm.default, aten.bmm.default, aten.baddbmm.default


def make(device, dtype=torch.float32, batch=2, heads=4, groups=4, m=5, n=7, d=8, e=8):
    shapes = (batch, heads, m, d), (batch, groups, n, d), (batch, groups, n, e), (batch, 1, m, n)
    options = {"device": device, "dtype": dtype, "center": 0, "spread": 1}
    return [logits(*shape, seed=seed, **options) for seed, shape in enumerate(shapes)]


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


def ahead(s):
    i, j = (torch.arange(size, device=s.device) for size in s.shape[-2:])
    return j - i[:, None]


def repeat(x, q):
    return x.repeat_interleave(q.shape[1] // x.shape[1], 1)


def alibi(q, k, v, bias):
    slopes = 1 / (2 + torch.arange(q.shape[1], device=q.device, dtype=q.dtype))
    s = 4 * torch.tanh(q @ k.mT / 4)
    s = s + slopes[:, None, None] * ahead(s)
    return s.masked_fill((ahead(s) > 0) | (ahead(s) < -2), -math.inf).softmax(-1) @ v


def triangle(q, k, v, bias):
    s = q @ k.mT / math.sqrt(8)
    seen = torch.ones(s.shape[-2:], dtype=torch.bool, device=s.device).tril()
    p = torch.where(seen, s, torch.finfo(s.dtype).min).softmax(-1)
    return (p @ v).transpose(1, 2).flatten(2)


def naive(q, k, v, bias):
    e = (q @ k.mT * 32).exp()
    return e / e.sum(-1, keepdim=True) @ v


def divided_last(q, k, v, bias):
    e = (q @ k.mT * 32).exp()
    return e @ v / e.sum(-1, keepdim=True)


def shifted_and_divided_last(q, k, v, bias):
    s = torch.einsum("bhid,bhjd->bhij", q, k) + bias
    e = (s - s.amax(-1, keepdim=True)).exp()
    return torch.einsum("bhij,bhje->bihe", e, v) / e.sum(-1).mT[..., None]


def einsums(q, k, v, bias):
    p = torch.einsum("bhjd,bhid->bhji", k, q).softmax(2)
    return torch.einsum("bhje,bhji->bhie", v, p)


def baddbmm(q, k, v, bias):
    q, k, v = (x.flatten(0, 1) for x in (q, k, v))
    return torch.baddbmm(bias[0], q, k.mT, beta=2, alpha=0.25).softmax(-1).bmm(v)


# Each function, and how many inputs its program has: an index mask is none.
FORMULAS = {
    "bias": (lambda q, k, v, bias: (q * 0.5 @ k.mT + bias).softmax(-1) @ v, 4),
    "matrices": (lambda q, k, v, bias: (q[0, 0] @ k[0, 0].T).softmax(1) @ v[0, 0], 3),
    "one_key_matrix": (lambda q, k, v, bias: (q @ k[0, 0].T + bias).softmax(-1) @ v[0, 0], 4),
    "alibi": (alibi, 3),
    "triangle": (triangle, 3),
    "divided_last": (shifted_and_divided_last, 4),
    "einsums": (einsums, 3),
    "baddbmm": (baddbmm, 4),
}
CALLS = {
    "causal": (lambda q, k, v, bias: sdpa(q, k, v, is_causal=True, scale=0.25), 3),
    "bias": (lambda q, k, v, bias: sdpa(q, k, v, bias), 4),
    "blind_rows": (lambda q, k, v, bias: sdpa(q, k, v, bias > 1), 4),
    "index_mask": (lambda q, k, v, bias: sdpa(q, k, v, ahead(bias) < 0), 3),
}


def sdpa(*args, **kwargs):
    return F.scaled_dot_product_attention(*args, enable_gqa=True, **kwargs)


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
    monkeypatch.setattr(backend_support, "TakeRegions", lambda: TakeRegions(as_for_cudnn))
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
    ("function", "sizes", "grad"),
    [
        (CALLS["causal"][0], {}, True),
        (triangle, {}, True),
        (with_weights, {}, False),
        (triangle, {"d": 264}, False),
        (CALLS["causal"][0], {"d": 264, "e": 264}, False),
        (lambda q, k, v, bias: (q @ k.mT).softmax(-2) @ v, {}, False),
    ],
    ids=["sdpa_gradient", "gradient", "weights", "wide", "wide_sdpa", "other_axis"],
)
def test_left_to_pytorch(function, sizes, grad):
    compiled, backend = compile_quickly(function)
    check(compiled, function, make("cpu", **sizes), grad)
    assert not find_programs(backend)


def test_dropout_is_left_to_pytorch(device):
    compiled, backend = compile_quickly(lambda q, k, v, bias: sdpa(q, k, v, dropout_p=0.5))
    found = compiled(*make(device))
    # On the CPU, PyTorch writes it out, and the program reads the mask that it draws.
    assert len(find_programs(backend)) == (device == "cpu")
    assert not torch.equal(found, compiled(*make(device)))
