"""The manual's Python examples. Each page runs as a reader would run it, in a fresh process."""

import re
import subprocess
import sys

import pytest
from support import ROOT

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if ">>> " in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples(page, tmp_path):
    text = page.read_text()
    for library in ("jax", "torch", "transformers"):
        if re.search(rf"^>>> import {library}\b", text, re.MULTILINE):
            pytest.importorskip(library)
    # An installed package registers the backend through its entry point, which a build lacks.
    start = "import softmax_mlir.torch; " if 'backend="softmax_mlir")(' in text else ""
    (tmp_path / page.name).write_text(text.replace("```", ""))
    script = f"""{start}import doctest
failed, attempted = doctest.testfile({page.name!r}, module_relative=False, encoding="utf-8")
assert attempted > 0 and failed == 0"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
