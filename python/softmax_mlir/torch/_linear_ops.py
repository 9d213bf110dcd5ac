"""The ops behind `linear_cross_entropy` and `linear_log_probs`. Their tokens are flattened."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _linear
from ._arguments import check_storage, get_computing_dtype
from ._head import Head, Loss
from ._layout import Role
from ._operator import Operator
from ._program import Binding, Program, TensorType

# All ops begin with these arguments.
TENSORS: tuple[str, ...] = (
    "input",
    "weight",
    "bias",
    "labels",
    "ignored",
    "class_weight",
    "probabilities",
    "kept",
    "even",
)
_HEAD = ", ".join(f"Tensor{'?' * (n > 1)} {name}" for n, name in enumerate(TENSORS))
_HEAD += ", float? softcap, float temperature, bool has_moment, bool has_shares, SymInt workspace"
_COUNT = len(TENSORS) + len(_linear.Options._fields) + 1


def _read(args: Sequence[Any], **more: Tensor | None) -> Head:
    *options, workspace = args[len(TENSORS) : _COUNT]
    given = dict(zip(TENSORS, args, strict=False)) | more
    tensors = {name: each for name, each in given.items() if each is not None}
    return Head(tensors, _linear.Options(*options), workspace)


def _prepare(args: Sequence[Any], **more: Tensor | None) -> Head:
    head = _read(args, **more)
    for name, each in head.tensors.items():
        check_storage(name, each)
    tensors = {name: each.detach() for name, each in head.tensors.items()}
    return Head(tensors, head.options, head.workspace).compact()


def _list_parts(args: Sequence[Any]) -> list[str]:
    head = _read(args)
    return _linear.list_state("labels" in head.tensors, head.options)


def _allocate_gradients(args: Sequence[Any], wanted: Sequence[bool]) -> tuple[Tensor, ...]:
    """One that is not wanted is empty."""
    pairs = zip(args, wanted, strict=False)
    return tuple(
        x.new_empty(x.shape) if is_wanted else args[0].new_empty(0) for x, is_wanted in pairs
    )


def _keep_wanted(tensors: Sequence[Tensor], wanted: Sequence[bool]) -> list[Tensor | None]:
    return [x if is_wanted else None for x, is_wanted in zip(tensors, wanted, strict=False)]


def write_out_state(*args: Any) -> Tensor:
    """The state from all logits, in PyTorch's own ops."""
    head = _read(args)
    (cap, temperature, *_), wide = head.options, get_computing_dtype(args[0].dtype)
    x = {n: t.to(wide) if t.is_floating_point() else t for n, t in head.tensors.items()}
    if "ignored" in x:
        x["input"] = x["input"].masked_fill(x["ignored"].to(args[0].device)[:, None], 0)
    with torch.autocast(args[0].device.type, enabled=False):
        score = torch.nn.functional.linear(x["input"], x["weight"], x.get("bias"))
    score = cap * (score / cap).tanh() if cap else score
    lowest = torch.finfo(wide).min
    pivot = torch.nn.functional.pad(score.detach(), (0, 1), value=lowest).amax(1)
    distance = score - pivot[:, None]
    e = (distance / temperature).exp()
    state = {"pivot": pivot, "total": e.sum(1)}
    if "labels" in x:
        is_label = x["labels"][:, None] == torch.arange(score.shape[1], device=score.device)
        state["picked"] = score.where(is_label, 0).sum(1)
    if head.options.has_moment:
        state["moment"] = (e * distance.where(e != 0, 0)).sum(1)
    if head.options.has_shares:
        share = torch.ones_like(score) * x.get("class_weight", 1)
        if "probabilities" in x:
            share = share * (x["probabilities"] * x["kept"] + x["even"])
        is_hidden = (share == 0) & distance.isinf()
        state |= {
            "spread": (share * distance.masked_fill(is_hidden, 0)).sum(1),
            "mass": share.sum(1),
        }
    return torch.stack(list(state.values()))


