"""Compiles what `-o model.cc` writes."""

import subprocess
from pathlib import Path

import numpy as np
import tensorflow as tf

from builtin_forms import Form
from embedded import run_micro
from harness import convert, lathe, read_tflite
from measuring import draws, subject, weights
from tflite_builder import Graph

PROGRAM = r"""
#include "HEADER"
#include <cstdio>

struct Resolver {
METHODS
};

int main() {
  using namespace SPACE;
  Resolver resolver;
  if (!AddOperators(resolver) || reinterpret_cast<uintptr_t>(kModel) % 16 != 0) return 1;
  std::fwrite(kModel, 1, kModelSize, std::fopen("array.tflite", "wb"));
  std::fputs(kInputs[0].name, std::fopen("name.txt", "wb"));
  const Port &y = kOutputs[kOutputCount - 1];
  std::printf("%d %zu %s %d %d %zu %.9g %d", kOperatorCount, kArenaSize, y.dtype, y.rank,
              y.shape[y.rank - 1], y.bytes, double{y.scale}, y.zero_point);
}
"""


def compile_and_run(source, space, methods):
    """The resolver has just `methods`, and counts their calls."""
    body = "\n".join(f'int {name}() {{ return std::printf("+") - 1; }}' for name in methods)
    text = PROGRAM.replace("HEADER", Path(source).with_suffix(".h").name)
    Path("main.cpp").write_text(text.replace("METHODS", body).replace("SPACE", space))
    flags = "-std=c++11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"
    subprocess.run(["g++", *flags, "main.cpp", source], check=True)
    printed = subprocess.run(["./a.out"], capture_output=True, text=True, check=True).stdout
    assert printed.count("+", 0, len(methods) + 1) == len(methods)
    return printed.lstrip("+").split()


def test_the_source_holds_the_model_and_the_header_what_it_needs():
    def function(x):
        y = tf.nn.max_pool2d(tf.nn.conv2d(x, weights(3, 3, 2, 4), 1, "SAME"), 2, 2, "VALID")
        return tf.nn.softmax(tf.reshape(y, (1, 64)) @ weights(64, 5))

    model = subject(function, draws((1, 8, 8, 2)))
    model.quantize("int8", "--io-type", "int8", "--target", "micro")
    report = model.quantize("int8", "--io-type", "int8", output="model.cc")
    assert report["verified"]
    methods = "AddConv2D", "AddMaxPool2D", "AddReshape", "AddFullyConnected", "AddSoftmax"
    count, arena, *port, scale, zero = compile_and_run("model.cc", "model", methods)
    assert Path("array.tflite").read_bytes() == Path("model.tflite").read_bytes()
    assert (int(count), int(arena)) == (len(read_tflite().operatorCodes), report["arena_bytes"])
    assert (port, float(scale), int(zero)) == (["int8", "2", "5", "5"], 1 / 256, -128)
    assert run_micro([[np.zeros((1, 8, 8, 2), np.int8)]], "array.tflite", int(arena))


def test_names_stay_text():
    form = Form("NEG", "float32", 2)
    name = 'a"; */ \\\n#error ??/ %s é'
    form.graph.tensors[0].name = name
    convert(form.save(), output="2 int-x.cpp")
    compile_and_run("2 int-x.cpp", "int_x_model", ["AddNeg"])
    assert Path("name.txt").read_text() == name


def test_a_header_that_someone_wrote_is_kept():
    source = Form("NEG", "float32", 2).save()
    convert(source, output="model.cc")
    convert(source, output="model.cc")
    Path("model.h").write_text("// Mine.\n")
    assert "lathe did not write" in lathe("convert", source, "-o", "model.cc", status=2).stderr
    assert Path("model.h").read_text() == "// Mine.\n"
    assert "Micro" in lathe("convert", source, "-o", "x.cc", "--target", "gpu", status=2).stderr


def test_an_operator_that_micro_lacks_must_be_asked_for():
    graph = Graph()
    graph.op("CUSTOM", [graph.input((2,))], graph.output((2,)), custom="Mine")
    refusal = lathe("convert", graph.save(), "-o", "model.cc", status=1).stderr
    assert "does not run Mine" in refusal
    assert not Path("model.h").exists()
    convert(graph.save(), "--allow-custom-ops", output="model.cc")
    assert 'kCustomOperators[] = {"Mine"}' in Path("model.h").read_text()
    assert "kArenaSize" not in Path("model.h").read_text()
    graph.model.operatorCodes[0].customCode = "ethos-u"
    assert "Vela's output" in lathe("convert", graph.save(), "-o", "x.tflite", status=1).stderr
