import json
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorlathe
from harness import IS_SANITIZED, ROOT, assert_same, lathe, normal, run_litert, run_session
from tf_harness import run_tensorflow, save

EXAMPLE = ROOT / "examples/digits/saved_model"
IMAGES = normal(12, 1, 8, 8, 1)


def python(*words, status=0):
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def counting_loop():
    graph = tensorlathe.Graph()
    trips = graph.input("trips", "int64", [])
    graph.output("count", graph.loop(lambda i: i != trips, lambda i: i + 1, np.int64(0)))
    return graph


def test_the_verbs_give_what_the_command_line_does():
    report = tensorlathe.convert(
        EXAMPLE, "a.tflite", input_shape={"image": [2, 8, 8, 1]}, threads=1
    )
    flags = ["--json", "--input-shape", "image=2,8,8,1"]
    printed = json.loads(lathe("convert", EXAMPLE, "-o", "b.tflite", *flags).stdout)
    assert report["verified"] and report.keys() == printed.keys()
    assert Path("a.tflite").read_bytes() == Path("b.tflite").read_bytes()
    assert tensorlathe.inspect(EXAMPLE) == json.loads(lathe("inspect", EXAMPLE, "--json").stdout)
    content = Path("a.tflite").read_bytes()
    assert tensorlathe.verify(EXAMPLE, content, data={"image": normal(2, 8, 8, 1)})["runs"] == 1


@pytest.mark.parametrize(
    "samples",
    [
        lambda: IMAGES,
        lambda: {"image": IMAGES},
        lambda: iter(IMAGES),
        lambda: ([image.astype(np.float64)] for image in IMAGES),
        lambda: lambda: ({"image": tf.constant(image)} for image in IMAGES),
        lambda: tf.data.Dataset.from_tensor_slices(IMAGES),
        lambda: [image[0] for image in IMAGES],
        lambda: [Path("samples.npz")],
    ],
)
def test_any_iterable_calibrates_as_a_file_does(samples):
    np.savez("samples.npz", image=IMAGES)
    tensorlathe.convert(EXAMPLE, "file.tflite", quantize="int8", calibration="samples.npz")
    report = tensorlathe.convert(EXAMPLE, "any.tflite", quantize="int8", calibration=samples())
    assert report["quantization"]["calibration_samples"] == len(IMAGES)
    assert Path("any.tflite").read_bytes() == Path("file.tflite").read_bytes()


@pytest.mark.parametrize(
    "options, kind, text",
    [
        ({"quantise": "int8"}, tensorlathe.UsageError, "did you mean '--quantize'"),
        ({"to": ["mlir", "tflite"]}, tensorlathe.UsageError, "only one value"),
        ({"signature": "predict"}, tensorlathe.Error, "the model has 'serving_default'"),
        ({"report": True}, tensorlathe.UsageError, "takes a value"),
        (
            {"quantize": "int8", "calibration": [IMAGES[0], normal(1, 7, 8, 1)]},
            tensorlathe.Error,
            r"sample 1 of calibration: .*\[1,7,8,1\]",
        ),
        ({"calibration": iter([])}, tensorlathe.UsageError, "holds no samples"),
        (
            {"quantize": "int8", "calibration": [(IMAGES[0], 7)]},
            tensorlathe.UsageError,
            "sample 0 .* 2 arrays",
        ),
        ({"calibration": [{"image": None}]}, tensorlathe.Error, "neither numbers nor text"),
        (
            {"quantize": "int8", "calibration": IMAGES, "min_sqnr": 200},
            tensorlathe.MismatchError,
            "budget",
        ),
    ],
)
def test_errors_are_exceptions_and_write_nothing(options, kind, text):
    with pytest.raises(kind, match=text) as caught:
        tensorlathe.convert(EXAMPLE, "model.tflite", **options)
    assert caught.type is kind and os.listdir() == []


def test_warnings_name_the_caller():
    with pytest.warns(tensorlathe.ConversionWarning, match="--sparsify") as caught:
        tensorlathe.convert(EXAMPLE, "model.tflite", sparsify=True)
    assert caught[0].filename == __file__


def test_a_session_keeps_state_and_takes_arrays_in_any_layout():
    total = tf.Variable(np.zeros((2, 3), np.float32))
    x = normal(2, 3)
    runs = [{"x": x, "words": np.array([b"a", "é".encode()], object)}] * 5
    save(lambda x, words: {"sum": total.assign_add(x), "same": tf.identity(words)}, runs, [total])
    session = tensorlathe.Session("saved_model")
    misaligned = np.frombuffer(b"?" + x.tobytes(), np.float32, offset=1).reshape(2, 3)
    forms = [x, np.asfortranarray(x), x.astype(">f4"), x.tolist(), misaligned]
    got = [session.run({"x": form, "words": ["a", "é"]}) for form in forms]
    assert_same(got, run_tensorflow("saved_model", runs))
    with pytest.raises(tensorlathe.UsageError, match="did you mean 'words'"):
        session.run({"x": x, "word": ["a", "b"]})
    with pytest.raises(tensorlathe.Error, match=r"float32\[2,3\]"):
        session.run({"x": x.T, "words": ["a", "b"]})