class _HeadOperator(Operator):
    formula: Any
    differentiable_results = 1

    def pull_back_written_out(
        self, grad: Tensor, args: Sequence[Any], needed: Sequence[bool]
    ) -> Sequence[Tensor | None]:
        """For a gradient that has a gradient in turn."""
        leaves = {n: args[n].view_as(args[n]) for n in range(3) if needed[n]}
        results = self.formula(*[leaves.get(n, each) for n, each in enumerate(args)])
        first = results[0] if isinstance(results, tuple) else results
        found = iter(torch.autograd.grad(first, list(leaves.values()), grad, create_graph=True))
        return [next(found) if n in leaves else None for n in range(3)]


class _Gradients(Operator):
    def allocate(self, *args: Any) -> tuple[Tensor, ...]:
        return _allocate_gradients(args, args[-1])

    def _run(self, *args: Any) -> tuple[Tensor, ...]:
        (pivot, grad, wanted), results = args[_COUNT:], self.allocate(*args)
        slopes = {f"{name}_slope": x for name, x in zip(_list_parts(args), grad, strict=True)}
        slopes = {name: x for name, x in slopes.items() if name in _linear.SLOPES}
        _prepare(args, pivot=pivot, **slopes).find_gradients(_keep_wanted(results, wanted))
        return results


class _State(_HeadOperator):
    """A row for each part of the state. The pivot counts as a constant."""

    formula = staticmethod(write_out_state)

    def allocate(self, *args: Any) -> Tensor:
        shape = len(_list_parts(args)), args[0].shape[0]
        return args[0].new_empty(shape, dtype=get_computing_dtype(args[0].dtype))

    def _run(self, *args: Any) -> Tensor:
        _prepare(args).find_state(state := self.allocate(*args))
        return state

    def keep(self, results: Tensor, args: Sequence[Any]) -> Sequence[Any]:
        return *args, results

    def pull_back(
        self, grads: Sequence[Tensor | None], kept: Sequence[Any], needed: Sequence[bool]
    ) -> Sequence[Tensor | None]:
        *args, state = kept
        if torch.is_grad_enabled():
            return self.pull_back_written_out(grads[0], args, needed)
        return _keep_wanted(_gradients_op(*args, state[0], grads[0], needed[:3]), needed)


class _Step(_HeadOperator):
    """The sum of the tokens' losses times `scale`, and its gradients."""

    def allocate(self, *args: Any) -> tuple[Tensor, ...]:
        loss = args[0].new_empty((), dtype=get_computing_dtype(args[0].dtype))
        return loss, *_allocate_gradients(args, args[-1])

    def formula(self, *args: Any) -> tuple[Tensor, ...]:
        hit, scale, even, z_loss, _ = args[_COUNT:]
        state = dict(zip(_list_parts(args), write_out_state(*args), strict=True))
        ignored = _read(args).tensors.get("ignored")
        ignored = ignored if ignored is None else ignored.to(scale.device)
        total = Loss(even, z_loss).evaluate(state, hit, ignored).sum() * scale
        return total, *_allocate_gradients(args, [False] * 3)

    def _run(self, *args: Any) -> tuple[Tensor, ...]:
        hit, scale, even, z_loss, wanted = args[_COUNT:]
        _, *gradients = self.allocate(*args)
        head = _prepare(args, hit=hit)
        total = head.take_step(Loss(even, z_loss, scale), _keep_wanted(gradients, wanted))
        return total * scale, *gradients

    def keep(self, results: Sequence[Tensor], args: Sequence[Any]) -> Sequence[Any]:
        return *args, *results[1:]

    def pull_back(
        self, grads: Sequence[Tensor | None], kept: Sequence[Any], needed: Sequence[bool]
    ) -> Sequence[Tensor | None]:
        if torch.is_grad_enabled():
            return self.pull_back_written_out(grads[0], kept[:-3], needed)
        found = _keep_wanted(kept[-3:], needed)
        return [x if x is None else _scale_op(x, grads[0]) for x in found]


