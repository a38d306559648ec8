import numpy as np
import pytest
import tensorflow as tf

from harness import as_runs, normal
from tf_harness import check, check_saved_model, save

IMAGE = normal(2, 7, 6, 4)
nn = tf.nn


def gradients_of(function):
    def gradients(*inputs):
        y = function(*inputs)
        return tf.gradients(y, inputs, tf.sin(y) + 1)

    return gradients


@pytest.mark.parametrize(
    "function",
    [
        *(nn.relu, nn.relu6, nn.elu, nn.selu, nn.leaky_relu, nn.softsign, tf.sigmoid, tf.tanh),
        lambda x: tf.sqrt(x * x + 1) + tf.math.rsqrt(x * x + 1) + tf.math.reciprocal(x * x + 1),
        lambda x: x[1, ::-2, None, 1:5],
        lambda x: nn.max_pool2d(nn.relu6(x), 3, 2, "SAME"),
        lambda x: nn.avg_pool2d(x, [2, 3], 2, "SAME"),
        lambda x: tf.image.resize(x, [4, 9]),
        lambda x: tf.compat.v1.image.resize_nearest_neighbor(x, [12, 4], align_corners=True),
        lambda x: tf.pad(x, [[0, 0], [2, 1], [0, 3], [0, 0]], "REFLECT"),
        lambda x: tf.pad(x, [[1, 0], [0, 0], [2, 2], [0, 1]], "SYMMETRIC"),
    ],
)
def test_gradient_of_a_function(function):
    check(gradients_of(function), 3 * IMAGE)


@pytest.mark.parametrize(
    "function, shape",
    [
        (lambda x, w: nn.conv2d(x, w, [2, 1], "SAME"), (3, 2, 4, 5)),
        (lambda x, w: nn.conv2d(x, w, 2, "VALID"), (2, 3, 4, 5)),
        (lambda x, w: nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"), (3, 3, 4, 2)),
        (nn.bias_add, (4,)),
        (lambda x, w: tf.compat.v1.nn.fused_batch_norm(x, w, w)[0], (4,)),
    ],
)
def test_gradients_of_a_layer(function, shape):
    check(gradients_of(function), IMAGE, normal(*shape))


def test_gradients_through_a_dynamic_broadcast():
    check(gradients_of(tf.multiply), normal(3, 4), normal(1, 4), also=[normal(5, 4), normal(5, 4)])


@pytest.mark.parametrize(
    "name, slots, settings",
    [
        ("GradientDescent", "", "alpha"),
        ("Momentum", "accum", "lr momentum"),
        ("KerasMomentum", "accum", "lr momentum"),
        ("Adam", "m v", "beta1_power beta2_power lr beta1 beta2 epsilon"),
        ("AdaMax", "m v", "beta1_power lr beta1 beta2 epsilon"),
        ("Adagrad", "accum", "lr"),
        ("AdagradV2", "accum", "lr epsilon"),
        ("Adadelta", "accum accum_update", "lr rho epsilon"),
        ("RMSProp", "ms mom", "lr rho momentum epsilon"),
        ("CenteredRMSProp", "mg ms mom", "lr rho momentum epsilon"),
    ],
)
def test_optimizer_steps(name, slots, settings):
    names = ["var", *slots.split()]
    variables = {
        key: tf.Variable(np.full(5, 0.2 + i / 10, np.float32)) for i, key in enumerate(names)
    }
    options = {key: 0.3 + i / 10 for i, key in enumerate(settings.split())}

    def step(gradient):
        handles = {key: variable.handle for key, variable in variables.items()}
        last = {"delta" if name == "GradientDescent" else "grad": gradient}
        getattr(tf.raw_ops, f"ResourceApply{name}")(**handles, **options, **last)
        return [variable.read_value() for variable in variables.values()]

    runs = as_runs(*([normal(5, seed=i)] for i in range(3)))
    check_saved_model(save(step, runs, variables.values()), runs)
