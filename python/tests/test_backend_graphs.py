"""How regions fit into the graph around them: layouts, mutation, and what is left alone."""

import logging

import pytest

pytest.importorskip("torch")

import torch
import torch.nn.functional as F
from backend_support import aten, check, compile_quickly, logits, run
from torch.utils.checkpoint import checkpoint


def naive(x, dim=-1):
    return x.exp() / x.exp().sum(dim, keepdim=True)


def stable(x, dim=-1):
    return x.softmax(dim)


def check_with_softmax(formula, inputs, programs=(1, 1), **options):
    """`formula` takes a softmax, and then the inputs."""
    compiled, backend = compile_quickly(lambda *args: formula(naive, *args), **options)
    found = check(compiled, lambda *args: formula(stable, *args), inputs)
    assert backend.programs == list(programs)
    assert backend.left_exponentials == 0
    return found


LAYOUTS = {
    "permuted": lambda x: x.permute(2, 0, 3, 1),
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "sliced": lambda x: x[1:, :, ::2],
    "expanded": lambda x: x[:1].expand(3, -1, -1, -1),
}


@pytest.mark.parametrize(("layout", "dim"), [*zip(LAYOUTS, [0, 1, -1, 2], strict=True)])
def test_layouts(layout, dim, device):
    x = LAYOUTS[layout](logits(3, 4, 5, 6, device=device))
    y, _ = check_with_softmax(lambda softmax, x: softmax(x, dim), [x])
    assert y.stride() == naive(x, dim).stride()


@pytest.mark.parametrize(("shape", "dim"), [((), 0), ((7,), 0), ((1, 7), 1), ((7, 1), 1)])
def test_unit_sizes(shape, dim):
    check_with_softmax(lambda softmax, x: softmax(x, dim), [logits(*shape)])


def test_empty_tensors_are_left():
    compiled, backend = compile_quickly(lambda x: x.logsumexp(1))
    assert compiled(torch.empty(3, 0)).tolist() == [float("-inf")] * 3
    assert backend.programs == [0]


def test_a_row_that_no_input_spans():
    def formula(softmax, x):
        return softmax(x * torch.arange(len(x) + 1))

    check_with_softmax(formula, [logits(3, 1, center=0)], dynamic=True)


def test_an_epsilon_in_a_tensor():
    def formula(x, epsilon):
        return x.exp() / (x.exp().sum(1, keepdim=True) + epsilon)

    inputs = [torch.cat([logits(2, 5), logits(2, 5, center=-8)]), torch.tensor(0.125)]
    check(
        compile_quickly(formula)[0],
        lambda x, epsilon: (x - x.logsumexp(1, keepdim=True).logaddexp(epsilon.log())).exp(),
        inputs,
    )


def test_new_sizes_need_no_new_graph(device):
    def loss(softmax, x, labels):
        p = softmax(x[:, :-1].flatten(0, 1))
        return -p.log().gather(1, labels[:, 1:].reshape(-1, 1)).mean() / x.shape[0]

    compiled, backend = compile_quickly(lambda *args: loss(naive, *args), dynamic=True)
    for shape in [(2, 4, 7), (3, 5, 33), (5, 9, 300)]:
        labels = torch.arange(shape[0] * shape[1], device=device).view(shape[:2]) % shape[2]
        check(compiled, lambda *args: loss(stable, *args), [logits(*shape, device=device), labels])
    assert backend.programs == [1, 1]


def test_a_learned_temperature():
    inputs = [logits(4, 9, center=100), torch.tensor(0.5), logits(4, 1, center=2, spread=0)]
    compiled, backend = compile_quickly(lambda x, t, u: naive(x / t) + naive(x * u))
    # Their gradients are sums of terms near 100 that cancel.
    check(compiled, lambda x, t, u: stable(x / t) + stable(x * u), inputs, tolerance=3e-4)
    assert backend.left_exponentials == 0


def test_a_result_comes_back_through_other_ops():
    def formula(softmax, x, w):
        p = softmax(x)
        return p * (p @ w), p.cumsum(1) + p

    inputs = [logits(5, 5), logits(5, 5, center=0)]
    compiled, backend = compile_quickly(lambda *args: formula(naive, *args))
    check(compiled, lambda *args: formula(stable, *args), inputs)
    assert backend.left_exponentials == 0


