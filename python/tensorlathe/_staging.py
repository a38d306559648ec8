"""Turns Python's objects into the models and the options that the compiler takes."""

import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from . import _keras, _native, _torch
from ._arrays import as_bytes
from ._errors import Error, UsageError
from ._graph import Graph, OpLibrary
from ._samples import Arrays, is_path, samples_of

Options = list[tuple[bytes, bytes]]
Path = str | os.PathLike[str]
#: A path, a file's content, a Graph, a Keras model, or an ExportedProgram.
Model = Path | bytes | Graph | Any
#: A path, or else a file's content.
NativeModel = tuple[bytes, bytes | None]

_SELECTING = ("signature", "tags", "inputs", "outputs", "input_shape", "io_layout", "op_library")


def parsed(text: bytes) -> dict[str, Any]:
    result: dict[str, Any] = json.loads(text)
    return result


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
    """One call. Only Keras models and op libraries become files, which last as long as it."""

    def __init__(self) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._count = 0
        #: The inputs in the order of the model's own arguments, where that is known.
        self.input_order: list[str] = []
        #: The samples among the options, by their option's name.
        self.sources: list[tuple[bytes, Iterator[Arrays], list[bytes]]] = []

    def __enter__(self) -> "Staging":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if not self._folder:
            return
        self._folder.cleanup()
        if isinstance(error, Error):
            # The caller has never seen these files.
            staged = "'" + re.escape(self._folder.name) + r"/\d+-(\w+)"
            error.args = (re.sub(staged + "[^']*'", r"the \1", str(error)),)

    def path(self, name: str) -> str:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="lathe-")
        self._count += 1
        return os.path.join(self._folder.name, f"{self._count}-{name}")

    def model(self, model: Model) -> NativeModel:
        if isinstance(model, str | os.PathLike):
            path = _word(model)
            if not _keras.is_keras_file(os.fsdecode(path)):
                return path, None
            model = _keras.load(os.fsdecode(path))
        if isinstance(model, bytes | bytearray | memoryview | Graph):
            return b"", bytes(model)
        if _torch.is_program(model):
            return b"", _torch.save(model)
        if not _keras.is_keras_model(model):
            raise UsageError(
                "a model is a path, a file's bytes, a Graph, a Keras model or an ExportedProgram, "
                f"not {type(model).__name__}"
            )
        _keras.export(model, folder := self.path("model"))
        self.input_order = [tensor.name for tensor in getattr(model, "inputs", None) or []]
        return os.fsencode(folder), None

    def inspect(self, model: NativeModel, options: Mapping[str, object]) -> dict[str, Any]:
        """The part of the model that `options` select."""
        selection = self.options({key: options.get(key) for key in _SELECTING})
        return parsed(_native.inspect(model, selection))

    def convert(
        self, model: NativeModel, output: Path, options: Mapping[str, object]
    ) -> dict[str, Any]:
        words = self.options(options, ("calibration", "eval", "data"))
        return parsed(_native.convert(model, _word(output), words, self.sources))

    def options(self, options: Mapping[str, object], taking_samples: Iterable[str] = ()) -> Options:
        words = []
        for key, value in options.items():
            flag = "--" + key.replace("_", "-")
            takes_value = flag in _native.flags_with_values
            if value is None or (takes_value and value is False):
                continue
            if takes_value and value is True:
                raise UsageError(f"{key} takes a value, not True")
            if key in taking_samples and not is_path(value):
                value = samples_of(key, value)
                if not isinstance(value, list):
                    self.sources.append((as_bytes(key), value, [*map(as_bytes, self.input_order)]))
                    continue
            words += [(as_bytes(flag), _word(item)) for item in self._values(key, value)]
        return words

    def _values(self, key: str, value: Any) -> Iterator[object]:
        if key == "input_shape" and isinstance(value, Mapping):
            for name, shape in value.items():
                yield f"{name}=" + ",".join("?" if size is None else str(size) for size in shape)
        elif isinstance(value, OpLibrary):
            path = self.path("ops.mlir")
            value.save(path)
            yield path
        elif isinstance(value, str | bytes) or not isinstance(value, Iterable) or is_path(value):
            yield value
        elif key.startswith("image_"):
            yield ",".join(map(str, value))
        else:
            for item in value:
                yield from self._values(key, item)
