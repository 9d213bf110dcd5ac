"""Which values of a graph grow or vanish with its exponentials, and so must not be stored."""

import inspect
from typing import Any

import torch
from torch.fx import Graph, Node

from . import elementwise, structured  # noqa: F401 (they fill DESCRIPTIONS)
from .domain import dtype_of, shape_of
from .emit import TYPES
from .forms import DESCRIPTIONS, Form, Unsupported, aten, constant_of, is_cpu_scalar, is_tensor
from .roundings import find_roundings

_MAX_TERMS = 16
# The ways to keep a sum away from 0.
_FLOORS = (
    aten.add.Tensor,
    aten.add.Scalar,
    aten.clamp_min.default,
    aten.clamp_min.Tensor,
    aten.maximum.default,
)


def is_tangent(node: Node) -> bool:
    return bool(node.op == "placeholder" and "tangents" in node.target)


def _can_run(node: Node, device: torch.device) -> bool:
    tensor = node.meta["val"]
    return (
        (tensor.device == device or is_cpu_scalar(node))
        and tensor.layout == torch.strided
        and tensor.dtype in TYPES
        and 0 not in shape_of(node)
    )


def _describe(node: Node) -> list[Form]:
    describe = DESCRIPTIONS.get(node.target) if node.op == "call_function" else None
    if not describe or not is_tensor(node):
        return []
    try:
        inspect.signature(describe).bind(node, *node.args, **node.kwargs)
    except TypeError:
        return []
    try:
        found = describe(node, *node.args, **node.kwargs)
    except Unsupported:
        return []
    forms = found if isinstance(found, list) else [found]
    tensors = [node, *(operand.node for operand in forms[0].operands)]
    return forms if all(_can_run(each, node.meta["val"].device) for each in tensors) else []


class Magnitudes:
    """`degree` holds the values that are a multiple of `exp(x) ** n`, with their n.

    So it is 1 for an exponential and its sum, 0 for a probability, and missing for a logarithm.
    A *pole* is a gradient that has been divided by such a value, and not multiplied again yet.
    """

    def __init__(self, graph: Graph) -> None:
        self.forms: dict[Node, list[Form]] = {}
        self.degree: dict[Node, int] = {}
        # What depends on the tangents of a joint graph.
        self.gradients: set[Node] = set()
        self.poles: set[Node] = set()
        # Products in which a pole meets its exponential.
        self.closings: set[Node] = set()
        for node in graph.nodes:
            self._visit(node)
        self.roundings = find_roundings(graph, self.is_backward)

    def is_fragile(self, node: Node) -> bool:
        """Whether the value can overflow or underflow where the formula's results do not."""
        return node in self.poles or bool(self.degree.get(node))

    def is_backward(self, node: Node) -> bool:
        tag = node.meta.get("partitioner_tag")
        return node in self.gradients or tag in ("is_backward", "must_be_in_backward")

    def cancels(self, node: Node) -> bool:
        return node in self.poles or node in self.closings

    def divides_by_exp(self, form: Form) -> bool:
        return any(divisor in self.degree for divisor in form.divisors)

    def find_floor(self, node: Node) -> int | None:
        """The operand that is one number, in `sum + eps` or `sum.clamp(min=1e-6)`."""
        if node.target not in _FLOORS or node in self.gradients or node.kwargs:
            return None
        for number, term in enumerate(node.args):
            is_scalar = not is_tensor(term) or (not shape_of(term) and term not in self.degree)
            is_floor = is_scalar or constant_of(term) is not None
            if is_floor and self.degree.get(node.args[1 - number]) == 1:
                return number
        return None

    def _visit(self, node: Node) -> None:
        if is_tangent(node) or not self.gradients.isdisjoint(node.all_input_nodes):
            self.gradients.add(node)
        if not (forms := _describe(node)):
            return
        self.forms[node], form = forms, forms[0]
        known = [self.degree[term] for term in form.terms if term in self.degree]
        degree = sum(self.degree.get(factor, 0) for factor in form.factors)
        degree -= sum(self.degree.get(divisor, 0) for divisor in form.divisors)
        scales = any(each in self.degree for each in (*form.factors, *form.divisors))

        if node not in self.gradients:
            if form.is_exp or self.find_floor(node) is not None:
                self.degree[node] = 1
            elif scales:
                self.degree[node] = degree
            elif len(known) == 2 and known[0] == known[1]:
                self.degree[node] = known[0]
        elif not self.poles.isdisjoint(form.terms):
            self._add_pole(node, min(known))
        elif not self.poles.isdisjoint(form.factors):
            meets = any(each in self.degree and each not in self.poles for each in form.factors)
            if meets and degree >= 0:
                self.closings.add(node)
            else:
                self._add_pole(node, degree)
        elif degree < 0 or self.divides_by_exp(form):
            self._add_pole(node, degree)

    def _add_pole(self, node: Node, degree: int) -> None:
        self.poles.add(node)
        self.degree[node] = degree


def distribute(graph: Graph, magnitudes: Magnitudes) -> bool:
    """Multiplies `(g / s + h / t) * e` out, and tells whether there was any such product.

    Autograd adds up all that flows into an exponential before it multiplies. Each term has its
    own divisor to cancel, and they may belong to sums along different axes.
    """
    found: dict[Node, list[Node]] = {}

    def copy(node: Node, target: Any, args: tuple[Any, ...], kwargs: Any) -> Node:
        with graph.inserting_before(node):
            made = graph.call_function(target, args, kwargs)
        made.meta.update(node.meta)
        return made

    def split(node: Node) -> list[Node]:
        form = magnitudes.forms[node][0]
        if form.terms:
            kind = (shape_of(node), dtype_of(node))
            if not all(is_tensor(x) and (shape_of(x), dtype_of(x)) == kind for x in form.terms):
                return [node]
            first, second = map(get_terms, form.terms)
            if node.target is aten.sub.Tensor:
                second = [copy(node, aten.neg.default, (term,), {}) for term in second]
            return first + second
        poles = [factor for factor in form.factors if factor in magnitudes.poles]
        carriers = [x for x in node.args if isinstance(x, Node) and x in magnitudes.poles]
        is_linear = len(poles) == len(carriers) == 1 and node.target is not aten.abs.default
        if not is_linear or len(get_terms(carriers[0])) == 1:
            return [node]
        copies = [copy(node, node.target, node.args, node.kwargs) for _ in get_terms(carriers[0])]
        for made, term in zip(copies, get_terms(carriers[0]), strict=True):
            made.replace_input_with(carriers[0], term)
        return copies

    def get_terms(node: Node) -> list[Node]:
        if node not in magnitudes.poles:
            return [node]
        if node not in found:
            terms = split(node)
            found[node] = terms if len(terms) <= _MAX_TERMS else [node]
        return found[node]

    changed = False
    for node in list(graph.nodes):
        if node in magnitudes.closings and len(terms := split(node)) > 1:
            total = terms[0]
            for term in terms[1:]:
                total = copy(node, aten.add.Tensor, (total, term), {})
            # The node keeps its name and its users, which the forms that were found refer to.
            node.target, node.args, node.kwargs = total.target, total.args, {}
            graph.erase_node(total)
            changed = True
    return changed
