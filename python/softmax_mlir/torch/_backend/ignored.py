"""Gives a row that the loss ignores a gradient of 0, whatever it holds.

The gradient of log_softmax is `g - p * sum(g)`. In a row of NaN, `+inf` or nothing but `-inf`,
`p` is NaN, and so is its product with a sum of 0.
"""

from torch.fx import Graph

from .domain import dtype_of
from .forms import aten, is_tensor
from .launch import insert


def silence_ignored_rows(graph: Graph) -> None:
    for product in graph.find_nodes(op="call_function", target=aten.mul.Tensor):
        total = product.args[1]
        # By name, since tracing makes copies of the op.
        if str(product.meta.get("original_aten")) != str(aten._log_softmax_backward_data.default):
            continue
        if not is_tensor(total) or total.target is not aten.sum.dim_IntList:
            continue
        users = list(product.users)
        options = {"dtype": dtype_of(product), "device": product.meta["val"].device}
        with graph.inserting_before(product.next):
            zero = insert(graph, product, aten.scalar_tensor.default, 0.0, **options)
            is_ignored = insert(graph, product, aten.eq.Scalar, total, 0)
            kept = insert(graph, product, aten.where.self, is_ignored, zero, product)
        for user in users:
            user.replace_input_with(product, kept)
