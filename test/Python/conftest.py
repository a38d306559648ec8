import os
import sys

from harness import BIN

# The package as the build lays it out, also for the programs that tests start.
PACKAGE = str(BIN.parent / "python")
sys.path.insert(0, PACKAGE)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [PACKAGE, os.environ.get("PYTHONPATH")]))
