"""Builds models in TensorFlow, and holds lathe against it."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from harness import as_runs, check_model


def specs_of(runs):
    """An axis whose size differs between runs is dynamic."""
    specs = {}
    for name, first in runs[0].items():
        axes = zip(*(np.shape(run[name]) for run in runs), strict=True)
        shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in axes]
        specs[name] = tf.TensorSpec(shape, tf.constant(first).dtype, name)
    return specs


def trace(function, runs):
    """`function` takes the inputs in order. What it returns is named y0, y1... unless a dict."""

    def named(*inputs):
        results = function(*inputs)
        if isinstance(results, dict):
            return results
        return {f"y{i}": y for i, y in enumerate(tf.nest.flatten(results))}

    return tf.function(named, autograph=False).get_concrete_function(*specs_of(runs).values())


def save(function, runs, tracked=(), path="saved_model", **options):
    """Writes a SavedModel. `tracked` are the variables and tables that `function` uses."""
    root = tf.Module()
    root.tracked = list(tracked)
    tf.saved_model.save(root, path, trace(function, runs), tf.saved_model.SaveOptions(**options))
    return path


def run_tensorflow(saved_model, runs, signature="serving_default"):
    loaded = tf.saved_model.load(str(saved_model))
    function = loaded.signatures[signature]
    return [function(**{k: tf.constant(v) for k, v in inputs.items()}) for inputs in runs]


def check_saved_model(path, runs, **options):
    wanted = run_tensorflow(path, runs)
    return check_model(path, runs, wanted, "--signature", "serving_default", **options)


def freeze(function, runs, path="graph.pb"):
    """Writes a GraphDef, much faster than a SavedModel. Returns flags and the wanted outputs."""
    with tf.Graph().as_default() as graph:
        specs = specs_of(runs)
        inputs = [tf.compat.v1.placeholder(s.dtype, s.shape, name) for name, s in specs.items()]
        results = tf.nest.flatten(function(*inputs))
        outputs = {f"y{i}": tf.identity(y, f"y{i}") for i, y in enumerate(results)}
    Path(path).write_bytes(graph.as_graph_def().SerializeToString())
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.compat.v1.Session(graph=graph, config=config) as session:
        wanted = [session.run(outputs, {f"{k}:0": v for k, v in run.items()}) for run in runs]
    flags = ["--outputs", ",".join(outputs)] + (["--inputs", ",".join(specs)] if specs else [])
    return flags, wanted


def check(function, *inputs, also=None, **options):
    """Checks a function of tensors end to end. `also` is a second run, perhaps of other sizes."""
    return check_runs(function, inputs, *([also] if also else []), **options)


def check_runs(function, *input_lists, **options):
    """As `check`, for any number of runs."""
    runs = as_runs(*input_lists)
    flags, wanted = freeze(function, runs)
    return check_model("graph.pb", runs, wanted, *flags, **options)
