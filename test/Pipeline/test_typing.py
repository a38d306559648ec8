"""What helps to type a command, and tflite_convert's flags."""

import os
import pty
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from harness import BIN, ROOT, as_runs, assert_same, convert, lathe, normal, run_litert
from tf_harness import freeze

EXAMPLE = ROOT / "examples/digits/saved_model"


@pytest.mark.parametrize(
    "words, meant",
    [
        (["conevrt", EXAMPLE], "convert"),
        (["convert", EXAMPLE, "--otput", "x"], "--output"),
        (["convert", EXAMPLE, "-o", "x", "--input_shape=image=1"], "--input-shape"),
        (["convert", EXAMPLE, "-o", "x", "--calib", "x"], "--calibration"),
        (["convert", EXAMPLE, "-o", "x", "--quantize", "INT8"], "int8"),
        (["inspect", EXAMPLE, "--signature", "serving-default"], "serving_default"),
        (["inspect", EXAMPLE, "--input-shape", "images=1,8,8,1"], "image"),
        (["inspect", EXAMPLE, "--inputs", "imgae"], "image"),
        (["inspect", EXAMPLE, "--outputs", "logit"], "logits"),
        (["inspect", EXAMPLE, "--frobnicate"], None),
    ],
)
def test_a_slip_gets_a_suggestion(words, meant):
    done = subprocess.run([BIN / "lathe", *words], capture_output=True, text=True)
    assert done.returncode in (1, 2)
    assert re.findall(r"did you mean '(.*)'\?", done.stderr) == ([meant] if meant else [])


def test_each_example_in_the_help_is_a_valid_command():
    verbs = re.findall(r"^  ([a-z]+)  ", lathe("--help").stdout, re.M)
    assert "convert" in verbs
    for verb in verbs:
        examples = re.findall(r"^  lathe ([^>\n]*)", lathe(verb, "--help").stdout, re.M)
        assert examples, verb
        for example in examples:
            # The files are missing, but the usage is right.
            lathe(*shlex.split(example), status=0 if verb == "completion" else 1)


@pytest.mark.parametrize(
    "typed, offered",
    [
        ("con", ["convert"]),
        ("convert model --repo", ["--report"]),
        ("convert model --quantize int", ["int8", "int16x8"]),
        ("convert model --target = m", ["micro"]),
        ("inspect --repo", []),
        ("convert mod", []),
        ("completion z", ["zsh"]),
    ],
)
def test_bash_completes(typed, offered):
    script = lathe("completion", "bash").stdout
    script += f"COMP_WORDS=(lathe {typed}); COMP_CWORD={len(typed.split())}; _lathe\n"
    script += 'echo "${COMPREPLY[@]}"'
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == offered


@pytest.mark.parametrize("no_color, is_coloured", [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_it_asks_for_none(no_color, is_coloured):
    ours, theirs = pty.openpty()
    variables = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run([BIN / "lathe", "inspect", "missing"], stderr=theirs, env=variables)
    assert (b"\x1b[" in os.read(ours, 1000)) == is_coloured
    os.close(ours), os.close(theirs)


def test_the_flags_of_tflite_convert_for_a_graph():
    runs = as_runs([normal(2, 3), normal()], [normal(4, 3), normal()])
    _, wanted = freeze(lambda x, y: tf.tanh(x) * y, runs)
    words = "--graph_def_file graph.pb --output_file=model.tflite --enable_v1_converter"
    words += " --input_arrays=x0,x1 --output_arrays y0 --input_shapes=2,3: --mean_values=128"
    assert "--mean_values is not honoured" in lathe(*words.split()).stderr
    assert_same(run_litert("model.tflite", runs[:1]), wanted[:1])
    assert "float32[2,3]" in lathe("inspect", "model.tflite").stdout


@pytest.mark.parametrize(
    "theirs, ours",
    [
        ("--saved_model_tag_set=serve --post_training_quantize=false", ""),
        ("--post_training_quantize --experimental_new_converter True", "--quantize dynamic"),
        ("--post_training_quantize --quantize_to_float16", "--quantize fp16"),
        (
            "--inference_type=QUANTIZED_UINT8 --calibration x.npy",
            "--quantize int8 --io-type uint8 --calibration x.npy",
        ),
    ],
)
def test_the_flags_of_tflite_convert_for_a_saved_model(theirs, ours):
    np.save("x.npy", normal(4, 8, 8, 1))
    lathe(f"--saved_model_dir={EXAMPLE}", "--output_file", "theirs.tflite", *theirs.split())
    convert(EXAMPLE, *ours.split())
    assert Path("theirs.tflite").read_bytes() == Path("model.tflite").read_bytes()
