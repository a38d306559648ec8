import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, as_array, as_bytes, as_text, is_text
from ._errors import Error, UsageError
from ._staging import Model, Staging

_DTYPES = _native.dtypes
_MOST_THREADS = 1024


def _to_bfloat16(array: Array) -> Array:
    """The bits, rounded to the nearest even, as NumPy has no such dtype."""
    bits = array.astype(np.float32).view(np.uint32)
    rounded = (bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(array), 0x7FC0, rounded).astype(np.uint16)


def _adapt(array: Array, dtype: str) -> Array:
    """As for a data file: floats are rounded, and other numbers converted if no value changes."""
    if array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    if dtype == "string" or (array.dtype.kind == "c" and not dtype.startswith("complex")):
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    only_rounds = array.dtype.kind in "fc" and converted.dtype.kind in "fc"
    return converted if only_rounds or np.array_equal(converted, array) else array


def _lend(name: str, value: ArrayLike, wanted: int | None) -> tuple[bytes, int, list[int], Any]:
    array = as_array(value, name)
    shape = list(array.shape)
    if is_text(array) or (array.size == 0 and wanted == _DTYPES.index("string")):
        return as_bytes(name), _DTYPES.index("string"), shape, [*map(as_bytes, array.flat)]
    dtype = array.dtype.name
    if wanted is not None and _DTYPES[wanted] != dtype:
        if _DTYPES[wanted] == "bfloat16" and array.dtype.kind != "c":
            array, dtype = _to_bfloat16(array), "bfloat16"
        elif _DTYPES[wanted] != "bfloat16":
            array = _adapt(array, _DTYPES[wanted])
            dtype = array.dtype.name
    if dtype not in _DTYPES:
        raise Error(f"the input {name!r} has the dtype {dtype}, which no model takes")
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
        array = np.array(array, array.dtype.newbyteorder("="), order="C")
    return as_bytes(name), _DTYPES.index(dtype), shape, array.reshape(-1).view(np.uint8)


def _take(dtype: str, shape: list[int], elements: Any) -> Array:
    array: Array
    if dtype == "string":
        array = np.array(elements, object)
    elif dtype == "bfloat16":
        array = (elements.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    else:
        array = elements.view(dtype)
    return array.reshape(shape)


class Session:
    """Runs a model, and holds its variables from run to run. Any thread may call it."""

    def __init__(
        self, model: Model, *, threads: int | None = None, no_jit: bool = False, **options: object
    ) -> None:
        if threads is not None and not 1 <= operator.index(threads) <= _MOST_THREADS:
            raise UsageError(f"threads takes a number from 1 to {_MOST_THREADS}, not {threads}")
        self._threads = int(threads or 0)
        # The model's files are mapped, so they outlast their names.
        with Staging() as staging:
            self._native = _native.Session(
                staging.model(model), staging.options(options), staging.options({"no_jit": no_jit})
            )
        self._inputs = self._native.inputs()

    def run(
        self, inputs: Mapping[str, ArrayLike] | None = None, *, signature: str | None = None
    ) -> dict[str, Array]:
        """All outputs of `signature`, by default the only one or "serving_default"."""
        inputs = {} if inputs is None else inputs
        if not isinstance(inputs, Mapping):
            raise UsageError(f"give the inputs as a dict by name, not as {type(inputs).__name__}")
        key = as_bytes(signature or "")
        default = next(iter(self._inputs)) if len(self._inputs) == 1 else b"serving_default"
        dtypes = self._inputs.get(key or default, {})
        given = [_lend(name, value, dtypes.get(as_bytes(name))) for name, value in inputs.items()]
        return {
            as_text(name): _take(_DTYPES[dtype], shape, elements)
            for name, dtype, shape, elements in self._native.run(given, key, self._threads)
        }
