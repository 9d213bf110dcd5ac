"""No value from an exponential leaves the range on its way to a result, or the user is told."""

import inspect
import math
import warnings

import pytest

pytest.importorskip("torch")

import softmax_mlir
import torch
from backend_support import aten, check, compile_quickly, logits, run
from everyday_formulas import CASES, EDGES, SEGMENT, shares
from torch.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error:softmax_mlir")


def assert_matches(compiled, case, device):
    """Exponents stay under 300, and three ops that round one make a relative error of 2e-4."""
    inputs = [x.to(device) for x in case.inputs]
    wide = [x.double() if x.is_floating_point() else x for x in case.inputs]
    value, *gradients = run(case.by_hand if case.limit else case.formula, wide, case.gradient)
    bounds = [2e-4 * value.abs() + 2.0**-126 if case.share else 2e-4 + 1e-5 * value.abs()]
    bounds += [2e-4 * each.abs().max() for each in gradients]
    found = run(compiled, inputs, case.gradient)
    for actual, exact, bound in zip(found, [value, *gradients], bounds, strict=True):
        assert ((actual.cpu().double() - exact).abs() <= bound).all(), (actual, exact)


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", CASES)
def test_everyday_formula(name, dynamic, device):
    assert_matches(compile_quickly(CASES[name].formula, dynamic=dynamic)[0], CASES[name], device)


def by_index_add(x, segment):
    e = x.exp()
    return e / e.new_zeros(4, 3).index_add(0, segment, e)[segment]


def from_the_end(x, segment):
    e = x.exp()
    return e / e.new_zeros(4, 3).index_put((segment - 4,), e, accumulate=True)[segment - 4]


SEGMENTS = {
    "shares": by_index_add,
    "negative_indices": from_the_end,
    "logarithms": lambda x, segment: by_index_add(x, segment).log(),
    "magnified": lambda x, segment: by_index_add(x, segment) * (x - x.detach().round()).exp(),
}


@pytest.mark.parametrize("name", SEGMENTS)
def test_segments_through_inductor(name, device):
    torch.compiler.reset()
    x = (EDGES[:, None] + logits(10, 3, center=0, spread=60)).to(device)
    compiled = torch.compile(SEGMENTS[name], backend="softmax_mlir", fullgraph=True)
    check(compiled, SEGMENTS[name], [x, SEGMENT.to(device)], tolerance=2e-4)


def test_a_segments_gradient_takes_no_second_maximum():
    compiled, backend = compile_quickly(by_index_add)
    run(compiled, [logits(10, 3), SEGMENT])
    assert list(map(len, backend.find(aten.scatter_reduce.two))) == [1, 0]


ACROSS = {
    "divided_after_a_product": lambda x: (x.exp() @ (x.T % 1)) / x.exp().sum(1, keepdim=True),
    "a_large_constant": lambda x: (x - x.amax() - 100).exp() * 1e38,
    "stacked": lambda x: torch.stack([x.exp(), (400 - x).exp()]).mean(0).log(),
    "hyperbolic": lambda x: x.cosh().log() + x.sinh() / x.cosh(),
    "least": lambda x: x.exp().amin(1).log(),
    "written_into": lambda x: shares(x.exp().select_scatter(x[:, 1].exp() * 2, 1, 0)),
    "padded": lambda x: F.pad(x.exp(), (1, 2), value=1e-3).log(),
    "flipped_and_split": lambda x: torch.div(*x.exp().flip(1).chunk(2, 1)),
    "largest_share": lambda x: (x.exp() * (-x).softmax(0)).amax(1).log(),
    "linear_attention": lambda x: (
        (x.exp() @ ((-x).exp().T @ (x % 1))) / (x.exp() @ (-x).exp().sum(0))[:, None]
    ),
}


@pytest.mark.parametrize("name", ACROSS)
def test_across_ops(name, device):
    x = logits(4, 6, center=200, device=device) + torch.arange(6, device=device) / 64
    check(compile_quickly(ACROSS[name])[0], ACROSS[name], [x], tolerance=2e-4)


@pytest.mark.parametrize("activation", [F.silu, F.gelu, F.elu, F.mish, torch.sigmoid])
def test_a_network_stays_with_inductor(activation):
    def network(x, w):
        for _ in range(3):
            x = x + F.rms_norm(activation(x @ w) * (x @ w.T), [8]) @ w
        return x

    compiled, backend = compile_quickly(network)
    run(compiled, [logits(4, 8, center=0), logits(8, 8, center=0)])
    assert backend.programs == [0, 0]


def broken(x):
    e = x.exp()
    torch._dynamo.graph_break()
    return shares(e)


def opaque(x):
    return shares(x.exp().sort(1).values)


def find_line(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(n for n, line in enumerate(lines) if text in line)


@pytest.mark.parametrize(("function", "text"), [(broken, ".exp()"), (opaque, ".sort(")])
def test_an_exponential_that_leaves_is_named(function, text):
    place, x = f"{__file__}:{find_line(function, text)}", logits(2, 3, center=0)
    # The second time, PyTorch's caches could have hidden it.
    for _ in range(2):
        torch.compiler.reset()
        with pytest.warns(RuntimeWarning, match=f"leaves its formula.*{place}"):
            found = torch.compile(function, backend="softmax_mlir")(x)
    torch.testing.assert_close(found, function(x))
    torch.compiler.reset()
    with pytest.raises(Exception, match=f"{place}: .*leaves its formula"):
        torch.compile(function, backend="softmax_mlir", options={"softmax_mlir.strict": True})(x)


def test_strict_takes_what_is_stable():
    torch.compiler.reset()
    options = {"softmax_mlir.strict": True}
    compiled = torch.compile(lambda x: x.exp().log1p(), backend="softmax_mlir", options=options)
    assert compiled(torch.tensor([1000.0, 0.0])).tolist() == pytest.approx([1000, math.log(2)])


def test_compiled_text_warns_too():
    text = """func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
      %e = math.exp %x : tensor<2xf32>
      %whole = math.floor %e : tensor<2xf32>
      %y = math.log %whole : tensor<2xf32>
      return %y : tensor<2xf32>
    }"""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        softmax_mlir.compile(text)(torch.ones(2))
    assert ":3:" in str(caught[0].message) and "leaves its formula" in str(caught[0].message)
