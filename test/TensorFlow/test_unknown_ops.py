"""Ops that have no builtin form: refused with advice, or kept as custom or Flex operators."""

import numpy as np
import pytest
import tensorflow as tf
from flatbuffers import flexbuffers

from harness import as_runs, convert, lathe, normal, read_tflite
from tf_harness import freeze, save

TEXTS = as_runs([np.array([b"Tensor", b"Lathe"])])


def hash_words(words):
    return tf.strings.to_hash_bucket_fast(words, 10, name="ids") * 2


def custom_options(name):
    model = read_tflite()
    (op,) = (
        op
        for op in model.subgraphs[0].operators
        if model.operatorCodes[op.opcodeIndex].customCode == name
    )
    return bytes(op.customOptions)


def test_a_refusal_says_where_to_cut():
    flags, _ = freeze(hash_words, TEXTS)
    error = lathe("convert", "graph.pb", *flags, "-o", "model.tflite", status=1).stderr
    assert "StringToHashBucketFast" in error and "'ids'" in error
    assert "no builtins for text" in error and "--inputs" in error


def test_custom_op_holds_the_attributes():
    report = convert(save(hash_words, TEXTS), "--allow-custom-ops")
    assert not report["verified"]
    assert "StringToHashBucketFast" in report["not_verified_because"]
    assert flexbuffers.Loads(custom_options(b"StringToHashBucketFast")) == {"num_buckets": 10}


def test_flex_op_holds_the_node():
    convert(save(hash_words, TEXTS), "--allow-flex")
    options = flexbuffers.GetRoot(custom_options(b"FlexStringToHashBucketFast")).AsVector
    name, stored = options[0], options[1]
    node = tf.compat.v1.NodeDef.FromString(bytes(stored.AsStringBytes))
    assert name.AsString == node.op == "StringToHashBucketFast"
    assert (len(node.input), node.attr["num_buckets"].i) == (1, 10)


def test_an_op_of_unrecorded_types_is_not_guessed():
    flags, _ = freeze(hash_words, TEXTS)
    done = lathe("convert", "graph.pb", *flags, "--allow-flex", "-o", "model.tflite", status=1)
    assert "does not record its types" in done.stderr


@pytest.mark.parametrize("flag", ["--allow-flex", "--allow-custom-ops"])
def test_builtins_are_still_preferred(flag):
    assert convert(save(lambda x: tf.roll(x, 1, 0), as_runs([normal(4)])), flag)["verified"]


def test_a_refusal_names_the_signatures_that_convert():
    text, number = tf.TensorSpec([2], tf.string, "x"), tf.TensorSpec([2], name="x")
    signatures = {
        "words": tf.function(hash_words).get_concrete_function(text),
        "numbers": tf.function(tf.sin).get_concrete_function(number),
    }
    tf.saved_model.save(tf.Module(), "saved_model", signatures)
    error = lathe("convert", "saved_model", "-o", "model.tflite", status=1).stderr
    assert "--signature among those that convert: 'numbers'." in error
    assert convert("saved_model", "--signature", "numbers")["verified"]
