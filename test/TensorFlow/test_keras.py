import keras
import numpy as np
from keras import layers

from harness import normal
from tf_harness import check_saved_model


def check_keras(inputs, outputs, runs):
    model = keras.Model(inputs, outputs)
    for i, weight in enumerate(model.weights):
        if len(weight.shape) == 1:
            weight.assign(0.5 + 0.2 * np.abs(normal(*weight.shape, seed=i)))
    model.export("saved_model", verbose=False)
    return check_saved_model("saved_model", runs)


def test_a_cnn_is_fused_down_to_its_layers():
    x = image = keras.Input((16, 16, 3), name="image")
    x = layers.Conv2D(8, 3, 2, use_bias=False)(layers.ZeroPadding2D(((0, 1), (0, 1)))(x))
    x = layers.Activation("hard_swish")(layers.BatchNormalization()(x))
    y = layers.ReLU(6)(layers.BatchNormalization()(layers.DepthwiseConv2D(3, padding="same")(x)))
    x = layers.Conv2D(8, 3, padding="same", dilation_rate=2, activation="relu")(x + y)
    x = layers.Dense(5, activation="softmax")(layers.Flatten()(layers.MaxPool2D()(x)))
    ops = check_keras(image, x, [{"image": normal(n, 16, 16, 3)} for n in (1, 3)])
    assert ops == {
        "CONV_2D": 2,
        "HARD_SWISH": 1,
        "DEPTHWISE_CONV_2D": 1,
        "ADD": 1,
        "MAX_POOL_2D": 1,
        "RESHAPE": 1,
        "FULLY_CONNECTED": 1,
        "SOFTMAX": 1,
    }


def test_a_transformer_block_with_a_dynamic_batch():
    ids = keras.Input((6,), dtype="int32", name="ids")
    x = layers.Embedding(50, 16)(ids)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x))
    x = layers.Dense(16)(layers.Dense(32, activation="gelu")(x))
    runs = [{"ids": np.arange(6 * n, dtype=np.int32).reshape(n, 6)} for n in (1, 4)]
    ops = check_keras(ids, x, runs)
    assert ops["GELU"] == 1
    assert not ops.keys() & {"NEG", "REDUCE_PROD"}
