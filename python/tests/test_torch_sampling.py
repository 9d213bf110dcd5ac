"""sample, filtered_softmax and long top-k, against a sort in f64."""

import math

import pytest

pytest.importorskip("torch")

import torch
from softmax_mlir import _function
from softmax_mlir.torch import filtered_softmax, sample, softmax_topk
from support import capture

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
WORDS = 128256


@pytest.fixture(autouse=True)
def reset():
    torch.manual_seed(0)


def sort_and_cut(x, temperature=1.0, top_k=None, top_p=1.0, min_p=0.0):
    values, order = x.double().sort(descending=True, stable=True)
    p = (values / temperature).softmax(-1)
    p[..., top_k or x.shape[-1] :] = 0
    if top_p < 1:
        before = (p.cumsum(-1) - p) / p.sum(-1, keepdim=True)
        p[..., 1:].masked_fill_(before[..., 1:] >= top_p, 0)
    p.masked_fill_(p < min_p * p[..., :1], 0)
    return torch.empty_like(p).scatter_(-1, order, p / p.sum(-1, keepdim=True))


CUTS = [
    {"top_k": 1},
    {"top_k": 40000},
    {"top_p": 1e-30},
    {"top_p": 0.9, "temperature": 0.8},
    {"top_k": 50, "top_p": 0.9, "min_p": 0.01},
    {"min_p": 0.05, "temperature": 1.5},
]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("words", [50257, WORDS])
def test_the_kept_set(device, dtype, words):
    """It is exact, but for the tokens within 1e-6 of top_p."""
    x = torch.randn(5, words) * torch.tensor([3, 1, 0, 0.01, 5])[:, None]
    x[1], x[4] = x[1].round(), x[4] - 100
    x = x.to(device, dtype)
    for cuts in CUTS:
        found = filtered_softmax(x, **cuts)
        least, most = (
            sort_and_cut(x, **cuts | {"top_p": cuts["top_p"] * f} if "top_p" in cuts else cuts) > 0
            for f in (1 - 1e-6, 1 + 1e-6)
        )
        assert (least <= (found > 0)).all() and ((found > 0) <= most).all(), cuts
        exact = (x.double() / cuts.get("temperature", 1)).where(found > 0, -math.inf).softmax(-1)
        torch.testing.assert_close(found.double(), exact, rtol=2e-5, atol=0)
        tokens, logs = sample(x, **cuts, return_log_prob=True)
        drawn = exact.gather(1, tokens[:, None])[:, 0].log()
        torch.testing.assert_close(logs.double(), drawn, rtol=1e-5, atol=1e-5)


def get_deviations(tokens, p):
    """Of chi-square from its mean. Rare tokens are pooled, from the rarest up."""
    p, order = p.flatten().sort()
    counts = torch.bincount(tokens.flatten(), minlength=len(p))[order].double()
    assert not counts[p == 0].any()
    expected = p * tokens.numel()
    pools = (expected.cumsum(0) / 20).long().unique(return_inverse=True)[1]
    counts, expected = (torch.zeros_like(p).index_add_(0, pools, x) for x in (counts, expected))
    terms = ((counts - expected) ** 2 / expected)[expected > 0]
    return abs(terms.sum().item() - len(terms) + 1) / math.sqrt(2 * len(terms))


@pytest.mark.parametrize("cuts", [{}, {"top_k": 60, "top_p": 0.99, "temperature": 1.3}], ids=str)
@pytest.mark.parametrize("stream", ["default", "seeds", "offsets", "shared"])
def test_chi_square(device, cuts, stream):
    x, count = torch.linspace(0, -11, 100)[torch.randperm(100)].to(device), 200_000
    numbers = torch.arange(count, device=device)
    streams = {"seeds": {"seed": numbers}, "offsets": {"seed": 1, "offset": numbers}}
    given = (streams | {"default": {}, "shared": {"seed": 7}})[stream]
    p = sort_and_cut(x, **cuts)
    assert get_deviations(sample(x.expand(count, -1), **cuts, **given), p) < 4
    if stream == "default":
        warmer = cuts | {"temperature": cuts.get("temperature", 1) * 1.03}
        assert get_deviations(sample(x.expand(count, -1), **warmer), p + 1e-30) > 4


def test_a_long_tail_is_drawn(device):
    """Its tokens have 1e-7 each, and 0.3% together. Without them, the test fails."""
    x = torch.full((30000,), math.log(1e-7), device=device, dtype=torch.bfloat16)
    x[12345] = 0
    for cuts, passes in (({}, True), ({"min_p": 1e-6}, False)):
        tokens = sample(x.expand(12000, -1), **cuts)
        mean = (1 - sort_and_cut(x)[12345].item()) * len(tokens)
        assert (((tokens != 12345).sum().item() - mean) ** 2 / mean < 16) == passes


def make_requests(count, words, device):
    settings = {
        "temperature": torch.rand(count).mul(2).masked_fill(torch.arange(count) % 5 == 0, 0),
        "top_k": torch.randint(-1, 3, (count,)).clamp(0) * 30,
        "top_p": torch.rand(count).mul(2).clamp(max=1),
        "min_p": torch.rand(count).sub(0.7).clamp(0),
        "seed": torch.randint(1 << 62, (count,)),
        "offset": torch.arange(count),
    }
    x = torch.randn(count, words).mul(3).to(device, torch.bfloat16)
    return x, {name: each.to(device) for name, each in settings.items()}


