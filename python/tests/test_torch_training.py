"""The gradients of softmax_mlir.torch.scaled_dot_product_attention, and its other options."""

import math

import pytest

pytest.importorskip("torch")

import torch
from softmax_mlir.torch import scaled_dot_product_attention as attend
from support import capture
from torch.nn.attention.bias import causal_lower_right
from torch.utils.checkpoint import checkpoint
from torch_support import assert_trains, attend_exactly

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
LN3 = math.log(3)


@pytest.fixture(autouse=True)
def reset():
    torch.manual_seed(0)
    torch.compiler.reset()


def leaf(*shape, device, dtype=torch.float32):
    return torch.randn(shape).to(device, dtype).requires_grad_()


def make(device, query=(2, 3), key=None, value=None, m=5, n=7, d=8, e=8, dtype=torch.float32):
    key = query if key is None else key
    shapes = (*query, m, d), (*key, n, d), (*(key if value is None else value), n, e)
    return [leaf(*shape, device=device, dtype=dtype) for shape in shapes]


def make_known(device):
    rows = [[1.0]], [[0], [LN3]], [[0.0], [4]]
    return [torch.tensor(each, device=device, requires_grad=True) for each in rows]


def get_numbers(result, inputs):
    gradients = torch.autograd.grad(result.sum(), inputs)
    return torch.cat([each.flatten() for each in (result, *gradients)]).tolist()


def test_known_values(device):
    inputs, bias = make_known(device), torch.zeros(1, 2, device=device, requires_grad=True)
    found = get_numbers(attend(*inputs, bias), [*inputs, bias])
    assert found == pytest.approx([3, 0.823959, -0.75, 0.75, 0.25, 0.75, -0.75, 0.75], abs=2e-6)
    sink = torch.tensor(math.log(4), device=device, requires_grad=True)
    found = get_numbers(attend(*inputs, sinks=sink), [*inputs, sink])
    assert found == pytest.approx([1.5, 1.029949, -0.1875, 0.9375, 0.125, 0.375, -0.75], abs=2e-6)
    found = get_numbers(attend(*inputs, softcap=1), inputs)
    expected = [2.759898, 0.338406, -0.855639, 0.308030, 0.310026, 0.689974]
    assert found == pytest.approx(expected, abs=2e-6)
    draws = [get_numbers(attend(*inputs, dropout_p=0.5), inputs) for _ in range(40)]
    assert pytest.approx([6, 1.647918, -1.5, 1.5, 0, 1.5], abs=2e-6) in draws


@pytest.mark.parametrize(
    "batches",
    [[()], [(2, 3), (1, 3)], [(2, 3), (2, 1)], [(3,), (2, 3)], [(2, 1, 4), (1, 3, 1), (2, 3, 4)]],
    ids=str,
)
def test_batches_broadcast(batches, device):
    assert_trains(attend, *make(device, *batches))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16], ids=str)
def test_grouped_heads_over_many_tiles(dtype, device):
    inputs = make(device, (2, 4), (2, 2), m=333, n=290, d=64, e=64, dtype=dtype)
    assert_trains(attend, *inputs, is_causal=True, enable_gqa=True)


@pytest.mark.parametrize(("d", "e", "scale"), [(128, 128, None), (256, 3, 0.01), (80, 40, -0.2)])
def test_head_sizes_and_scales(d, e, scale, device):
    inputs = make(device, (1, 2), m=130, n=150, d=d, e=e, dtype=torch.bfloat16)
    assert_trains(attend, *inputs, scale=scale)


@pytest.mark.parametrize("shape", [(70, 90), (2, 1, 1, 90), (3, 70, 1), (2, 3, 70, 90)], ids=str)
def test_biases(shape, device):
    inputs = make(device, m=70, n=90, dtype=torch.bfloat16)
    assert_trains(attend, *inputs, leaf(*shape, device=device, dtype=torch.bfloat16))


def test_the_bias_alone(device):
    assert_trains(attend, *(x.detach() for x in make(device)), leaf(3, 5, 7, device=device))


def test_capping_slopes_and_sinks(device):
    slopes, sinks = leaf(3, device=device), leaf(3, 1, device=device)
    options = {"softcap": 2.0, "alibi_slopes": slopes, "sinks": sinks, "return_logsumexp": True}
    assert_trains(attend, *make(device, m=40, n=70), is_causal=True, **options)


def test_masked_rows_have_no_gradient(device):
    q, k, v = make(device)
    seen = torch.rand(5, 7, device=device) > 0.5
    seen[1], seen[:, 2] = False, False
    for mask in (seen, torch.where(seen, 0, -torch.inf)):
        assert_trains(attend, q, k, v, mask)
        dq, dk, dv = torch.autograd.grad(attend(q, k, v, mask).sum(), (q, k, v))
        assert not (dq[:, :, 1].any() or dk[:, :, 2].any() or dv[:, :, 2].any())


