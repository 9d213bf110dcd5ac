"""softmax_mlir.torch.scaled_dot_product_attention, against PyTorch's in float64."""

import pytest

pytest.importorskip("torch")

import torch
from softmax_mlir import _function
from softmax_mlir.torch import scaled_dot_product_attention as attend
from support import capture
from torch.nn.attention.bias import causal_lower_right, causal_upper_left
from torch_support import assert_attends

OP = torch.ops.softmax_mlir.scaled_dot_product_attention.default


@pytest.fixture(autouse=True)
def reset():
    torch.manual_seed(0)
    torch.compiler.reset()


def make(device, query=(2, 3), key=None, value=None, m=5, n=7, d=8, e=8, dtype=torch.float32):
    """`query`, `key` and `value` are the sizes before the last two."""
    key = query if key is None else key
    shapes = (*query, m, d), (*key, n, d), (*(key if value is None else value), n, e)
    return [torch.randn(shape).to(device, dtype) for shape in shapes]


def compare(*args, **kwargs):
    found = attend(*args, **kwargs)
    assert_attends(found, *args, **kwargs)
    return found


@pytest.mark.parametrize(
    "batches",
    [
        [()],
        [(3,)],
        [(2, 3, 4)],
        [(2, 3), (1, 3)],
        [(2, 3), (2, 1)],
        [(3,), (2, 3)],
        [(), (2, 1), (3,)],
        [(2, 1, 4), (1, 3, 1), (2, 3, 4)],
    ],
    ids=str,
)
def test_batches_broadcast(batches, device):
    compare(*make(device, *batches))


@pytest.mark.parametrize("heads", [(2, 2), (1, 1), (6, 6), (2, 6), (1, 3), (2, 3)], ids=str)
def test_grouped_heads(heads, device):
    q, k, v = make(device, (2, 6), (2, heads[0]), (2, heads[1]))
    compare(q, k, v, torch.randn(6, 5, 7).to(device), enable_gqa=True)


@pytest.mark.parametrize("shape", [(5, 7), (2, 1, 1, 7), (3, 5, 1), (2, 3, 5, 7), (1, 7)], ids=str)
def test_masks(shape, device):
    inputs, bias = make(device), torch.randn(shape).to(device)
    compare(*inputs, bias > 0)
    compare(*inputs, bias.masked_fill(bias < 0, -torch.inf))


def test_only_minus_infinity_hides(device):
    q, k, v = make(device)
    bias = torch.zeros(5, 7, device=device)
    bias[0], bias[1] = -torch.inf, torch.finfo().min
    found = attend(q, k, v, bias)
    assert not found[:, :, 0].any()
    torch.testing.assert_close(found[:, :, 1], v.mean(2))


@pytest.mark.filterwarnings("ignore:Lower right causal bias")
@pytest.mark.parametrize(("m", "n"), [(5, 7), (7, 5), (1, 4)])
def test_causal(m, n, device):
    inputs, ones = make(device, m=m, n=n), torch.ones(m, n, dtype=torch.bool, device=device)
    found = compare(*inputs, is_causal=True)
    assert torch.equal(attend(*inputs, causal_upper_left(m, n)), found)
    assert_attends(attend(*inputs, causal_lower_right(m, n)), *inputs, ones.tril(n - m))
    mask = torch.randn(m, n).to(device) > 0
    assert_attends(attend(*inputs, mask, is_causal=True), *inputs, mask.tril())


@pytest.mark.parametrize(("d", "e", "scale"), [(64, 64, None), (256, 3, 1e-2), (1, 40, -2)])
def test_head_sizes_and_scales(d, e, scale, device):
    inputs = make(device, (1, 2), m=130, n=150, d=d, e=e, dtype=torch.bfloat16)
    compare(*inputs, is_causal=True, scale=scale)


@pytest.mark.parametrize(
    "sizes", [{"m": 0}, {"n": 0}, {"d": 0}, {"e": 0}, {"query": (0, 3)}, {"query": (2, 0)}], ids=str
)
def test_empty(sizes, device):
    compare(*make(device, **sizes))


def test_layouts_cost_no_copy(device):
    q, k, v = torch.randn(2, 9, 3, 4, 8).to(device).permute(2, 0, 3, 1, 4)
    k, v = k.mT.contiguous().mT[:, :, 1::2], v[:1, :, :4].expand(2, -1, -1, -1)
    compare(q, k, v)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        attend(q, k, v).transpose(1, 2).reshape(2, 9, 32)
    assert "aten::copy_" not in {event.name for event in profile.events()}


