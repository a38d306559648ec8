"""Loads pretrained weights from Hugging Face into Keras, and writes model folders for them."""

import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from huggingface_hub import hf_hub_download
from keras import layers
from PIL import Image
from quality import Arrays
from safetensors.numpy import load_file
from sklearn import datasets
from tokenizers import Tokenizer

CALIBRATION, TEST = 64, 64
TOKENS = 32
RESNET = "microsoft/resnet-50"
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
DISTILGPT2 = "distilbert/distilgpt2"


def loaded(layer: Any, x: Any, *weights: Any) -> Any:
    y = layer(x)
    layer.set_weights(weights)
    return y


def resnet() -> Any:
    w = load_file(hf_hub_download(RESNET, "model.safetensors"))

    def conv(x: Any, key: str, stride: int = 1) -> Any:
        kernel = w[f"resnet.{key}.convolution.weight"].transpose(2, 3, 1, 0)
        x = layers.ZeroPadding2D(len(kernel) // 2)(x)
        x = loaded(layers.Conv2D(kernel.shape[3], len(kernel), stride, use_bias=False), x, kernel)
        norm = (
            w[f"resnet.{key}.normalization.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        return loaded(layers.BatchNormalization(epsilon=1e-5), x, *norm)

    image = keras.Input((224, 224, 3), batch_size=1, name="image")
    x = layers.ReLU()(conv(image, "embedder.embedder", 2))
    x = layers.MaxPool2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage, depth in enumerate((3, 4, 6, 3)):
        for block in range(depth):
            key = f"encoder.stages.{stage}.layers.{block}"
            stride = 2 if stage > 0 and block == 0 else 1
            y = layers.ReLU()(conv(x, f"{key}.layer.0"))
            y = conv(layers.ReLU()(conv(y, f"{key}.layer.1", stride)), f"{key}.layer.2")
            x = layers.ReLU()(y + (conv(x, f"{key}.shortcut", stride) if block == 0 else x))
    x = layers.GlobalAveragePooling2D()(x)
    return keras.Model(
        [image], loaded(layers.Dense(1000), x, w["classifier.1.weight"].T, w["classifier.1.bias"])
    )


def distilbert() -> Any:
    stored = load_file(hf_hub_download(DISTILBERT, "model.safetensors"))
    w = {key.removeprefix("distilbert."): value for key, value in stored.items()}

    def dense(x: Any, key: str, activation: str | None = None) -> Any:
        kernel, bias = w[f"{key}.weight"].T, w[f"{key}.bias"]
        return loaded(layers.Dense(len(bias), activation), x, kernel, bias)

    def norm(x: Any, key: str) -> Any:
        return loaded(
            layers.LayerNormalization(epsilon=1e-12), x, w[f"{key}.weight"], w[f"{key}.bias"]
        )

    def attend(x: Any, key: str) -> Any:
        attention = layers.MultiHeadAttention(12, 64)
        y = attention(x, x, attention_mask=mask[:, None, :])
        parts = (
            w[f"{key}.{name}_lin.{part}"].T
            for name in ("q", "k", "v", "out")
            for part in ("weight", "bias")
        )
        attention.set_weights(
            [part.reshape(own.shape) for part, own in zip(parts, attention.weights, strict=True)]
        )
        return y

    ids, mask = (keras.Input((TOKENS,), 1, "int32", name=name) for name in ("ids", "mask"))
    words = w["embeddings.word_embeddings.weight"]
    x = loaded(layers.Embedding(*words.shape), ids, words)
    x = norm(x + w["embeddings.position_embeddings.weight"][None, :TOKENS], "embeddings.LayerNorm")
    for key in (f"transformer.layer.{i}" for i in range(6)):
        x = norm(x + attend(x, f"{key}.attention"), f"{key}.sa_layer_norm")
        y = dense(dense(x, f"{key}.ffn.lin1", "gelu"), f"{key}.ffn.lin2")
        x = norm(x + y, f"{key}.output_layer_norm")
    return keras.Model([ids, mask], dense(dense(x[:, 0], "pre_classifier", "relu"), "classifier"))


def distilgpt2() -> Any:
    stored = load_file(hf_hub_download(DISTILGPT2, "model.safetensors"))
    w = {key.removeprefix("transformer."): value for key, value in stored.items()}

    def dense(x: Any, key: str) -> Any:
        return loaded(layers.Dense(len(w[f"{key}.bias"])), x, w[f"{key}.weight"], w[f"{key}.bias"])

    def norm(x: Any, key: str) -> Any:
        return loaded(
            layers.LayerNormalization(epsilon=1e-5), x, w[f"{key}.weight"], w[f"{key}.bias"]
        )

    def attend(x: Any, key: str) -> Any:
        attention = layers.MultiHeadAttention(12, 64)
        y = attention(x, x, use_causal_mask=True)
        thirds = (np.split(w[f"{key}.c_attn.{part}"], 3, -1) for part in ("weight", "bias"))
        parts = [part for pair in zip(*thirds, strict=True) for part in pair]
        parts += [w[f"{key}.c_proj.weight"], w[f"{key}.c_proj.bias"]]
        attention.set_weights(
            [part.reshape(own.shape) for part, own in zip(parts, attention.weights, strict=True)]
        )
        return y

    ids = keras.Input((TOKENS,), 1, "int32", name="ids")
    words = w["wte.weight"]
    x = loaded(layers.Embedding(*words.shape), ids, words) + w["wpe.weight"][None, :TOKENS]
    for key in (f"h.{i}" for i in range(6)):
        x = x + attend(norm(x, f"{key}.ln_1"), f"{key}.attn")
        y = keras.ops.gelu(dense(norm(x, f"{key}.ln_2"), f"{key}.mlp.c_fc"), approximate=True)
        x = x + dense(y, f"{key}.mlp.c_proj")
    head = layers.Dense(len(words), use_bias=False)
    return keras.Model([ids], loaded(head, norm(x, "ln_f"), words.T))


def photos(rng: np.random.Generator, count: int) -> Arrays:
    """Crops of the two photos in scikit-learn, by danielbuechele and vultilion (CC BY 2.0)."""
    crops = []
    for pixels in itertools.islice(itertools.cycle(datasets.load_sample_images().images), count):
        side = rng.integers(140, 427)
        top, left = (rng.integers(extent - side) for extent in pixels.shape[:2])
        crops.append(
            np.asarray(
                Image.fromarray(pixels[top : top + side, left : left + side]).resize((224, 224))
            )
        )
    scaled = (np.stack(crops) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"image": scaled[:, None].astype(np.float32)}


def reviews(rng: np.random.Generator, count: int) -> Arrays:
    """Sentences put together from parts, many of them of mixed feeling."""
    things = [
        "the plot",
        "her acting",
        "this sequel",
        "the ending",
        "every scene",
        "the music",
        "his script",
        "the pace",
    ]
    verbs = ["is", "was", "seems", "is never", "is hardly", "turns out", "feels rather", "was not"]
    words = [
        "wonderful",
        "dull",
        "moving",
        "a mess",
        "clever",
        "too long",
        "funny",
        "predictable",
        "ordinary",
        "strange",
    ]
    joints = [", but", " and", ", although", ". still,", ", so"]
    vocabulary = Path(hf_hub_download(DISTILBERT, "vocab.txt")).read_text("utf-8").splitlines()
    ids = np.zeros((count, 1, TOKENS), np.int32)
    for (row,) in ids:
        clauses = [
            " ".join(rng.choice(part) for part in (things, verbs, words))
            for _ in range(rng.integers(1, 4))
        ]
        text = clauses[0] + "".join(f"{rng.choice(joints)} {clause}" for clause in clauses[1:])
        # Each of these words is one token.
        tokens = ["[CLS]", *re.findall(r"\w+|\S", text + "."), "[SEP]"]
        row[: len(tokens)] = [vocabulary.index(token) for token in tokens]
    return {"ids": ids, "mask": (ids > 0).astype(np.int32)}


def passages(rng: np.random.Generator, count: int) -> Arrays:
    """Stretches of the Apache License. The labels are the tokens that come next."""
    text = " ".join((Path(__file__).parents[1] / "LICENSE").read_text("utf-8").split())
    tokenizer = Tokenizer.from_file(hf_hub_download(DISTILGPT2, "tokenizer.json"))
    tokens = np.array(tokenizer.compile().encode(text).ids, np.int32)
    places = rng.integers(len(tokens) - TOKENS, size=(count // 2, 1, 1)) + np.arange(TOKENS)
    return {"ids": tokens[places], "labels": tokens[places + 1]}


Sampler = Callable[[np.random.Generator, int], Arrays]
MODELS: dict[str, tuple[Callable[[], Any], Sampler]] = {
    "resnet-50": (resnet, photos),
    "distilbert-sst-2": (distilbert, reviews),
    "distilgpt2": (distilgpt2, passages),
}


def write(folder: Path) -> None:
    """The folder's name says which model."""
    build, sample = MODELS[folder.name]
    model = build()
    archive = keras.export.ExportArchive()
    archive.track(model)
    specs = [tf.TensorSpec(x.shape, x.dtype, x.name) for x in model.inputs]
    archive.add_endpoint("serving_default", lambda *inputs: {"logits": model(list(inputs))}, specs)
    archive.write_out(str(folder / "saved_model"), verbose=False)
    rng = np.random.default_rng(0)
    for name, count in (("calibration", CALIBRATION), ("test", TEST)):
        arrays: dict[str, Any] = sample(rng, count)
        np.savez(folder / f"{name}.npz", **arrays)
