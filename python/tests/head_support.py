"""What the tests of output layers share."""

import math

import torch
from torch.nn import functional

PRODUCTS = "aten::mm", "aten::bmm", "aten::addmm", "aten::addmm_"


def make_head(tokens, depth, words, device, dtype):
    """An input, a weight, labels of which every seventh is ignored, and a bias."""
    torch.manual_seed(0)
    x, w, bias = torch.randn(*tokens, depth), torch.randn(words, depth), torch.randn(words)
    x, w, bias = (t.to(device, dtype).requires_grad_() for t in (x, w * 3 / depth**0.5, bias))
    labels = torch.randint(words, tokens)
    labels.view(-1)[::7] = -100
    return x, w, labels.to(device), bias


def write_logits(x, w, bias, softcap):
    logits = functional.linear(x, w, bias)
    return softcap * (logits / softcap).tanh() if softcap else logits


def write_loss(x, w, target, bias=None, *, class_weight=None, softcap=None, z_loss=0, **options):
    logits, reduction = write_logits(x, w, bias, softcap), options.pop("reduction", "mean")
    logits = logits.reshape(-1, len(w))
    if target.is_floating_point():
        target, counts = target.reshape(logits.shape), torch.ones_like(logits[:, 0])
        weights = counts
    else:
        target = target.reshape(-1).long()
        counts = target != options.get("ignore_index", -100)
        weights = counts if class_weight is None else counts * class_weight[target * counts]
    losses = functional.cross_entropy(logits, target, class_weight, reduction="none", **options)
    losses = losses + z_loss * logits.logsumexp(1) ** 2 * counts
    if reduction == "none":
        return losses.view(x.shape[:-1])
    return losses.sum() / (weights.sum() if reduction == "mean" else 1)


def write_log_probs(x, w, target, bias=None, *, temperature=1, softcap=None):
    logs = (write_logits(x, w, bias, softcap) / temperature).log_softmax(-1)
    picked = logs.gather(-1, target.clamp(0)[..., None])[..., 0]
    entropy = -(logs.exp() * logs.nan_to_num(neginf=0)).sum(-1)
    return picked.where(target >= 0, 0), entropy * (target >= 0)


def assert_gradients(found, exact, dtype):
    """Each is a sum of terms that were rounded to `dtype`, and that may cancel."""
    unit = {torch.float32: 5e-6, torch.float64: 1e-14}.get(dtype, torch.finfo(dtype).eps)
    for own, other in zip(found, exact, strict=True):
        assert own.shape == other.shape
        error, other = own.detach().double() - other.detach(), other.detach().double()
        assert error.abs().max() <= 2 * unit * other.abs().max()
        assert error.norm() <= unit * other.norm()


class Watch(torch.profiler.profile):
    """Counts the multiplications of PyTorch's products, and the bytes of the largest allocation."""

    def __init__(self):
        cpu = torch.profiler.ProfilerActivity.CPU
        super().__init__(activities=[cpu], record_shapes=True, profile_memory=True)

    @property
    def multiplications(self):
        total = 0
        for event in self.events():
            is_inner = event.cpu_parent and event.cpu_parent.name.endswith(("mm", "mm_"))
            if event.name in PRODUCTS and not is_inner:
                a, b = event.input_shapes["add" in event.name :][:2]
                total += math.prod(a) * b[-1]
        return total

    @property
    def largest(self):
        events = self.profiler.kineto_results.events()
        return max(event.nbytes() for event in events if event.name() == "[memory]")
