"""Hash tables that a checkpoint holds, or that a signature changes."""

import numpy as np
import pytest
import tensorflow as tf

from harness import as_runs, normal
from tf_harness import check, check_saved_model, save

Mutable, Dense = tf.lookup.experimental.MutableHashTable, tf.lookup.experimental.DenseHashTable
WORDS, IDS = np.array([b"a", b"bc", b"", b"def"]), np.int64([5, -(2**40), 0, 9])


@pytest.mark.parametrize(
    ("make", "keys", "values"),
    [
        (lambda: Mutable(tf.string, tf.int64, -1), WORDS, IDS),
        (lambda: Mutable(tf.int64, tf.float32, [0.5, 1.5]), IDS, normal(4, 2)),
        (lambda: Dense(tf.string, tf.float32, 7.0, "<empty>", "<gone>"), WORDS, normal(4)),
        (lambda: Dense(tf.int64, tf.int64, -7, -1, -2, 16), IDS, IDS + 1),
    ],
)
def test_a_table_from_the_checkpoint(make, keys, values):
    table = make()
    table.insert(keys, values)
    table.remove(keys[3:])
    runs = as_runs([keys[::-1]])
    path = save(lambda x: (table.lookup(x), table.size()), runs, [table])
    np.savez("keys.npz", **runs[0])
    check_saved_model(path, runs, writing=["--data", "keys.npz"])


@pytest.mark.parametrize(("keys", "values"), [(WORDS, IDS), (IDS, WORDS)])
def test_constants_that_each_run_inserts(keys, values):
    def look_up(x):
        table = Mutable(x.dtype, tf.constant(values).dtype, values[3])
        inserts = table.insert(keys[[0, 1, 0]], values[:3]), table.insert(keys[2], values[0])
        with tf.control_dependencies(inserts):
            return table.lookup(x)

    assert "VAR_HANDLE" not in check(look_up, keys, also=[keys[:2]])


def test_a_table_that_changes_from_run_to_run():
    table = Mutable(tf.int64, tf.float32, 0.0)

    def count(ids, stale):
        before = table.lookup(ids, dynamic_default_values=tf.cast(ids, tf.float32))
        table.insert(ids, before + 1)
        table.remove(stale)
        return before, table.size()

    steps = ([1, 2], [7]), ([2, 3, 4], [1]), ([1, 2], [1, 2, 3, 4]), ([4], [0])
    runs = as_runs(*(map(np.int64, step) for step in steps))
    check_saved_model(save(count, runs, [table]), runs)
