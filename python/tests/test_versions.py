"""What a user is told of a library that is too old, or that lacks a private hook."""

import ast
import re
import tomllib

import pytest
from softmax_mlir._versions import TESTED
from support import ROOT, run_python

IMPORT = """
try:
    import softmax_mlir.{}
except ImportError as error:
    print(error)
"""


def test_the_claimed_versions_are_those_that_pip_asks_for_and_that_are_tested():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    dev = (ROOT / "tools/dev").read_text()
    for library, (oldest, newest) in TESTED.items():
        assert re.search(rf"\b{library}>={oldest}\b", " ".join(extras[library]))
        assert f"'{library}=={oldest}.0'" in dev and f"'{library}<={newest}.99'" in dev


@pytest.mark.parametrize(
    ("library", "version"), [("torch", "2.9.1+cu128"), ("jax", "0.9.2"), ("transformers", "4.57.0")]
)
def test_too_old(library, version, tmp_path):
    (tmp_path / f"{library}.py").write_text(f"__version__ = '{version}'")
    said = run_python(f"import sys; sys.path.insert(0, '{tmp_path}')" + IMPORT.format(library))
    assert said.startswith(f"{library} {version} is too old.")
    assert f"pip install '{library}>={TESTED[library][0]}," in said


@pytest.mark.parametrize(
    "hook",
    ["torch._TorchCompileInductorWrapper", "torch._inductor.custom_graph_pass.CustomGraphPass"],
)
def test_a_pytorch_without_a_hook(hook):
    torch = pytest.importorskip("torch")
    removal = f"import torch._inductor.compile_fx; del {hook}"
    said = run_python(removal + IMPORT.format("torch"))
    assert said.startswith(f"torch {torch.__version__} lacks {hook}.")
    assert "pip install 'torch>=2.11," in said


def test_all_private_names_of_pytorch_are_checked():
    pytest.importorskip("torch")
    from softmax_mlir.torch._hooks import HOOKS

    used = set()
    for path in (ROOT / "python/softmax_mlir").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == 0:
                used |= {f"{node.module}.{each.name}" for each in node.names}
            elif isinstance(node, ast.Attribute):
                used.add(ast.unparse(node))
    pattern = r"torch(?!\.ops)[\w.]*\.(_(?!_)|experimental)[\w.]+"
    private = {name for name in used if re.fullmatch(pattern, name)}
    assert "torch._TorchCompileInductorWrapper" in private
    assert not {name for name in private if not any(f"{h}.".startswith(f"{name}.") for h in HOOKS)}
