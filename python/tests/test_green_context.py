"""Each family of kernels on the stream of a context that has only a few multiprocessors."""

import pytest
from support import capture, create_green_context

torch = pytest.importorskip("torch")
ours = pytest.importorskip("softmax_mlir.torch")
F = torch.nn.functional
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def label(x):
    return torch.arange(len(x), device=x.device)


def attend(attention):
    def run(x):
        heads = x.bfloat16() if x.dtype == torch.float32 else x.bfloat16().double()
        return attention(heads, heads.flip(2), heads, is_causal=True)

    return run


# Ours and PyTorch's.
ROW_FAMILIES = {
    "softmax": (lambda x: ours.softmax(x, 1), lambda x: x.softmax(1)),
    "logsumexp": (lambda x: ours.logsumexp(x, 1), lambda x: x.logsumexp(1)),
    "loss": (lambda x: ours.cross_entropy(x, label(x)), lambda x: F.cross_entropy(x, label(x))),
    "top": (lambda x: ours.softmax_topk(x, 4).values, lambda x: x.softmax(1).topk(4).values),
}
# Rows for a block, small and large clusters, and blocks that meet in the workspace.
SHAPES = [(512, 1024), (32, 50257), (1, 128256), (32, 262144), (4, 1048589), (1, 1 << 24)]


def check(function, expected, shape, **tolerances):
    """The whole GPU goes first and last, so an answer kept for the wrong context shows."""
    x = torch.randn(shape, device="cuda", generator=torch.Generator("cuda").manual_seed(0))
    wanted = expected(x.double())
    for stream in (torch.cuda.Stream(), create_green_context(16).Stream(), torch.cuda.Stream()):
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with capture(graph, stream):
            captured = function(x)
        with torch.cuda.stream(stream):
            graph.replay()
            direct = function(x)
        stream.synchronize()
        for found in (captured, direct):
            torch.testing.assert_close(found.double(), wanted, **tolerances)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("family", ROW_FAMILIES)
def test_rows(family, shape):
    check(*ROW_FAMILIES[family], shape, rtol=1e-5, atol=0)


def test_another_axis():
    check(*ROW_FAMILIES["softmax"], (2, 50000, 64), rtol=1e-5, atol=0)


@pytest.mark.parametrize("shape", [(2, 16, 1024, 128), (1, 2, 512, 64)], ids=str)
def test_attention(shape):
    pair = ours.scaled_dot_product_attention, F.scaled_dot_product_attention
    check(*map(attend, pair), shape, rtol=2e-2, atol=2e-2)
