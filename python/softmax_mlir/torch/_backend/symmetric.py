"""Gives each use of large logits along their other dimension a product of its own.

A symmetric contrastive loss has a softmax along the rows and one along the columns. Autograd would
add their gradients, and no chunk holds whole lines of both kinds.
"""

from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import guard_or_true

from .._products import get_workspace
from .candidates import get_example, get_name, is_unchanged, keeps_gradient

_PRODUCTS = {"matmul", "mm", "linear", "einsum"}
_SCALINGS = {"mul", "truediv", "div", "add", "sub", "float", "to"}
_SOFTMAXES = {"softmax", "log_softmax", "logsumexp", "cross_entropy"}


def _is_transpose(node: Node) -> bool:
    name = node.args[1] if get_name(node) == "getattr" else get_name(node)
    return name in ("T", "mT", "t", "transpose")


def _runs_along_columns(node: Node) -> bool:
    if _is_transpose(node):
        return all(get_name(user) in _SOFTMAXES for user in node.users)
    dim = node.kwargs.get("dim", node.args[1] if len(node.args) > 1 else None)
    return get_name(node) in _SOFTMAXES and dim in (0, -2)


def _is_pure(node: Node) -> bool:
    return all(map(is_unchanged, [node, *node.all_input_nodes])) and keeps_gradient(node)


def separate_directions(module: GraphModule, workspace: int | None) -> None:
    for product in [node for node in module.graph.nodes if get_name(node) in _PRODUCTS]:
        chain, logits = [product], get_example(product)
        while len(chain[-1].users) == 1 and get_name(user := next(iter(chain[-1].users))) in _SCALINGS:
            chain.append(user)
        last = chain[-1]
        others = list(filter(_runs_along_columns, last.users))
        if not (isinstance(logits, Tensor) and logits.dim() == 2 and all(map(_is_pure, chain))):
            continue
        if not 0 < len(others) < len(last.users) or any(x.op == "output" for x in last.users):
            continue
        if not guard_or_true(logits.numel() * logits.itemsize > get_workspace(workspace, logits.device)):
            continue
        copies: dict[Node, Node] = {}
        for node in chain:
            with module.graph.inserting_after(node):
                copies[node] = module.graph.node_copy(node, lambda x: copies.get(x, x))  # noqa: B023
        for user in others:
            user.replace_input_with(last, copies[last])
    module.recompile()
