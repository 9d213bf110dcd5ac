# UNSUPPORTED: cpu
# REQUIRES: emulator || gpu-clusters
# RUN: %python %s

# Special values, and repeated runs, on every kind of schedule.

import numpy as np
from harness import Softmax, assert_fails, encode, in_parallel, peaked, run, run_tests, softmax
from kinds import KINDS, expect_launched, get_attribute, get_pairs, run_kind
from programs import CHECKED, PROGRAMS, instantiate


def test_special_values_on_every_kind():
    def check(kind):
        _, width, inner = KINDS[kind][1]
        shape = (6, width, inner)
        source, _ = instantiate(PROGRAMS["softmax"], shape, "f32", get_attribute(kind))
        x = peaked(shape, 1)
        x[0] += 1000
        x[1, :-1] = -np.inf
        x[2] = -np.inf
        x[3, width // 2] = np.nan
        x[4, -1] = np.inf
        results = run(source, [encode(x, "f32")], "--explain", "--internal-repeat=3")
        expect_launched(kind, results.printed)
        assert (results[0][1] == np.isfinite(x[1])).all()
        assert np.isnan(results[0][2:5]).all()

    in_parallel(check, KINDS)


def test_gathers_moments_and_rankings_on_every_kind():
    programs = ["smoothed_loss_and_gradient", "divergence_at_a_temperature", "top_k"]
    in_parallel(lambda pair: run_kind(*pair, "bf16"), get_pairs(programs))


def test_labels_are_checked_on_every_kind():
    def check(kind, shape):
        source, (x, labels) = instantiate(CHECKED, shape, "f32", get_attribute(kind))
        labels = labels.clip(0, shape[1] - 1)
        expect_launched(kind, run(source, [x, labels], "--explain").printed)
        labels.flat[-1] = -2
        assert_fails("label out of range: -2 is", run, source, [x, labels], check=False)

    cases = [(k, (2, *s[1:]) if s[1] > 10000 else s) for k, (_, s) in KINDS.items()]
    # More rows than one block of checks has threads.
    cases += [("streamed", (150, 9, 1)), ("streamed workspace", (300, 8, 1))]
    in_parallel(lambda case: check(*case), cases)


def test_staging_fills_all_rows_of_an_elastic_block():
    fields = "vector = 2, vectors = 1, threads = 96, rows = 2, batch = 4, elastic = true"
    schedule = f"#softmax.schedule<access = staged, keep = input, {fields}>"
    run(*instantiate(PROGRAMS["softmax"], (20, 17, 1), "f32", schedule))


def test_staging_without_axes():
    fields = "access = staged, vector = 2, vectors = 1, threads = 8, rows = 8, keep = input"
    source = f"""!t = tensor<40xf32>
    func.func @f(%x: !t) -> !t {{
      %y = softmax.rows axes [] schedule #softmax.schedule<{fields}> ins(%x : !t) outs(%x : !t) {{
      ^bb0(%s: f32):
        %e = math.exp %s : f32
        softmax.yield %e : f32
      }}
      return %y : !t
    }}"""
    run(source, [encode(np.linspace(0, 1, 40), "f32")])


def test_sm_80():
    shapes = [(70, 16), (9, 1500), (3, 50257), (600, 9001), (1, 300001)]
    cases = [Softmax(peaked(s), d) for s in shapes for d in ("bf16", "f32")]
    cases += [Softmax(peaked((9000, 64), 0), "bf16", 0), Softmax(peaked((2, 150, 64), 1), axis=1)]
    printed = softmax(cases, "--arch=sm_80", "--explain").printed
    assert "cooperative" in printed and "clusters" not in printed


run_tests(globals())
