"""Times Session beside LiteRT (with XNNPACK) and TensorFlow.

Give SavedModel folders. Each needs a file inputs_0.npz beside it; with a calibration.npz there too,
it is also timed in int8. All are timed in float and dynamic. LiteRT runs the .tflite that lathe
writes. The rivals take turns in one process,
and a figure is the lowest decile of the times of single runs.
"""

import argparse
import ctypes
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from c_api import BIN, Array, Arrays, Session, check

SIGNATURE = "serving_default"
SELECTION = [("signature", SIGNATURE)]
KINDS = ["float", "int8", "dynamic"]
PARTS = [*KINDS, "matmul", "jit", "load"]
ROUNDS = 5

Call = Callable[[], Any]
clock = time.perf_counter

# Twelve independent sums keep every multiply-add unit busy.
PEAK = """
typedef float V __attribute__((vector_size(WIDTH)));
long flops(long steps, V *out) {
  V sums[12], a = out[12], b = out[13];
  for (int j = 0; j < 12; ++j) sums[j] = out[j];
  for (long i = 0; i < steps; ++i)
    _Pragma("unroll") for (int j = 0; j < 12; ++j) sums[j] = sums[j] * a + b;
  for (int j = 0; j < 12; ++j) out[j] = sums[j];
  return steps * 12 * 2 * WIDTH / 4;
}
long run(void) { static V data[14]; return flops(5000000, data); }
"""

FIRST_RESULT = {
    "lathe": """
from c_api import Session
start = time.perf_counter()
Session(sys.argv[1], [("signature", "serving_default")]).run(inputs)
""",
    "TensorFlow": """
import tensorflow as tf
start = time.perf_counter()
model = tf.saved_model.load(sys.argv[1])
[y.numpy() for y in model.signatures["serving_default"](**inputs).values()]
""",
}