def test_a_request_does_not_depend_on_its_batch(device):
    x, settings = make_requests(40, WORDS, device)
    tokens = sample(x, **settings)
    assert torch.equal(tokens[::5], x[::5].argmax(-1))
    for n, row in enumerate(x):
        assert sample(row, **{name: each[n].item() for name, each in settings.items()}) == tokens[n]
    unaligned = torch.nn.functional.pad(x, (1, 0))[:, 1:]
    for same in (unaligned, x.T.contiguous().T, x.float()):
        assert torch.equal(sample(same, **settings), tokens)
    parts = {name: each.view(4, 10) for name, each in settings.items()}
    assert torch.equal(sample(x.view(4, 10, -1), **parts), tokens.view(4, 10))


def test_nothing_recompiles(device):
    sample(torch.randn(2, 9, device=device), temperature=0.5, top_k=2, top_p=0.5)
    before = len(_function._kernels)
    sample(torch.randn(3, 4, 77, device=device), temperature=1, top_k=0, top_p=1.0)
    assert len(_function._kernels) == before


def test_draws_follow_the_seed(device):
    x = torch.zeros(64, 1000, device=device)
    first, second = sample(x), sample(x)
    torch.manual_seed(0)
    assert torch.equal(sample(x), first) and not torch.equal(first, second)
    own = [sample(x, generator=torch.Generator(device).manual_seed(n)) for n in (1, 1, 2)]
    assert torch.equal(own[0], own[1]) and not torch.equal(own[0], own[2])
    assert not torch.equal(sample(x, seed=2**64 - 1), sample(x, seed=2**64 - 1, offset=1))


def test_what_comes_before_the_cuts(device):
    x, bias = torch.randn(2, 3, 500, device=device).mul(9).half(), torch.randn(500, device=device)
    x[..., 0], mask = -math.inf, torch.rand(3, 500, device=device) < 0.5
    scores = (5 * (x.double() / 5).tanh() + bias).masked_fill(~mask | x.isinf(), -math.inf)
    given = {"bias": bias, "mask": mask, "softcap": 5, "temperature": [0.5] * 3}
    found = filtered_softmax(x, **given, dtype=torch.float64)
    torch.testing.assert_close(found, sort_and_cut(scores, 0.5), rtol=1e-5, atol=0)
    assert torch.equal(sample(x, **given, top_k=1), scores.argmax(-1))
    assert torch.equal(sample(x, mask=mask, temperature=0), x.where(mask, -math.inf).argmax(-1))
    assert sample(x[:0]).shape == (0, 3)


def test_compiled(device):
    x, settings = make_requests(4, 300, device)
    compiled = torch.compile(
        lambda x: sample(x * 2, **settings), fullgraph=True, backend="aot_eager"
    )
    assert torch.equal(compiled(x.requires_grad_()), sample(x * 2, **settings))
    drawn = torch.compile(lambda x: sample(x, top_k=1, top_p=0.5), fullgraph=True, dynamic=True)
    assert torch.equal(drawn(x), x.argmax(-1))


@needs_gpu
def test_a_cuda_graph():
    x, settings = make_requests(64, 5000, "cuda")

    def draw():
        settings["offset"] += 1
        return sample(x, top_p=0.9), sample(x, **settings)

    draw()
    with capture(graph := torch.cuda.CUDAGraph()):
        free, seeded = draw()
    seen = []
    for seed in (1, 2, 1):
        torch.manual_seed(seed)
        graph.replay()
        seen.append(free.clone())
        assert torch.equal(seeded, sample(x, **settings))
    assert torch.equal(seen[0], seen[2]) and not torch.equal(seen[0], seen[1])


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_a_row_with_nothing_to_draw(value):
    with pytest.raises(IndexError, match=r"NaN, \+inf or nothing visible"):
        sample(torch.tensor([[0, 1], [-math.inf, value]]))


@pytest.mark.parametrize(
    "given, error, message",
    [
        ({"temperature": -1}, ValueError, "temperature must be in"),
        ({"temperature": torch.tensor([1, -1.0])}, IndexError, "temperature that is negative"),
        ({"top_p": math.nan}, ValueError, "top_p must be in"),
        ({"min_p": [0.5, 2]}, ValueError, "min_p must be in"),
        ({"top_k": 2.5}, TypeError, "top_k must be an integer"),
        ({"top_k": torch.ones(2)}, TypeError, "top_k must hold int32"),
        ({"top_p": torch.ones(3)}, ValueError, "top_p must broadcast"),
        ({"seed": torch.ones(1, dtype=torch.int64)}, ValueError, "seed must have shape"),
        ({"offset": 1}, ValueError, "offset needs a seed"),
        ({"mask": torch.ones(5)}, TypeError, "mask must hold bool"),
    ],
)
def test_bad_arguments(given, error, message):
    with pytest.raises(error, match=message):
        sample(torch.zeros(2, 5), **given)


@pytest.mark.parametrize("k", [50, 1024])
def test_long_top_k(device, k):
    x = (torch.randn(3, WORDS) * torch.tensor([[3], [0], [1]])).to(device, torch.bfloat16)
    x[2, 5] = math.nan
    values, indices = softmax_topk(x.requires_grad_(), k, dtype=torch.float32)
    assert torch.equal(indices, x.argsort(descending=True, stable=True)[:, :k])
    exact = x.double().softmax(-1).gather(1, indices)
    torch.testing.assert_close(values.double(), exact, rtol=1e-5, atol=0, equal_nan=True)
    gradients = [torch.autograd.grad(y[0, ::2].sum(), x)[0][0] for y in (values, exact)]
    torch.testing.assert_close(*gradients, rtol=1e-2, atol=1e-8)