@pytest.mark.filterwarnings("ignore:Lower right causal bias")
@pytest.mark.parametrize(("m", "n"), [(300, 150), (1, 70), (70, 1)])
def test_lower_right(m, n, device):
    inputs = make(device, m=m, n=n, d=64, e=64, dtype=torch.bfloat16)
    seen = torch.ones(m, n, dtype=torch.bool, device=device).tril(n - m)
    assert_trains(lambda *x: attend(*x[:3], causal_lower_right(m, n)), *inputs, seen)


def test_a_finite_mask_is_a_number(device):
    q, k, v = make(device)
    bias = torch.full((5, 7), torch.finfo().min, device=device)
    (found,) = torch.autograd.grad(attend(q, k, v, bias).sum(), v)
    torch.testing.assert_close(found, torch.full_like(v, 5 / 7))


@pytest.mark.parametrize("shift", [-1e4, 1e4])
def test_far_scores(shift, device):
    inputs = make(device)
    bias = torch.full((5, 7), shift, device=device)
    far, near = (get_numbers(attend(*inputs, mask), inputs) for mask in (bias, None))
    assert far == pytest.approx(near, abs=1e-2)


def test_far_pivots_beside_near_ones(device):
    """Whole numbers have exact dots, so every other query's large scores are exact too."""
    q, k, v = make(device, (1, 2), m=300, n=300, d=64, e=64, dtype=torch.bfloat16)
    with torch.no_grad():
        q.round_(), k.round_()
        q[..., ::2, 0], q[..., 1::2, 0], k[..., 0] = 512, 0, 512
    assert_trains(attend, q, k, v, is_causal=True)


@pytest.mark.parametrize("size", [1e-4, 3e3])
def test_float16_weights_stay_in_range(size, device):
    q, k, v = make(device, (1, 2), m=200, n=2000, d=64, e=64, dtype=torch.float16)
    with torch.no_grad():
        q /= 64
        k /= 64 if size > 1 else 1 / 64
        v *= 100 if size > 1 else 1
    assert_trains(attend, q, k, v, size=size)


@pytest.mark.parametrize(
    "sizes", [{"m": 0}, {"n": 0}, {"d": 0}, {"e": 0}, {"query": (0, 3)}], ids=str
)
def test_empty(sizes, device):
    inputs = make(device, **sizes)
    found, exact = (
        get_numbers(f(*inputs, scale=1.0), inputs)
        for f in (attend, torch.nn.functional.scaled_dot_product_attention)
    )
    assert found == pytest.approx(exact, abs=1e-5)


def test_layouts(device):
    qkv = leaf(2, 9, 3, 4, 8, device=device)
    q, k, v = qkv.permute(2, 0, 3, 1, 4)
    assert_trains(attend, q, k.mT.contiguous().mT[:, :, 1::2], v[:1, :, :4].expand(2, -1, -1, -1))


def test_ring_attention(device):
    q, k, v = make(device, n=12)
    parts = [
        attend(q, *kv, return_logsumexp=True)
        for kv in zip(k.chunk(3, 2), v.chunk(3, 2), strict=True)
    ]
    results, logsumexps = (torch.stack(each) for each in zip(*parts, strict=True))
    merged = (results * logsumexps.softmax(0).unsqueeze(-1)).sum(0)
    whole = get_numbers(attend(q, k, v), (q, k, v))
    assert get_numbers(merged, (q, k, v)) == pytest.approx(whole, abs=2e-5)


def test_the_logsumexp_alone(device):
    q, k, v = make(device)
    found = get_numbers(attend(q, k, v, scale=1, return_logsumexp=True)[1], (q, k))
    assert found == pytest.approx(get_numbers((q @ k.mT).logsumexp(-1), (q, k)), abs=2e-5)


