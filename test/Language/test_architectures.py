"""Each architecture's logits are those of transformers."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from harness import convert, lathe
from language_models import VOCABULARY, change_config, generate, logits_of, seeded

TOKENS = np.random.default_rng(0).integers(VOCABULARY, size=30)
TRAINED = {"original_max_position_embeddings": 32}


def rope(kind, **parameters):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, **parameters}}


CASES = {
    "llama": {},
    "llama with biases": {"attention_bias": True, "mlp_bias": True, "head_dim": 8},
    "llama tied": {"tie_word_embeddings": True, "num_key_value_heads": 1},
    "llama linear": rope("linear", factor=2.0),
    "llama 3": rope("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, **TRAINED),
    "mistral": {"sliding_window": 5},
    "qwen2": {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1},
    "qwen2 yarn": rope("yarn", factor=2.0, **TRAINED),
    "qwen3": {"head_dim": 32},
    "gemma2": {
        "head_dim": 16,
        "sliding_window": 4,
        "query_pre_attn_scalar": 8,
        "attn_logit_softcapping": 2.0,
        "final_logit_softcapping": 3.0,
    },
    "gemma3_text": {
        "head_dim": 16,
        "sliding_window": 4,
        "sliding_window_pattern": 2,
        "query_pre_attn_scalar": 16,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    "phi3": {"sliding_window": 7, "partial_rotary_factor": 0.5},
    "phi3 long": TRAINED
    | rope("longrope", short_factor=[1.0 + i / 4 for i in range(8)], long_factor=[9.0] * 8),
    "gpt2": {},
    "gpt2 scaled by layer": {"scale_attn_by_inverse_layer_idx": True, "n_inner": 80},
}


def assert_matches(model):
    assert convert("model", "--prefill-sizes", 8, "--context-length", 32)["verified"]
    wanted = logits_of(model, TOKENS)[13:]
    got = generate("model.tflite", TOKENS, [8, 5])
    np.testing.assert_allclose(got, wanted, atol=2e-4 * np.abs(wanted).max())


@pytest.mark.parametrize("name", CASES)
def test_logits(name):
    model = seeded(name.split()[0], **CASES[name])
    model.save_pretrained("model")
    assert_matches(model)


def test_bfloat16_shards_behind_a_cache_s_links():
    model = seeded()
    for parameter in model.parameters():
        parameter.data = parameter.data.to(torch.bfloat16)
    model.save_pretrained("blobs", max_shard_size="50KB")
    Path("model").mkdir()
    for i, file in enumerate(list(Path("blobs").iterdir())):
        Path("model", file.name).symlink_to(file.rename(f"blobs/{i}").resolve())
    assert len(list(Path("model").glob("*.safetensors"))) > 2
    assert_matches(model.float())
    error = lathe("convert", "model", "-o", "model/config.json", status=2).stderr
    assert "also an input" in error


def test_an_older_config():
    model = seeded(**rope("linear", factor=2.0))
    model.save_pretrained("model")
    old = {"rope_theta": 500, "rope_scaling": {"type": "linear", "factor": 2}}
    change_config("model", rope_parameters=None, is_llama_config=True, unsloth_version="1", **old)
    assert_matches(model)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "mamba"}, "'mamba'"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"hidden_act": "xielu"}, "'xielu'"),
        ({"rope_scaling": {"rope_type": "spiral"}}, "'spiral'"),
        ({"rope_scaling": {"rope_type": "yarn", "factor": 2, "mscale": 2}}, "'mscale'"),
        ({"rope_interleaved": True}, "'rope_interleaved'"),
        ({"residual_multiplier": 0.2}, "'residual_multiplier'"),
        ({"quantization_config": {"bits": 4}}, "'quantization_config'"),
        ({"num_hidden_layers": 1}, "model.layers.1."),
        ({"num_hidden_layers": 3}, "model.layers.2."),
        ({"intermediate_size": 90}, "the config makes it"),
        ({"hidden_size": "wide"}, "'hidden_size'"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(changes, cause):
    seeded().save_pretrained("model")
    change_config("model", **changes)
    assert cause in lathe("convert", "model", "-o", "model.tflite", status=1).stderr


def test_damaged_folders_are_refused():
    def refusal():
        return lathe("inspect", "model", status=1).stderr

    seeded().save_pretrained("model")
    weights = Path("model/model.safetensors")
    whole = weights.read_bytes()
    for length in (3, 200, len(whole) - 1):
        weights.write_bytes(whole[:length])
        assert "cut short" in refusal()
    weights.unlink()
    assert "save_pretrained" in refusal()
    index = {"weight_map": {"w": "../other.safetensors"}}
    Path("model/model.safetensors.index.json").write_text(json.dumps(index))
    assert "outside the model's folder" in refusal()
