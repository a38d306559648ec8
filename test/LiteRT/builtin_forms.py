"""One plain use of each builtin, at any dtype and rank, to try on a runtime."""

import numpy as np

from tflite_builder import Graph

FORMS = {}
#: A scale and a zero point for each quantized dtype.
NUMBERS = {"qint8": (1 / 32, 3), "quint8": (1 / 32, 131), "qint16": (1 / 4096, 0)}


class NoSuchForm(Exception):
    """The builtin has no meaning at that rank."""


class Form(Graph):
    def __init__(self, builtin, kind, rank):
        super().__init__()
        self.builtin, self.kind, self.rank = builtin, kind, rank
        self.shape = (2, 2, 2, 4, 6, 8)[6 - rank :]
        self.is_quantized = kind in NUMBERS
        self.dtype = kind.removeprefix("q")
        self.feeds = {}
        self.rng = np.random.default_rng(0)
        FORMS[builtin](self)

    def needs(self, *ranks):
        if self.rank not in ranks:
            raise NoSuchForm

    def numbers(self, scale=None, zero=None):
        if not self.is_quantized:
            return {}
        usual, centre = NUMBERS[self.kind]
        return {"scale": scale or usual, "zero": centre if zero is None else zero}

    def draw(self, shape, low, high):
        values = self.rng.uniform(low, high, shape)
        if self.is_quantized:
            return np.round(values / NUMBERS[self.kind][0] + NUMBERS[self.kind][1])
        if self.dtype == "bool":
            return values > (low + high) / 2
        return values if self.dtype.startswith("float") else np.ceil(np.abs(values) * 3)

    def fed(self, values, dtype, **numbers):
        values = np.asarray(values).astype(dtype)
        ref = self.input(values.shape, dtype, **numbers)
        self.feeds[f"t{ref.index}"] = values
        return ref

    def x(self, shape=None, low=-2, high=2):
        shape = self.shape if shape is None else shape
        return self.fed(self.draw(shape, low, high), self.dtype, **self.numbers())

    def fixed(self, shape):
        return self.constant(self.draw(shape, -1, 1), self.dtype, **self.numbers())

    def y(self, shape=None, **numbers):
        shape = self.shape if shape is None else shape
        return self.output(shape, self.dtype, **self.numbers(**numbers))

    def unit(self, low):
        """A result from `low` to 1, at the scale that the kernels insist on."""
        if self.kind == "qint16":
            return self.y(scale=1 / 32768)
        offset = 128 if self.kind == "quint8" else 0
        return self.y(scale=(1 - low) / 256, zero=offset - 128 * (1 + low))

    def weights(self, shape, channels):
        if not self.is_quantized:
            return self.fixed(shape), self.fixed([channels])
        zero, dtype = (128, "uint8") if self.kind == "quint8" else (0, "int8")
        levels = self.rng.integers(-100, 100, shape) + zero
        bias = self.rng.integers(-99, 99, channels)
        wide = "int64" if self.kind == "qint16" else "int32"
        return (
            self.constant(levels, dtype, scale=1 / 512, zero=zero),
            self.constant(bias, wide, scale=NUMBERS[self.kind][0] / 512),
        )

    def do(self, inputs, outputs, table=None, /, **options):
        self.op(self.builtin, inputs, outputs, table, **options)

    def changed(self, axis, size):
        self.needs(*range(1, 7))
        shape = list(self.shape)
        shape[axis] = size
        return shape


def form(builtins):
    def register(function):
        FORMS.update(dict.fromkeys(builtins.split(), function))

    return register


WINDOW = {"padding": 0, "strideW": 1, "strideH": 1}

