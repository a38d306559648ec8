"""Arrays and iterables as sources of samples."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ._arrays import Lent, as_bytes, lend
from ._errors import UsageError

#: Its name in messages, its arrays, its signature, and whether it is an item of a stream.
Arrays = tuple[bytes, list[Lent], bytes, bool]


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") and hasattr(value, "shape")


def _lend_all(arrays: Any, what: str) -> list[Lent]:
    """Arrays that are not in a dict have no names."""
    if isinstance(arrays, Mapping):
        named = list(arrays.items())
    else:
        named = [
            ("", value) for value in (arrays if isinstance(arrays, list | tuple) else [arrays])
        ]
    return [
        (as_bytes(name), *lend(f"{name} in {what}" if name else what, value)[1:])
        for name, value in named
    ]


def _item(sample: Any, what: str) -> Arrays:
    signature = ""
    if isinstance(sample, list | tuple) and len(sample) == 2 and isinstance(sample[1], Mapping):
        signature, sample = sample
        if not isinstance(signature, str):
            raise UsageError(f"{what} is for {signature!r}, which is not a signature's key")
    return as_bytes(what), _lend_all(sample, what), as_bytes(signature), True


def samples_of(key: str, data: Any) -> Iterator[Arrays] | list[object]:
    """A list if `data` holds only paths."""
    if isinstance(data, Mapping) or _is_array(data):
        return iter([(as_bytes(f"the {key}"), _lend_all(data, key), b"", False)])
    samples = data() if callable(data) and not isinstance(data, Iterable) else data
    if not isinstance(samples, Iterable):
        raise UsageError(f"{key} takes paths, arrays or an iterable, not {type(data).__name__}")
    rest = iter(samples)
    for first in rest:
        if is_path(first):
            paths = [first, *rest]
            if not all(map(is_path, paths)):
                raise UsageError(f"{key} takes paths or samples, but not both")
            return paths
        later = (_item(sample, f"sample {i} of {key}") for i, sample in enumerate(rest, 1))
        return itertools.chain([_item(first, f"sample 0 of {key}")], later)
    raise UsageError(f"{key} holds no samples; a generator can be used only once")
