"""The tables that can be asked for, and the sections of the report that their rows fill."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Section:
    title: str
    # The heading of the first column.
    cases: str
    text: str = ""
    unit: str = "Microseconds"
    # The headings of the contenders that do not go by their usual name.
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Table:
    # The function that lists its jobs.
    source: str
    sections: Mapping[str, Section]
    device: str = "gpu"
    # The packages that ours needs here, beyond PyTorch.
    needs: Sequence[str] = ()
    # Whether its jobs run with nothing beside them, after all others.
    is_solo: bool = False


MS, MS_AND_MEMORY = "Milliseconds", "Milliseconds (MiB)"
ATTENTION = "Batch, heads, length, head size"
RULE = "Length, head size, type, kind"
BY_PYTORCH, BY_INDUCTOR = {"eager": "PyTorch"}, {"compile": "Inductor"}
SHAPES = '"ours" is compiled for the shape, and "dynamic" for all shapes of its rank.'

# In the order of the report.
TABLES = {
    "softmax": Table(
        "grid:list_grid",
        {f"softmax {t}": Section(f"Softmax in {t}", "Shape", SHAPES) for t in ("bf16", "f32")},
    ),
    "widths": Table("grid:list_widths", {"widths": Section("Softmax of random widths", "Shape")}),
    "autotuned": Table(
        "grid:list_autotuned",
        {"autotuned": Section("Softmax beside autotuned torch.compile", "Shape")},
        is_solo=True,
    ),
    "rows": Table(
        "rows:list_jobs",
        {"rows": Section("Rows through PyTorch", "Case", "Each op runs along dimension 1.")},
    ),
    "fused": Table(
        "fused:list_jobs",
        {
            "fused": Section(
                "Fused work",
                "Work",
                "Inputs are bf16, and arithmetic is f32. Liger is its Triton kernel alone.",
            )
        },
    ),
    "attention": Table(
        "attention_step:list_jobs",
        {
            "forward": Section("Attention, forward", ATTENTION, "Calls from PyTorch, in bf16."),
            "step": Section(
                "Attention, forward and backward", ATTENTION, "FA4 is in its deterministic mode."
            ),
        },
    ),
    "decoding": Table(
        "attention:list_decoding", {"decoding": Section("Decoding", ATTENTION, "In bf16.")}
    ),
    "engines": Table(
        "attention:list_engines",
        {"engines": Section("Attention's kernels, with and without wgmma", ATTENTION, "In bf16.")},
    ),
    "rule": Table(
        "attention_rule:list_gpu",
        {
            "rule cuda": Section(
                "Attention under torch.compile",
                RULE,
                "A step on 16384 tokens, with heads that are 2048 wide in all. Ours is timed also "
                "where the backend's rule does not take the case.",
                labels=BY_INDUCTOR,
            )
        },
    ),
    "output-layer": Table(
        "output_layer:list_losses",
        {
            "output-layer": Section(
                "The output layer",
                "Tokens, depth, words",
                "In bf16. Memory is what a loss adds to its operands. cuBLAS is the bare products.",
                MS_AND_MEMORY,
            )
        },
    ),
    "model": Table(
        "output_layer:list_models",
        {
            "model": Section(
                "A whole step",
                "Batch",
                "Four layers and the head of Qwen2 0.5B, on 2 x 8192 tokens in bf16. Memory is the "
                "whole peak.",
                MS_AND_MEMORY,
                {"flex": "compile with Flex"},
            )
        },
        needs=["transformers"],
    ),
    "sampling": Table(
        "sampling:list_jobs",
        {
            "sampling": Section(
                "Sampling", "Cuts, batch", "From 128256 bf16 logits, at a temperature of 0.8."
            ),
            "top-k": Section("Softmax, then top-k", "k, batch", "Of 128256 bf16 logits."),
        },
    ),
    "gpt2": Table(
        "training:list_jobs",
        {
            "gpt2": Section(
                "A training step of GPT-2",
                "Model",
                "With AdamW under bf16 autocast. Only the loss differs. Memory is the whole peak.",
                MS_AND_MEMORY,
            )
        },
    ),
    "overhead": Table(
        "overhead:list_jobs",
        {
            "overhead": Section(
                "Host time of a cached call",
                "Call",
                "Until it returns.",
                labels={"triton": "Triton softmax in a custom op", "eager": "torch.softmax"},
            ),
            "first calls": Section(
                "First calls",
                "Call",
                "In bf16, in this order, in a new process.",
                MS,
                {"ours": "empty caches"},
            ),
        },
    ),
    "formulas": Table(
        "formulas:list_jobs",
        {
            "formulas": Section(
                "Naive formulas",
                "Formula",
                "Naive for our backend, and stabilized by hand for Inductor. Memory is what "
                "autograd keeps between the passes.",
                "Microseconds (MiB)",
                {"compile": "by hand"},
            )
        },
    ),
    "jax": Table(
        "under_jax:list_jobs",
        {
            "jax": Section(
                "From JAX",
                "Work",
                "Logits of 4096x128256 in bf16, under `jax.jit`, by the clock.",
                labels={"jax": "XLA"},
            )
        },
        needs=["jax"],
    ),
    "cpu-rows": Table(
        "cpu:list_jobs",
        {"cpu-rows": Section("Rows on the CPU", "Case", labels=BY_PYTORCH)},
        "cpu",
        is_solo=True,
    ),
    "cpu-attention": Table(
        "cpu_attention:list_jobs",
        {
            "cpu-attention": Section(
                "Attention on the CPU", "Heads x queries x keys x head size", "", MS, BY_PYTORCH
            )
        },
        "cpu",
        is_solo=True,
    ),
    "cpu-rule": Table(
        "attention_rule:list_cpu",
        {
            "rule cpu": Section(
                "Attention under torch.compile, on the CPU",
                RULE,
                "A step on 2048 tokens, with heads that are 256 wide in all.",
                MS,
                BY_INDUCTOR,
            )
        },
        "cpu",
        is_solo=True,
    ),
    "compile-time": Table(
        "passes:list_jobs",
        {
            "to ptx": Section("Compiling one softmax to PTX", "Shape", "In bf16.", "Seconds"),
            "passes": Section(
                "Compiling many softmaxes",
                "Softmaxes in the module",
                "The passes from `--softmax-raise` to `--softmax-schedule` on spelled-out linalg, "
                "on one core.",
                "Seconds",
            ),
        },
        "cpu",
        is_solo=True,
    ),
}
# These start first: those of the headline plot, and then those whose memory makes them wait.
FIRST = ["sampling", "model", "output-layer", "attention", "softmax", "decoding"]
FIRST += ["fused", "formulas", "gpt2", "jax"]
