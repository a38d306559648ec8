"""The command line's verbs. Each takes its flags as keywords, and returns what --json prints."""

from typing import Any

from ._staging import Model, Path, Staging, call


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
        path = staging.model(model)
        options |= {"output": output, "quantize": quantize, "calibration": calibration}
        return call("convert", [(b"MODEL", path), *staging.options(options, path)])


def verify(model: Model, other: Model, **options: object) -> dict[str, Any]:
    """Runs both models on the same inputs, and raises MismatchError if they disagree."""
    with Staging() as staging:
        other_path, path = staging.model(other), staging.model(model)
        words = staging.options(options, path)
        return call("verify", [(b"MODEL", path), (b"OTHER", other_path), *words])


def inspect(model: Model, **options: object) -> dict[str, Any]:
    """The model's format, signatures, operators and costs."""
    with Staging() as staging:
        return call("inspect", [(b"MODEL", staging.model(model)), *staging.options(options)])
