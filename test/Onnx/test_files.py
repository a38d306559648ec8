"""Files as people have them, damaged ones, and the other verbs."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from harness import assert_same, convert, lathe, normal, run_lathe, run_litert
from onnx_models import one_node, parse, run_runtime

RUNS = [{"x": normal(2, 40)}]
DENSE = "g (float[n, 40] x) => (float[n, 40] y) { h = MatMul(x, w)\n y = Tanh(h) }"


def save_apart(folder="model", location="weights.data"):
    Path(folder).mkdir(parents=True)
    path = Path(folder, "model.onnx")
    model = parse(DENSE, odd=np.zeros(3, np.uint8), w=normal(40, 40) / 8)
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)
    return path


def refusal(path, status=1):
    return lathe("convert", path, "-o", "out.tflite", status=status).stderr


def test_weights_in_another_file_at_an_odd_offset():
    path = save_apart()
    assert convert(path)["source_bytes"] > 6400
    assert_same(run_litert("model.tflite", RUNS), run_runtime(path, RUNS))


def test_a_hub_s_cache_of_links():
    wanted = run_runtime(save_apart("blobs"), RUNS)
    (snapshot := Path("snapshots/0123/onnx")).mkdir(parents=True)
    for i, name in enumerate(["model.onnx", "weights.data"]):
        Path("blobs", name).rename(f"blobs/{i}")
        (snapshot / name).symlink_to(f"../../../blobs/{i}")
    assert_same(run_lathe(snapshot / "model.onnx", RUNS), wanted)


def test_an_archive_holds_the_model_and_its_weights():
    wanted = run_runtime(save_apart(), RUNS)
    assert_same(run_lathe(shutil.make_archive("all", "zip", "model"), RUNS), wanted)


@pytest.mark.parametrize(
    "location", ["../weights.data", "sub/../../weights.data", "absolute", "link"]
)
def test_weights_outside_the_folder_are_refused(location):
    path = save_apart()
    outside = Path("model/weights.data").rename("weights.data").resolve()
    Path("model/link").symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = str(outside) if location == "absolute" else location
    path.write_bytes(model.SerializeToString())
    assert "outside the model's folder" in refusal(path)


def test_the_weights_are_not_overwritten():
    path, data = save_apart(), Path("model/weights.data")
    before = data.read_bytes()
    assert "would be lost" in lathe("convert", path, "-o", data, status=2).stderr
    assert data.read_bytes() == before


def test_missing_and_short_weights_are_named():
    path, data = save_apart(), Path("model/weights.data")
    data.write_bytes(data.read_bytes()[:-1])
    assert "'weights.data' is cut short" in refusal(path)
    data.unlink()
    assert "'weights.data' is missing" in refusal(path)


def test_damaged_files_are_refused():
    model = parse(DENSE, w=normal(40, 40))
    whole = model.SerializeToString()
    for length in (2, 30, len(whole) // 2, len(whole) - 3):
        Path("model.onnx").write_bytes(whole[:length])
        assert "cut short" in refusal("model.onnx")
    model.graph.initializer[0].dims[0] = 2**50
    onnx.save(model, "model.onnx")
    assert "the tensor 'w'" in refusal("model.onnx")
    onnx.save(parse(DENSE, 99, w=normal(40, 40)), "model.onnx")
    assert "opset is 99" in refusal("model.onnx")


def test_all_blockers_are_listed_with_their_modules():
    model = parse(
        "g (float[3] x) => (float[3] y) { a = own.First(x)\n b = Relu(a)\n y = own.Second(b) }"
    )
    scopes = "['', 'blocks.0', 'blocks.0.mixer', 'first']"
    model.graph.node[0].metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    onnx.save(model, "model.onnx")
    error = refusal("model.onnx")
    assert all(word in error for word in ("own.First", "own.Second", "blocks.0.mixer/a"))
    assert "Relu" not in error


def test_an_unknown_attribute_is_not_ignored():
    onnx.save(one_node("Relu", [normal(3)], leak=0.5)[0], "model.onnx")
    assert "'leak' is not supported" in refusal("model.onnx")


def test_a_model_is_cut_at_tensors_and_differentiated():
    model = parse(DENSE, w=normal(40, 40))
    model.graph.node[0].name = "dense"
    onnx.save(model, "model.onnx")
    assert_same(
        run_lathe("model.onnx", RUNS, "--outputs", "h"), [{"h": RUNS[0]["x"] @ normal(40, 40)}]
    )
    assert_same(
        run_lathe("model.onnx", [{"h": normal(1, 40)}], "--inputs", "h"),
        [{"y": np.tanh(normal(1, 40))}],
    )
    assert json.loads(lathe("inspect", "model.onnx", "--json").stdout)["format"] == "ONNX"
    lathe("grad", "model.onnx", "--of", "y", "--wrt", "w,x", "--check")
