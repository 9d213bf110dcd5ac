# RUN: %python %s

# Thresholds and choices, lowered by --softmax-to-linalg and run by stock tools.

from harness import run_tests
from samplers import check_ranking, check_requests
from stock import Stock

PLAIN = Stock("--softmax-to-linalg")


def test_the_same_tokens_as_our_own_code():
    for dtype in ("f32", "f64"):
        assert (check_requests(60, dtype, call=PLAIN) == check_requests(60, dtype)).all()


def test_a_long_ranking():
    check_ranking((2, 90), 70, "f32", call=PLAIN)


run_tests(globals())
