"""Times a language model's `decode` in a Session and in LiteRT, from one .tflite file.

Both update the caches in place.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.options import CpuOptions, Options
from c_api import Arrays, Session, check
from runtime import Call, race


def inputs_at(path: Path, share: float) -> Arrays:
    """For the token that follows this share of the context."""
    ports = Interpreter(str(path)).get_signature_runner("decode").get_input_details()
    inputs = {name: np.zeros(port["shape"], port["dtype"]) for name, port in ports.items()}
    position = int(share * (inputs["mask"].size - 1))
    inputs["tokens"][:], inputs["input_pos"][:] = 100, position
    inputs["mask"][..., position + 1 :] = -np.inf
    for name in (name for name in inputs if name.startswith("kv_cache")):
        inputs[name][:] = np.random.default_rng(0).standard_normal(inputs[name].shape)
    return inputs


def in_litert(path: Path, inputs: Arrays, threads: int) -> Call:
    options = Options(cpu_options=CpuOptions(num_threads=threads))
    model = CompiledModel.from_file(str(path), options=options)
    buffers = {name: model.create_input_buffer_by_name("decode", name) for name in inputs}
    for name, array in inputs.items():
        buffers[name].write(array)
    outputs = {name: buffer for name, buffer in buffers.items() if name.startswith("kv_cache")}
    outputs["logits"] = model.create_output_buffer_by_name("decode", "logits")
    return partial(model.run_by_name, "decode", buffers, outputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--seconds", type=float, default=2, help="how long to time each rival")
    arguments = parser.parse_args()

    print("| Context used | Threads | Session: tokens a second | LiteRT | Speed-up |")
    print("|--:" * 5 + "|")
    for share in (0.125, 1):
        inputs = inputs_at(arguments.model, share)
        for threads in (1, 2):
            with Session(arguments.model, [("signature", "decode")]) as session:
                call = session.bind(inputs, threads, in_place=True)
                check(call())
                litert = in_litert(arguments.model, inputs, threads)
                ours, theirs = race([call, litert], arguments.seconds)
            speeds = f"{1 / ours:.1f} | {1 / theirs:.1f} | {theirs / ours:.2f}"
            print(f"| {share:.0%} | {threads} | {speeds} |")


if __name__ == "__main__":
    main()
