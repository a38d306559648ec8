"""The manual's code runs, its links lead somewhere, and its flags exist."""

import re
import shutil

import pytest

from harness import ROOT
from manual import follow

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
#: They start from an empty folder. The others start from the example's model and samples.
PATHS = ["docs/jax.md", "docs/keras.md", "docs/microcontrollers.md"]
#: test/Torch follows them.
ELSEWHERE = ["docs/language-models.md", "docs/onnx.md", "docs/pytorch.md"]
OF_OTHER_PROGRAMS = {
    "--accelerator-config",
    "--include",
    "--local-dir",
    "--prompt",
    "--prefix",
    "--install",
    "--no-deps",
    "--help",
    "--print-ops-page",
}


def text_of(page):
    return (ROOT / page).read_text()


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


WITH_CODE = [page for page in PAGES if re.search(r"^```(python|sh)$", text_of(page), re.M)]


@pytest.mark.parametrize("page", [page for page in WITH_CODE if page not in ELSEWHERE])
def test_the_code_runs(page, monkeypatch):
    if page not in PATHS:
        shutil.copytree(ROOT / "examples/digits", ".", dirs_exist_ok=True)
        shutil.copytree(ROOT / "examples", "examples")
    assert "not verified" not in follow(page, monkeypatch)


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text_of(page)):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        assert not anchor or anchor in anchors_of(path), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"({page})" not in text_of("README.md")] == []


@pytest.mark.parametrize("page", sorted({*PAGES} - {"docs/benchmarks.md", "docs/ir.md"}))
def test_the_flags_exist(page):
    def flags(page):
        return set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*(?![\w-])", text_of(page)))

    assert flags(page) - flags("docs/flags.md") - OF_OTHER_PROGRAMS == set()
