"""Python's values in MLIR's syntax."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arrays import Array, as_bytes, is_text
from ._errors import UsageError

_ELEMENTS = {
    "bool": "i1",
    "bfloat16": "bf16",
    "complex64": "complex<f32>",
    "complex128": "complex<f64>",
    "string": "!nn.string",
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)},
}


@dataclass(frozen=True)
class Parameter:
    """Stands, in a definition, for an attribute of the op that is defined."""

    name: str

    def __bool__(self) -> bool:
        raise UsageError(f"the attribute {self.name!r} is known only where the op is used")


def string(text: str | bytes) -> str:
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in as_bytes(text))
    return '"' + "".join(plain) + '"'


def element_type(dtype: Any) -> str:
    try:
        return _ELEMENTS[dtype if dtype in ("string", "bfloat16") else np.dtype(dtype).name]
    except (KeyError, TypeError):
        raise UsageError(f"there is no dtype {dtype!r}; there are {', '.join(_ELEMENTS)}") from None


def tensor_type(dtype: Any, shape: Sequence[int | None] | None) -> str:
    sizes = ["*"] if shape is None else ["?" if n is None or n == -1 else int(n) for n in shape]
    return "tensor<" + "".join(f"{size}x" for size in sizes) + element_type(dtype) + ">"


def elements(array: Array) -> str:
    def nested(part: Any) -> str:
        return "[" + ", ".join(map(nested, part)) + "]" if isinstance(part, list) else scalar(part)

    if array.size == 0:
        content = ""
    elif is_text(array) or array.dtype == bool:
        content = nested(array.tolist())
    else:
        little = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("<"))
        content = f'"0x{little.tobytes().hex()}"'
    dtype = "string" if is_text(array) else array.dtype
    return f"dense<{content}> : {tensor_type(dtype, array.shape)}"


def scalar(value: object) -> str:
    match value:
        case bool() | np.bool_():
            return "true" if value else "false"
        case int() | np.integer() if -(2**63) <= int(value) < 2**63:
            return f"{value} : i64"
        case float() | np.floating():
            # In bits, so that it is exact, and may be infinite.
            return f"0x{struct.pack('>d', value).hex()} : f64"
        case str() | bytes():
            return string(value)
    raise UsageError(f"{value!r} is not a bool, a 64-bit integer, a float or text")


def attribute(value: object) -> str:
    match value:
        case Parameter():
            return string("$" + value.name)
        case np.dtype() | type():
            return element_type(value)
        case str() if value in _ELEMENTS:
            return element_type(value)
        case np.ndarray():
            return elements(value)
        case list() | tuple():
            return "[" + ", ".join(map(attribute, value)) + "]"
    return scalar(value)


def dictionary(attributes: dict[str, object]) -> str:
    return "{" + ", ".join(f"{string(k)} = {attribute(v)}" for k, v in attributes.items()) + "}"