def test_a_session_neither_copies_nor_keeps_an_input():
    graph = tensorlathe.Graph()
    x = graph.input("x", "float32", [None])
    graph.output("first", graph.op("Slice", x, [0], [2]))
    session = tensorlathe.Session(graph)
    given = np.arange(1 << 22, dtype=np.float32)
    tracemalloc.start()
    first = session.run({"x": given})["first"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    given[:] = -1
    assert first.tolist() == [0, 1] and peak < given.nbytes / 100


def test_a_run_lets_other_threads_go_on_and_ctrl_c_stops_it():
    session = tensorlathe.Session(counting_loop())

    def interrupt():
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        for work in (
            lambda: session.run({"trips": -1}),
            lambda: tensorlathe.convert(counting_loop(), "model.tflite", data={"trips": -1}),
        ):
            with pytest.raises(KeyboardInterrupt):
                threading.Thread(target=interrupt).start()
                work()
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert os.listdir() == [] and session.run({"trips": 5})["count"] == 5


@pytest.mark.skipif(IS_SANITIZED, reason="ASan holds on to freed memory")
def test_conversions_do_not_grow_the_process():
    script = """
import os, sys, numpy as np, tensorlathe
def held():
    return int(open("/proc/self/statm").read().split()[1]) * 4096, len(os.listdir("/proc/self/fd"))
samples = list(np.random.default_rng(0).random((2, 1, 8, 8, 1)))
for i in range(220):
    options = {"quantize": "int8", "calibration": samples} if i % 10 == 0 else {}
    tensorlathe.convert(sys.argv[1], "model.tflite", **options)
    if i in (19, 219):
        print(*held())
"""
    memory, files, memory_after, files_after = map(
        int, python("-c", script, EXAMPLE).stdout.split()
    )
    assert memory_after - memory < 2 << 20 and files_after == files


@pytest.mark.parametrize(
    "order",
    ["tensorlathe, jax, ai_edge_litert.interpreter, tensorflow", "tensorflow, jax, tensorlathe"],
)
def test_it_shares_a_process_with_other_compilers(order):
    script = f"""
import sys, {order}, ai_edge_litert.interpreter, numpy as np
x = np.ones((1, 8, 8, 1), np.float32)
tensorlathe.convert(sys.argv[1], "model.tflite")
ours = tensorlathe.Session("model.tflite").run({{"image": x}})["logits"]
model = tensorflow.saved_model.load(sys.argv[1])
np.testing.assert_allclose(ours, model.signatures["serving_default"](image=x)["logits"], atol=1e-4)
runner = ai_edge_litert.interpreter.Interpreter("model.tflite").get_signature_runner()
np.testing.assert_allclose(ours, runner(image=x)["logits"], atol=1e-4)
print(jax.jit(lambda x: x.sum())(x))
"""
    assert python("-c", script, EXAMPLE).stdout == "64.0\n"


def test_the_module_exports_nothing_else():
    words = ["nm", "-D", "--defined-only", "-j", tensorlathe._native.__file__]
    assert subprocess.check_output(words, text=True).split() == ["PyInit__native"]


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_a_keras_file_goes_through_keras(name):
    model = keras.Sequential([keras.Input([3], name="x"), keras.layers.Dense(2, "tanh")])
    model.save(name)
    if name.endswith(".h5"):
        python("-m", "tensorlathe", f"--keras_model_file={name}", "--output_file=model.tflite")
    else:
        assert tensorlathe.convert(name, "model.tflite")["signatures"] == ["serving_default"]
    x = normal(4, 3)
    assert_same(run_litert("model.tflite", [{"x": x}]), [{"output_0": model(x)}])
    # -S leaves out all installed packages.
    assert (
        "pip install keras" in python("-S", "-m", "tensorlathe", "inspect", name, status=1).stderr
    )


def test_the_package_shares_a_process_with_the_library():
    inputs = {"image": IMAGES[0]}
    assert_same([tensorlathe.Session(EXAMPLE).run(inputs)], run_session(EXAMPLE, [inputs]))


def test_bytes_and_generators_need_no_temporary_folder():
    tensorlathe.convert(EXAMPLE, "float.tflite")
    script = """
import pathlib, tempfile, numpy as np, tensorlathe
tempfile.tempdir = "/proc/none"
images = np.random.default_rng(0).random((8, 1, 8, 8, 1), np.float32)
samples = ({"image": image} for image in images)
source = pathlib.Path("float.tflite").read_bytes()
assert tensorlathe.convert(source, "int8.tflite", quantize="int8", calibration=samples)["verified"]
session = tensorlathe.Session(pathlib.Path("int8.tflite").read_bytes())
print(*[output.shape for output in session.run({"image": images[0]}).values()])
"""
    environment = os.environ | {"TMPDIR": "/proc/none"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert done.stdout == b"(1, 10)\n", done.stderr