form(
    "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGICAL_NOT NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 "
    "ROUND SIGN SIN SQUARE ZEROS_LIKE"
)(lambda f: f.do([f.x()], f.y()))
form("LOG RSQRT SQRT")(lambda f: f.do([f.x(low=0.5)], f.y()))
form("LOGISTIC")(lambda f: f.do([f.x()], f.unit(0)))
form("TANH")(lambda f: f.do([f.x()], f.unit(-1)))
form("GELU")(lambda f: f.do([f.x()], f.y(), "Gelu"))
form("LEAKY_RELU")(lambda f: f.do([f.x()], f.y(), "LeakyRelu", alpha=0.25))
form("SOFTMAX")(lambda f: f.do([f.x()], f.unit(0), "Softmax", beta=1))
form("L2_NORMALIZATION")(lambda f: f.do([f.x()], f.unit(-1), "L2Norm"))
form("ADD SUB MUL DIV")(lambda f: f.do([f.x(), f.x(low=1)], f.y(), f.builtin.title()))
form("ADD_N ATAN2 BITWISE_XOR LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM SQUARED_DIFFERENCE")(
    lambda f: f.do([f.x(low=-1, high=1), f.x(low=-1, high=1)], f.y())
)
form("FLOOR_DIV FLOOR_MOD POW RIGHT_SHIFT")(
    lambda f: f.do([f.x(low=1), f.x(low=0.3, high=1)], f.y())
)
form("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL")(
    lambda f: f.do([f.x(), f.x()], f.output(f.shape, "bool"))
)
form("PRELU")(lambda f: f.do([f.x(), f.fixed(f.shape[-1:])], f.y()))
form("SELECT SELECT_V2")(
    lambda f: f.do([f.fed(f.rng.integers(0, 2, f.shape), "bool"), f.x(), f.x()], f.y())
)
form("CUMSUM")(lambda f: f.do([f.x(low=-0.4, high=0.4), f.ints(f.rank - 1)], f.y(), "Cumsum"))
form("SUM MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ALL REDUCE_ANY")(
    lambda f: f.do(
        [f.x(low=-0.5, high=0.5), f.ints([f.rank - 1])],
        f.y(f.changed(-1, 1)),
        "Reducer",
        keepDims=True,
    )
)
form("RESHAPE")(lambda f: f.do([f.x(), f.ints(f.shape[::-1])], f.y(f.shape[::-1])))
form("EXPAND_DIMS")(lambda f: f.do([f.x(f.changed(0, 1)[1:]), f.ints(0)], f.y(f.changed(0, 1))))
form("SQUEEZE")(
    lambda f: f.do([f.x(f.changed(0, 1))], f.y(f.shape[1:]), "Squeeze", squeezeDims=[0])
)
form("TRANSPOSE")(lambda f: f.do([f.x(), f.ints(np.arange(f.rank)[::-1])], f.y(f.shape[::-1])))
form("REVERSE_V2")(lambda f: f.do([f.x(), f.ints([f.rank - 1])], f.y()))
form("BROADCAST_TO")(
    lambda f: f.do([f.x(f.changed(-1, 1)), f.ints(f.shape)], f.y(), code_version=2)
)
form("FILL")(lambda f: f.do([f.ints(f.shape), f.x([])], f.y()))
form("TILE")(lambda f: f.do([f.x(), f.ints([1] * (f.rank - 1) + [2])], f.y(f.changed(-1, 16))))
form("CONCATENATION")(
    lambda f: f.do([f.x(), f.x()], f.y(f.changed(-1, 16)), "Concatenation", axis=f.rank - 1)
)
form("PACK")(
    lambda f: f.do(
        [f.x(f.shape[:-1]), f.x(f.shape[:-1])],
        f.y(f.changed(-1, 2)),
        "Pack",
        valuesCount=2,
        axis=f.rank - 1,
    )
)
form("UNPACK")(
    lambda f: f.do(
        [f.x(f.changed(-1, 2))],
        [f.y(f.shape[:-1]), f.y(f.shape[:-1])],
        "Unpack",
        num=2,
        axis=f.rank - 1,
    )
)
form("SPLIT")(
    lambda f: f.do(
        [f.ints(f.rank - 1), f.x()],
        [f.y(f.changed(-1, 4)), f.y(f.changed(-1, 4))],
        "Split",
        numSplits=2,
    )
)
form("SPLIT_V")(
    lambda f: f.do(
        [f.x(), f.ints([3, 5]), f.ints(f.rank - 1)],
        [f.y(f.changed(-1, 3)), f.y(f.changed(-1, 5))],
        "SplitV",
        numSplits=2,
    )
)
form("SLICE")(
    lambda f: f.do(
        [f.x(), f.ints([0] * (f.rank - 1) + [1]), f.ints(f.changed(-1, 5))], f.y(f.changed(-1, 5))
    )
)
# XNNPACK takes only strides of 1.
form("STRIDED_SLICE")(
    lambda f: f.do(
        [f.x(), f.ints([0] * f.rank), f.ints(f.changed(-1, 4)), f.ints([1] * f.rank)],
        f.y(f.changed(-1, 4)),
        "StridedSlice",
    )
)
form("DYNAMIC_UPDATE_SLICE")(
    lambda f: f.do([f.x(), f.x(f.changed(-1, 2)), f.fed([0] * (f.rank - 1) + [3], "int32")], f.y())
)
form("GATHER")(
    lambda f: f.do([f.x(), f.fed([1, 0, 1], "int32")], f.y(f.changed(0, 3)), "Gather", axis=0)
)
form("GATHER_ND")(lambda f: f.do([f.x(), f.fed([[1], [0], [1]], "int32")], f.y(f.changed(0, 3))))
form("EMBEDDING_LOOKUP")(
    lambda f: f.do([f.fed([1, 0, 1], "int32"), f.fixed(f.shape)], f.y(f.changed(0, 3)))
)
form("TOPK_V2")(
    lambda f: f.do([f.x(), f.ints(2)], [f.y(f.changed(-1, 2)), f.output(f.changed(-1, 2), "int32")])
)
form("SHAPE")(lambda f: f.do([f.x()], f.output([f.rank], "int32"), "Shape", outType=2))
form("DEQUANTIZE")(lambda f: f.do([f.x()], f.output(f.shape)))
form("QUANTIZE")(lambda f: f.do([f.x()], f.output(f.shape, "int8", scale=0.05)))