def race(calls: list[Call], seconds: float) -> list[float]:
    """The time of each call. Taking turns spreads the machine's drift over all."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, own in zip(calls, times, strict=True):
            # Idle threads spin for a while, and would take a core from the next rival.
            time.sleep(0.02)
            end = (now := clock()) + seconds / ROUNDS
            while now < end:
                call()
                own.append(-now + (now := clock()))
    return [float(np.quantile(own, 0.1, method="lower")) for own in times]


def name_of(model: Path) -> str:
    return model.parent.name if model.name == "saved_model" else model.name


def inputs_of(model: Path) -> Arrays:
    return dict(np.load(model.parent / "inputs_0.npz"))


def in_litert(path: Path, inputs: Arrays, threads: int) -> tuple[Call, Arrays]:
    interpreter = Interpreter(str(path), num_threads=threads)
    runner = interpreter.get_signature_runner(SIGNATURE)
    ports = runner.get_input_details()
    outputs = runner(**inputs)
    del runner
    kept = [(port["index"], inputs[name]) for name, port in ports.items()]

    def call() -> None:
        interpreter.invoke()

    # LiteRT may reuse an input's memory, which matters only where values steer the work.
    def feed_and_call() -> None:
        for index, array in kept:
            interpreter.set_tensor(index, array)
        interpreter.invoke()

    return call if all(array.dtype.kind == "f" for _, array in kept) else feed_and_call, outputs


def in_tensorflow(model: Path, inputs: Arrays, threads: int) -> Call:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    loaded = tf.saved_model.load(str(model))
    tensors = {name: tf.constant(array) for name, array in inputs.items()}
    loaded.signatures[SIGNATURE](**tensors)
    return lambda: loaded.signatures[SIGNATURE](**tensors)


def time_model(model: Path, file: Path, threads: int, arguments: argparse.Namespace) -> list[float]:
    """The times of Session, LiteRT and perhaps TensorFlow."""
    is_float = file.stem.endswith("float")
    inputs = inputs_of(model)
    litert, wanted = in_litert(file, inputs, threads)
    allowed = {name: 1e-3 * np.abs(array).max(initial=0) for name, array in wanted.items()}
    if not is_float:
        # XNNPACK rounds integers its own way, which is enough to reorder a detector's boxes.
        data, results = model.parent / "inputs_0.npz", file.with_suffix(".npz")
        subprocess.check_output([BIN / "lathe", "run", file, "--data", data, "-o", results])
        theirs, wanted = wanted, dict(np.load(results))
        # Inputs that are rounded on each run amplify the last bit of a float, in LiteRT too.
        for name in wanted if file.stem.endswith("dynamic") else ():
            allowed[name] += 3 * np.abs(theirs[name] - wanted[name]).max(initial=0)
    with Session(model if is_float else file, SELECTION) as session:
        for name, got in session.run(inputs, threads).items():
            np.testing.assert_allclose(got, wanted[name], atol=allowed[name], err_msg=str(file))
        calls = [session.bind(inputs, threads), litert]
        if is_float and not arguments.no_tensorflow:
            calls.append(in_tensorflow(model, inputs, threads))
        return race(calls, arguments.seconds)


def convert(model: Path, kind: str, scratch: Path) -> Path | None:
    file = scratch / f"{name_of(model)}.{kind}.tflite"
    calibration = model.parent / "calibration.npz"
    if kind == "int8" and not calibration.exists():
        return None
    flags = [] if kind == "float" else ["--quantize", kind, "--min-sqnr", "0"]
    flags += (
        ["--calibration", str(calibration), "--eval", str(calibration)] if kind == "int8" else []
    )
    if not file.exists():
        words = ["--signature", SIGNATURE, "--no-verify", *flags]
        subprocess.check_output([BIN / "lathe", "convert", model, "-o", file, *words])
    return file


def compare_models(kind: str, arguments: argparse.Namespace, scratch: Path) -> None:
    files = {m: file for m in arguments.models if (file := convert(m, kind, scratch))}
    if arguments.worker:
        threads = arguments.threads[0]
        print(json.dumps([time_model(m, file, threads, arguments) for m, file in files.items()]))
        return
    # TensorFlow's thread count is set once in a process.
    command = [sys.executable, *sys.argv, "--worker", "--parts", kind, "--files", str(scratch)]
    tables = [
        json.loads(subprocess.check_output([*command, "--threads", str(threads)]))
        for threads in arguments.threads
    ]
    if not files:
        return
    rivals = ["LiteRT", "TensorFlow"][: len(tables[0][0]) - 1]
    heads = [
        f"{n} thread{'s'[: n - 1]}: ms | {' | '.join(rivals)} | Speed-up" for n in arguments.threads
    ]
    print(f"\n| {kind} | {' | '.join(heads)} |\n|---{'|--:' * len(heads) * (len(rivals) + 2)}|")
    for model, *rows in zip(files, *tables, strict=True):
        cells = [[*(f"{1000 * t:.3g}" for t in row), f"{row[1] / row[0]:.2f}"] for row in rows]
        print(f"| {name_of(model)} | {' | '.join(sum(cells, []))} |")
    print()
    for threads, table in zip(arguments.threads, tables, strict=True):
        for i, rival in enumerate(rivals, 1):
            ratios = [row[i] / row[0] for row in table]
            mean = statistics.geometric_mean(ratios)
            print(
                f"- {threads} against {rival}: geometric mean {mean:.2f}, least {min(ratios):.2f}"
            )
    for model, first, last in zip(files, tables[0], tables[-1], strict=True):
        if name_of(model) == "resnet50" and len(tables) > 1:
            print(f"- resnet50 gains {first[0] / last[0]:.2f} times by the threads")


def stablehlo(path: Path, inputs: list[str], result: str, body: list[str]) -> Path:
    """The body's last line gives the result, %y."""
    arguments = ", ".join(f"%x{i}: {kind}" for i, kind in enumerate(inputs))
    lines = "\n".join(body)
    path.write_text(
        f"func.func @main({arguments}) -> {result} {{\n{lines}\nreturn %y : {result}\n}}"
    )
    return path


def noise(*shape: int) -> Array:
    array: Array = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    return array


