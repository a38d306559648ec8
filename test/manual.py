"""Follows a page of the manual, as its reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from harness import BIN, ROOT

PACKAGE = str(BIN.parent / "python")


def follow(page, monkeypatch):
    """Runs its `python` and `sh` blocks in order, in this folder. Gives what the commands print."""
    commands = Path(".bin").resolve()
    commands.mkdir(exist_ok=True)
    for name in ("lathe", "lathe-tflite-convert"):
        (commands / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" -m tensorlathe "$@"\n')
        (commands / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{commands}:{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", PACKAGE)
    monkeypatch.syspath_prepend(PACKAGE)
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    assert blocks
    names, printed = {"__name__": "__main__"}, ""
    for language, code in blocks:
        if language == "python":
            exec(compile(code, page, "exec"), names)
        else:
            done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert done.returncode == 0, code + done.stderr
            printed += done.stdout
    return printed
