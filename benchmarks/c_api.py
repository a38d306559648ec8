"""Sessions through the C API, with as little Python as can be between a caller and a run."""

import ctypes as c
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

BIN = Path(os.environ.get("LATHE_BIN", Path(__file__).resolve().parents[1] / "build/bin")).resolve()
DTYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 bfloat16 f4 f8 c8 c16 S".split()  # noqa: SIM905
STRING = DTYPES.index("S")

Array = np.ndarray[Any, Any]
Arrays = dict[str, Array]
Options = Sequence[tuple[str, str]]


class Option(c.Structure):
    _fields_ = [("name", c.c_char_p), ("value", c.c_char_p)]


class Port(c.Structure):
    _fields_ = [
        ("name", c.c_char_p),
        ("dtype", c.c_int),
        ("rank", c.c_int64),
        ("shape", c.c_void_p),
    ]


class Signature(c.Structure):
    _fields_ = [
        ("key", c.c_char_p),
        ("inputs", c.POINTER(Port)),
        ("input_count", c.c_size_t),
        ("outputs", c.POINTER(Port)),
        ("output_count", c.c_size_t),
    ]


class RunOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("signature", c.c_char_p),
        ("threads", c.c_uint),
        ("timeout_seconds", c.c_double),
        ("profile", c.c_void_p),
    ]


@cache
def function(name: str, result: Any = c.c_void_p) -> Any:
    found = c.CDLL(str(BIN.parent / "lib/liblathe.so"))["lathe_" + name]
    found.restype = result
    return found


def check(error: int | None) -> None:
    if error:
        message = function("error_message", c.c_char_p)(c.c_void_p(error)).decode(errors="replace")
        function("error_free")(c.c_void_p(error))
        raise RuntimeError(message)


def create(name: str, *arguments: Any) -> c.c_void_p:
    made = c.c_void_p()
    check(function(name)(*arguments, c.byref(made)))
    return made


def listed(kind: Any, items: Sequence[Any]) -> tuple[Any, c.c_size_t]:
    return (kind * len(items))(*items), c.c_size_t(len(items))


def options_of(options: Options) -> tuple[Any, c.c_size_t]:
    return listed(Option, [Option(name.encode(), value.encode()) for name, value in options])


def to_tensor(array: Array, dtype: int) -> c.c_void_p:
    shape = listed(c.c_int64, array.shape)
    if dtype == STRING:
        texts = array.astype("S").ravel().tolist()
        lengths = listed(c.c_size_t, [len(text) for text in texts])
        return create("tensor_of_strings", *shape, listed(c.c_char_p, texts)[0], *lengths)
    tensor = create("tensor_zeros", dtype, *shape)
    data = array.astype(DTYPES[dtype]).tobytes()
    c.memmove(function("tensor_data")(tensor), data, len(data))
    return tensor


def to_array(tensor: c.c_void_p) -> Array:
    rank = function("tensor_rank", c.c_size_t)(tensor)
    shape = function("tensor_shape", c.POINTER(c.c_int64))(tensor)[:rank]
    dtype = function("tensor_dtype", c.c_int)(tensor)
    if dtype == STRING:
        length = c.c_size_t()
        texts: list[bytes] = []
        while start := function("tensor_string")(tensor, c.c_size_t(len(texts)), c.byref(length)):
            texts.append(c.string_at(start, length.value))
        array: Array = np.array(texts, "S").reshape(shape)
        return array
    size = function("tensor_byte_count", c.c_size_t)(tensor)
    data = c.string_at(function("tensor_data")(tensor), size)
    array = np.frombuffer(data, DTYPES[dtype]).reshape(shape)
    return array


class Session:
    """Runs the first signature that `options` leaves. Use it in a `with`."""

    def __init__(self, path: str | Path, options: Options = (), jit: bool = True) -> None:
        self.model = create("model_load", os.fsencode(path), *options_of(options))
        self.session = create("session_create", self.model, *options_of([("no-jit", "")][jit:]))
        signatures = function("model_signatures", c.POINTER(Signature))
        self.signature = signatures(self.model, c.byref(c.c_size_t()))[0]
        self.outputs = listed(c.c_void_p, [None] * self.signature.output_count)
        self.fed: list[c.c_void_p] = []

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        for address in {*(tensor.value for tensor in self.fed), *self.outputs[0]}:
            function("tensor_free")(c.c_void_p(address))
        function("session_free")(self.session)
        function("model_free")(self.model)

    def bind(
        self, inputs: Mapping[str, Array], threads: int = 0, in_place: bool = False
    ) -> Callable[[], int | None]:
        """A call that runs on these inputs, and returns what `check` takes.

        With `in_place`, an output goes into the input of its name.
        """
        ports = self.signature.inputs[: self.signature.input_count]
        tensors = [to_tensor(np.asarray(inputs[port.name.decode()]), port.dtype) for port in ports]
        self.fed += tensors
        by_name = {port.name: tensor for port, tensor in zip(ports, tensors, strict=True)}
        for i, port in enumerate(self.signature.outputs[: len(self.outputs[0])]):
            if in_place and port.name in by_name:
                self.outputs[0][i] = by_name[port.name]
        options = c.pointer(RunOptions(c.sizeof(RunOptions), self.signature.key, threads))
        arguments = (self.session, *listed(c.c_void_p, tensors), *self.outputs, options)
        return partial(function("session_run"), *arguments)

    def run(self, inputs: Mapping[str, Array], threads: int = 0) -> Arrays:
        check(self.bind(inputs, threads)())
        return self.results()

    def results(self) -> Arrays:
        """Those of the last run."""
        names = [port.name.decode() for port in self.signature.outputs[: len(self.outputs[0])]]
        return {n: to_array(c.c_void_p(t)) for n, t in zip(names, self.outputs[0], strict=True)}
