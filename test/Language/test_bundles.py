"""Bundles in the real LiteRT-LM, and quantization on text."""

import json
import resource
import subprocess
from pathlib import Path

import litert_lm
import numpy as np
import pytest
import torch

from harness import BIN, IS_SANITIZED, convert, lathe, read_tflite
from language_models import TEXT, generate, logits_of, save_tokenizer, seeded

BUNDLE = "model.litertlm"


@pytest.fixture
def model():
    made = seeded(max_position_embeddings=256, tie_word_embeddings=True)
    made.save_pretrained("model")
    return made


def engine():
    return litert_lm.Engine(BUNDLE, cache_dir=":nocache")


def greedy(model, tokens, count):
    for _ in range(count):
        tokens = [*tokens, logits_of(model, np.array(tokens))[-1].argmax()]
    return tokens[-count:]


@pytest.mark.parametrize("marks_spaces", [False, True])
def test_a_chat_has_the_source_s_answer(model, marks_spaces):
    tokenizer = save_tokenizer("model", marks_spaces=marks_spaces)
    assert convert("model", output=BUNDLE)["signatures"] == ["prefill_128", "decode"]
    with engine() as loaded, loaded.create_conversation(max_output_tokens=12) as chat:
        answer = str(chat.send_message("  the class of an object "))
    prompt = tokenizer.encode("<s><user> the class of an object</s><assistant> ").ids
    wanted = tokenizer.decode(greedy(model, prompt, 12))
    assert " " in wanted.strip()
    assert answer.strip() == wanted.strip()


def test_a_model_without_a_template_goes_on_from_a_prompt_in_parts(model):
    tokenizer = save_tokenizer("model", template=None)
    convert("model", "--context-length", 100, "--prefill-sizes", "32,64", output=BUNDLE)
    prompt = tokenizer.encode(TEXT).ids[:85]
    with engine() as loaded, loaded.create_session(max_output_tokens=6) as session:
        assert loaded.tokenize(tokenizer.decode(prompt)) == prompt
        session.run_prefill([tokenizer.decode(prompt)])
        assert session.run_decode().texts == [tokenizer.decode(greedy(model, prompt, 6))]


def test_a_bundle_is_read_and_written_again(model):
    save_tokenizer("model")
    convert("model", output="float.litertlm")
    report = json.loads(lathe("inspect", "float.litertlm", "--json").stdout)
    parts = [part["part"] for part in report["parts"]]
    assert parts == ["metadata", "tokenizer.json", "model tf_lite_prefill_decode"]
    again = convert("float.litertlm", "--quantize", "dynamic", output=BUNDLE)
    assert again["verified"] and again["bytes"] < report["bytes"] * 0.6
    with engine() as loaded, loaded.create_conversation(max_output_tokens=3) as chat:
        assert str(chat.send_message("object"))
    Path("cut.litertlm").write_bytes(Path(BUNDLE).read_bytes()[:40000])
    assert "cut short" in lathe("inspect", "cut.litertlm", status=1).stderr


def test_a_bundle_that_cannot_chat_is_not_written(model):
    assert "needs a tokenizer.json" in lathe("convert", "model", "-o", BUNDLE, status=1).stderr
    save_tokenizer("model", template="{{ raise_exception('no') }}")
    assert "chat template" in lathe("convert", "model", "-o", BUNDLE, status=1).stderr
    assert not Path(BUNDLE).exists()
    assert convert("model")["verified"]


def train(model, tokens):
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for step in range(60):
        batch = torch.tensor(np.roll(tokens, 37 * step)[: 8 * 64].reshape(8, 64))
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained("model")


@pytest.mark.parametrize(("mode", "most_kl"), [("dynamic", 0.002), ("dynamic-int4", 0.1)])
def test_quantized_on_text(model, mode, most_kl):
    tokens = np.array(save_tokenizer("model").encode(TEXT).ids)
    train(model, tokens)
    Path("text.txt").write_text(TEXT, encoding="utf-16")
    flags = "--quantize", mode, "--calibration", "text.txt", "--eval", "text.txt"
    report = convert("model", *flags, "--prefill-sizes", "16,32")
    assert report["verified"] and not report["warnings"]
    (judged,) = report["quantization"]["outputs"]
    assert 0 < judged["kl_divergence"] < most_kl
    got, wanted = generate("model.tflite", tokens[:60], [20]), logits_of(model, tokens[:60])[20:]
    assert (got.argmax(-1) == wanted.argmax(-1)).mean() >= 0.7

    # Three signatures and the tied head hold each weight once.
    stored = [b.data.size for b in read_tflite().buffers if b.data is not None]
    matrices = [p.numel() for p in model.parameters() if p.ndim == 2]
    share = 1 if mode == "dynamic" else 0.5
    assert sum(size for size in stored if size >= 2048) == matrices[0] + share * sum(matrices[1:])


def test_an_untrained_model_is_not_judged(model):
    assert "not judged on text" in convert("model", "--quantize", "dynamic")["warnings"][0]
    save_tokenizer("model")
    report = convert("model", "--quantize", "dynamic-int4")
    assert report["quantization"]["measured_on"] == "built-in text"
    assert "no better than guessing" in report["warnings"][0]


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizer needs its own memory")
def test_caches_may_be_larger_than_the_heap():
    seeded(num_hidden_layers=8, head_dim=256, max_position_embeddings=8192).save_pretrained("model")
    command = [BIN / "lathe", "convert", "model", "-o", "model.tflite", "--quantize", "dynamic"]
    command += ["--context-length", "8192", "--verify-with", "builtin", "--threads", "2", "--json"]
    done = subprocess.run(
        command,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (256 << 20,) * 2),
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["verified"]
