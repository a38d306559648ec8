"""Holds lathe's verdicts and budgets against what pretrained models then do in LiteRT."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import pretrained_models
from quality import Quality, Subject

#: A budget that nothing misses makes lathe hold out the same samples as for auto.
LOOSE = ("--min-cosine", "-1")
MODES = ("dynamic", "dynamic-int4", "int8", "int8 --integer-only")


def judge(subject: Subject, mode: str, repairs: bool) -> None:
    """Prints a row for the mode as it is, and one for its repair if it gets one."""

    def row(verdict: str, quality: Quality, report: dict[str, Any]) -> None:
        own = report["outputs"][0]
        task = f"{quality.perplexity:.1f}" if quality.perplexity else ""
        print(
            f"| {subject.folder.name} | `{mode}` | {verdict} | {own['sqnr_db']:.1f} "
            f"| {own['cosine']:.4f} | {100 * own['top1_agreement']:.0f}% "
            f"| {own['kl_divergence']:.3f} "
            f"| {quality.agreement:.0f}% | {task} | {quality.size / 1e6:.1f} "
            f"| {quality.seconds:.0f} |",
            flush=True,
        )

    flags: list[str | Path] = [*mode.split(), "--calibration", subject.calibration]
    quality, report = subject.quantize(*flags, "--min-sqnr", "0")
    row("ruined" if report["outputs"][0]["collapsed"] else "usable", quality, report)
    if repairs and "int4" not in mode and report["outputs"][0]["sqnr_db"] < 20:
        quality, report = subject.quantize(*flags)
        row(f"{len(report['repaired'])} layers repaired", quality, report)


def measure(subject: Subject, *flags: str) -> float:
    """Prints a row, and returns the SQNR on the samples that lathe held out."""
    quality, report = subject.quantize(*flags, "--calibration", subject.calibration)
    held_out: float = report["outputs"][0]["sqnr_db"]
    modes = ", ".join(f"{n} {mode}" for mode, n in report["ops_by_mode"].items() if mode != "float")
    shown = " ".join(flags).removesuffix(" " + " ".join(LOOSE))
    print(
        f"| {subject.folder.name} | `{shown}` | {modes} | {quality.size / 1e6:.1f} "
        f"| {held_out:.1f} | {quality.sqnr:.1f} | {quality.agreement:.0f}% "
        f"| {quality.seconds:.0f} |",
        flush=True,
    )
    return held_out


def between(subject: Subject, low: str, high: str, *flags: str) -> None:
    """Two uniform modes, and auto with a budget half-way between what they reach."""
    reached = [measure(subject, mode, *flags, *LOOSE) for mode in (low, high)]
    measure(subject, "auto", *flags, "--min-sqnr", f"{sum(reached) / 2:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models are written, and found again")
    parser.add_argument("--only", choices=pretrained_models.MODELS)
    parser.add_argument("--budgets", action="store_true", help="measure --quantize auto instead")
    parser.add_argument("--repairs", action="store_true", help="also repair what is under 20 dB")
    args = parser.parse_args()
    own = ["Verdict", "dB", "Cosine", "Top-1", "KL", "LiteRT: top-1", "Perplexity", "MB"]
    if args.budgets:
        own = ["Ops", "MB", "Held out: dB", "LiteRT: dB", "Top-1 agreement"]
    print("|", " | ".join(["Model", "`--quantize`", *own, "s"]), "|")
    print("|---|---|---|" + "--:|" * len(own))
    for name in [args.only] if args.only else pretrained_models.MODELS:
        if not (args.folder / name / "test.npz").exists():
            pretrained_models.write(args.folder / name)
        with tempfile.TemporaryDirectory() as scratch:
            subject = Subject(args.folder / name, Path(scratch))
            if args.budgets:
                between(subject, "dynamic-int4", "dynamic")
                between(subject, "int8", "int16x8", "--integer-only")
                continue
            if task := subject.measure(subject.float_file).perplexity:
                print(f"| {name} | float | | | | | | | {task:.1f} | | |")
            for mode in MODES:
                judge(subject, mode, args.repairs)


if __name__ == "__main__":
    main()
