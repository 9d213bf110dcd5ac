"""Numbers that Dynamo has made dynamic, and scalars on the CPU, among the tensors of a GPU."""

import pytest

pytest.importorskip("torch")

import torch
from backend_support import aten, check, compile_quickly, logits
from softmax_mlir.torch._backend import TakeRegions, translate
from torch._inductor.decomposition import select_decomp_table
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

RUN = torch.ops.softmax_mlir._run.default


def total(e):
    return e.sum(-1, keepdim=True)


def normalize(e):
    return e / total(e)


# In f64, none of these overflows at logits of 200.
FORMULAS = {
    "added": lambda x, c: x.exp() / (total(x.exp()) + c),
    "added_first": lambda x, c: (c * 2 + total(x.exp())).log(),
    "clamped": lambda x, c: x.exp() / total(x.exp()).clamp(min=c),
    "factor": lambda x, c: (c * total(x.exp())).log(),
    "divisor": lambda x, c: normalize(x.exp() / c),
    "temperature": lambda x, c: normalize((x / (c + 1)).exp()),
    "attention": lambda x, c: normalize((x[:, :4] @ x[:, :4].T / 1024 * c).exp()) @ x,
}


@pytest.mark.parametrize("kind", [float, torch.tensor], ids=["float", "tensor"])
@pytest.mark.parametrize("name", FORMULAS)
def test_a_scalar_that_changes(name, kind, device):
    function = FORMULAS[name]
    compiled, _ = compile_quickly(function)
    # In the last row, the sum is smaller than the scalar.
    x = torch.cat([logits(3, 9, center=200), logits(1, 9, center=-8, spread=1)]).to(device)
    for c in map(kind, (0.25, 1.0, 0.75)):
        grad = name != "attention"
        check(lambda x, c=c: compiled(x, c), lambda x, c=c: function(x, c), [x], grad, 2e-4)


def test_a_number_from_the_sizes(device):
    def function(x):
        return x.exp() / (total(x.exp()) + x.shape[1])

    check(
        compile_quickly(function, dynamic=True)[0], function, [logits(3, 9, center=200).to(device)]
    )


def test_through_inductor(device):
    torch.compiler.reset()
    function, x = FORMULAS["added"], logits(4, 64, center=200, device=device)
    compiled = torch.compile(function, backend="softmax_mlir")
    for c in (1e-6, 1e-5, 1e-4, torch.tensor(1e-3)):
        check(lambda x, c=c: compiled(x, c), lambda x, c=c: function(x, c), [x], device == "cuda")


def trace_for_a_gpu(function, monkeypatch, *shape):
    """The graph after our pass, where `x` is on a GPU that need not exist."""
    monkeypatch.setattr(translate, "_has_kernels", lambda device: True)
    with FakeTensorMode():
        inputs = torch.empty(4, 9, device="cuda"), torch.empty(shape, dtype=torch.float64)
    module = make_fx(function, select_decomp_table(), tracing_mode="fake")(*inputs)
    TakeRegions()(module.graph)
    return module.graph


def run_on_the_cpu(graph, *inputs):
    for node in graph.nodes:
        if "device" in node.kwargs:
            node.update_kwarg("device", torch.device("cpu"))
    return torch.fx.GraphModule({}, graph)(*inputs)


@pytest.mark.parametrize("name", [name for name in FORMULAS if name != "attention"])
def test_a_gpus_program_reads_only_its_memory(name, monkeypatch):
    graph = trace_for_a_gpu(FORMULAS[name], monkeypatch)
    (call,) = graph.find_nodes(op="call_function", target=RUN)
    assert all(each.meta["val"].is_cuda for each in call.args[1])
    assert not graph.find_nodes(op="call_function", target=aten.exp.default)
    x, c = logits(4, 9, center=200), torch.tensor(0.5, dtype=torch.float64)
    found, exact = run_on_the_cpu(graph, x, c), FORMULAS[name](x.double(), c)
    torch.testing.assert_close(found, exact.float(), rtol=1e-4, atol=0)


def test_a_sum_on_the_cpu_stays_there(monkeypatch):
    def function(x, y):
        return x.sum(0).exp().sum().log() - y.float().exp().sum().log()

    graph = trace_for_a_gpu(function, monkeypatch, 9)
    calls = graph.find_nodes(op="call_function", target=RUN)
    devices = [{each.meta["val"].device.type for each in call.args[1]} for call in calls]
    assert sorted(map(sorted, devices)) == [["cpu"], ["cuda"]]
    x, y = logits(4, 9, center=50), logits(9, center=100, dtype=torch.float64)
    exact = x.sum(0).logsumexp(0) - y.float().logsumexp(0)
    torch.testing.assert_close(run_on_the_cpu(graph, x, y), exact)