@form("CAST")
def cast(f):
    other = f.tensor(f.shape, "int32" if f.dtype == "float32" else "float32")
    f.do([f.x()], other)
    f.do([other], f.y())


@form("LOG_SOFTMAX")
def log_softmax(f):
    f.do([f.x()], f.y(scale=1 / 16, zero=255 if f.kind == "quint8" else 127))


@form("ARG_MAX ARG_MIN")
def search(f):
    result = f.output(f.changed(-1, 1)[:-1], "int32")
    table = "ArgMax" if f.builtin == "ARG_MAX" else "ArgMin"
    f.do([f.x(), f.ints(f.rank - 1)], result, table, outputType=2)


@form("PAD PADV2 MIRROR_PAD")
def pad(f):
    axis = max(f.rank - 2, 0)
    amounts = [[1, 1] if i == axis else [0, 0] for i in range(f.rank)]
    result = f.y(f.changed(axis, sum(f.shape[axis : axis + 1]) + 2))
    inputs = [f.x(), f.ints(amounts), *([f.fixed([])] if f.builtin == "PADV2" else [])]
    f.do(inputs, result, "MirrorPad" if f.builtin == "MIRROR_PAD" else None)


@form("BATCH_MATMUL")
def batch_matmul(f):
    f.needs(2, 3, 4, 5)
    other = f.x([*f.shape[:-2], 8, 4], -0.5, 0.5)
    f.do([f.x(low=-1, high=1), other], f.y(f.changed(-1, 4)), "BatchMatMul")


@form("FULLY_CONNECTED")
def fully_connected(f):
    result = f.y(f.changed(-1, 4))
    f.do([f.x(), *f.weights([4, 8], 4)], result, "FullyConnected", keepNumDims=True)


@form("CONV_2D")
def conv(f):
    f.needs(4)
    f.do([f.x(), *f.weights([8, 3, 3, 8], 8)], f.y(), "Conv2D", **WINDOW)


@form("DEPTHWISE_CONV_2D")
def depthwise_conv(f):
    f.needs(4)
    inputs = [f.x(), *f.weights([1, 3, 3, 8], 8)]
    f.do(inputs, f.y(), "DepthwiseConv2D", depthMultiplier=1, **WINDOW)


@form("TRANSPOSE_CONV")
def transpose_conv(f):
    f.needs(4)
    weights, bias = f.weights([8, 3, 3, 8], 8)
    f.do([f.ints(f.shape), weights, f.x(), bias], f.y(), "TransposeConv", **WINDOW)


@form("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D")
def pool(f):
    f.needs(4)
    f.do([f.x()], f.y(), "Pool2D", filterWidth=3, filterHeight=3, **WINDOW)


@form("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def resize(f):
    f.needs(4)
    table = f.builtin.title().replace("_", "")
    f.do([f.x(), f.ints([8, 12])], f.y([2, 8, 12, 8]), table, halfPixelCenters=True)


@form("SPACE_TO_DEPTH DEPTH_TO_SPACE")
def blocks_of_depth(f):
    f.needs(4)
    shape = [2, 2, 3, 32] if f.builtin == "SPACE_TO_DEPTH" else [2, 8, 12, 2]
    f.do([f.x()], f.y(shape), f.builtin.title().replace("_", ""), blockSize=2)


@form("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND")
def blocks_of_batch(f):
    f.needs(3, 4)
    block = [2] + [1] * (f.rank - 3)
    batch, height, *rest = f.shape
    shape = [batch * 2, height // 2] if f.builtin[0] == "S" else [batch // 2, height * 2]
    f.do([f.x(), f.ints(block), f.ints([[0, 0]] * len(block))], f.y(shape + rest))
