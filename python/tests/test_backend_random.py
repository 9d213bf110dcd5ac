"""Random formulas with their gradients through torch.compile, at logits up to 1e4.

SOFTMAX_FORMULAS=FIRST:END takes other seeds, and all of them through Inductor.
"""

import os

import pytest

pytest.importorskip("torch")

import mpmath
import torch
from backend_support import compile_quickly
from grammar import Formula, describe
from grammar_torch import Exact, as_function, judge

SEEDS = os.environ.get("SOFTMAX_FORMULAS")


@pytest.mark.filterwarnings("error:softmax_mlir")
@pytest.mark.parametrize("seed", range(*map(int, (SEEDS or "0:30").split(":"))))
def test_formula_and_gradient_are_within_the_bound(seed, device):
    formula = Formula(seed)
    function, inputs = as_function(formula)
    tensors = {node: torch.tensor(node.detail, device=device) for node in inputs}
    variables = [tensors[node].requires_grad_() for node in formula.variables]
    # Dynamo need not read how a formula is interpreted.
    traced = torch.fx.experimental.proxy_tensor.make_fx(function, pre_dispatch=True)(
        *tensors.values()
    )
    compiled, _ = compile_quickly(traced)
    if SEEDS:
        compiled = torch.compile(traced, backend="softmax_mlir", fullgraph=True)
    value = compiled(*tensors.values())
    cotangent = torch.tensor(formula.cotangent.detail, device=device)
    found = [value, *torch.autograd.grad(value, variables, cotangent)]
    with mpmath.workprec(128):
        exact = Exact(formula.sizes)
        errors = [
            judge(exact, node, tensor)[0]
            for node, tensor in zip([formula.value, *formula.gradients], found, strict=True)
        ]
    assert max(errors) <= 1, f"{errors}\n{describe([formula.value])}"
