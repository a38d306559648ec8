"""How pip builds the package: with conda-forge's toolchain, into a wheel that runs on any Linux."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nanobind
from environments import GLIBC, ROOT
from scikit_build_core import build

TOOLCHAIN = ROOT / "build/toolchain"
#: Packages whose code is in our own libraries. auditwheel brings the others.
LINKED_IN = ["bzip2", "cli11", "eigen", "flatbuffers", "libarchive", "libiconv", "libstdcxx"]
LINKED_IN += ["graphicsmagick", "libgcc", "llvmdev", "mlir", "zlib"]

build_sdist = build.build_sdist


def python(*words: str | Path) -> None:
    subprocess.run([sys.executable, *words], check=True)


def add_licenses(unpacked: Path) -> None:
    bundled = {
        "lib/" + re.sub(r"-[0-9a-f]{8}\b", "", library.name)
        for library in (unpacked / "tensorlathe.libs").iterdir()
    }
    [folder] = unpacked.glob("*.dist-info/licenses")
    for record in (TOOLCHAIN / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if package["name"] in LINKED_IN or bundled & set(package["files"]):
            texts = [TOOLCHAIN / name for name in package["files"] if "share/licenses/" in name]
            texts += Path(package["extracted_package_dir"]).glob("info/licenses/**/*")
            own = folder / f"{package['name']}-{package['version']}"
            own.mkdir()
            for file in filter(Path.is_file, texts):
                shutil.copy(file, own)
    [text] = Path(nanobind.__file__).parents[1].glob("nanobind-*.dist-info/licenses")
    shutil.copytree(text, folder / f"nanobind-{nanobind.__version__}")


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, str | list[str]] | None = None,
    metadata_directory: str | None = None,
) -> str:
    python(ROOT / "scripts/environments.py", "toolchain", TOOLCHAIN)
    os.environ["PATH"] = f"{TOOLCHAIN / 'bin'}:{os.environ['PATH']}"
    os.environ["CMAKE_TOOLCHAIN_FILE"] = str(ROOT / "cmake/Toolchain.cmake")
    os.environ.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))
    tag = f"manylinux_{GLIBC.replace('.', '_')}_{platform.machine()}"
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        plain = scratch / build.build_wheel(temporary, config_settings, metadata_directory)
        python(
            "-m",
            "auditwheel",
            "repair",
            "--only-plat",
            "--plat",
            tag,
            "-w",
            scratch / "repaired",
            plain,
        )
        python("-m", "wheel", "unpack", "-d", scratch / "open", *scratch.glob("repaired/*.whl"))
        [unpacked] = (scratch / "open").iterdir()
        add_licenses(unpacked)
        python("-m", "wheel", "pack", "-d", scratch / "open", unpacked)
        [wheel] = scratch.glob("open/*.whl")
        shutil.copy(wheel, wheel_directory)
    return wheel.name
