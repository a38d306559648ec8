"""Turns Python's objects into the files and the words that the compiler takes."""

import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from . import _keras, _native
from ._arrays import Array, as_array, as_bytes, as_stored, save_arrays
from ._errors import Error, UsageError
from ._graph import Graph, OpLibrary

Options = list[tuple[bytes, bytes]]
Path = str | os.PathLike[str]
#: A path, a file's content, a Graph, or a Keras model.
Model = Path | bytes | Graph | Any

_SELECTING = ("signature", "tags", "inputs", "outputs", "input_shape", "op_library")
#: The array that keeps a sample to one signature.
_SIGNATURE_ARRAY = "lathe.signature"


def call(verb: str, options: Options) -> dict[str, Any]:
    result: dict[str, Any] = json.loads(_native.call(verb, options))
    return result


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") and hasattr(value, "shape")


def _word(value: object) -> bytes:
    if isinstance(value, bool | np.bool_):
        return b"true" if value else b"false"
    word = os.fsencode(value if isinstance(value, str | bytes | os.PathLike) else str(value))
    if b"\0" in word:
        raise UsageError(f"{value!r} holds a null character")
    return word


def in_natural_order(names: Iterable[str]) -> list[str]:
    """output_2 comes before output_10."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))


class Staging:
    """The files of one call. They last as long as the `with` block."""

    def __init__(self) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._count = 0
        #: The inputs in the order of the model's own arguments, where that is known.
        self.input_order: list[str] = []

    def __enter__(self) -> "Staging":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if not self._folder:
            return
        self._folder.cleanup()
        if isinstance(error, Error):
            # The caller has never seen these files.
            staged = "'" + re.escape(self._folder.name) + r"/\d+-(\w+)"
            text = re.sub(staged + r"/sample-(\d+)\.npz'", r"sample \2 of \1", str(error))
            error.args = (re.sub(staged + "[^']*'", r"the \1", text),)

    def path(self, name: str) -> str:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="lathe-")
        self._count += 1
        return os.path.join(self._folder.name, f"{self._count}-{name}")

    def model(self, model: Model) -> bytes:
        if isinstance(model, str | os.PathLike):
            path = _word(model)
            if not _keras.is_keras_file(os.fsdecode(path)):
                return path
            model = _keras.load(os.fsdecode(path))
        staged = self.path("model")
        if isinstance(model, bytes | bytearray | memoryview):
            with open(staged, "wb") as file:
                file.write(model)
        elif isinstance(model, Graph):
            model.save(staged)
        elif _keras.is_keras_model(model):
            _keras.export(model, staged)
            self.input_order = [tensor.name for tensor in getattr(model, "inputs", None) or []]
        else:
            raise UsageError(
                "a model is a path, a file's bytes, a Graph or a Keras model, not "
                + type(model).__name__
            )
        return os.fsencode(staged)

    def inspect(self, model: bytes, options: Mapping[str, object]) -> dict[str, Any]:
        """The part of the model that `options` select."""
        selection = self.options({key: options.get(key) for key in _SELECTING})
        return call("inspect", [(b"MODEL", model), *selection])

    def options(self, options: Mapping[str, object], model: bytes = b"") -> Options:
        """Samples are taken only with the `model` that they are for."""
        words = []
        for key, value in options.items():
            flag = "--" + key.replace("_", "-")
            takes_value = flag in _native.flags_with_values
            if value is None or (takes_value and value is False):
                continue
            if takes_value and value is True:
                raise UsageError(f"{key} takes a value, not True")
            if model and key in ("calibration", "eval", "data") and not _is_path(value):
                signatures = self.inspect(model, options)["signatures"]
                values: Iterable[object] = self._data(key, value, signatures)
            else:
                values = self._values(key, value)
            words += [(as_bytes(flag), _word(item)) for item in values]
        return words

    def _values(self, key: str, value: Any) -> Iterator[object]:
        if key == "input_shape" and isinstance(value, Mapping):
            for name, shape in value.items():
                yield f"{name}=" + ",".join("?" if size is None else str(size) for size in shape)
        elif isinstance(value, OpLibrary):
            path = self.path("ops.mlir")
            value.save(path)
            yield path
        elif isinstance(value, str | bytes) or not isinstance(value, Iterable) or _is_path(value):
            yield value
        elif key.startswith("image_"):
            yield ",".join(map(str, value))
        else:
            for item in value:
                yield from self._values(key, item)

    def _data(self, key: str, data: Any, signatures: dict[str, Any]) -> Iterator[object]:
        if isinstance(data, Mapping):
            path = self.path(f"{key}.npz")
            save_arrays(path, {name: as_array(value, name) for name, value in data.items()})
            yield path
            return
        if _is_array(data):
            path = self.path(f"{key}.npy")
            np.save(path, as_stored(as_array(data, key)))
            yield path
            return
        samples = data() if callable(data) and not isinstance(data, Iterable) else data
        if not isinstance(samples, Iterable):
            raise UsageError(f"{key} takes paths, arrays or an iterable, not {type(data).__name__}")
        folder = self.path(key)
        os.mkdir(folder)
        number = -1
        # One sample is in memory at a time.
        for number, sample in enumerate(samples):
            if _is_path(sample):
                yield sample
                continue
            path = os.path.join(folder, f"sample-{number}.npz")
            what = f"sample {number} of {key}"
            save_arrays(path, self._sample(sample, signatures, what, stacks=key != "data"))
            if key == "data":
                yield path
        if number < 0:
            raise UsageError(f"{key} holds no samples; a generator can be used only once")
        if key != "data" and os.listdir(folder):
            yield folder

    def _sample(
        self, sample: Any, signatures: dict[str, Any], what: str, stacks: bool
    ) -> dict[str, Array]:
        chosen = None
        if isinstance(sample, list | tuple) and len(sample) == 2 and isinstance(sample[1], Mapping):
            chosen, sample = sample
            if not isinstance(chosen, str) or chosen not in signatures:
                raise UsageError(f"{what} is for {chosen!r}; the model has {list(signatures)}")
        default = signatures.get(_keras.DEFAULT_SIGNATURE) or next(iter(signatures.values()))
        ports = {port["name"]: port for port in signatures.get(chosen or "", default)["inputs"]}
        if not isinstance(sample, Mapping):
            values = sample if isinstance(sample, list | tuple) else [sample]
            names = self.input_order if set(self.input_order) == set(ports) else list(ports)
            if len(values) != len(names):
                raise UsageError(f"{what} has {len(values)} arrays for the inputs {names}")
            sample = dict(zip(names, values, strict=True))
        arrays = {name: as_array(value, f"{name} in {what}") for name, value in sample.items()}
        # Others may be several samples, or lack their batch axis, which the compiler sorts out.
        if stacks and all(
            _fits(arrays[name], ports[name]["shape"]) for name in ports.keys() & arrays
        ):
            arrays = {name: array[np.newaxis] for name, array in arrays.items()}
        if chosen and stacks:
            arrays[_SIGNATURE_ARRAY] = np.array(chosen)
        return arrays


def _fits(array: Array, shape: list[int | None] | None) -> bool:
    if shape is None:
        return True
    sizes = zip(shape, array.shape, strict=False)
    return array.ndim == len(shape) and all(wanted in (None, size) for wanted, size in sizes)
