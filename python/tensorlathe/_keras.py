"""Keras models become SavedModels through the user's own Keras."""

import contextlib
import io
import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ._errors import Error

DEFAULT_SIGNATURE = "serving_default"


def is_keras_file(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with contextlib.suppress(OSError), open(path, "rb") as file:
        start = file.read(4)
        if start == b"PK\3\4":
            import zipfile

            with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
                return "model.weights.h5" in archive.namelist()
        return start == b"\x89HDF"
    return False


def is_keras_model(model: object) -> bool:
    return any(
        kind.__name__ == "Model" and "keras" in kind.__module__ for kind in type(model).__mro__
    )


def load(path: str, custom_objects: dict[str, Any] | None = None) -> Any:
    if not find_spec("keras") or not find_spec("tensorflow"):
        raise Error(
            f"{path!r} is a Keras file, which only Keras can read: pip install keras tensorflow"
        )
    import tempfile

    # Keras tells the format from the name.
    with open(path, "rb") as file, tempfile.TemporaryDirectory() as folder:
        named = os.path.join(folder, "model.keras" if file.read(2) == b"PK" else "model.h5")
        os.symlink(os.path.abspath(path), named)
        failures = []
        for name in filter(find_spec, ("keras", "tf_keras")):
            keras = import_module(name)
            try:
                with _trained_quantization(name):
                    return keras.models.load_model(named, custom_objects, compile=False)
            except Exception as error:
                failures.append(f"Keras {keras.__version__} cannot load {path!r}: {error}")
    if len(failures) == 1:
        failures.append("A file from Keras 2 may need that: pip install tf-keras")
    raise Error("\n".join(failures))


def _trained_quantization(keras: str) -> contextlib.AbstractContextManager[object]:
    """Lets Keras 2 know the layers of quantization-aware training."""
    if keras == "keras" or not find_spec("tensorflow_model_optimization"):
        return contextlib.nullcontext()
    toolkit = import_module("tensorflow_model_optimization")
    scope: contextlib.AbstractContextManager[object] = toolkit.quantization.keras.quantize_scope()
    return scope


def export(model: Any, folder: str) -> None:
    """Writes a SavedModel with one signature."""
    if not find_spec("tensorflow"):
        raise Error("Keras needs TensorFlow to export a model: pip install tensorflow")
    import tensorflow as tf
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    try:
        # Keras 2's models are modules, and their own signature keeps the outputs' names.
        if isinstance(model, tf.Module):
            tf.saved_model.save(model, folder)
            return
        with contextlib.redirect_stdout(io.StringIO()):
            model.export(folder)
    except Exception as error:
        raise Error(f"Keras cannot export the model: {error}") from error
    # Keras 3 gives the one function two keys.
    with open(os.path.join(folder, "saved_model.pb"), "r+b") as file:
        saved = SavedModel.FromString(file.read())
        signatures = saved.meta_graphs[0].signature_def
        if "serve" in signatures and DEFAULT_SIGNATURE in signatures:
            del signatures["serve"]
            file.seek(0)
            file.truncate(file.write(saved.SerializeToString()))
