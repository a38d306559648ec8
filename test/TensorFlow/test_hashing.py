"""Integers as strings, their hashes, and feature crosses."""

import numpy as np
import pytest
import tensorflow as tf

from harness import as_runs, lathe, normal
from tf_harness import check, check_saved_model, freeze, save

# Every length of a decimal int64, on both sides of each power of ten.
POWERS = 10 ** np.arange(19, dtype=np.int64)
IDS = np.concatenate([POWERS, POWERS - 1, -POWERS, 7 - 3 * POWERS, [-(2**63), 2**63 - 1]])


@pytest.mark.parametrize(
    "bucket",
    [
        lambda text: tf.strings.to_hash_bucket_fast(text, 1000),
        lambda text: tf.strings.to_hash_bucket_fast(tf.reverse(text, [0])[:, None], 2**63 - 25),
        lambda text: tf.strings.to_hash_bucket(text, 997),
        lambda text: tf.strings.to_hash_bucket_strong(text, 2**40 + 1, [133, 137]),
    ],
)
def test_integers_hash_as_their_digits(bucket):
    check(lambda ids: bucket(tf.strings.as_string(ids)), IDS, also=[IDS[:3] + 5])


def test_constant_strings_are_hashed():
    words = ["", *("é" + "abcdefghijklmnopqrstuvwxyz012"[:n] for n in range(30))]
    check(lambda i: tf.strings.to_hash_bucket_fast(tf.gather(words, i), 9973), np.arange(31))


def test_buckets_for_ids_outside_a_vocabulary():
    known = tf.lookup.KeyValueTensorInitializer(np.int64([40, 7]), np.int64([0, 1]))
    table = tf.lookup.StaticVocabularyTable(known, 5)
    runs = as_runs([np.int64([[7, 8], [-3, 40]])])
    check_saved_model(save(table.lookup, runs, [table]), runs)


def test_crosses():
    def cross(first, second):
        sparse, ragged = tf.sparse.from_dense(first), tf.RaggedTensor.from_tensor(first, padding=0)
        dense = tf.sparse.cross_hashed([first, second], 50)
        mixed = tf.sparse.cross_hashed([tf.strings.as_string(second), sparse], hash_key=9)
        rows = tf.ragged.cross_hashed([second, ragged, sparse], 1000)
        return dense.values, mixed.indices, mixed.values, mixed.dense_shape, rows.to_tensor()

    first, second = np.int64([[3, -(2**40), 0], [0, 0, 0], [1, 2, 3]]), IDS[:6].reshape(3, 2)
    check(cross, first, second, also=[first[:2], second[1:]])


def test_classes_as_strings():
    def head(logits):
        names = tf.tile(tf.strings.as_string(tf.range(12))[None], [tf.shape(logits)[0], 1])
        best = tf.strings.as_string(tf.argmax(logits, 1)[:, None])
        top = tf.strings.as_string(tf.math.top_k(logits, 2)[1], width=3, fill="0")
        marks = tf.strings.as_string(tf.linspace(-0.5, 1e3, 12), precision=2, scientific=True)
        return names, best, top, tf.gather(marks, tf.argmin(logits, 1))

    check(head, normal(3, 12), also=[normal(1, 12)])


def test_other_numbers_as_strings_are_refused():
    flags, _ = freeze(tf.strings.as_string, as_runs([IDS]))
    error = lathe("convert", "graph.pb", *flags, "-o", "m.tflite", status=1).stderr
    assert "no builtin makes a string" in error and "--outputs" in error
