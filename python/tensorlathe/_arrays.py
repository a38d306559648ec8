"""Between what users hold, NumPy arrays, and the files that the compiler reads."""

import zipfile
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import Error

Array: TypeAlias = NDArray[Any]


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


def as_stored(array: Array) -> Array:
    """In a dtype that an .npy file can hold without pickling."""
    if is_text(array):
        return np.array([as_bytes(item) for item in array.flat], "S").reshape(array.shape)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def save_arrays(path: str, arrays: Mapping[str, Array]) -> None:
    """As np.savez, which takes some names for its own arguments."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, as_stored(array))
