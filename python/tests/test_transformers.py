"""attn_implementation="softmax_mlir" against eager attention, in small random models."""

import copy
import functools
from types import SimpleNamespace

import pytest

pytest.importorskip("torch")
pytest.importorskip("transformers")

import softmax_mlir.transformers
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

softmax_mlir.transformers.register()
attend = transformers.AttentionInterface()["softmax_mlir"]

TOKENS = {"vocab_size": 50, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
SMALL = TOKENS | {"hidden_size": 32, "intermediate_size": 32}
SMALL |= {"num_hidden_layers": 2, "num_attention_heads": 4}
GROUPED = SMALL | {"num_key_value_heads": 2, "head_dim": 8}
WINDOWED = GROUPED | {"sliding_window": 4}
T5 = TOKENS | {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 4}
BART = {"layers": 1, "attention_heads": 4, "ffn_dim": 32}
BART = {f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in BART.items()}

DECODERS = {
    "LlamaForCausalLM": GROUPED,
    "MistralForCausalLM": WINDOWED,
    "Qwen3ForCausalLM": WINDOWED | {"use_sliding_window": True, "max_window_layers": 1},
    "GemmaForCausalLM": GROUPED | {"head_dim": 264, "num_key_value_heads": 1},
    "Gemma2ForCausalLM": WINDOWED | {"attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 8},
    "GptOssForCausalLM": WINDOWED | {"num_local_experts": 2, "num_experts_per_tok": 2},
    "GPT2LMHeadModel": TOKENS | {"n_embd": 32, "n_layer": 2, "n_head": 4},
    "GPTNeoXForCausalLM": SMALL,
    "OPTForCausalLM": SMALL | {"ffn_dim": 32, "word_embed_proj_dim": 32},
    "T5ForConditionalGeneration": T5 | {"decoder_start_token_id": 1},
    "BartForConditionalGeneration": TOKENS | BART | {"d_model": 32},
    # It has attention of its own, but takes its mask from us.
    "BloomForCausalLM": TOKENS | {"hidden_size": 32, "n_layer": 2, "n_head": 4},
}
MODELS = DECODERS | {
    "BertModel": SMALL,
    "ModernBertModel": SMALL | {"local_attention": 4, "cls_token_id": 1, "sep_token_id": 2},
    "CLIPTextModel": SMALL,
    "ViTModel": SMALL | {"image_size": 8, "patch_size": 2},
}
FUSED = {"softmax_mlir::scaled_dot_product_attention"}
OPS = {
    "GemmaForCausalLM": {"softmax_mlir::softmax"},
    "Gemma2ForCausalLM": {"softmax_mlir::_attention"},
    "GptOssForCausalLM": {"softmax_mlir::_attention"},
    "BloomForCausalLM": set(),
}

assert_close = functools.partial(torch.testing.assert_close, rtol=1e-3, atol=2e-4)


class Record(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "softmax_mlir":
            self.calls.append((op.name(), args))
        return op(*args, **(kwargs or {}))


def draw(*shape, seed=0, device="cpu"):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(device)


def build(name, device="cpu", **options):
    """Ours and the eager one. The weights are large, so that attention is far from uniform."""
    kind, models = getattr(transformers, name), []
    for attention in ("softmax_mlir", "eager"):
        sizes = copy.deepcopy(MODELS[name] | options)
        model = kind(kind.config_class(**sizes, attn_implementation=attention))
        for n, weight in enumerate(model.parameters()):
            weight.data = draw(*weight.shape, seed=n) * (0.3 if weight.dim() > 1 else 1)
        models.append(model.to(device).eval())
    return models


def make_inputs(model, padding="none"):
    if model.main_input_name == "pixel_values":
        return {"pixel_values": draw(2, 3, 8, 8, device=model.device)}
    tokens = torch.randint(3, 50, (2, 11), generator=torch.Generator().manual_seed(0))
    inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    if padding != "none":
        inputs["attention_mask"][1, slice(3) if padding == "left" else slice(8, None)] = 0
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = tokens[:, :7].flip(1)
    return {name: x.to(model.device) for name, x in inputs.items()}


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_inference(name, device):
    ours, eager = build(name, device)
    for padding in ("none", "left", "right"):
        inputs = make_inputs(ours, padding)
        with Record() as record:
            found = ours(**inputs)[0]
        assert_close(found, eager(**inputs)[0])
        assert {op for op, _ in record.calls} == OPS.get(name, FUSED)


@pytest.mark.parametrize("name", DECODERS)
def test_generation(name, device):
    models = build(name, device)
    options = {"max_new_tokens": 3, "min_new_tokens": 3, "do_sample": False}
    options |= {"output_logits": True, "return_dict_in_generate": True, "disable_compile": True}
    for padding, cache in [("none", "dynamic"), ("left", "dynamic"), ("none", "static")]:
        inputs = make_inputs(models[0], padding)
        assert_close(
            *[m.generate(**inputs, **options, cache_implementation=cache).logits for m in models]
        )


@pytest.mark.parametrize("name", ["LlamaForCausalLM", "MistralForCausalLM", "GptOssForCausalLM"])
@torch.no_grad()
def test_a_prompt_in_parts(name, device):
    ours, eager = build(name, device)
    tokens, cache, parts = make_inputs(ours)["input_ids"], None, []
    for part in tokens.split([3, 1, 7], 1):
        output = ours(part, past_key_values=cache, use_cache=True)
        parts.append(output.logits)
        cache = output.past_key_values
    assert_close(torch.cat(parts, 1), eager(tokens).logits)


@pytest.mark.parametrize("name", MODELS)
def test_training(name, device):
    found = []
    for model in build(name, device):
        output = model(**make_inputs(model, "right"))[0]
        weights, grad = list(model.parameters()), draw(*output.shape, device=device)
        gradients = torch.autograd.grad(output, weights, grad, materialize_grads=True)
        found.append([output, torch.cat([each.flatten() for each in gradients])])
    for ours, eager in zip(*found, strict=True):
        assert_close(ours, eager, atol=1e-4 * eager.abs().max().item())


def test_dropout_is_fused_and_only_for_training(device):
    ours, _ = build("LlamaForCausalLM", device, attention_dropout=0.25)
    for is_training, rate in [(True, 0.25), (False, 0)]:
        with Record() as record:
            ours.train(is_training)(**make_inputs(ours))
        assert [(op, args[-1]) for op, args in record.calls] == [
            ("softmax_mlir::_attention", rate)
        ] * 2


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_output_attentions(name):
    found = []
    for model in build(name):
        output = model(**make_inputs(model), output_attentions=True)
        found.append({key: x for key, x in output.items() if key.endswith("attentions")})
    assert tree_leaves(found[1])
    assert_close(*found)


@torch.no_grad()
def test_a_plain_prompt_needs_no_mask():
    ours, _ = build("LlamaForCausalLM")
    with Record() as record:
        ours(**make_inputs(ours))
    assert [args[3:5] for _, args in record.calls] == [(None, True)] * 2


@torch.no_grad()
def test_a_decoder_as_an_encoder():
    models = build("LlamaForCausalLM")
    inputs = make_inputs(models[0])
    assert_close(*[model(**inputs, is_causal=False).logits for model in models])


@torch.no_grad()
def test_the_mask_wins_over_a_layers_flag():
    models = build("GemmaForCausalLM", use_bidirectional_attention=True)
    assert_close(*[model(**make_inputs(model)).logits for model in models])


@pytest.mark.parametrize("told_by", ["position_ids", "cu_seq_lens"])
@torch.no_grad()
def test_packed_sequences(told_by, device):
    ours, eager = build("LlamaForCausalLM", device)
    tokens = make_inputs(ours)["input_ids"][:1]
    options = {"position_ids": torch.tensor([[*range(4), *range(7)]], device=device)}
    if told_by == "cu_seq_lens":
        starts = torch.tensor([0, 4, 11], dtype=torch.int32, device=device)
        options |= {"cu_seq_lens_q": starts, "cu_seq_lens_k": starts, "max_length_q": 7}
    # With a cache, transformers does not look for the starts among the positions.
    found = ours(tokens, use_cache=told_by == "cu_seq_lens", **options).logits
    assert_close(found, torch.cat([eager(part).logits for part in tokens.split([4, 7], 1)], 1))


@pytest.mark.parametrize("name", ["LlamaForCausalLM", "Gemma2ForCausalLM", "GptOssForCausalLM"])
@torch.no_grad()
def test_autocast_and_compile(name, device):
    ours, eager = build(name, device, num_hidden_layers=1)
    inputs = make_inputs(ours, "left")
    exact = eager(**inputs).logits
    with torch.autocast(device, torch.bfloat16):
        errors = [(model(**inputs).logits - exact).abs().mean() for model in (ours, eager)]
    assert errors[0] < 2 * errors[1]
    torch.compiler.reset()
    assert_close(torch.compile(ours, backend="eager", fullgraph=True)(**inputs).logits, exact)
    ours.model.layers[0].compile(backend="eager", fullgraph=True)
    assert_close(ours(**inputs).logits, exact)


def attend_exactly(q, k, v, seen, position_bias, softcap, s_aux):
    q, k, v = (x.double().repeat_interleave(4 // x.shape[1], 1) for x in (q, k, v))
    scores = softcap * torch.tanh(q @ k.mT / 8**0.5 / softcap) + position_bias
    e = scores.exp() * seen
    return (e / (e.sum(-1, keepdim=True) + s_aux.exp().view(-1, 1, 1)) @ v).transpose(1, 2)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("output_attentions", [False, True])
def test_all_arguments_at_once(output_attentions, dtype, device):
    k, v = (draw(2, 2, 9, 8, seed=seed, device=device).to(dtype) for seed in (1, 2))
    tolerance = 1e-6 if dtype == torch.float64 else 0.04
    for queries in (9, 4, 1):
        q = draw(2, 4, queries, 8, device=device).to(dtype)
        bias = draw(1, 4, queries, 9, seed=3, device=device).to(dtype)
        given = {"position_bias": bias, "softcap": 2.0, "s_aux": draw(4, device=device)}
        behind = (torch.arange(9 - queries, 9)[:, None] - torch.arange(9)).to(device)
        blind = (behind > 0) & (behind < 9 - queries)
        for seen, mask, options in [
            (behind >= 0, None, {"is_causal": True}),
            ((behind >= 0) & (behind < 3), None, {"is_causal": True, "sliding_window": 3}),
            (behind.abs() < 3, None, {"sliding_window": 3}),
            (blind, blind, {"is_causal": True}),
        ]:
            options |= given | {"output_attentions": output_attentions}
            found, _ = attend(SimpleNamespace(), q, k, v, mask, **options)
            exact = attend_exactly(q, k, v, seen, **given)
            assert found.dtype == dtype
            assert_close(found.double(), exact, rtol=0, atol=tolerance)


@pytest.mark.parametrize("softcap", [None, 2.0])
def test_causal_kernels_match_the_matrix(softcap, device):
    q, k, v = (draw(2, 4, 150, 16, seed=seed, device=device) for seed in range(3))
    options = {"is_causal": True, "softcap": softcap, "sinks": draw(2, 4, 150, 1, device=device)}
    fused, plain = (attend(None, q, k, v, None, output_attentions=o, **options) for o in (0, 1))
    assert_close(fused[0], plain[0])


def test_unknown_arguments_are_refused():
    ours, _ = build("LlamaForCausalLM")
    inputs = make_inputs(ours)
    with pytest.raises(NotImplementedError, match="LlamaAttention passes head_mask"):
        ours(**inputs, head_mask=torch.ones(4))
    labels = inputs["input_ids"]
    assert ours(**inputs, head_mask=None, labels=labels, num_items_in_batch=20).loss.isfinite()
