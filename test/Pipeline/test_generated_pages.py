import subprocess
import sys

import pytest

from harness import BIN, ROOT

GENERATORS = {
    "ops.md": [BIN / "lathe-opt", "--print-ops-page"],
    "flags.md": [sys.executable, ROOT / "scripts/flags_page.py", BIN / "lathe"],
    "ir.md": [sys.executable, ROOT / "scripts/ir_page.py", BIN / "lathe-opt"],
}


@pytest.mark.parametrize("page", GENERATORS)
def test_the_page_is_current(page):
    wanted = subprocess.check_output(GENERATORS[page], text=True)
    assert (ROOT / "docs" / page).read_text() == wanted, "run the command at the top of the page"
