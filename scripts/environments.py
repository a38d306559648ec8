"""Installs packages from conda-forge into a folder. It needs neither conda nor root.

usage: python scripts/environments.py NAME FOLDER, where NAME is one of the functions below
"""

import asyncio
import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from rattler import Gateway, Platform, VirtualPackage, install, solve

ROOT = Path(__file__).resolve().parents[1]
CHANNELS = ["conda-forge"]
LLVM = "22.1.0"
#: The oldest that a wheel runs on.
GLIBC = "2.28"

TOOLS = [f"{name} =={LLVM}" for name in ("clangxx", "clang-tools", "lld", "llvmdev")]
TOOLS += [f"sysroot_{Platform.current()} =={GLIBC}", "ccache", "cmake", "ninja", "patchelf"]
#: For the tests, whose TensorFlow limits it.
PYTHON = "python 3.11.*"
LIBRARIES = ["bzip2", "cli11 2.3.*", "eigen 3.4.*", "flatbuffers", "graphicsmagick", "gtest"]
LIBRARIES += ["libarchive", "libhwy", "libpng", "libsndfile", "libtiff", "minizip 4.*", "snappy"]
LIBRARIES += ["zlib", "zstd"]
# Later builds of Lerc and Protobuf need a newer libstdc++ than systems with that glibc have.
LIBRARIES += ["lerc ==4.0.0 *_0"]
#: The rest serves these, though they ask for more: MLIR its shared library, Protobuf an old zlib.
ALONE = [f"mlir =={LLVM}", "libprotobuf ==3.20.1 *_0"]


def fetch(folder: Path, specs: list[str], without_dependencies: Sequence[str] = ()) -> None:
    async def run() -> None:
        records = await solve(CHANNELS, specs, virtual_packages=VirtualPackage.detect())
        for spec in without_dependencies:
            [builds] = await Gateway().query(
                CHANNELS, [Platform.current()], [spec], recursive=False
            )
            records.append(max(builds, key=lambda build: build.build_number))
        await install(records, folder, show_progress=False)

    asyncio.run(run())


def pip_install(folder: Path, requirements: str) -> None:
    pip = [str(folder / "bin/python"), "-m", "pip", "install", "-q", "--root-user-action=ignore"]
    subprocess.run([*pip, "-r", ROOT / requirements], check=True)


def patch(folder: Path, library: str, result: str, *flags: str) -> None:
    """Writes a new file, as the installed ones are links into a cache."""
    lib = folder / "lib"
    command = [str(folder / "bin/patchelf"), *flags, "--output", "patched", library]
    subprocess.run(command, cwd=lib, check=True)
    # auditwheel takes any version of this name for the system's.
    (lib / "patched").write_bytes((lib / "patched").read_bytes().replace(b"GCC_12.", b"NEW_12."))
    (lib / "patched").replace(lib / result)


def toolchain(folder: Path) -> None:
    """The compiler and the libraries. cmake/Toolchain.cmake uses them."""
    fetch(folder, [*TOOLS, PYTHON, *LIBRARIES], without_dependencies=ALONE)
    # MLIR is linked statically, but its CMake package wants its shared libraries to exist.
    targets = (folder / "lib/cmake/mlir/MLIRTargets-release.cmake").read_text()
    for name in re.findall(r'/(lib/lib\w+\.so[\d.]*)"', targets):
        (folder / name).touch()
    # Highway wants one function of a new libgcc. Under another name, a wheel may carry that.
    patch(folder, "libgcc_s.so.1", "libgcc_new.so.1", "--set-soname", "libgcc_new.so.1")
    highway = (folder / "lib/libhwy.so").resolve().name
    patch(folder, highway, highway, "--replace-needed", "libgcc_s.so.1", "libgcc_new.so.1")
    fetch(folder / "oldest", [], without_dependencies=["libstdcxx-ng ==7.5.0"])


def judges(folder: Path) -> None:
    """PyTorch, without the gigabytes of CUDA that PyPI's brings, and ONNX Runtime."""
    fetch(folder, [PYTHON, "pip", "pytorch 2.13.* cpu*"])
    pip_install(folder, "requirements-judges.txt")


def jax(folder: Path) -> None:
    """The newest JAX, which needs a newer Python than TensorFlow allows."""
    fetch(folder, ["python 3.13.*", "pip"])
    pip_install(folder, "requirements-jax.txt")


def oldest_python(folder: Path) -> None:
    fetch(folder, ["python 3.10.*", "pip"])


def vulkan(folder: Path) -> None:
    """Mesa's software driver, on which LiteRT's GPU accelerator runs without a GPU."""
    fetch(folder, ["mesa-lavapipe", "libvulkan-loader"])
    # A folder of its own, so that the path to it shadows none of the system's other libraries.
    loader = folder / "loader/libvulkan.so.1"
    loader.parent.mkdir(exist_ok=True)
    loader.unlink(missing_ok=True)
    loader.symlink_to("../lib/libvulkan.so.1")


if __name__ == "__main__":
    makers: list[Callable[[Path], None]] = [toolchain, judges, jax, oldest_python, vulkan]
    {maker.__name__: maker for maker in makers}[sys.argv[1]](Path(sys.argv[2]).resolve())
    # The threads of rattler can crash an interpreter that shuts down under them.
    os._exit(0)
