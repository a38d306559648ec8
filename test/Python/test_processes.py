"""Threads, forks and files that change under a session. Each runs in a Python of its own."""

import subprocess
import sys
import textwrap

import pytest

from harness import ROOT, convert

PRELUDE = """
import os, shutil, threading, time, warnings
import numpy as np, tensorlathe
name = tensorlathe.inspect("model.tflite")["signatures"]["serving_default"]["inputs"][0]["name"]
inputs = {name: np.ones((2000, 8, 8, 1), "float32")}
session = tensorlathe.Session("model.tflite")
wanted = session.run(inputs)["logits"]

def keep_running():
    def work():
        while True:
            session.run(inputs)
    threading.Thread(target=work, daemon=True).start()
    time.sleep(0.05)
"""


def run(program):
    convert(ROOT / "examples/digits/saved_model", "--signature", "serving_default")
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("attempt", range(3))
def test_python_exits_while_a_daemon_runs(attempt):
    run("keep_running()")


def test_a_child_forked_during_a_run_can_run():
    run("""
        keep_running()
        for _ in range(10):
            if not (child := os.fork()):
                fresh = tensorlathe.Session("model.tflite")
                results = session.run(inputs)["logits"], fresh.run(inputs)["logits"]
                os._exit(int(any((got != wanted).any() for got in results)))
            assert os.waitpid(child, 0)[1] == 0
    """)


def test_a_session_outlives_its_file():
    run("""
        late = tensorlathe.Session("model.tflite")
        open("model.tflite", "w").close()
        assert (late.run(inputs)["logits"] == wanted).all()
    """)


def test_a_warning_that_is_an_error_leaves_the_output():
    run("""
        graph = tensorlathe.Graph()
        graph.output("y", graph.op("Relu", graph.input("x", "float32", [4]) - 1e20))
        open("out", "w").write("earlier")
        warnings.simplefilter("error")
        try:
            tensorlathe.convert(graph, "out")
            raise SystemExit("no warning")
        except tensorlathe.ConversionWarning as warning:
            assert "not verified" in str(warning)
        assert open("out").read() == "earlier"
    """)
