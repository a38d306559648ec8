"""The command line's verbs. Each takes its flags as keywords, and returns what --json prints."""

from typing import Any

from . import _native
from ._staging import Model, Path, Staging, parsed


def convert(
    model: Model,
    output: Path,
    *,
    quantize: str | None = None,
    calibration: object = None,
    **options: object,
) -> dict[str, Any]:
    """Converts `model`, verifies the result by running it, and only then replaces `output`.

    `calibration` is a path, arrays with an axis of samples in front, or any iterable of samples.
    """
    with Staging() as staging:
        options |= {"quantize": quantize, "calibration": calibration}
        return staging.convert(staging.model(model), output, options)


def verify(model: Model, other: Model, **options: object) -> dict[str, Any]:
    """Runs both models on the same inputs, and raises MismatchError if they disagree."""
    with Staging() as staging:
        second, first = staging.model(other), staging.model(model)
        words = staging.options(options, ["data"])
        return parsed(_native.verify(first, second, words, staging.sources))


def inspect(model: Model, **options: object) -> dict[str, Any]:
    """The model's format, signatures, operators and costs."""
    with Staging() as staging:
        return parsed(_native.inspect(staging.model(model), staging.options(options)))
