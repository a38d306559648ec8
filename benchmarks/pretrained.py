"""Measures int8 and --quantize auto on real pretrained weights, in LiteRT."""

import argparse
import tempfile
from pathlib import Path

import pretrained_models
from quality import Subject


def measure(subject: Subject, *flags: str) -> float:
    """Prints a row, and returns the SQNR on the samples that lathe held out."""
    quality, report = subject.quantize(*flags, "--calibration", subject.calibration)
    held_out: float = report["outputs"][0]["sqnr_db"]
    modes = ", ".join(f"{n} {mode}" for mode, n in report["ops_by_mode"].items() if mode != "float")
    shown = " ".join(flags).removesuffix(" --min-sqnr -200")
    print(
        f"| {subject.folder.name} | `{shown}` | {modes} | {quality.size / 1e6:.1f} "
        f"| {held_out:.1f} | {quality.sqnr:.1f} | {quality.agreement:.0f}% "
        f"| {quality.seconds:.0f} |",
        flush=True,
    )
    return held_out


def between(subject: Subject, low: str, high: str, *flags: str) -> None:
    """Two uniform modes, and auto with a budget half-way between what they reach."""
    # A budget that nothing misses makes lathe hold out the same samples as for auto.
    reached = [measure(subject, mode, *flags, "--min-sqnr", "-200") for mode in (low, high)]
    measure(subject, "auto", *flags, "--min-sqnr", f"{sum(reached) / 2:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models are written, and found again")
    parser.add_argument("--only", choices=pretrained_models.MODELS)
    args = parser.parse_args()
    print("| Model | `--quantize` | Ops | MB | Held out: dB | LiteRT: dB | Top-1 agreement | s |")
    print("|---|---|---|--:|--:|--:|--:|--:|")
    for name in [args.only] if args.only else pretrained_models.MODELS:
        if not (args.folder / name / "test.npz").exists():
            pretrained_models.write(args.folder / name)
        with tempfile.TemporaryDirectory() as scratch:
            subject = Subject(args.folder / name, Path(scratch))
            between(subject, "weight-int4", "weight-int8")
            between(subject, "int8", "int16x8", "--integer-only")


if __name__ == "__main__":
    main()