def compare_with_peak(scratch: Path) -> None:
    width = 64 if "avx512f" in Path("/proc/cpuinfo").read_text() else 32
    flags = ["-O2", "-march=native", "-ffp-contract=fast", f"-DWIDTH={width}", "-shared", "-fPIC"]
    subprocess.run(
        ["clang-22", *flags, "-xc", "-", "-o", scratch / "peak.so"], input=PEAK.encode(), check=True
    )
    peak = ctypes.CDLL(str(scratch / "peak.so")).run
    peak.restype = ctypes.c_long
    print("\n| Square matmul | Right side | GFLOP/s | Peak | Share |\n|--:|---|--:|--:|--:|")
    for size, side in itertools.product((512, 1024, 2048), ("weights", "input")):
        kind, matrix = f"tensor<{size}x{size}xf32>", noise(size, size)
        dot = "%y = stablehlo.dot_general %x0, %x1, contracting_dims = [1] x [0]"
        body = [f"{dot} : ({kind}, {kind}) -> {kind}"]
        if side == "weights":
            body.insert(0, f'%x1 = stablehlo.constant dense<"0x{matrix.tobytes().hex()}"> : {kind}')
        inputs = [kind] if side == "weights" else [kind, kind]
        with Session(stablehlo(scratch / f"{side}{size}.mlir", inputs, kind, body)) as session:
            call = session.bind({"arg0": matrix, "arg1": matrix}, 1)
            check(call())
            ours, best = race([call, peak], 0.5)
        rate, limit = 2 * size**3 / ours / 1e9, peak() / best / 1e9
        print(f"| {size} | {side} | {rate:.1f} | {limit:.1f} | {rate / limit:.0%} |")


def compare_jit(scratch: Path) -> None:
    kind = "tensor<1000000xf32>"
    chain = ["multiply %x0, %x1", "add %0, %x0", "abs %1", "sqrt %2", "subtract %3, %x1"]
    chain += ["tanh %4", "multiply %5, %1", "maximum %6, %x0", "negate %7", "exponential %8"]
    body = [f"%{i} = stablehlo.{op} : {kind}" for i, op in enumerate(chain)]
    body += [
        "%zero = stablehlo.constant dense<0.0> : tensor<f32>",
        "%y = stablehlo.reduce(%9 init: %zero) applies stablehlo.add across dimensions = [0]",
        f": ({kind}, tensor<f32>) -> tensor<f32>",
    ]
    path = stablehlo(scratch / "chain.mlir", [kind, kind], "tensor<f32>", body)
    inputs = {"arg0": noise(10**6), "arg1": noise(10**6)[::-1]}
    with Session(path) as fused, Session(path, jit=False) as plain:
        np.testing.assert_allclose(fused.run(inputs)["result0"], plain.run(inputs)["result0"], 1e-5)
        fast, slow = race([fused.bind(inputs, 1), plain.bind(inputs, 1)], 1)
    print(
        f"\nTen elementwise ops and a sum over a million floats, one thread: {1000 * fast:.3g} ms"
    )
    print(f"with the JIT, {1000 * slow:.3g} ms without: {slow / fast:.2f} times as fast.")


def compare_loading(model: Path) -> None:
    """Each in a fresh process; importing TensorFlow is not counted."""
    start = "import sys, time, numpy\ninputs = dict(numpy.load(sys.argv[2]))"
    seconds = {}
    for rival, script in FIRST_RESULT.items():
        code = f"{start}{script}print(time.perf_counter() - start)"
        folder = model.resolve()
        command = [sys.executable, "-c", code, str(folder), str(folder.parent / "inputs_0.npz")]
        runs = [subprocess.check_output(command, cwd=Path(__file__).parent) for _ in range(2)]
        seconds[rival] = min(map(float, runs))
    ours, theirs = seconds.values()
    print(f"\nLoad to first result for {name_of(model)}: {ours:.3g} s, against {theirs:.3g} s in")
    print(f"TensorFlow: 1/{theirs / ours:.0f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="SavedModel folders")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seconds", type=float, default=0.5, help="how long to time each rival")
    parser.add_argument("--no-tensorflow", action="store_true", help="saves most of the time")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--files", type=Path, help="a folder that keeps the converted files")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.cpu_time:
        global clock
        clock, arguments.threads = time.process_time, [1]
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["LATHE_BIN"] = str(BIN)

    with tempfile.TemporaryDirectory() as temporary:
        scratch = arguments.files or Path(temporary)
        for kind in KINDS:
            if kind in arguments.parts:
                compare_models(kind, arguments, scratch)
        if "matmul" in arguments.parts:
            compare_with_peak(scratch)
        if "jit" in arguments.parts:
            compare_jit(scratch)
        for model in arguments.models:
            if "load" in arguments.parts and name_of(model) == "mobilenet_v2":
                compare_loading(model)


if __name__ == "__main__":
    main()
