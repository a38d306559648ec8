"""Calibration data as users keep it, and the statistics made from it."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from harness import ROOT, convert, lathe, normal
from measuring import draws, refusal, subject, tensors, weights

EXAMPLE = ROOT / "examples/digits/saved_model"
STORED = Path(__file__).with_name("stored")
IMAGES = np.abs(normal(24, 1, 8, 8, 1)).clip(0, 1)


def quantized(*data, flags=(), model=EXAMPLE):
    calibration = [word for path in data for word in ("--calibration", path)]
    assert convert(model, "--quantize", "int8", *calibration, *flags)["verified"]
    return Path("model.tflite").read_bytes()


def in_folder(write):
    Path("data").mkdir()
    Path("data/.DS_Store").write_text("x")
    Path("data/notes.txt").write_text("x")
    for i, image in enumerate(IMAGES):
        write(f"data/sample {i}", image)
    return "data"


OTHERS = {
    "noms é": np.array([{}, None]),
    "labels": np.array(["cat"] * 24),
    "dates": np.arange(3).astype("datetime64[D]"),
    "records": np.zeros(2, "i4,f4"),
}
SAVINGS = {
    "no extra axis": lambda: np.savez("data.npz", image=IMAGES[:, 0]) or "data.npz",
    "float64": lambda: np.savez_compressed("data.npz", image=IMAGES.astype(">f8")) or "data.npz",
    "arr_0": lambda: np.savez("data.npz", IMAGES) or "data.npz",
    "no channel axis": lambda: np.savez("data.npz", image=IMAGES[:, 0, ..., 0]) or "data.npz",
    "channels first": lambda: np.savez("data.npz", image=IMAGES[..., 0]) or "data.npz",
    "other arrays": lambda: np.savez("data.npz", image=IMAGES, **OTHERS) or "data.npz",
    "bare array": lambda: np.save("data.npy", np.asfortranarray(IMAGES)) or "data.npy",
    "folder of npy": lambda: in_folder(np.save),
    "folder without batch": lambda: in_folder(lambda path, x: np.save(path, x[0])),
    "folder of npz": lambda: in_folder(lambda path, x: np.savez(path, image=x)),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_the_same_samples_give_the_same_file(saving):
    np.savez("plain.npz", image=IMAGES)
    assert quantized(SAVINGS[saving]()) == quantized("plain.npz")


def spoiled(value):
    images = IMAGES.copy()
    images[17, 0, 2, 3] = value
    return {"image": images}


@pytest.mark.parametrize(
    "arrays, causes",
    [
        ({"image": IMAGES[:0]}, ["holds no samples"]),
        ({}, ["no array for the input 'image'"]),
        (spoiled(np.nan), ["sample 17", "'image'", "NaN"]),
        (spoiled(-np.inf), ["sample 17", "infinity"]),
        ({"picture": IMAGES}, ["'image'", "'picture'"]),
        ({"image": normal(4, 1, 9, 8, 1)}, ["float32[?,8,8,1]", "[4,1,9,8,1]"]),
        ({"image": IMAGES.astype(object)}, ["'image'", "pickled"]),
        ({"image": IMAGES * 0}, ["all 24 calibration samples are the same"]),
        ({"image": IMAGES[:1] * 0}, ["one value throughout"]),
        ({"image": IMAGES.astype("S4")}, ["sample 0", "float32", "string"]),
    ],
)
def test_bad_data_names_the_sample_and_the_cause(arrays, causes):
    np.savez("data.npz", **arrays)
    flags = "--quantize", "int8", "--calibration", "data.npz"
    message = lathe("convert", EXAMPLE, "-o", "out.tflite", *flags, status=1).stderr
    assert all(cause in message for cause in ["data.npz", *causes]), message
    assert not Path("out.tflite").exists()


def test_channels_are_moved_to_where_the_input_has_them():
    model = subject(lambda x: x @ weights(3, 4), draws((1, 6, 5, 3)))
    np.savez("first.npz", x0=[run["x0"][0].transpose(2, 0, 1) for run in model.runs])
    assert quantized("first.npz", model="graph.pb") == quantized(
        "calibration.npz", model="graph.pb"
    )


def test_an_array_past_two_gigabytes_is_read():
    np.savez("plain.npz", image=IMAGES)
    np.savez("large.npz", unused=np.zeros(2**31 + 9, np.uint8), image=IMAGES)
    try:
        assert quantized("large.npz") == quantized("plain.npz")
    finally:
        Path("large.npz").unlink()


def test_inputs_must_have_equally_many_samples():
    subject(tf.add, draws((1, 4), (1, 4), count=2))
    np.savez("data.npz", x0=normal(5, 1, 4), x1=normal(6, 1, 4))
    message = lathe(
        "calibrate", "graph.pb", "--calibration", "data.npz", "-o", "s.json", status=1
    ).stderr
    assert "5 samples of 'x0' but 6 of 'x1'" in message


@pytest.mark.parametrize(
    "shape, order", [((1, 12, 10, 3), (0, 1, 2, 3)), ((1, 3, 12, 10), (0, 3, 1, 2))]
)
@pytest.mark.parametrize(
    "ending, mode", [("png", "RGB"), ("png", "RGBA"), ("png", "P"), ("JPG", "RGB"), ("jpeg", "L")]
)
def test_images_are_resized_and_normalized_as_in_tensorflow(ending, mode, shape, order):
    subject(lambda x: x * x, draws(shape, count=1))
    Path("images").mkdir()
    pixels = np.random.default_rng(0).integers(30, 220, (31, 20, 3), np.uint8)
    Image.fromarray(pixels).convert(mode).save(f"images/é 1.{ending}")
    decoded = np.asarray(Image.open(f"images/é 1.{ending}").convert("RGB"))
    wanted = (tf.image.resize(decoded[None], (12, 10)).numpy() - [120, 110, 100]) / 60
    np.savez("wanted.npz", x0=wanted.transpose(order)[None])
    flags = "--image-mean", "120,110,100", "--image-std", "60"
    lathe("calibrate", "graph.pb", "--calibration", "images", *flags, "-o", "got.json")
    lathe("calibrate", "graph.pb", "--calibration", "wanted.npz", "-o", "wanted.json")
    got, wanted = (json.loads(Path(p).read_text())["tensors"] for p in ("got.json", "wanted.json"))
    for key, (summary,) in wanted.items():
        assert [got[key][0][end] for end in ("low", "high")] == pytest.approx(
            [summary["low"], summary["high"]], abs=0.03
        )


def test_a_damaged_image_is_named():
    Path("images").mkdir()
    Image.new("L", (8, 8)).save("images/a.png")
    Path("images/b.png").write_bytes(Path("images/a.png").read_bytes()[:40])
    assert (
        "b.png"
        in lathe("calibrate", EXAMPLE, "--calibration", "images", "-o", "s.json", status=1).stderr
    )


def activation_scales():
    return [
        t.quantization.scale[0] for kind, stored, t in tensors() if kind == "INT8" and not stored
    ]


def test_statistics_of_parts_merge_into_those_of_the_whole():
    for name, part in {"all": IMAGES, "a": IMAGES[:7], "b": IMAGES[7:]}.items():
        np.savez(name, image=part)
        lathe("calibrate", EXAMPLE, "--calibration", f"{name}.npz", "-o", f"{name}.json")
    done = lathe(
        "calibrate",
        EXAMPLE,
        "--calibration",
        "b.json",
        "--calibration",
        "a.json",
        "-o",
        "merged.json",
        "--json",
    )
    assert json.loads(done.stdout)["samples"] == len(IMAGES)
    quantized("all.npz")
    wanted = activation_scales()
    for data in (["all.json"], ["merged.json"], ["a.json", "b.json"], ["a.npz", "b.json"]):
        quantized(*data)
        assert activation_scales() == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize(
    "change, cause",
    [
        (lambda text: text[: len(text) // 2], "not valid JSON"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "upgrade lathe"),
        (lambda text: text.replace("|matmul|", "|other|"), "the same model"),
        (lambda text: text.replace('"bins":[', '"bins":[1,', 1), "damaged"),
    ],
)
def test_unfit_statistics_are_refused(change, cause):
    np.savez("data.npz", image=IMAGES)
    lathe("calibrate", EXAMPLE, "--calibration", "data.npz", "-o", "s.json")
    Path("s.json").write_text(change(Path("s.json").read_text()))
    flags = "--quantize", "int8", "--calibration", "s.json"
    assert cause in lathe("convert", EXAMPLE, "-o", "out.tflite", *flags, status=1).stderr


def test_statistics_of_another_checkpoint_are_refused():
    def checkpoint(last):
        return subject(lambda x: tf.tanh(x @ weights(4, 6)) @ last, draws((2, 4)))

    checkpoint(weights(6, 3))
    lathe("calibrate", "graph.pb", "--calibration", "calibration.npz", "-o", "s.json")
    tuned = checkpoint(weights(6, 3) * np.float32(1.001))
    assert "other weights" in refusal(tuned, "int8", data="s.json", status=1)


@pytest.mark.parametrize("statistics", ["statistics-1.json", "statistics-2.json"])
def test_stored_files_still_serve(statistics):
    """They were written by earlier releases. If a change breaks this, it needs a migration."""

    def function(x):
        x = tf.nn.relu(tf.matmul(x, weights(4, 6), name="first") + normal(6))
        return tf.nn.softmax(tf.matmul(tf.tanh(x), weights(6, 3), name="second"))

    model = subject(function, draws((2, 4), count=8))
    report = model.quantize(None, "--recipe", STORED / "recipe-1.json", data=STORED / statistics)
    assert report["quantization"]["ops_by_mode"] == {"int8": 3, "int16x8": 1}
    assert model.sqnr() > 35
