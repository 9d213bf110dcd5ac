"""The examples in the manual."""

import doctest

import pytest
from support import ROOT


@pytest.mark.parametrize(
    ("page", "library"),
    [
        ("README.md", "torch"),
        ("docs/python.md", "numpy"),
        ("docs/pytorch.md", "torch"),
        ("docs/output-layer.md", "torch"),
        ("docs/sampling.md", "torch"),
        ("docs/jax.md", "jax"),
    ],
)
def test_examples(page, library):
    pytest.importorskip(library)
    text = (ROOT / page).read_text().replace("```", "")
    examples = doctest.DocTestParser().get_doctest(text, {}, page, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted > 0 and failed == 0
