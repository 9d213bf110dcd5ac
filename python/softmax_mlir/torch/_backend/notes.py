"""Passes on what the compiler says of a graph."""

import logging
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from torch.fx import Node

from .launch import log


def _find_line(node: Node) -> tuple[str, int]:
    """The innermost line of the user's code that led to `node`."""
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not re.search(r"[/\\]torch[/\\]", frame[0])]
    file, line = (own or frames or [("<unknown>", "0")])[-1]
    return file, int(line)


def report(notes: Sequence[Mapping[str, Any]], nodes: Mapping[str, Node], strict: bool) -> bool:
    """Tells whether any was a warning."""
    lines: dict[tuple[str, int], str] = {}
    for note in notes:
        node = nodes[note["names"][0]]
        level = logging.INFO if "overflow" in note["text"] else logging.DEBUG
        log.log(level, "%s: %s", node.name, note["text"])
        if note["warns"]:
            lines.setdefault(_find_line(node), f"softmax_mlir: {note['text']} ({node.name})")
    if strict and lines:
        found = (f"{file}:{line}: {text}" for (file, line), text in lines.items())
        raise FloatingPointError("\n".join(found))
    for (file, line), text in lines.items():
        warnings.warn_explicit(f"{text}, at {file}:{line}", RuntimeWarning, file, line)
    return bool(lines)
