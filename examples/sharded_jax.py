"""Runs a converted model under JAX, with its batch split over four CPU devices.

lathe convert examples/digits/saved_model -o digits.jax
python examples/sharded_jax.py digits.jax
"""

import sys
from pathlib import Path

import jax
import numpy as np

DEVICES = 4


def main(path: str) -> None:
    jax.config.update("jax_num_cpu_devices", DEVICES)
    model = jax.export.deserialize(bytearray(Path(path).read_bytes()))
    images = np.random.default_rng(0).random((8 * DEVICES, 8, 8, 1), dtype=np.float32)

    mesh = jax.sharding.Mesh(jax.devices("cpu"), ("batch",))
    by_batch = jax.NamedSharding(mesh, jax.P("batch"))
    scores = jax.jit(model.call, out_shardings=by_batch)(jax.device_put(images, by_batch))

    for shard in scores.addressable_shards:
        print(f"{shard.device}: rows {shard.index[0].start} to {shard.index[0].stop}")
    print("the same as on one device:", np.allclose(scores, model.call(images), atol=1e-5))


if __name__ == "__main__":
    main(sys.argv[1])
