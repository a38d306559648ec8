"""Converts a language model's folder beside litert-torch, and runs the bundles in LiteRT-LM.

Perplexity is that of passages of Python's own help. Others of its passages calibrate.
"""

import argparse
import math
import resource
import statistics
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from pydoc_data.topics import topics

import litert_lm
from convert import LATHE

CONTEXT = 2048
PEER_RECIPES = {"dynamic": "dynamic_wi8_afp32", "dynamic-int4": "dynamic_wi4b32_afp32"}


@dataclass
class Bundle:
    name: str
    path: Path
    seconds: float
    speeds: list[float] = field(default_factory=list)


def passages() -> tuple[list[str], list[str]]:
    """To calibrate on, and to judge on."""
    parts = (part for _, text in sorted(topics.items()) for part in text.split("\n\n"))
    found = dict.fromkeys(" ".join(part.split()) for part in parts if part[:1].isalpha())
    long = [part for part in found if len(part) > 300 and part.isascii()]
    return long[: len(long) // 2], long[len(long) // 2 :]


def cpu_seconds(command: list[str | Path]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def perplexity(path: Path, texts: list[str]) -> float:
    surprise, tokens = 0.0, 0
    with litert_lm.Engine(str(path), cache_dir=":nocache") as engine:
        for text in texts:
            first, rest = text.split(" ", 1)
            with engine.create_session(apply_prompt_template=False) as session:
                session.run_prefill([first])
                scored = session.run_text_scoring([" " + rest], store_token_lengths=True)
            surprise += abs(scored.scores[0])
            tokens += scored.token_lengths[0]
    return math.exp(surprise / tokens)


def decoding_speed(path: Path) -> float:
    run = litert_lm.Benchmark(
        str(path),
        litert_lm.Backend.CPU(thread_count=2),
        prefill_tokens=128,
        decode_tokens=32,
        max_num_tokens=CONTEXT,
        cache_dir=":nocache",
    )
    return float(run.run().last_decode_tokens_per_second)


def convert_all(arguments: argparse.Namespace, scratch: Path) -> list[Bundle]:
    calibration = scratch / "calibration.txt"
    calibration.write_text("\n".join(passages()[0]))
    flags: dict[str, list[str | Path]] = {"float": []}
    flags |= {mode: ["--quantize", mode] for mode in PEER_RECIPES}
    flags["dynamic-int4, calibrated"] = [*flags["dynamic-int4"], "--calibration", calibration]
    bundles: list[Bundle] = []
    for name, own in flags.items():
        path = scratch / f"{len(bundles)}.litertlm"
        command = [LATHE, "convert", arguments.folder, "-o", path, *own]
        bundles.append(Bundle(name, path, cpu_seconds(command)))
    for mode, recipe in PEER_RECIPES.items() if arguments.litert_torch else ():
        command = [arguments.litert_torch, "export_hf", arguments.folder, scratch / mode]
        command += [f"--quantization_recipe={recipe}", f"--cache_length={CONTEXT}"]
        seconds = cpu_seconds([*command, "--prefill_lengths=[128]"])
        path = next((scratch / mode).glob("*.litertlm"))
        bundles.append(Bundle(f"litert-torch, {mode}", path, seconds))
    return bundles


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--litert-torch", metavar="PROGRAM", help="its command, if it is to run")
    parser.add_argument("--passages", type=int, default=12, help="how many to judge on")
    arguments = parser.parse_args()

    judged = passages()[1]
    judged = judged[:: len(judged) // arguments.passages][: arguments.passages]
    with tempfile.TemporaryDirectory() as scratch:
        bundles = convert_all(arguments, Path(scratch))
        for _ in range(3):
            for bundle in bundles:
                bundle.speeds.append(decoding_speed(bundle.path))
        print("| Bundle | CPU time: s | MB | Perplexity | Decodes: tokens a second |")
        print("|---" + "|--:" * 4 + "|")
        for bundle in bundles:
            megabytes, speed = bundle.path.stat().st_size / 1e6, statistics.median(bundle.speeds)
            print(
                f"| {bundle.name} | {bundle.seconds:.1f} | {megabytes:.1f}",
                f"| {perplexity(bundle.path, judged):.2f} | {speed:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
