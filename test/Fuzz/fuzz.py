"""Fuzzes each parser for a given CPU time, and lists the kinds of fault that it finds."""

import argparse
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

PARSERS = ["savedmodel", "bundle", "graphdef", "tflite", "stablehlo-text", "stablehlo-bytecode"]
PARSERS += ["mlir-text", "onnx", "pt2", "archive", "npz", "recipe", "statistics", "table"]
PARSERS += ["op-library", "config", "safetensors", "litertlm"]
# libFuzzer ends at a fault, so it runs in rounds, each on a part of the corpus.
ROUND_SECONDS = 15
ROUND_SEEDS = 30
# MLIR's allocator is only partly instrumented, so its poisoning would raise false alarms.
# A large tensor then fails to allocate, which lathe must turn into a refusal.
ASAN = "allow_user_poisoning=0:detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=64"


def kind_of(log):
    """The complaint, and the first place in lathe's own sources."""
    complaint = re.search(r"FAULT: .*|Assertion .*|runtime error: .*|ERROR: .*", log)
    place = re.search(r"/lib/([A-Z]\S+\.cpp:\d+)", log)
    text = re.sub(r"0x\w+|\d+", "N", complaint[0])[:120] if complaint else "no report"
    return f"{text} at {place[1]}" if place else text


def run_round(binary, parser, fixtures, folder, seconds):
    """Returns the CPU time, the log, and the input that ended the round, if any."""
    scratch = folder / "round"
    shutil.rmtree(scratch, ignore_errors=True)
    shutil.copytree(fixtures, scratch)
    (scratch / "corpus").mkdir()
    seeds = list((folder / "corpus").iterdir())
    for seed in random.sample(seeds, min(len(seeds), ROUND_SEEDS)):
        shutil.copy(seed, scratch / "corpus")
    command = [binary, f"--parser={parser}", "corpus", f"-max_total_time={seconds}", "-timeout=25"]
    command += ["-malloc_limit_mb=1000000", "-mutate_depth=2", "-exact_artifact_path=fault"]
    with (scratch / "log").open("w") as log:
        process = subprocess.Popen(
            [*command, "-print_final_stats=1", "-print_funcs=0"],
            cwd=scratch,
            stderr=log,
            env={**os.environ, "ASAN_OPTIONS": ASAN, "UBSAN_OPTIONS": "print_stacktrace=1"},
        )
        _, status, usage = os.wait4(process.pid, 0)
    shutil.copytree(scratch / "corpus", folder / "corpus", dirs_exist_ok=True)
    log, fault = (scratch / "log").read_text(errors="replace"), scratch / "fault"
    if status and not fault.exists():
        sys.exit(log)
    return usage.ru_utime + usage.ru_stime, log, fault if status else None


def fuzz(binary, parser, fixtures, folder, seconds):
    spent, runs, kinds = 0, 0, {}
    while spent < seconds:
        cost, log, fault = run_round(binary, parser, fixtures, folder, min(seconds, ROUND_SECONDS))
        spent += cost
        runs += sum(map(int, re.findall(r"number_of_executed_units: (\d+)", log)))
        if fault and (kind := kind_of(log)) not in kinds:
            kept = kinds[kind] = folder / f"fault-{len(list(folder.glob('fault-*.log')))}"
            shutil.copy(fault, kept)
            kept.with_suffix(".log").write_text(log)
            print(f"{kept}: {kind}", flush=True)
    print(f"{parser}: {spent:.0f} s, {runs} inputs, {len(kinds)} kinds of fault", flush=True)
    return len(kinds)


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("build", type=Path, help="the folder of the sanitize preset")
    options.add_argument("--seconds", type=int, default=600, help="of CPU time, for each parser")
    options.add_argument("--parsers", nargs="+", choices=PARSERS, default=PARSERS)
    args = options.parse_args()

    work = args.build.resolve() / "fuzz"
    fixtures = work / "fixtures"
    if not (work / "seeded").exists():
        root = Path(__file__).resolve().parents[2]
        sys.path += [str(root / "test"), str(root / "benchmarks")]
        from seeds import write_seeds

        corpora = {parser: work / parser / "corpus" for parser in PARSERS}
        for folder in (fixtures, *corpora.values()):
            folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            [root / "build/judges/bin/python", root / "test/Fuzz/torch_seeds.py"]
            + [fixtures, corpora["pt2"], corpora["onnx"]],
            env={**os.environ, "PYTHONPATH": str(root / "test/Language")},
            check=True,
        )
        write_seeds(fixtures, corpora)
        (work / "seeded").touch()
    binary = args.build.resolve() / "bin/lathe-fuzz"
    faults = [fuzz(binary, p, fixtures, work / p, args.seconds) for p in args.parsers]
    sys.exit(any(faults))


if __name__ == "__main__":
    main()
