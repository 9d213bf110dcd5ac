"""Finds attention that has no gradient, and puts one program that contracts in its place.

It is either one of PyTorch's fused ops, or two matmuls around a softmax. The second is also what
`scaled_dot_product_attention` becomes where PyTorch has no fused kernel for its arguments.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import guard_or_false

from .._arguments import FLOATS
from .._attention import MAX_HEAD_SIZE
from .domain import Domain, Size, dtype_of, memory_order, shape_of, to_size
from .forms import MATMULS, PRODUCTS, Unsupported, aten, constant_of, is_tensor
from .magnitudes import Magnitudes
from .programs import Program, Rewriter
from .regions import Home, Regions, has_kernels
from .scalars import ADD, Load
from .scores import Scores, Split

_FLASH = aten._scaled_dot_product_flash_attention.default
# It has the queries before the heads. `causal_lower_right` calls it.
_EFFICIENT = aten._efficient_attention_forward.default
_FUSED = (
    _FLASH,
    _EFFICIENT,
    aten._scaled_dot_product_flash_attention_for_cpu.default,
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_cudnn_attention.default,
)
_NOT_TAKEN = ("dropout_p", "cu_seqlens_q", "cu_seqlens_k", "seqlen_k", "window_size")
_LOWER_RIGHT = 2
# Bounds the search for a second matmul.
_MAX_NODES = 128

Dims = tuple[int, ...]


class _Match(NamedTuple):
    """`lower` takes the dimensions of the domain that each of `rows` has become."""

    result: Node
    rows: Sequence[Size]
    keys: Size
    # The depth and the features, as a fake tensor has them.
    head_sizes: Sequence[Any]
    lower: Callable[[Scores, Sequence[Dims]], tuple[Node, Home]]
    product: Node | None = None
    between: frozenset[Node] = frozenset()


def _fix(sizes: Sequence[Any], most: float = math.inf) -> list[int]:
    """Makes sizes static, with guards. It adds none if one is out of range."""
    hints = [size if isinstance(size, int) else size.node.hint for size in sizes]
    if not all(hint and hint <= most for hint in hints):
        raise Unsupported
    return [int(size) for size in sizes]


def _is_float(node: Node) -> bool:
    return is_tensor(node) and dtype_of(node) in FLOATS


def _find_boolean_mask(bias: Node, call: Node) -> Node | None:
    """The mask that PyTorch has turned into a finite `bias`, as it does with -65504 for cuDNN."""
    while bias.target is aten.expand.default:
        bias = bias.args[0]
    origin = bias.meta.get("source_fn_stack")
    if (
        bias.target is not aten.where.self
        or not origin
        or origin != call.meta.get("source_fn_stack")
    ):
        return None
    mask, _, hidden = bias.args
    return None if constant_of(hidden) == -math.inf else mask


def _match_fused(node: Node) -> _Match:
    names = (each.name for each in node.target._schema.arguments)
    args = dict(zip(names, node.args, strict=False)) | node.kwargs
    users = list(node.users)
    # A backward pass reads the other results.
    if len(users) != 1 or users[0].target is not operator.getitem or users[0].args[1] != 0:
        raise Unsupported
    if any(args.get(name) for name in _NOT_TAKEN) or isinstance(args.get("scale"), Node):
        raise Unsupported
    result, (query, key, value) = users[0], node.args[:3]
    mask = args.get("attn_mask") or args.get("attn_bias") or args.get("bias")
    order = (0, 2, 1, 3) if node.target is _EFFICIENT else (0, 1, 2, 3)
    if any(len(shape_of(each)) != 4 for each in (query, key, value)):
        raise Unsupported
    if mask and not _is_float(mask):
        raise Unsupported
    q, k, v = ([each.meta["val"].shape[dim] for dim in order] for each in (query, key, value))
    # Sizes that must be equal may still be different symbols, as those of a cache are.
    pairs = [(q[0], k[0]), *zip(k[:3], v[:3], strict=True)]
    if mask:
        ends = zip(reversed(mask.meta["val"].shape), reversed([*q[:3], k[2]]), strict=False)
        pairs += [(own, size) for own, size in ends if to_size(own) != 1]
    if not all(guard_or_false(x == y) for x, y in pairs):
        raise Unsupported
    members = 1
    if not guard_or_false(q[1] == k[1]):
        heads, groups = _fix([q[1], k[1]])
        members, rest = divmod(heads, groups)
        if rest:
            raise Unsupported
    is_causal = args.get("is_causal") or args.get("custom_mask_type")
    is_lower_right = node.target is _FLASH or args.get("custom_mask_type") == _LOWER_RIGHT

    def lower(scores: Scores, rows: Sequence[Dims]) -> tuple[Node, Home]:
        b, (batch, group, member, queries) = scores.b, rows

        def place(node: Node, *dims: Dims) -> Load:
            return Load(node, tuple((batch, *dims)[dim] for dim in order))

        scale = args.get("scale")
        score = scores.dot(
            place(query, group + member, queries, scores.depth),
            place(key, group, scores.key, scores.depth),
            shape_of(query)[-1] ** -0.5 if scale is None else scale,
        )
        if mask:
            everywhere = (batch, group + member, queries, scores.key)
            if is_shown := _find_boolean_mask(mask, node):
                is_seen = b.convert(scores.read_broadcast(is_shown, everywhere), torch.bool)
                bias = b.select(is_seen, b.constant(0), b.constant(-math.inf))
            else:
                bias = scores.read_broadcast(mask, everywhere)
            score = b.apply(ADD, score, bias)
        if is_causal:
            last = b.position(queries)
            if is_lower_right:
                ahead = b.apply("arith.subi", b.count(scores.key), b.count(queries))
                last = b.apply("arith.addi", last, ahead)
            is_seen = b.compare("le", b.position(scores.key), last)
            score = b.select(is_seen, score, b.constant(-math.inf))
        return scores.attend(
            score,
            place(value, group, scores.key, scores.features),
            place(result, group + member, queries, scores.features),
            is_safe=True,
        )

    rows = [to_size(size) for size in (q[0], k[1], members, q[2])]
    return _Match(result, rows, to_size(k[2]), [q[3], v[3]], lower)


def _skip_views(node: Any, magnitudes: Magnitudes) -> Any:
    while (forms := magnitudes.forms.get(node)) and forms[0].is_view:
        node = node.args[0]
    return node


def _find_second(
    product: Node, magnitudes: Magnitudes
) -> tuple[Node, Node | None, frozenset[Node]]:
    """The matmul that alone reads all that follows from `product`; the division of its result,
    if that is what normalizes the weights; and the nodes on the way.
    """
    between, ends, quotients, stack = {product}, set(), set(), [product]
    while stack:
        for user in stack.pop().users:
            if user in between or user.target is aten.sym_size.int:
                continue
            is_late = user.target is aten.div.Tensor and user.args[0] not in between
            above = _skip_views(user.args[0], magnitudes) if is_late else None
            if user.target in MATMULS:
                ends.add(user)
            elif above is not None and is_tensor(above) and above.target in MATMULS:
                ends.add(above)
                quotients.add(user)
            elif user.target is aten.max.dim or user in magnitudes.forms:
                between.add(user)
                stack.append(user)
            else:
                raise Unsupported
        if len(ends) > 1 or len(quotients) > 1 or len(between) > _MAX_NODES:
            raise Unsupported
    if not ends:
        raise Unsupported
    return ends.pop(), next(iter(quotients), None), frozenset(between)


def _match_matmuls(product: Node, magnitudes: Magnitudes) -> _Match:
    result, quotient, between = _find_second(product, magnitudes)
    # As in `value.mT @ p.mT`.
    is_flipped = result.args[1] in between
    p, value = reversed(result.args) if is_flipped else result.args
    if value in between or p not in between or not (quotient or magnitudes.degree.get(p) == 0):
        raise Unsupported

    def turn(items: Sequence[Any]) -> tuple[Any, ...]:
        return (*items[:-2], items[-1], items[-2]) if is_flipped else tuple(items)

    def lower(scores: Scores, rows: Sequence[Dims]) -> tuple[Node, Home]:
        weights = scores.read(p, turn([*rows, scores.key]))
        target = Load(result, turn([*rows, scores.features]))
        if quotient:
            weights, target = scores.divide_first(weights, target, quotient)
        if any(load.node in between for load in weights.loads):
            raise Unsupported
        score, is_safe = scores.match_softmax(weights)
        values = Load(value, turn([*rows[:-1], scores.key, scores.features]))
        return scores.attend(score, values, target, is_safe)

    *rows, keys = turn(shape_of(p))
    head_sizes = [product.args[-2].meta["val"].shape[-1], turn(value.meta["val"].shape)[-1]]
    return _Match(result, rows, keys, head_sizes, lower, product, between)


def _lower(match: _Match, regions: Regions) -> tuple[Node, Home]:
    """Splits the dimensions of the rows until every reshape fits."""
    result = match.result
    device = result.meta["val"].device
    if not (_is_float(result) and has_kernels(device)) or 0 in (*match.rows, match.keys):
        raise Unsupported
    side = _fix(match.head_sizes, MAX_HEAD_SIZE)
    dtype = torch.float64 if dtype_of(result) == torch.float64 else torch.float32
    # Each size, and the number of the one in `match.rows` that it is a factor of.
    factors = [(size, n) for n, size in enumerate(match.rows) if size != 1]
    while True:
        key, sizes = len(factors), (*(size for size, _ in factors), match.keys, *side)
        domain = Domain(sizes, (key,), dtype, device, (key + 1, key + 2))
        rows = [
            tuple(dim for dim, (_, owner) in enumerate(factors) if owner == n)
            for n in range(len(match.rows))
        ]
        try:
            node, home = match.lower(Scores(domain, regions, match.product, match.between), rows)
        except Split as split:
            owner = factors[split.dim][1]
            factors[split.dim : split.dim + 1] = [(size, owner) for size in split.sizes]
        else:
            if memory_order(node) is None:
                raise Unsupported
            return node, home


def take_attention(graph: Graph) -> None:
    """Replaces each attention that no gradient passes through with the call of a program."""
    candidates = [node for node in graph.nodes if node.target in (*_FUSED, *PRODUCTS)]
    if not candidates:
        return
    magnitudes = Magnitudes(graph)
    # Only attention gets a home here.
    regions = Regions(Graph(), magnitudes)

    def match(node: Node) -> _Match:
        return _match_fused(node) if node.target in _FUSED else _match_matmuls(node, magnitudes)

    # A guard can make any size static, so all are added before any size is used.
    taken = []
    for node in candidates:
        try:
            if not magnitudes.is_backward(node):
                _fix(match(node).head_sizes, MAX_HEAD_SIZE)
                taken.append(node)
        except Unsupported:
            continue
    rewriter = Rewriter(graph, regions)
    for node in taken:
        try:
            result, home = _lower(match(node), regions)
        except Unsupported:
            continue
        if all(map(rewriter.knows, home.region.domain.sizes)):
            regions.homes[result] = home
            rewriter.rewrite(Program(home.region, [result], frozenset(), home.value.loads))
    graph.eliminate_dead_code()