def test_shapes_share_a_program():
    attend(*make("cpu"))
    count = len(_function._functions)
    for batch, m, n in [((), 1, 1), ((4,), 9, 2), ((1, 1), 3, 40), ((2, 5, 2), 4, 4)]:
        compare(*make("cpu", batch, m=m, n=n))
    assert len(_function._functions) == count


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda q, k, v: attend(q, k, v, dropout_p=1.1), ValueError, "dropout_p must be from 0"),
        (lambda q, k, v: attend(q, k, v, softcap=0), ValueError, "softcap must be finite"),
        (lambda q, k, v: attend(q, k, v, sinks=torch.ones(9)), ValueError, "sinks has shape"),
        (lambda q, k, v: attend(q, k, v, alibi_slopes=torch.ones(9)), ValueError, "slopes has"),
        (lambda q, k, v: attend(*make("cpu", d=257)), ValueError, "query .* at most 256, not 257"),
        (lambda q, k, v: attend(*make("cpu", e=300)), ValueError, "value .* at most 256"),
        (lambda q, k, v: attend(q, k.half(), v), TypeError, "key must hold torch.float32"),
        (lambda q, k, v: attend(q.long(), k, v), TypeError, "query must hold"),
        (lambda q, k, v: attend(q, None, v), TypeError, "key must be a tensor"),
        (lambda q, k, v: attend(q, k, v[0, 0, 0]), ValueError, "value must have 2 or more"),
        (lambda q, k, v: attend(q, k[..., :4], v), ValueError, "key must have query's head"),
        (lambda q, k, v: attend(q, k, v[:, :, :4]), ValueError, "value must have key's length"),
        (lambda q, k, v: attend(*make("cpu", (4,), (2,))), ValueError, "key has shape"),
        (lambda q, k, v: attend(q, k, v[:, :2], enable_gqa=True), ValueError, "value has shape"),
        (lambda q, k, v: attend(q, k, v, torch.ones(7, 5)), ValueError, "attn_mask has shape"),
        (lambda q, k, v: attend(q, k, v, torch.ones(7).int()), TypeError, "attn_mask, if not"),
        (lambda q, k, v: attend(q, k, v, causal_lower_right(2, 3)), ValueError, "attn_mask is for"),
        (lambda q, k, v: attend(q, k, v, scale=torch.inf), ValueError, "scale must be finite"),
        (lambda q, k, v: attend(q, k.to("meta"), v), ValueError, "key must be on cpu"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call(*make("cpu"))


def test_opcheck(device):
    args = *make(device, (2, 6), (2, 2)), torch.randn(6, 5, 7).to(device), False, None, True
    assert set(torch.library.opcheck(OP, args).values()) == {"SUCCESS"}
    args[0].requires_grad_()
    torch.library.opcheck(OP, args, test_utils="test_autograd_registration")


def test_autocast(device):
    q, k, v = make(device)
    with torch.autocast(device, torch.bfloat16):
        found = attend(q, k.bfloat16(), v)
    assert_attends(found, q.bfloat16(), k.bfloat16(), v.bfloat16())


def test_vmap():
    inputs, bias = make("cpu"), torch.randn(5, 7)
    mapped = torch.vmap(lambda *x: attend(*x, bias, is_causal=True))(*inputs)
    torch.testing.assert_close(mapped, attend(*inputs, bias, is_causal=True))


def test_one_graph_serves_all_shapes(device):
    def layer(q, k, v):
        return attend(q, k, v, is_causal=True, enable_gqa=True).transpose(1, 2).flatten(2)

    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    for batch, m, n, stance in [(3, 5, 7, "default"), (4, 11, 33, "fail_on_recompile")]:
        inputs = make(device, (batch, 6), (batch, 2), m=m, n=n)
        with torch.compiler.set_stance(stance):
            assert torch.equal(compiled(*inputs), layer(*inputs))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_graph():
    inputs, fresh = (make("cuda", m=1, n=4096, d=64, e=64, dtype=torch.bfloat16) for _ in range(2))
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        attend(*inputs)
    with capture(graph, stream):
        captured = attend(*inputs)
    for old, new in zip(inputs, fresh, strict=True):
        old.copy_(new)
    graph.replay()
    assert_attends(captured, *fresh)
