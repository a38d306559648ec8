"""Scripts for tf.lite. Each takes the module as `lite`, which is all that an import changes."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import tensorlathe
from harness import ROOT, assert_same, normal
from tensorlathe import lite
from tf_harness import freeze, run_tensorflow

EXAMPLE = str(ROOT / "examples/digits/saved_model")
IMAGES = np.tanh(normal(40, 8, 8, 1))


def representative_dataset():
    for image in tf.data.Dataset.from_tensor_slices(IMAGES).batch(1).take(30):
        yield [image]


def as_float(lite):
    return lite.TFLiteConverter.from_saved_model(EXAMPLE).convert()


def as_dynamic_range(lite):
    converter = lite.TFLiteConverter.from_saved_model(EXAMPLE)
    converter.optimizations = [lite.Optimize.DEFAULT]
    return converter.convert()


def as_float16(lite):
    converter = lite.TFLiteConverter.from_saved_model(EXAMPLE)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.target_spec.supported_types = [tf.float16]
    return converter.convert()


def as_integers_with_fallback(lite):
    converter = lite.TFLiteConverter.from_saved_model(EXAMPLE)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lite.RepresentativeDataset(representative_dataset)
    converter.inference_input_type = tf.uint8
    return converter.convert()


def as_full_integer(lite):
    converter = lite.TFLiteConverter.from_saved_model(EXAMPLE)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.representative_dataset = representative_dataset
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = tf.int8
    converter.inference_output_type = tf.uint8
    return converter.convert()


def as_16x8(lite):
    converter = lite.TFLiteConverter.from_saved_model(EXAMPLE)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.representative_dataset = representative_dataset
    converter.target_spec.supported_ops = [
        lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
    ]
    return converter.convert()


def predict(lite, content):
    """The logits, the dtypes of the input and the output, and those of the large tensors."""
    interpreter = lite.Interpreter(model_content=content)
    interpreter.allocate_tensors()
    (source,), (sink,) = interpreter.get_input_details(), interpreter.get_output_details()
    rows = []
    for image in IMAGES[:, None]:
        if source["dtype"] != np.float32:
            scale, zero = source["quantization"]
            limits = np.iinfo(source["dtype"])
            image = np.clip(np.round(image / scale + zero), limits.min, limits.max)
        interpreter.set_tensor(source["index"], image.astype(source["dtype"]))
        interpreter.invoke()
        scale, zero = sink["quantization"]
        rows.append((interpreter.get_tensor(sink["index"])[0].astype(float) - zero) * (scale or 1))
    large = {t["dtype"] for t in interpreter.get_tensor_details() if np.prod(t["shape"]) >= 512}
    return np.array(rows), (source["dtype"], sink["dtype"], large)


@pytest.mark.parametrize(
    "script",
    [as_float, as_dynamic_range, as_float16, as_integers_with_fallback, as_full_integer, as_16x8],
)
@pytest.mark.filterwarnings("error::tensorlathe.ConversionWarning")
def test_a_script_gives_what_it_does_with_tensorflow(script):
    wanted = run_tensorflow(EXAMPLE, [{"image": IMAGES}])[0]["logits"].numpy()
    ours, our_types = predict(lite, script(lite))
    theirs, their_types = predict(tf.lite, script(tf.lite))
    assert our_types == their_types
    assert np.std(ours - wanted) < 1.5 * np.std(theirs - wanted) + 1e-5


def test_a_keras_model_keeps_the_order_of_its_inputs_and_outputs():
    z, a = keras.Input([3], name="z"), keras.Input([3], name="a")
    model = keras.Model([z, a], [z * n + a for n in range(1, 12)])
    converter = lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[100 * normal(9, 3), normal(9, 3)]]
    converter.inference_input_type = np.int8
    interpreter = Interpreter(model_content=converter.convert())
    first, second = interpreter.get_input_details()
    assert (first["name"], second["name"]) == ("z", "a")
    assert first["quantization"][0] > 50 * second["quantization"][0]
    names = [output["name"] for output in interpreter.get_output_details()]
    assert names == [f"output_{n}" for n in range(11)]


def test_concrete_functions_are_calibrated_each_on_its_own_samples():
    class Codec(tf.Module):
        weights = tf.Variable(normal(4, 4))

        @tf.function(input_signature=[tf.TensorSpec([1, 4])])
        def encode(self, x):
            return {"y": x @ self.weights}

        @tf.function(input_signature=[tf.TensorSpec([2, 4])])
        def decode(self, x):
            return {"y": tf.tanh(x) * 3}

    codec = Codec()
    samples = [("encode", {"x": 100 * normal(1, 4)}), ("decode", {"x": normal(2, 4)})]
    functions = [codec.encode.get_concrete_function(), codec.decode.get_concrete_function()]
    converter = lite.TFLiteConverter.from_concrete_functions(functions, codec)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: samples
    interpreter = Interpreter(model_content=converter.convert())
    for key, inputs in samples:
        got = interpreter.get_signature_runner(key)(**inputs)
        assert_same([got], [getattr(codec, key)(**inputs)], rtol=0.03)


def test_a_frozen_graph_that_was_trained_for_quantization_needs_no_samples():
    def model(x):
        fake = tf.quantization.fake_quant_with_min_max_args
        return fake(
            fake(x, -4, 4) @ fake(tf.constant(normal(3, 5)), -3, 3, narrow_range=True), -8, 8
        )

    runs = [{"x": normal(2, 3)}, {"x": normal(4, 3)}]
    _, wanted = freeze(model, runs)
    converter = lite.TFLiteConverter.from_frozen_graph("graph.pb", ["x"], ["y0"], {"x": [2, 3]})
    converter.optimizations = {lite.Optimize.DEFAULT}
    interpreter = Interpreter(model_content=converter.convert())
    assert list(interpreter.get_input_details()[0]["shape_signature"]) == [2, 3]
    assert any(
        t["dtype"] == np.int8 and t["shape"].tolist() == [2, 5]
        for t in interpreter.get_tensor_details()
    )
    assert_same([interpreter.get_signature_runner()(**runs[0])], wanted[:1], atol=16 / 255)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("min_runtime", "2.8"),
        ("per_tensor_dense", True),
        ("_experimental_disable_per_channel_quantization_for_dense_layers", True),
    ],
)
@pytest.mark.filterwarnings("error::tensorlathe.ConversionWarning")
def test_dense_layers_can_be_given_one_scale(name, value):
    def scale_counts():
        details = Interpreter(model_content=converter.convert()).get_tensor_details()
        matrices = [t["quantization_parameters"] for t in details if len(t["shape"]) == 2]
        return {len(numbers["scales"]) for numbers in matrices}

    converter = lite.TFLiteConverter.from_saved_model(EXAMPLE)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.representative_dataset = representative_dataset
    assert max(scale_counts()) > 1
    setattr(converter, name, value)
    assert max(scale_counts()) == 1


def test_custom_ops_are_written_only_if_allowed():
    function = tf.function(lambda x: tf.strings.upper(x))
    concrete = function.get_concrete_function(tf.TensorSpec([2], tf.string))
    converter = lite.TFLiteConverter.from_concrete_functions([concrete])
    with pytest.raises(tensorlathe.Error, match="StringUpper"):
        converter.convert()
    converter.allow_custom_ops = True
    with pytest.warns(tensorlathe.ConversionWarning, match="not verified"):
        assert b"StringUpper" in converter.convert()


def test_what_is_not_honoured_warns_and_what_cannot_be_is_refused():
    converter = lite.TFLiteConverter.from_saved_model(EXAMPLE)
    converter._experimental_disable_per_channel = True
    with pytest.warns(tensorlathe.ConversionWarning, match="_experimental_disable_per_channel"):
        converter.convert()
    converter.inference_input_type = tf.int8
    with pytest.raises(ValueError, match="inference_input_type is float32, not int8"):
        converter.convert()
