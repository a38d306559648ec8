# ruff: noqa: F821
import os
from pathlib import Path

import lit.formats

binaries = Path(os.environ.get("LATHE_BIN", Path(__file__).parents[1] / "build/bin")).resolve()
config.name = "lathe"
config.suffixes = [".mlir"]
config.test_format = lit.formats.ShTest()
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(binaries.parent / "lit")
config.environment["PATH"] = f"{binaries}:/usr/lib/llvm-22/bin:{os.environ['PATH']}"
