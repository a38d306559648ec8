import subprocess
from pathlib import Path

import numpy as np
import tensorflow as tf

from harness import BIN, ROOT, normal
from tf_harness import run_tensorflow, save


def call(*words):
    done = subprocess.run([*map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_an_outside_project_finds_the_installed_package(tmp_path):
    call("cmake", "--install", BIN.parent, "--prefix", "prefix")
    prefix = f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}"
    call("cmake", "-S", ROOT / "test/API/consumer", "-B", "build", "-GNinja", prefix)
    call("cmake", "--build", "build")
    runs = [{"x": np.ones((2, 5), np.float32)}]
    model = save(lambda x: tf.tanh(x @ normal(5, 3)), runs)
    wanted = run_tensorflow(model, runs)[0]["y0"].numpy().ravel()
    for program in ("build/in_cpp", "build/in_c"):
        np.testing.assert_allclose([*map(float, call(program, model).split())], wanted, atol=1e-5)
    gradient = np.tile((1 - wanted[:3] ** 2) @ normal(5, 3).T, 2)
    printed = call("build/gradients", model).split()
    np.testing.assert_allclose([*map(float, printed)], gradient, atol=1e-5)
    assert "lathe" in call("prefix/bin/lathe", "--version")


def test_the_library_exports_only_the_api():
    names = call("nm", "-DC", "--defined-only", "-j", BIN.parent / "lib/liblathe.so").splitlines()
    assert "lathe_session_run" in names
    assert [name for name in names if not name.startswith(("lathe_", "lathe::v1::"))] == []


def test_no_library_is_taken_from_the_working_folder():
    for name in ("libhwy.so.1", "libm.so.6", "libsnappy.so.1"):
        Path(name).write_text("a stranger's file")
    call(BIN / "lathe", "--version")
    call(BIN / "lathe-api-tests", "--gtest_list_tests")
