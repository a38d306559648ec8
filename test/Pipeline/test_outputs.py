"""No output may take the place of an input or of another output, and a failure changes nothing."""

import os
import shutil
import signal
import subprocess
import tarfile
import time
from pathlib import Path

import numpy as np
import pytest

from harness import BIN, ROOT, convert, lathe

EXAMPLE = ROOT / "examples/digits/saved_model"
SAMPLES = ROOT / "examples/digits/samples.npz"


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def with_files(in_scratch_folder):
    convert(EXAMPLE, output="m.tflite")
    Path("data").mkdir()
    shutil.copy(SAMPLES, "data/samples.npz")
    np.savez("one.npz", **{name: x[:1] for name, x in np.load(SAMPLES).items()})
    Path("out").write_text("an earlier file")
    Path("link").symlink_to("out")


@pytest.mark.parametrize(
    "command",
    [
        "bench m.tflite --trace m.tflite",
        "bench m.tflite --data one.npz --trace ./one.npz",
        "convert m.tflite -o out --quantize dynamic --write-recipe out",
        "convert m.tflite -o new --quantize dynamic --write-recipe data/../new",
        "convert m.tflite -o out --report link",
        "convert m.tflite -o data/samples.npz --quantize int8 --calibration data",
        "calibrate m.tflite -o data/samples.npz --calibration data",
        "run m.tflite --data one.npz -o out --data one.npz -o link",
    ],
)
def test_a_clash_is_a_usage_error(command):
    before = files()
    lathe(*command.split(), status=2)
    assert files() == before


def test_a_model_may_be_written_again_beside_its_data():
    for _ in range(2):
        convert("m.tflite", "--quantize", "int8", "--calibration", "data", output="data/q.tflite")
    assert Path("data/samples.npz").read_bytes() == SAMPLES.read_bytes()


def test_a_report_to_a_stream_spares_the_log():
    with open("out", "a") as log:
        command = [BIN / "lathe", "convert", "m.tflite", "-o", "new", "--report", "/dev/stdout"]
        assert subprocess.run(command, stdout=log).returncode == 2
    assert Path("out").read_text() == "an earlier file"


@pytest.mark.parametrize(
    "command",
    [
        "convert m.tflite -o out --report new.html",
        "calibrate m.tflite -o out --calibration data",
        "run m.tflite --data one.npz -o out",
        "bench m.tflite --runs 1 --trace out",
    ],
)
@pytest.mark.parametrize("stdout", ["full", "closed", "unread"])
def test_nothing_is_replaced_if_the_user_cannot_be_told(command, stdout):
    before = files()
    reader, writer = os.pipe()
    os.close(reader)
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [BIN / "lathe", *command.split()],
            stdout=full if stdout == "full" else writer,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: stdout == "closed" and os.close(1),
        )
    os.close(writer)
    assert done.returncode == (-signal.SIGPIPE if stdout == "unread" else 1), done.stderr
    assert files() == before


def test_ctrl_c_leaves_no_unpacked_archive(monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("temporary").resolve()))
    with open("filler", "wb") as filler:
        filler.truncate(1 << 28)
    with tarfile.open("model.tar", "w") as archive:
        archive.add("filler")
        archive.add(EXAMPLE, "model")
    process = subprocess.Popen([BIN / "lathe", "convert", "model.tar", "-o", "out"])
    while process.poll() is None and not os.listdir("temporary"):
        time.sleep(0.001)
    process.send_signal(signal.SIGINT)
    assert process.wait() == -signal.SIGINT
    assert os.listdir("temporary") == [] and Path("out").read_text() == "an earlier file"
