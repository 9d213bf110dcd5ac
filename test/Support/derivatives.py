"""Asks the compiler for gradients."""

from builder import define, given, join


def gradient(outputs, cotangents, inputs):
    """A list, with the gradient of each of `inputs`."""
    text = f"""softmax.gradient {join(outputs, "name")} by {join(cotangents, "name")}
        for {join(inputs, "name")} : {join(outputs, "type")} -> {join(inputs, "type")}"""
    found = define(text, [*inputs, *outputs, *cotangents], *((x.sizes, x.dtype) for x in inputs))
    return found if len(inputs) > 1 else [found]


def like(value, content):
    """An argument with the type of `value`."""
    return given(content, value.dtype, [d for d, size in enumerate(value.sizes) if size == "?"])
