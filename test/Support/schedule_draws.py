"""Random schedules, most of them legal, and shapes that they apply to."""

BYTES = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8}


def draw_schedule(rng, dtype):
    lanes = rng.choice(["reduced", "reduced", "row"])
    adjacent, other = rng.choice([1, 2, 4, 8, 16, 32, 64, 96]), rng.choice([1, 1, 2, 3, 4])
    other *= max(32 // adjacent, 1)
    split = rng.random() < 0.5
    return {
        "lanes": lanes,
        "access": rng.choice(["aligned", "ragged", "staged"]) if lanes == "reduced" else "aligned",
        "vector": rng.choice([v for v in (1, 2, 4, 4, 8, 8) if v * BYTES[dtype] <= 16]),
        "vectors": rng.choice([1, 2, 3, 5]),
        "threads": adjacent if lanes == "reduced" else other,
        "rows": other if lanes == "reduced" else adjacent,
        "batch": 1 if split else rng.choice([1, 1, 2, 3, 4]),
        "blocks": rng.choice([2, 3, 7, 16]) if split else 1,
        "exchange": rng.choice(["cluster", "workspace"]) if split else "cluster",
        "keep": rng.choice(["exponentials", "input", "nothing"]),
        "elastic": rng.choice(["true", "false"]),
    }


def spell_schedule(s):
    return f"#softmax.schedule<{', '.join(f'{k} = {v}' for k, v in s.items())}>"


def draw_shape(rng, s):
    """A shape that the schedule applies to, often at an end of its range."""
    along = s["lanes"] == "reduced"
    step = s["vector"] if along and s["access"] != "staged" else 1
    most = step * s["vectors"] * s["threads"] * s["blocks"]
    most = most * 3 if s["keep"] == "nothing" else most + (step - 1) * (s["access"] == "ragged")
    width = rng.choice([most, rng.randint(1, most), rng.randint(1, min(most, 20))])
    if s["access"] == "aligned":
        width = max(width // step, 1) * step
    rows = max(min(rng.randint(1, 3 * s["rows"] * s["batch"]), 30000 // width), 1)
    inner = rng.choice([1, 1, 3]) if s["vector"] == 1 else 1
    if not along:
        inner = rng.randint(1, rows) * s["vector"]
    return (max(rows // inner, rng.choice([1, 2])), width, inner)


def draw_fields(rng, engine):
    warps = rng.choice([4, 8, 12] if engine == "wgmma" else [1, 2, 4])
    each = rng.choice({"fma": [2, 4, 6], "mma": [16, 32], "wgmma": [16]}[engine])
    fields = f"engine = {engine}, queries = {warps * each}, keys = {rng.choice([16, 32, 48])}"
    fields += f", warps = {warps}"
    if (stages := rng.randint(1 + (engine == "wgmma"), 3)) != 2:
        fields += f", stages = {stages}"
    aligned = engine == "wgmma" or rng.random() < 0.7
    fields += ", aligned = false" * (not aligned)
    return fields + ", split_until = 40" * (engine != "wgmma" and rng.random() < 0.5), aligned
