"""The releases of other libraries that we work with."""

import importlib
import pkgutil
import re

# The oldest, as in pyproject.toml, and the newest that `tools/dev pytest-newest` has passed on.
TESTED = {"torch": ("2.11", "2.16"), "jax": ("0.10", "0.12"), "transformers": ("5.17", "5.27")}


def parse(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _exists(name: str) -> bool:
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


def require(library: str, *hooks: str) -> None:
    """Raises ImportError if the library is too old, or lacks one of these private names."""
    found = importlib.import_module(library).__version__
    oldest, newest = TESTED[library]
    if parse(found) < parse(oldest):
        problem = "is too old"
    elif missing := [hook for hook in hooks if not _exists(hook)]:
        problem = f"lacks {', '.join(missing)}"
    else:
        return
    raise ImportError(
        f"{library} {found} {problem}. softmax_mlir works with {library} {oldest} to {newest}: "
        f"run `pip install '{library}>={oldest},<={newest}.99'`"
    )
