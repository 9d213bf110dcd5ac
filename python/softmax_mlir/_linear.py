"""Writes the row programs of an output layer, whose logits are `input @ weight^T`.

A token's *state* is a few sums over the words, relative to a pivot. Losses, log-probabilities and
entropies follow from it, token by token, and states of parts of a vocabulary merge. The pivot
counts as a constant, so the gradient for a logit needs no other logit.
"""

import functools
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import NamedTuple

# With d = score - pivot and e = exp(d / temperature): the pivot, the sum of e, the label's score,
# the sum of e * d, the sum of share * d, and the sum of the shares.
STATE = ("pivot", "total", "picked", "moment", "spread", "mass")
# The parts of a state that have a gradient.
SLOPES = ("total_slope", "picked_slope", "moment_slope", "spread_slope")
# How far a guessed pivot may lie below and above the maximum.
_GUESS_BELOW, _GUESS_ABOVE = 32.0, 8.0

# The bytes of logits that are held at a time, unless the user says otherwise.
WORKSPACES = {"cpu": 128 << 20, "cuda": 896 << 20}

TOKEN, WORD, DEPTH = "d0", "d1", "d2"
_DIMS = {
    "input": (TOKEN, DEPTH),
    "weight": (WORD, DEPTH),
    **dict.fromkeys(("logits", "probabilities", "gradient"), (TOKEN, WORD)),
    **dict.fromkeys(("bias", "class_weight"), (WORD,)),
    **dict.fromkeys(("kept", "even", "scale", "z_scale"), ()),
}
# What any of the programs may take.
OPERANDS = (*(name for name in _DIMS if "scale" not in name), "labels", "ignored")


def get_dims(name: str) -> Sequence[str]:
    return _DIMS.get(name, (TOKEN,))


class Options(NamedTuple):
    softcap: float | None = None
    temperature: float = 1.0
    has_moment: bool = False
    has_shares: bool = False
    """A word's share is its "class_weight", times "even" + "kept" * "probabilities" if given."""


def check_positive(name: str, value: float) -> None:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}")


def check_loss_options(label_smoothing: float, z_loss: float) -> None:
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be in [0, 1], not {label_smoothing}")
    if not 0 <= z_loss < math.inf:
        raise ValueError(f"z_loss must be finite and not negative, not {z_loss}")


def check_workspace(name: str, workspace: object) -> None:
    if not isinstance(workspace, int | None) or isinstance(workspace, bool):
        raise TypeError(f"{name} must be a number of bytes, not {type(workspace).__name__}")
    if workspace is not None and workspace <= 0:
        raise ValueError(f"{name} must be positive, not {workspace}")