def drop(*inputs, seed=1):
    torch.manual_seed(seed)
    return attend(*inputs, dropout_p=0.3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_dropout_is_the_same_in_both_passes(dtype, device):
    q, k, v = make(device, m=200, n=128, d=64, e=128, dtype=dtype)
    identity = torch.eye(128, device=device, dtype=dtype).expand_as(v)
    kept = drop(torch.zeros_like(q), k.detach(), identity) != 0
    assert kept.float().mean().item() == pytest.approx(0.7, abs=5e-3)
    assert (kept[0, 0] == kept[1, 2]).float().mean().item() == pytest.approx(0.58, abs=2e-2)
    assert_trains(
        drop, q, k, v, exact=lambda *x, **more: attend_exactly(*x, factor=kept / 0.7, **more)
    )


def test_dropout_follows_the_seed(device):
    inputs = make(device)
    first = get_numbers(drop(*inputs), inputs)
    assert first == get_numbers(drop(*inputs), inputs) != get_numbers(drop(*inputs, seed=2), inputs)
    torch.manual_seed(1)
    again = checkpoint(attend, *inputs, dropout_p=0.3, use_reentrant=False)
    assert get_numbers(again, inputs) == first
    pulled = torch.func.grad(lambda q: drop(q, *inputs[1:]).sum())(inputs[0])
    torch.testing.assert_close(pulled, torch.autograd.grad(drop(*inputs).sum(), inputs[0])[0])
    assert not any(get_numbers(attend(*inputs, dropout_p=1), inputs))


def test_second_derivatives():
    inputs = make("cpu", (2,), m=2, n=3, d=2, e=2, dtype=torch.float64)
    assert torch.autograd.gradgradcheck(lambda *x: attend(*x, is_causal=True), inputs)


@pytest.mark.parametrize("options", [{}, {"dropout_p": 0.2, "softcap": 3.0}], ids=str)
def test_compiled(options, device):
    def layer(*x):
        return attend(*x, is_causal=True, enable_gqa=True, **options)

    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=True)
    inputs, found = make(device, (3, 6), (3, 2)), []
    for function in (compiled, layer):
        torch.manual_seed(0)
        found.append(get_numbers(function(*inputs), inputs))
    assert found[0] == found[1]


@needs_gpu
@pytest.mark.parametrize(("size", "is_causal"), [(64, False), (128, False), (128, True)])
def test_the_same_bits(size, is_causal):
    inputs = make("cuda", (2, 16), (2, 4), m=2100, n=2100, d=size, e=size, dtype=torch.bfloat16)
    result = attend(*inputs, is_causal=is_causal, enable_gqa=True)
    grad = torch.randn_like(result)
    first = torch.autograd.grad(result, inputs, grad, retain_graph=True)
    for _ in range(20):
        assert all(
            map(torch.equal, first, torch.autograd.grad(result, inputs, grad, retain_graph=True))
        )
    assert_trains(attend, *inputs, is_causal=is_causal, enable_gqa=True)


@needs_gpu
@pytest.mark.parametrize("size", [64, 128])
def test_masks_with_more_tiles_than_blocks(size):
    inputs = make("cuda", (3, 8), (3, 2), m=1100, n=1300, d=size, e=size, dtype=torch.bfloat16)
    i, j = torch.arange(1100)[:, None], torch.arange(1300)
    holes = (torch.rand(12, 6) < 0.5)[i // 100, j // 256]
    noise = (torch.rand(1100, 1300) < 0.5) & (j >= 300) & (i % 7 > 0)
    mask = torch.stack([holes, noise, (i // 450 == j // 450) & (j <= i)])[:, None].cuda()
    result = attend(*inputs, mask, enable_gqa=True)
    grad = torch.randn_like(result)
    first, *others = (
        torch.autograd.grad(result, inputs, grad, retain_graph=True) for _ in range(9)
    )
    assert all(all(map(torch.equal, first, each)) for each in others)
    assert_trains(attend, *inputs, mask, enable_gqa=True)


@needs_gpu
def test_dropout_in_a_cuda_graph():
    q, k, v = make("cuda", m=128, n=128, d=64, e=128, dtype=torch.bfloat16)
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    identity = torch.eye(128).to(v).expand_as(v).contiguous().requires_grad_()

    def step():
        weights = attend(q, k, identity, dropout_p=0.5)
        return weights, torch.autograd.grad(weights.sum(), identity)[0]

    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with capture(graph, stream):
        weights, gradient = step()
    masks = []
    for _ in range(2):
        graph.replay()
        masks.append(weights == 0)
        torch.testing.assert_close(gradient[..., 0], weights.sum(-2), rtol=2e-2, atol=1e-3)
    assert not torch.equal(*masks)


@needs_gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_memory_is_linear(dtype):
    length = 131072
    q, k, v = make("cuda", (1, 2), m=length, n=length, d=128, e=128, dtype=dtype)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    # With no scores, key j has the share 1 / (i + 1) of each query i from j on.
    result = attend(q * 0, k, v, is_causal=True)
    _, _, dv = torch.autograd.grad(result, (q, k, v), torch.ones_like(result))
    assert torch.cuda.max_memory_allocated() - before < 10 * q.nbytes
    shares = 1 / torch.arange(length, 0, -1, device="cuda", dtype=torch.float64)
    exact = shares.cumsum(0).flip(0)[:, None].expand_as(dv)
    torch.testing.assert_close(dv.double(), exact, rtol=2 * torch.finfo(dtype).eps, atol=1e-7)
