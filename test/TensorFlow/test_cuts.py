"""Cuts a model where the app takes over from it."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from harness import check_model, lathe, normal


def frozen(function, feeds):
    """`function` takes a file's bytes. Gives its result when the tensors in `feeds` are fed."""
    with tf.Graph().as_default() as graph:
        y = tf.identity(function(tf.compat.v1.placeholder(tf.string, (), "file")), "y")
    Path("graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    with tf.compat.v1.Session(graph=graph) as session:
        return {"y": session.run(y, {k if ":" in k else f"{k}:0": v for k, v in feeds.items()})}


def refusal(*flags):
    return lathe("convert", "graph.pb", "-o", "model.tflite", *flags, status=1).stderr


def cepstrum(file):
    sound = tf.audio.decode_wav(file, 1, 800, name="wav")
    power = tf.raw_ops.AudioSpectrogram(
        input=sound.audio, window_size=256, stride=128, magnitude_squared=True
    )
    return tf.tanh(tf.raw_ops.Mfcc(spectrogram=power, sample_rate=sound.sample_rate) / 20)


def test_the_error_names_the_cut_after_decode_wav():
    feeds = {"wav": normal(800, 1) / 4, "wav:1": np.int32(16000)}
    wanted = frozen(cepstrum, feeds)
    assert "1 problem" in refusal()
    assert "as in --inputs 'wav,wav:1'" in refusal()
    assert "depend on 'wav:1'; add it to --inputs" in refusal("--inputs", "wav")
    check_model("graph.pb", [feeds], [wanted], "--inputs", "wav,wav:1", rtol=1e-3)


def test_a_cut_further_on_knows_its_shape():
    feeds = {"Mfcc": normal(1, 5, 13)}
    check_model("graph.pb", [feeds], [frozen(cepstrum, feeds)], "--inputs", "Mfcc")


@pytest.mark.parametrize("decode", [tf.io.decode_jpeg, tf.io.decode_png])
def test_a_cut_after_an_image_s_decoder(decode):
    def function(file):
        return tf.image.resize(decode(file, 3, name="image"), (4, 4)) / 255

    feeds = {"image": np.random.default_rng(0).integers(0, 256, (6, 7, 3), np.uint8)}
    wanted = frozen(function, feeds)
    assert "as in --inputs 'image'" in refusal()
    check_model("graph.pb", [feeds], [wanted], "--inputs", "image")


def test_cuts_at_a_second_result_and_at_a_scalar():
    def function(_):
        halves = tf.split(tf.compat.v1.placeholder(tf.float32, (2, 6), "x"), 2, 1, name="halves")
        return halves[1] * tf.constant(2.0, name="gain")

    feeds = {"halves:1": normal(2, 3), "gain": np.float32(0.3)}
    check_model("graph.pb", [feeds], [frozen(function, feeds)], "--inputs", "halves:1,gain")