class _Program:
    """`inputs` has the element types. Any operand that `_DIMS` lacks has one value per token.

    It takes "logits", or else "input" and "weight". All outputs are constants where "ignored" is.
    """

    def __init__(self, inputs: Mapping[str, str], options: Options) -> None:
        self.inputs, self.options, self.lines = inputs, options, list[str]()
        self.wide = "f64" if inputs.get("logits", inputs.get("input")) == "f64" else "f32"
        self.rate = self.number(1 / options.temperature)
        if "logits" in inputs:
            score = self.read("logits")
        else:
            types = f"{inputs['input']}, {inputs['weight']} -> {self.wide}"
            score = self.emit(f"softmax.dot %input.i, %weight.i : {types}")
        if "bias" in inputs:
            score = self.apply("arith.addf", score, self.read("bias"))
        self.score, self.slope = self.cap(score)

    def cap(self, logit: str) -> tuple[str, str]:
        """The score, and its derivative for the logit."""
        if not (cap := self.options.softcap):
            return logit, self.number(1)
        ratio = self.apply("math.tanh", self.times(logit, self.number(1 / cap)))
        slope = self.apply("arith.subf", self.number(1), self.times(ratio, ratio))
        return self.times(ratio, self.number(cap)), slope

    def emit(self, text: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def apply(self, op: str, *operands: str) -> str:
        return self.emit(f"{op} {', '.join(operands)} : {self.wide}")

    def times(self, x: str, y: str) -> str:
        return self.apply("arith.mulf", x, y)

    def number(self, value: float) -> str:
        return self.apply("arith.constant", f"{value:.17e}")

    def compare(self, predicate: str, x: str, number: float) -> str:
        return self.apply(f"arith.cmpf {predicate},", x, self.number(number))

    def select(self, condition: str, x: str, y: str) -> str:
        return self.apply("arith.select", condition, x, y)

    def read(self, name: str) -> str:
        if (own := self.inputs[name]) == self.wide:
            return f"%{name}.i"
        return self.emit(
            f"arith.{'truncf' if own == 'f64' else 'extf'} %{name}.i : {own} to {self.wide}"
        )

    def read_label(self) -> str:
        return self.emit(f"arith.index_cast %labels.i : {self.inputs['labels']} to index")

    def exponentiate(self, distance: str) -> str:
        marks = "fastmath<afn> {softmax.small_argument}"
        return self.apply("math.exp", f"{self.times(distance, self.rate)} {marks}")

    def pick(self) -> str:
        """A label that is not among these words gives 0."""
        label = self.read_label()
        is_own = self.emit(f"arith.cmpi ult, {label}, {self.emit('softmax.size 1')} : index")
        return self.select(
            is_own, self.apply("softmax.gather", f"{self.score} at {label}"), self.number(0)
        )

    def share(self) -> str:
        share = self.number(1)
        if "probabilities" in self.inputs:
            share = self.times(self.read("probabilities"), self.read("kept"))
            share = self.apply("arith.addf", share, self.read("even"))
        return (
            self.times(share, self.read("class_weight")) if "class_weight" in self.inputs else share
        )

    def finish(self, name: str, outputs: Mapping[str, str], narrow: str | None = None) -> str:
        """An output whose name ends in "gradient" is stored as `narrow`."""
        elements = {key: (key.endswith("gradient") and narrow) or self.wide for key in outputs}
        yielded = []
        for key, value in outputs.items():
            if "ignored" in self.inputs:
                value = self.select("%ignored.i", self.number(key == "total"), value)
            if elements[key] != self.wide:
                value = self.emit(f"arith.truncf {value} : {self.wide} to {elements[key]}")
            yielded.append(value)
        return _write_function(name, self.inputs, elements, self.lines, yielded)


def _write_function(
    name: str,
    inputs: Mapping[str, str],
    outputs: Mapping[str, str],
    lines: Sequence[str],
    yielded: Sequence[str],
) -> str:
    def get_type(key: str, element: str) -> str:
        return f"tensor<{'?x' * len(get_dims(key))}{element}>"

    has_dot = "logits" not in inputs
    domain = "d0, d1, d2" if has_dot else "d0, d1"
    maps = [
        f"affine_map<({domain}) -> ({', '.join(get_dims(key))})>" for key in (*inputs, *outputs)
    ]
    types = {key: get_type(key, element) for key, element in inputs.items()}
    results = ", ".join(get_type(*each) for each in outputs.items())
    tokens, words, dim = ("input", "weight", 0) if has_dot else ("logits", "logits", 1)
    inits = "\n  ".join(
        f"%{key}.init = tensor.empty({', '.join(f'%{d}' for d in get_dims(key))})"
        f" : {get_type(key, element)}"
        for key, element in outputs.items()
    )
    names, body = ", ".join(f"%{key}.out" for key in outputs), "\n    ".join(lines)
    arguments = ", ".join(f"%{key}: {each}" for key, each in types.items())
    return f"""func.func @{name}({arguments}) -> ({results}) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %d0 = tensor.dim %{tokens}, %c0 : {types[tokens]}
  %d1 = tensor.dim %{words}, %c{dim} : {types[words]}
  {inits}
  {names} = softmax.rows axis 1 {"side [2]" * has_dot} maps [{", ".join(maps)}]
      ins({", ".join(f"%{key}" for key in inputs)} : {", ".join(types.values())})
      outs({", ".join(f"%{key}.init" for key in outputs)} : {results})
      attributes {{softmax.stable}} {{
  ^bb0({", ".join(f"%{key}.i: {element}" for key, element in inputs.items())}):
    {body}
    softmax.yield {", ".join(yielded)} : {", ".join(outputs.values())}
  }}
  return {names} : {results}
}}"""


def write_label_test(element: str, ignore_index: int | str) -> str:
    """A body's end, which tells whether `%target.i` is ignored, or else checks it by `%limit`."""
    return f"""%label = arith.index_cast %target.i : {element} to index
    %ignore_index = arith.constant {ignore_index} : index
    %is_ignored = arith.cmpi eq, %label, %ignore_index : index
    softmax.check_index "label" %label below %limit unless %is_ignored
    softmax.yield %is_ignored : i1"""


def write_label_check(element: str, ignore_index: int, words: int) -> str:
    return f"""func.func @find_ignored(%target: tensor<?x{element}>) -> tensor<?xi1> {{
  %c0 = arith.constant 0 : index
  %count = tensor.dim %target, %c0 : tensor<?x{element}>
  %empty = tensor.empty(%count) : tensor<?xi1>
  %ignored = softmax.rows axes [] ins(%target : tensor<?x{element}>) outs(%empty : tensor<?xi1>) {{
  ^bb0(%target.i: {element}):
    %limit = arith.constant {words} : index
    {write_label_test(element, ignore_index)}
  }}
  return %ignored : tensor<?xi1>
}}"""


def list_state(has_labels: bool, options: Options) -> list[str]:
    present = True, True, has_labels, options.has_moment, *[options.has_shares] * 2
    return [name for name, is_there in zip(STATE, present, strict=True) if is_there]


def write_state(inputs: Mapping[str, str], options: Options) -> str:
    """It gives the parts of `list_state`, in one sweep."""
    p = _Program(inputs, options)
    rate = f"rate {p.rate}" * (options.temperature != 1)
    p.lines.append(f"%max, %sum = softmax.online_sum {p.score} {rate} : {p.wide}")
    state = {"pivot": p.apply("softmax.pivot", "%max"), "total": "%sum"}
    if "labels" in inputs:
        state["picked"] = p.pick()
    if options.has_moment:
        state["moment"] = p.apply("softmax.online_moment", f"of {p.score} score {p.score} {rate}")
    if options.has_shares:
        share = p.share()
        terms = f"of {p.score} weight {share} mask {p.compare('une', share, 0)}"
        state["spread"] = p.apply("softmax.online_moment", terms)
        state["mass"] = p.apply("softmax.sum", share)
    return p.finish("linear_state", state)


def write_gradient(inputs: Mapping[str, str], options: Options, narrow: str) -> str:
    """It takes the "pivot" and some of `SLOPES`, and gives the gradient for the logits."""
    p = _Program(inputs, options)
    distance = p.apply("arith.subf", p.score, p.read("pivot"))
    # A score that is computed in another order may pass the pivot.
    distance = p.apply("arith.minimumf", distance, p.number(0))
    e, factor = p.exponentiate(distance), p.times(p.read("total_slope"), p.rate)
    if "moment_slope" in inputs:
        # Beyond this the exponential is 0, and must not meet an infinity.
        near = p.apply("arith.maximumf", p.times(distance, p.rate), p.number(-1000))
        inner = p.apply("arith.addf", near, p.number(1))
        factor = p.apply("math.fma", inner, p.read("moment_slope"), factor)
    gradient = p.times(e, factor)
    if "spread_slope" in inputs:
        gradient = p.apply("math.fma", p.share(), p.read("spread_slope"), gradient)
    if "picked_slope" in inputs:
        is_label = p.emit(f"arith.cmpi eq, {p.emit('softmax.index 1')}, {p.read_label()} : index")
        gradient = p.select(
            is_label, p.apply("arith.addf", gradient, p.read("picked_slope")), gradient
        )
    return p.finish("linear_gradient", {"gradient": p.times(gradient, p.slope)}, narrow)


def write_guess(inputs: Mapping[str, str], options: Options) -> str:
    """A pivot near the label's score.

    Its "logits" are the input, its "probabilities" the label's weights, and "own_bias" its bias.
    """
    p = _Program(inputs, Options())
    logit = p.apply("softmax.sum", p.times(p.score, p.read("probabilities")))
    if "own_bias" in inputs:
        logit = p.apply("arith.addf", logit, p.read("own_bias"))
    p.options = options
    guess = p.apply("arith.addf", p.cap(logit)[0], p.number(_GUESS_ABOVE))
    return p.finish("linear_guess", {"guess": guess})


def write_step(inputs: Mapping[str, str], options: Options) -> str:
    """It gives the pivot, the total, the label's score, and the gradient for the logits.

    That is a "factor" for each token times a matrix in bf16, in which "own_gradient" must replace
    the label's element. The loss is "scale" * "hit" * the label's term, and "z_scale" / 2 times the
    square of the logsumexp. The pivot is the "guess" wherever that is near enough, so one pass over
    the words will do.
    """
    p = _Program(inputs, options)
    subtract, divide = (functools.partial(p.apply, op) for op in ("arith.subf", "arith.divf"))
    top, guess = p.apply("softmax.max", p.score), p.read("guess")
    gap = subtract(top, guess)
    tests = p.compare("ole", gap, _GUESS_BELOW), p.compare("oge", gap, -_GUESS_ABOVE)
    is_near = p.emit(f"arith.andi {', '.join(tests)} : i1")
    pivot = p.select(is_near, guess, p.apply("softmax.pivot", top))
    e = p.exponentiate(subtract(p.score, pivot))
    total, picked = p.apply("softmax.sum", e), p.pick()

    pull = push = p.times(p.read("hit"), p.read("scale"))
    if "z_scale" in inputs:
        log = p.apply("arith.addf", pivot, p.apply("math.log", total))
        push = p.apply("math.fma", log, p.read("z_scale"), pull)
        # A z-loss may cancel the factor. One rounding's worth of it still carries the label.
        least = p.times(pull, p.number(2**-24))
        sizes = (p.apply("math.absf", each) for each in (push, least))
        push = p.select(p.apply("arith.cmpf olt,", *sizes), least, push)
    ratio = p.select(p.compare("oeq", push, 0), p.number(0), divide(pull, push))
    own = subtract(p.exponentiate(subtract(picked, pivot)), p.times(ratio, total))
    if cap := options.softcap:
        share = p.times(picked, p.number(1 / cap))
        own = p.times(own, subtract(p.number(1), p.times(share, share)))
    outputs = {"pivot": pivot, "total": total, "picked": picked, "factor": divide(push, total)}
    outputs |= {"own_gradient": own, "gradient": p.times(e, p.slope)}
    return p.finish("linear_step", outputs, "bf16")


def write_scaled(inputs: Mapping[str, str], narrow: str) -> str:
    """Each row of its "logits" times a "factor"."""
    p = _Program(inputs, Options())
    return p.finish("linear_scaled", {"gradient": p.times(p.score, p.read("factor"))}, narrow)
