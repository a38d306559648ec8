"""Draws the shapes, dtypes, attributes and values of one trial of an op."""

import numpy as np
import tensorflow as tf

FLOATS = ["float32", "float32", "float16", "float64"]
SIGNED = ["int8", "int16", "int32", "int64"]
INTEGERS = [*SIGNED, "uint8", "uint16", "uint32"]
REALS = FLOATS + INTEGERS
COMPLEX = ["complex64", "complex128"]
NUMBERS = REALS + COMPLEX
ANY = [*NUMBERS, "bool", "uint64"]
INDICES = ["int32", "int64"]

CASES = {}


def case(function):
    """Registers `function(draw)`, which returns a function of tensors and then its inputs."""
    CASES[function.__name__] = function
    return function


class Draw:
    """Two draws of one seed make the same choices, but their values and free sizes differ."""

    def __init__(self, seed, run):
        self.choices = np.random.default_rng(seed)
        self.values = np.random.default_rng([*seed, run])
        self.growth = run * self.int(0, 1)

    def int(self, low, high):
        return int(self.choices.integers(low, high + 1))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def flag(self):
        return bool(self.int(0, 1))

    def pick(self, options):
        return options[self.int(0, len(options) - 1)]

    def order(self, count):
        return self.choices.permutation(count).tolist()

    def axis(self, shape):
        return self.int(-len(shape), len(shape) - 1)

    def size(self, low=1, high=4):
        """A size that may differ between the runs, and is then dynamic."""
        return self.int(low, high) + self.growth * self.int(0, 1)

    def shape(self, low=0, high=7):
        rank = self.int(low, high)
        return [self.size(1, 4 if rank < 5 else 2) for _ in range(rank)]

    def broadcast_of(self, shape):
        return [size if self.int(0, 2) else 1 for size in shape][self.int(0, len(shape)) :]

    def array(self, shape, dtype="float32", extremes=False):
        """Small numbers with ties and zeros among them, or any that the dtype holds."""
        kind = np.dtype(dtype).kind
        if kind == "c":
            return np.asarray(self.array(shape) + 1j * self.array(shape), dtype)
        if kind == "b":
            return self.between(shape, 0, 1, dtype)
        if kind == "f":
            x = self.values.standard_normal(shape) * 2
            return np.where(self.values.random(shape) < 0.3, np.round(x * 2) / 2, x).astype(dtype)
        small = self.between(shape, -9 if kind == "i" else 0, 9, dtype)
        if not extremes:
            return small
        limits = np.iinfo(dtype)
        large = self.values.integers(limits.min + 1, limits.max, shape, dtype, endpoint=True)
        return np.where(self.values.random(shape) < 0.5, small, large)

    def between(self, shape, low, high, dtype="int32"):
        return np.asarray(self.values.integers(low, high + 1, shape)).astype(dtype)

    def fixed(self, shape, dtype="float32"):
        """Weights, which are the same in both runs."""
        return (self.choices.standard_normal(shape) * 2).astype(dtype)

    def sparse(self, shape, dtype="float32"):
        """The indices, values and shape of a sparse tensor with at least one entry."""
        present = self.array(shape, "bool")
        present.flat[0] = True
        indices = np.argwhere(present)
        return indices, self.array([len(indices)], dtype), np.array(shape)


def sparse_parts(x):
    return x.indices, x.values, x.dense_shape


class FloatDraw(Draw):
    """Takes float32 wherever that is a choice."""

    def pick(self, options):
        choice = super().pick(options)
        return "float32" if isinstance(choice, str) and "float32" in options else choice


raw = tf.raw_ops
