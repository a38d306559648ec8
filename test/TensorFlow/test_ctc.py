"""Connectionist temporal classification."""

import numpy as np
import pytest
import tensorflow as tf

from harness import normal
from tf_harness import check, check_runs


@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"preprocess_collapse_repeated": True, "ctc_merge_repeated": False},
    ],
)
def test_loss_and_gradient(flags):
    def loss(logits, labels, frames):
        sparse = tf.sparse.from_dense(labels)
        return tuple(
            tf.raw_ops.CTCLoss(
                inputs=logits,
                labels_indices=sparse.indices,
                labels_values=sparse.values - 1,
                sequence_length=frames,
                ignore_longer_outputs_than_inputs=True,
                **flags,
            )
        )

    # Among the rows are one whose repeats leave no path, one too long, and one without frames.
    labels = np.int32([[1, 1, 3], [2, 4, 0], [2, 2, 2], [1, 2, 3], [3, 0, 0], [4, 0, 0]])
    frames = np.int32([7, 4, 3, 2, 5, 0])
    second = [normal(9, 2, 5), labels[:2], np.int32([9, 2])]
    check(loss, 3 * normal(7, 6, 5), labels, frames, also=second)


@pytest.mark.parametrize(("width", "merges"), [(3, False), (20, True)])
def test_beam_search(width, merges):
    """With so many rows, some have a beam that TensorFlow forgets before it has grown."""

    def decode(logits, frames):
        paths, scores = tf.compat.v1.nn.ctc_beam_search_decoder(logits, frames, width, 3, merges)
        return [(p.indices, p.values, p.dense_shape) for p in paths], scores

    def batch(time, rows):
        frames = np.random.default_rng(0).integers(1, time + 1, rows, np.int32)
        return 2 * normal(time, rows, 5), frames

    check_runs(decode, batch(16, 200), batch(3, 1))
