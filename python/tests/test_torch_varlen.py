"""softmax_mlir.torch.varlen_attn, and masks that say the same."""

import pytest

pytest.importorskip("torch")

import torch
from softmax_mlir.torch import scaled_dot_product_attention, varlen_attn
from torch.nn.attention.varlen import AuxRequest
from torch_support import assert_trains, attend_exactly


def make(device, queries, keys, dtype=torch.float32, size=16, spare=0):
    torch.manual_seed(0)
    shapes = [(sum(n) + spare, heads, size) for n, heads in ((queries, 4), (keys, 2), (keys, 2))]
    bounds = (torch.tensor([0, *n], device=device).cumsum(0).int() for n in (queries, keys))
    return [torch.randn(shape).to(device, dtype).requires_grad_() for shape in shapes], [
        *bounds,
        max(queries),
        max(keys),
    ]


def see(queries, keys, window, spare=0):
    left, right = (size if size >= 0 else 10**6 for size in window)
    blocks = (
        torch.ones(m, n).tril(n - m + right).triu(n - m - left)
        for m, n in zip(queries, keys, strict=True)
    )
    return torch.block_diag(*blocks, torch.zeros(spare, spare)).bool()


def as_batch(x):
    return x.detach().transpose(0, 1)[None].requires_grad_()


LENGTHS = {
    "equal": ([130, 1, 0, 300, 77],) * 2,
    "unequal": ([5, 200, 40, 0, 1], [150, 33, 0, 9, 260]),
}


@pytest.mark.parametrize("window", [(-1, -1), (-1, 0), (50, 3)], ids=str)
@pytest.mark.parametrize("lengths", LENGTHS.values(), ids=LENGTHS)
def test_values_and_gradients(lengths, window, device):
    inputs, bounds = make(device, *lengths, torch.bfloat16, spare=3)

    def packed(*args, **options):
        tokens = (x[0].transpose(0, 1) for x in args[:3])
        return varlen_attn(*tokens, *bounds, window_size=window).transpose(0, 1)[None]

    assert_trains(
        packed, *map(as_batch, inputs), see(*lengths, window, 3).to(device), enable_gqa=True
    )


@pytest.mark.parametrize("hidden", [None, -torch.inf, torch.finfo(torch.bfloat16).min], ids=str)
def test_documents_as_a_mask(hidden, device):
    lengths = [700, 1, 130, 1217]
    inputs, _ = make(device, lengths, lengths, torch.bfloat16, size=64)
    mask = see(lengths, lengths, (-1, 0)).to(device)
    mask = mask if hidden is None else torch.where(mask, 0, hidden).bfloat16()
    assert_trains(scaled_dot_product_attention, *map(as_batch, inputs), mask, enable_gqa=True)


def test_the_logsumexp_and_the_scale(device):
    inputs, bounds = make(device, *LENGTHS["equal"])
    result, logsumexp = varlen_attn(*inputs, *bounds, return_aux=AuxRequest(lse=True), scale=0.5)
    seen = see(*LENGTHS["equal"], (-1, -1)).to(device)
    exact, _ = attend_exactly(
        *map(as_batch, inputs), seen, scale=0.5, enable_gqa=True, return_logsumexp=True
    )
    assert result.is_contiguous()
    torch.testing.assert_close([result.transpose(0, 1), logsumexp], [x[0] for x in exact])


def test_tokens_after_the_last_sequence_are_not_read(device):
    inputs, bounds = make(device, [70, 9], [70, 9], torch.bfloat16, spare=5)
    with torch.no_grad():
        for x in inputs:
            x[-5:] = torch.nan
    result = varlen_attn(*inputs, *bounds)
    assert result.isfinite().all()
    assert not result[-5:].any()


def test_compiled_and_transformed(device):
    (q, k, v), bounds = make(device, *LENGTHS["unequal"])

    def loss(q):
        return varlen_attn(q, k, v, *bounds, window_size=(50, 3)).sum()

    torch.compiler.reset()
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)
    found, traced = (torch.autograd.grad(f(q), q)[0] for f in (loss, compiled))
    assert torch.equal(found, traced)
    torch.testing.assert_close(found, torch.func.grad(loss)(q))


@pytest.mark.parametrize(
    ("starts", "error", "message"),
    [
        ([0, 5, 3], Exception, "cu_seq_k must not fall"),
        ([0, 5, 9], Exception, "cu_seq_k must not fall"),
        ([-1, 5, 8], Exception, "cu_seq_k must not fall"),
        ([0, 8], ValueError, "cu_seq_k must have one more entry"),
        ([0.0, 5, 8], TypeError, "cu_seq_k must hold int32"),
    ],
)
def test_mistakes(starts, error, message):
    inputs, bounds = make("cpu", [5, 3], [5, 3])
    with pytest.raises(error, match=message):
        varlen_attn(*inputs, bounds[0], torch.tensor(starts), 5, 5)
