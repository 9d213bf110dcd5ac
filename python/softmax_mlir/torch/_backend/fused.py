"""PyTorch's fused attention ops as row programs, where no gradient passes through them."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import guard_or_false

from ..._attention import MAX_HEAD_SIZE
from .._arguments import FLOATS
from .domain import Domain, dtype_of, shape_of, to_size
from .forms import Unsupported, aten, constant_of, fix, is_tensor
from .scalars import ADD, DIV, DOT, EXP, MUL, SUM, Builder, Expr

_FLASH = aten._scaled_dot_product_flash_attention.default
# It has the queries before the heads. `causal_lower_right` calls it.
_EFFICIENT = aten._efficient_attention_forward.default
FUSED = (
    _FLASH,
    _EFFICIENT,
    aten._scaled_dot_product_flash_attention_for_cpu.default,
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_cudnn_attention.default,
)
_NOT_TAKEN = ("dropout_p", "cu_seqlens_q", "cu_seqlens_k", "seqlen_k", "window_size")
_LOWER_RIGHT = 2

# For each dimension of a tensor, the dimensions of the domain that it is the product of.
Placement = Sequence[tuple[int, ...]]


class Attention(NamedTuple):
    """The loads of `value` are numbers of `inputs`."""

    domain: Domain
    inputs: list[tuple[Node, Placement]]
    value: Expr
    output: Placement


def _is_float(node: Node) -> bool:
    return is_tensor(node) and dtype_of(node) in FLOATS


def _unpad(node: Node) -> Node:
    """The mask that PyTorch has padded and cut again, to align its rows."""
    if node.target is not aten.slice.Tensor or node.args[2:3] != (0,):
        return node
    padded = node.args[0]
    if padded.target is not aten.constant_pad_nd.default or list(padded.args[1][::2]) != [0]:
        return node
    is_whole = shape_of(padded.args[0]) == shape_of(node) and node.args[4:] in ((), (1,))
    return padded.args[0] if is_whole else node


def _find_mask(bias: Node, call: Node) -> tuple[Node, bool]:
    """What `bias` repeats, or the booleans that PyTorch has turned into a finite one for cuDNN."""
    while bias.target is aten.expand.default or _unpad(bias) is not bias:
        bias = bias.args[0] if bias.target is aten.expand.default else _unpad(bias)
    origin = bias.meta.get("source_fn_stack")
    is_own = bias.target is aten.where.self and origin == call.meta.get("source_fn_stack")
    if origin and is_own and constant_of(bias.args[2]) != -math.inf:
        return bias.args[0], True
    return bias, False


def _read_arguments(call: Node) -> dict[str, Any]:
    names = (each.name for each in call.target._schema.arguments)
    args: dict[str, Any] = dict(zip(names, call.args, strict=False)) | call.kwargs
    users = list(call.users)
    # A backward pass reads the other results.
    if len(users) != 1 or users[0].target is not operator.getitem or users[0].args[1] != 0:
        raise Unsupported
    if any(args.get(name) for name in _NOT_TAKEN) or isinstance(args.get("scale"), Node):
        raise Unsupported
    if not all(_is_float(each) and len(shape_of(each)) == 4 for each in call.args[:3]):
        raise Unsupported
    args["mask"] = args.get("attn_mask") or args.get("attn_bias") or args.get("bias")
    if args["mask"] and not _is_float(args["mask"]):
        raise Unsupported
    return args


def _find_sizes(call: Node, mask: Node | None, order: Sequence[int]) -> list[Any]:
    """Of the batch, a group of heads, a head in it, queries, keys, the depth and the features."""
    q, k, v = ([each.meta["val"].shape[dim] for dim in order] for each in call.args[:3])
    # Sizes that must be equal may still be different symbols, as those of a cache are.
    pairs = [(q[0], k[0]), *zip(k[:3], v[:3], strict=True)]
    if mask:
        ends = zip(reversed(mask.meta["val"].shape), reversed([*q[:3], k[2]]), strict=False)
        pairs += [(own, size) for own, size in ends if to_size(own) != 1]
    if not all(guard_or_false(x == y) for x, y in pairs):
        raise Unsupported
    members = 1
    if not guard_or_false(q[1] == k[1]):
        heads, groups = fix([q[1], k[1]])
        members, rest = divmod(heads, groups)
        if rest:
            raise Unsupported
    side = fix([q[3], v[3]], MAX_HEAD_SIZE)
    return [to_size(size) for size in (q[0], k[1], members, q[2], k[2], *side)]


def match_fused(call: Node) -> Attention:
    """This may add guards, which can make any size of the graph static."""
    args = _read_arguments(call)
    order = (0, 2, 1, 3) if call.target is _EFFICIENT else (0, 1, 2, 3)
    sizes = _find_sizes(call, args["mask"], order)
    if 0 in sizes:
        raise Unsupported
    kept = [n for n, size in enumerate(sizes) if size != 1 or n > 3]
    batch, group, member, queries, key, depth, features = (
        (kept.index(n),) if n in kept else () for n in range(len(sizes))
    )
    dtype = torch.float64 if dtype_of(call.args[0]) == torch.float64 else torch.float32
    domain = Domain(tuple(sizes[n] for n in kept), key, dtype, depth + features)
    b = Builder(domain)
    inputs: list[tuple[Node, Placement]] = []

    def place(*dims: tuple[int, ...]) -> Placement:
        return [(batch, *dims)[dim] for dim in order]

    def read(node: Node, placement: Placement) -> Expr:
        inputs.append((node, placement))
        return b.make("load", dtype_of(node), attr=len(inputs) - 1)

    q = read(call.args[0], place(group + member, queries, depth))
    k = read(call.args[1], place(group, key, depth))
    v = b.convert(read(call.args[2], place(group, key, features)), b.float)
    score = b.make(DOT, b.float, q, k)
    scale = sizes[5] ** -0.5 if args.get("scale") is None else args["scale"]
    if scale != 1:
        score = b.apply(MUL, score, b.constant(scale))
    hidden = b.constant(-math.inf)
    if args["mask"]:
        mask, is_boolean = _find_mask(args["mask"], call)
        everywhere = [batch, group + member, queries, key][4 - len(shape_of(mask)) :]
        own = [() if n == 1 else dims for n, dims in zip(shape_of(mask), everywhere, strict=True)]
        bias = read(mask, own)
        bias = b.select(bias, b.constant(0), hidden) if is_boolean else b.convert(bias, b.float)
        score = b.apply(ADD, score, bias)
    if args.get("is_causal") or args.get("custom_mask_type"):
        last = b.position(queries)
        if call.target is _FLASH or args.get("custom_mask_type") == _LOWER_RIGHT:
            ahead = b.apply("arith.subi", b.count(key), b.count(queries))
            last = b.apply("arith.addi", last, ahead)
        score = b.select(b.compare("le", b.position(key), last), score, hidden)
    e = b.apply(EXP, score)
    total = b.apply(SUM, e)
    mean = b.apply(SUM, b.apply(MUL, b.apply(DIV, e, total), v))
    mean = b.select(b.compare("eq", total, b.constant(0)), b.constant(0), mean)
    return Attention(domain, inputs, mean, place(group + member, queries, features))
