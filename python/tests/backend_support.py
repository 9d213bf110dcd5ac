"""Runs functions through the torch.compile backend, and holds them to a stable form in f64."""

import torch
from softmax_mlir.torch._backend import TakeRegions, prepare
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._inductor.decomposition import select_decomp_table

aten = torch.ops.aten


class WithoutInductor:
    """The backend, but what is left for Inductor runs eagerly: that saves a C++ compile."""

    __name__ = "without_inductor"

    def __init__(self, workspace=None):
        self.graphs, self._workspace = [], workspace

    def __call__(self, module, inputs):
        prepare(module, self._workspace)
        return aot_autograd(
            fw_compiler=self._keep,
            inference_compiler=lambda graph, inputs: self._keep(self._take(graph), inputs),
            partition_fn=lambda graph, *args, **kwargs: min_cut_rematerialization_partition(
                self._take(graph), *args, **kwargs
            ),
            decompositions=select_decomp_table(),
            keep_inference_input_mutations=True,
        )(module, inputs)

    def _take(self, module):
        TakeRegions(workspace=self._workspace)(module.graph)
        module.graph.lint()
        module.recompile()
        return module

    def _keep(self, module, inputs):
        self.graphs.append(module.graph)
        return make_boxed_func(module)

    def find(self, target):
        """The calls of `target`, in a list for each graph."""
        return [[node for node in graph.nodes if node.target is target] for graph in self.graphs]

    @property
    def programs(self):
        """How many row programs each graph calls."""
        return [len(calls) for calls in self.find(torch.ops.softmax_mlir._run.default)]

    @property
    def left_exponentials(self):
        return sum(map(len, self.find(aten.exp.default)))


def compile_quickly(function, workspace=None, **options):
    torch._dynamo.reset()
    backend = WithoutInductor(workspace)
    return torch.compile(function, backend=backend, fullgraph=True, **options), backend


def run(function, inputs, grad=True):
    """The results, then the gradients of all floats, for a fixed weighting of the results."""
    inputs = [x.detach().requires_grad_(grad and x.is_floating_point()) for x in inputs]
    results = function(*inputs)
    results = list(results) if isinstance(results, tuple) else [results]
    if not grad:
        return results
    # Eighths are exact in every type.
    weights = [
        ((torch.arange(y.numel(), device=y.device) * 5 % 11 - 3) / 8).view(y.shape).to(y.dtype)
        for y in results
    ]
    floats = [x for x in inputs if x.requires_grad]
    return results + list(torch.autograd.grad(results, floats, weights, materialize_grads=True))


TOLERANCE = {torch.float16: 2e-3, torch.bfloat16: 2e-2, torch.float32: 2e-5, torch.float64: 1e-12}


def check(compiled, stable, inputs, grad=True, tolerance=None):
    """Errors are relative to the largest element of each tensor."""
    found = run(compiled, inputs, grad)
    wide = [x.cpu().double() if x.is_floating_point() else x.cpu() for x in inputs]
    for actual, exact in zip(found, run(stable, wide, grad), strict=True):
        bound = tolerance or TOLERANCE[actual.dtype]
        scale = exact.nan_to_num(0, 0, 0).abs().max().item() if exact.numel() else 0
        torch.testing.assert_close(
            actual.cpu().double(), exact.double(), rtol=0, atol=bound * scale
        )
    return found


def logits(*shape, device="cpu", dtype=torch.float32, center=1000.0, spread=3.0, seed=0):
    """Multiples of 1/8, so that scaling them by a power of 2 is exact."""
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(seed)) * spread
    return ((noise * 8).round() / 8 + center).to(device, dtype)


def count_launches(action):
    """What `action` gives, and how many row programs it ran."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        result = action()
    return result, sum(event.name == "softmax_mlir::_run" for event in profile.events())