def test_results_share_a_program():
    compiled, backend = compile_quickly(lambda x: (naive(x), x.exp().sum(1).log()))
    check(compiled, lambda x: (x.softmax(1), x.logsumexp(1)), [logits(4, 9)])
    assert backend.programs == [1, 1]


def test_a_square_meets_its_transpose():
    def formula(softmax, x):
        p = softmax(x)
        return p * p.T + softmax(x, 0)

    compiled, backend = compile_quickly(lambda x: formula(naive, x))
    check(compiled, lambda x: formula(stable, x), [logits(5, 5)])
    assert backend.left_exponentials == 0


def test_a_long_chain():
    def formula(softmax, x):
        for step in range(7):
            x = softmax(x, step // 6) * 4 + x / 2
        return x

    compiled, backend = compile_quickly(lambda x: formula(naive, x))
    check(
        compiled, lambda x: formula(stable, x), [logits(4, 5, dtype=torch.float64)], tolerance=1e-10
    )
    assert backend.left_exponentials == 0


def test_a_loss_stores_no_probabilities():
    compiled, backend = compile_quickly(
        lambda x, labels: F.cross_entropy(x.float().view(-1, 64), labels.view(-1))
    )
    run(compiled, [logits(2, 3, 64, dtype=torch.bfloat16), torch.ones(2, 3, dtype=torch.long)])
    (forward,), (backward,) = backend.find(torch.ops.softmax_mlir._run.default)
    assert [y.numel() for y in forward.meta["val"]] == [6]
    assert [y.dtype for y in backward.meta["val"]] == [torch.bfloat16]
    large = [x.meta["val"] for x in backward.args[1] if x.meta["val"].numel() > 6]
    assert [x.dtype for x in large] == [torch.bfloat16]


def test_stored_probabilities_are_not_computed_again():
    compiled, backend = compile_quickly(lambda x, v: x.softmax(-1) @ v)
    check(compiled, lambda x, v: x.softmax(-1) @ v, [logits(4, 9), logits(9, 2, center=0)])
    _, (backward,) = backend.find(torch.ops.softmax_mlir._run.default)
    assert "math.exp" not in backward.args[0]


@pytest.mark.parametrize("grad", [False, True])
def test_an_input_that_is_overwritten(grad):
    def formula(softmax, x, state):
        y = softmax(x + state).log()
        state.mul_(-1)
        return y

    compiled, _ = compile_quickly(lambda *args: formula(naive, *args))
    found, exact = [], []
    for function, results in [(compiled, found), (lambda *args: formula(stable, *args), exact)]:
        state = logits(4, 9, center=0, seed=1)
        results += [*run(lambda x, f=function, s=state: f(x, s), [logits(4, 9)], grad), state]
    torch.testing.assert_close(found, exact)


def test_ops_in_place_and_aliases():
    def formula(x, out):
        e = x.clone().exp_()
        e /= e.sum(-1, keepdim=True)
        out[1:].copy_(e)
        return e, e.T

    compiled, backend = compile_quickly(formula)
    x, out = logits(4, 9), torch.zeros(5, 9)
    p, transposed = compiled(x, out)
    torch.testing.assert_close(out, F.pad(x.softmax(-1), (0, 0, 1, 0)))
    assert p.data_ptr() == transposed.data_ptr() != out[1:].data_ptr()
    assert backend.programs == [1]


def test_detach_and_custom_gradients_are_kept():
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.clone()

        @staticmethod
        def backward(context, grad):
            return -grad

    def formula(x):
        e = Reverse.apply(x).exp()
        return e / e.sum(-1, keepdim=True).detach()

    def exact(x):
        x = Reverse.apply(x)
        return (x - x.logsumexp(-1, keepdim=True).detach()).exp()

    check(compile_quickly(formula)[0], exact, [logits(4, 9)])


def test_checkpointing():
    def formula(softmax, x, v):
        return checkpoint(lambda x: softmax(x) @ v, x, use_reentrant=False)

    inputs = [logits(4, 9), logits(9, 2, center=0)]
    check_with_softmax(formula, inputs, programs=(1, 2))


def test_autocast(device):
    def formula(softmax, x, w):
        with torch.autocast(device, torch.bfloat16):
            return softmax(x @ w) @ w

    inputs = [logits(4, 8, center=128, device=device), torch.eye(8, device=device)]
    compiled, backend = compile_quickly(lambda *args: formula(naive, *args))
    found, exact = run(compiled, inputs), run(lambda *args: formula(stable, *args), inputs)
    torch.testing.assert_close(found[:2], exact[:2], atol=1e-2, rtol=1e-2)
    assert backend.programs == [1, 1]


def test_special_rows(device):
    inf, big = float("inf"), torch.finfo(torch.float32).max
    rows = [[-inf, 0, 0], [-inf] * 3, [inf, 0, 0], [float("nan"), 0, 0], [-big] * 3, [big, -big, 0]]
    x = torch.tensor(rows, device=device)

    def formulas(x):
        return x.softmax(1), x.log_softmax(1), x.logsumexp(1), aten._safe_softmax(x, 1)

    torch.testing.assert_close(compile_quickly(formulas)[0](x), formulas(x), equal_nan=True)


def test_a_threshold_keeps_its_ties():
    def formula(x):
        x = x / 0.7
        return x.masked_fill(x < x.topk(3).values[:, -1:], float("-inf")).softmax(-1)

    x = torch.arange(64).view(8, 8).bfloat16() / 8
    assert (compile_quickly(formula)[0](x) > 0).sum(1).tolist() == [3] * 8


# Parts of these have no place in a row program.
PARTLY_TAKEN = {
    "the_sum_itself": lambda x: (x.exp(), x.exp().sum(1), naive(x)),
    "another_axis": lambda x: x.exp() / x.exp().sum(0)[:, None],
    "unknown_op": lambda x: naive(x.sin()).cos(),
    "matmul": lambda x: (x.exp() @ x) / x.exp().sum(1, keepdim=True),
    "part_of_a_row": lambda x: x.exp()[:, :2] / x.exp()[:, 1::2].sum(1, keepdim=True),
    "pooling": lambda x: (x.exp()[:, :, None] * x).sum(1) / x.exp().sum(1, keepdim=True),
    "negative_term": lambda x: x.exp() / (x.exp().sum(1, keepdim=True) - 0.25),
    "wider_result": lambda x: naive(x).double().log().float(),
}


@pytest.mark.parametrize("name", PARTLY_TAKEN)
def test_meaning_is_kept(name):
    compiled, _ = compile_quickly(PARTLY_TAKEN[name])
    check(compiled, PARTLY_TAKEN[name], [logits(5, 5, center=0, spread=1)])


def test_other_graphs_are_untouched():
    compiled, backend = compile_quickly(
        lambda x: F.silu(x).sum(1)
        + F.gelu(x).sum(1)
        + F.elu(x).sum(1)
        + F.layer_norm(x, [5]).mean(1)
    )
    run(compiled, [logits(5, 5, center=0)])
    assert backend.programs == [0, 0]


def test_logging(caplog):
    with caplog.at_level(logging.DEBUG, "softmax_mlir.backend"):
        compile_quickly(naive)[0](logits(4, 9))
    assert "a row program over [4, 9] along axes [1]" in caplog.text
    assert "softmax.rows" in caplog.text
    assert "overflow" not in caplog.text
    with caplog.at_level(logging.INFO, "softmax_mlir.backend"):
        compile_quickly(lambda x: x.exp().sum(1))[0](logits(4, 9))
    assert "sum_1: this sum is needed as it is written, and can overflow" in caplog.text


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_an_ignored_row_has_no_gradient(smoothing, device):
    def loss(x, labels):
        return torch.nn.functional.cross_entropy(x, labels, label_smoothing=smoothing)

    x, labels = logits(4, 9, device=device), torch.tensor([-100] * 3 + [2], device=device)
    bad = x.clone()
    bad[0, 0], bad[1, 0], bad[2] = torch.nan, torch.inf, -torch.inf
    compiled, backend = compile_quickly(loss)
    torch.testing.assert_close(run(compiled, [bad, labels]), run(loss, [x, labels]))
    assert backend.programs == [1, 1]
