"""Registers an op with PyTorch's dispatcher: kernels, fake kernel, autograd and autocast.

`torch.library.custom_op` would be shorter, but it drops forward-mode tangents without a word,
fails under `torch.func.grad`, and takes longer for each call.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo.eval_frame import set_code_exec_strategy
from torch._dynamo.types import FrameAction, FrameExecStrategy
from torch.autograd import forward_ad

from ._arguments import check_storage, get_computing_dtype
from ._dispatch import PLAIN_CALLS, SCALARS, is_direct
from ._plan import Plan, make_key
from ._program import Binding
from ._saved import call_watched

_LIBRARY = torch.library.Library("softmax_mlir", "FRAGMENT")
_AUTOCAST_KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA"}
_MAX_PLANS = 4096
# For a frame, and for all that it calls.
_NEVER_COMPILED = FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP)

Gradient = Callable[..., Tensor]


def differentiate(formula: Callable[..., Tensor], index: int) -> Gradient:
    """`gradient(grad, *args)` for one argument of `formula`, which is differentiable in turn."""

    def gradient(grad: Tensor, *args: Any) -> Tensor:
        for each in args:
            check_storage("a tensor saved for the backward pass", each)
        create_graph = torch.is_grad_enabled()
        with torch.enable_grad():
            # An alias, since another argument may be this tensor or be computed from it.
            x = args[index]
            x = x.view_as(x) if x.requires_grad else x.detach().requires_grad_()
            y = formula(*args[:index], x, *args[index + 1 :])
        return torch.autograd.grad(y, x, grad, create_graph=create_graph)[0]

    return gradient


def _has_tangent(args: Sequence[Any]) -> bool:
    tensors = (each for each in args if isinstance(each, Tensor))
    return any(forward_ad.unpack_dual(each).tangent is not None for each in tensors)


class Operator:
    """Making one defines `torch.ops.softmax_mlir.NAME`, whose overload is `op`.

    `gradients` has a function `(grad, *kept)` for each leading argument, where `grad` is that
    of the first result; other results have none. What they do not cover is left to `formula`.

    Under autocast on the devices in `autocast`, the last argument, `dtype`, defaults to
    at least float32. Inputs are not cast: kernels compute in float32 whatever they read.
    """

    differentiable_results = 0
    """For an op that overrides `pull_back`, in place of `gradients`."""

    def __init__(
        self,
        name: str,
        signature: str,
        gradients: Sequence[Gradient | None] = (),
        autocast: Sequence[str] = (),
    ) -> None:
        _LIBRARY.define(
            name + signature, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides)
        )
        self.op = getattr(torch.ops.softmax_mlir, name).default
        self._gradients, self._autocast = gradients, autocast
        self._parameters = tuple(each.name for each in self.op._schema.arguments)
        self._defaults = tuple(each.default_value for each in self.op._schema.arguments)
        self._plans: dict[Hashable, Plan] = {}
        # Compiled autograd traces functions here, but not bound methods.
        methods = {
            "forward": staticmethod(self._forward),
            "backward": staticmethod(lambda *args: self._backward(*args)),
        }
        node = "SoftmaxMlir" + name.title().replace("_", "")
        function: Any = type(node, (torch.autograd.Function,), methods)
        # `Function.apply` only adds rules for torch.func, whose calls do not get this far.
        self._apply = super(torch.autograd.Function, function).apply  # type: ignore[misc]

        kernels: dict[str, Callable[..., Any]] = {
            "CPU": self._run,
            "CUDA": self._run,
            "Autograd": self._run_with_autograd,
            "FuncTorchDynamicLayerFrontMode": self._run_transformed,
            **{_AUTOCAST_KEYS[device]: self._run_with_autocast for device in autocast},
        }
        for key, kernel in kernels.items():
            # Dynamo would compile the kernel's own frame if a frame that it skips called the op.
            # Unlike `torch.compiler.disable`, this mark adds nothing to a call.
            set_code_exec_strategy(kernel.__code__, _NEVER_COMPILED)
            _LIBRARY.impl(name, kernel, key, with_keyset=key == "Autograd")
        torch.library.register_fake(self.op, self._run_fake, lib=_LIBRARY)

    def call(self, *args: Any) -> Any:
        """As `op`. The dispatcher takes longer for many arguments than a small launch does."""
        return self._run_with_autograd(None, *args) if is_direct(args) else self.op(*args)

    def allocate(self, *args: Any, **kwargs: Any) -> Any:
        """Checks the op's arguments, which may be fake, and gives its results uninitialized."""
        raise NotImplementedError

    def bind(self, *args: Any, **kwargs: Any) -> Binding:
        """Takes what `allocate` gave, then the op's arguments."""
        raise NotImplementedError

    def formula(self, *args: Any, **kwargs: Any) -> Any:
        """The op in PyTorch's own, for forward mode, `torch.func` and higher derivatives."""
        raise NotImplementedError(
            f"{self.op} has no forward mode or second derivative, and no rule for torch.func"
        )

    def keep(self, results: Any, args: Sequence[Any]) -> Sequence[Any]:
        """What the gradients need."""
        return args

    def pull_back(
        self, grads: Sequence[Tensor | None], kept: Sequence[Any], needed: Sequence[bool]
    ) -> Sequence[Tensor | None]:
        """The gradients of the leading arguments, from those of the results."""
        pairs = zip(self._gradients, needed, strict=False)
        return [each(grads[0], *kept) if each and is_needed else None for each, is_needed in pairs]

    def record(self, args: tuple[Any, ...]) -> Any:
        """A call that needs a gradient, of an op that has none by itself."""
        return self._run_formula(args)

    def get_default_dtype(self, *args: Any) -> torch.dtype:
        """The result's type if `dtype` is None. It takes the arguments before that."""
        return args[0].dtype

    def _complete(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """The dispatcher leaves out the last arguments if they have their defaults."""
        return args + self._defaults[len(args) :]

    def apply_autocast(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        *rest, dtype = args
        return (*rest, dtype or get_computing_dtype(self.get_default_dtype(*rest)))

    def _make_plan(self, args: tuple[Any, ...]) -> Plan:
        args = tuple(t.detach() if isinstance(t, Tensor) else t for t in self._complete(args))
        results = self.allocate(*args)
        binding = self.bind(results, *args)
        return Plan(args, results if isinstance(results, tuple) else [results], binding)

    def _run(self, *args: Any) -> Any:
        key = make_key(args)
        plan = self._plans.get(key)
        if plan is None:
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            plan = self._plans[key] = self._make_plan(args)
        return plan.run(args)

    def _run_fake(self, *args: Any) -> Any:
        args = self._complete(args)
        # One tensor on the meta device brings a call here, whatever the others are on.
        for name, each in zip(self._parameters, args, strict=True):
            if isinstance(each, Tensor) and each.device != args[0].device:
                raise ValueError(f"{name} must be on {args[0].device}, not {each.device}")
        return self.allocate(*args)

    def _run_with_autocast(self, *args: Any) -> Any:
        with torch._C._DisableAutocast():
            return self.op(*self.apply_autocast(self._complete(args)))

    def _run_transformed(self, *args: Any) -> Any:
        # Transforms come before autocast in the dispatcher.
        args, device = self._complete(args), args[0].device.type
        if device in self._autocast and torch.is_autocast_enabled(device):
            args = self.apply_autocast(args)
        return self._run_formula(args)

    def _run_formula(self, args: tuple[Any, ...]) -> Any:
        for name, each in zip(self._parameters, args, strict=True):
            check_storage(name, each)
        return call_watched(self.formula, *args)

    def _run_with_autograd(self, keys: torch.DispatchKeySet | None, *args: Any) -> Any:
        if forward_ad._current_level >= 0 and _has_tangent(args):
            return self._run_formula(self._complete(args))
        if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*args)):
            return self._run_below_autograd(keys, args)
        args = self._complete(args)
        if not (self._gradients or self.differentiable_results):
            return self.record(args)
        return call_watched(self._apply, keys, *args)

    def _run_below_autograd(self, keys: torch.DispatchKeySet | None, args: Sequence[Any]) -> Any:
        if keys is None or keys.raw_repr() in PLAIN_CALLS:
            return self._run(*args)
        with torch._C._AutoDispatchBelowAutograd():
            return self.op.redispatch(keys & torch._C._after_autograd_keyset, *args)

    def _forward(self, context: Any, keys: torch.DispatchKeySet | None, *args: Any) -> Any:
        results = self._run_below_autograd(keys, args)
        kept = self.keep(results, args)
        others = list(kept)
        places = [n for n, x in enumerate(kept) if type(x) not in SCALARS and isinstance(x, Tensor)]
        context.save_for_backward(*[kept[n] for n in places])
        for n in places:
            others[n] = None
        context.kept = others, places
        if isinstance(results, tuple):
            context.mark_non_differentiable(*results[self.differentiable_results or 1 :])
            context.set_materialize_grads(False)
        return results

    def _backward(self, context: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        needed = context.needs_input_grad[1:]
        if all(grad is None for grad in grads):
            return (None,) * (1 + len(needed))
        kept, places = list(context.kept[0]), context.kept[1]
        for n, tensor in zip(places, context.saved_tensors, strict=True):
            kept[n] = tensor
        found = self.pull_back(grads, kept, needed)
        return None, *found, *(None,) * (len(needed) - len(found))


class GradientOperator(Operator):
    """The gradient of `formula` for one of its arguments. It takes `grad`, then all of them."""

    def __init__(
        self, name: str, signature: str, formula: Callable[..., Tensor], index: int = 0
    ) -> None:
        super().__init__(name, signature.replace("(", "(Tensor grad, ", 1))
        self.index, self._gradient = index, differentiate(formula, index)

    def allocate(self, grad: Tensor, *args: Any) -> Tensor:
        # In the argument's own layout, so that both are read and written in vectors.
        return torch.empty_like(args[self.index])

    def formula(self, *args: Any) -> Tensor:
        return self._gradient(*args)
