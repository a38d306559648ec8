"""Runs `lathe` under resource limits, and says what it cost."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LATHE = Path(os.environ.get("LATHE_BIN", Path(__file__).parents[1] / "build/bin")) / "lathe"


@dataclass
class Conversion:
    report: dict[str, Any]
    cpu_seconds: float
    # The peak resident set, mapped files included.
    megabytes: float


def convert_within(limit: str, model: Path, output: Path, *flags: str) -> Conversion:
    """`limit` is an option of prlimit. Exits unless the model converts and verifies."""
    with tempfile.NamedTemporaryFile("r") as record:
        timed = ["/usr/bin/time", "-f", "%U %S %M", "-o", record.name, "prlimit", limit]
        command = [*timed, str(LATHE), "convert", str(model), "-o", str(output), "--json", *flags]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode or not (report := json.loads(done.stdout))["verified"]:
            sys.exit(f"{' '.join(command)}\nstatus {done.returncode}\n{done.stderr}{done.stdout}")
        user, system, kilobytes = map(float, record.read().split())
    return Conversion(report, user + system, kilobytes * 1024 / 1e6)