class _ScaleProgram(Program):
    def write_op(self, types: Mapping[str, TensorType], axes: Sequence[int], options: str) -> str:
        own, wide = types["x"].element, types["factor"].element
        widen, narrow = ("bitcast",) * 2 if own == wide else ("extf", "truncf")
        if own == "f64" != wide:
            widen, narrow = narrow, widen
        return f"""%result = softmax.rows axes [] ins(%x, %factor : {types["x"]}, {types["factor"]})
      outs(%x : {types["result"]}) {{
  ^bb0(%x.i: {own}, %factor.i: {wide}):
    %wide = arith.{widen} %x.i : {own} to {wide}
    %product = arith.mulf %wide, %factor.i : {wide}
    %stored = arith.{narrow} %product : {wide} to {own}
    softmax.yield %stored : {own}
  }}"""


class _Scale(Operator):
    """PyTorch's product would round a factor on a GPU to 16 bits first."""

    _program = _ScaleProgram(
        "scale", {"x": Role.ELEMENT, "factor": Role.WHOLE}, {"result": Role.ELEMENT}
    )

    def allocate(self, x: Tensor, factor: Tensor) -> Tensor:
        return torch.empty_like(x)

    def bind(self, result: Tensor, *args: Tensor) -> Binding:
        return self._program.bind([], "", *args, result)

    def formula(self, x: Tensor, factor: Tensor) -> Tensor:
        return (x.to(factor.dtype) * factor).to(x.dtype)


class _IgnoredProgram(Program):
    def write_op(self, types: Mapping[str, TensorType], axes: Sequence[int], ignored: str) -> str:
        element = types["target"].element
        return f"""%c0 = arith.constant 0 : index
  %count = tensor.dim %target, %c0 : {types["target"]}
  %empty = tensor.empty({"%count" * ("?" in str(types["result"]))}) : {types["result"]}
  %result = softmax.rows axes [] ins(%target, %classes : {types["target"]}, {types["classes"]})
      outs(%empty : {types["result"]}) {{
  ^bb0(%target.i: {element}, %classes.i: i64):
    %limit = arith.index_cast %classes.i : i64 to index
    {_linear.write_label_test(element, ignored)}
  }}"""


class _FindIgnored(Operator):
    """It also checks that the other labels are in range."""

    _program = _IgnoredProgram(
        "find_ignored", {"target": Role.ELEMENT, "classes": Role.WHOLE}, {"result": Role.ELEMENT}
    )

    def allocate(self, target: Tensor, *_: object) -> Tensor:
        return target.new_empty(target.shape, dtype=torch.bool)

    def bind(self, result: Tensor, target: Tensor, classes: Tensor, ignore_index: int) -> Binding:
        return self._program.bind([], str(ignore_index), target, classes, result)

    def formula(self, target: Tensor, classes: Tensor, ignore_index: int) -> Tensor:
        is_ignored = target == ignore_index
        # PyTorch's own check of an index, which torch.func can transform.
        is_valid = is_ignored | ((target >= 0) & (target < classes))
        return is_ignored[:, None].gather(1, (~is_valid)[:, None].long())[:, 0]


_gradients_op = _Gradients(
    "_linear_state_backward",
    f"({_HEAD}, Tensor pivot, Tensor grad, bool[3] wanted) -> (Tensor, Tensor, Tensor)",
).op
_scale_op = _Scale("_scale", "(Tensor x, Tensor factor) -> Tensor").op
state_op = _State("_linear_state", f"({_HEAD}) -> Tensor").op
step_op = _Step(
    "_linear_step",
    f"({_HEAD}, Tensor? hit, Tensor scale, float share, float z_loss, bool[3] wanted)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
).op
find_ignored_op = _FindIgnored(
    "_find_ignored", "(Tensor target, Tensor classes, int ignore_index) -> Tensor"
).op
