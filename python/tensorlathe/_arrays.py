"""Between what users hold, NumPy arrays, and the tensors that the compiler takes."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import Error

Array: TypeAlias = NDArray[Any]
#: A name, a dtype's number, a shape, and the elements as bytes or as a list of strings.
Lent: TypeAlias = tuple[bytes, int, list[int], Any]

_DTYPES = _native.dtypes


def as_bytes(text: str | bytes) -> bytes:
    """Names from a model may be any bytes, which survive the way there and back."""
    return text if isinstance(text, bytes) else text.encode(errors="surrogateescape")


def as_text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def is_text(array: Array) -> bool:
    return array.dtype.kind in "SUT" or (
        array.dtype.kind == "O" and all(isinstance(item, str | bytes) for item in array.flat)
    )


def as_array(value: object, name: str) -> Array:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise Error(f"{name!r} is not an array: {error}") from error
    if array.dtype.kind not in "biufc" and array.dtype.name != "bfloat16" and not is_text(array):
        raise Error(f"{name!r} holds {array.dtype}, which is neither numbers nor text")
    return array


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


def lend(name: str, value: object, wanted: int | None = None) -> Lent:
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
