"""The HTML report, in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
import tensorflow as tf

from harness import ROOT, as_runs, convert, lathe, normal, operators, read_tflite
from tf_harness import freeze

EXAMPLE = ROOT / "examples/digits/saved_model"
PROBE = """<script>
const all = selector => [...document.querySelectorAll(selector)];
const rows = id => all(`#${id} tbody tr`).map(row => [...row.cells].map(cell => cell.textContent));
const type = text => {
  byId("search").value = text;
  byId("search").dispatchEvent(new Event("input"));
};
const isInView = box => {
  const a = box.getBoundingClientRect(), b = byId("canvas").getBoundingClientRect();
  return a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
};
document.documentElement.textContent = JSON.stringify((() => { BODY })());
</script>"""


def in_browser(script):
    """What `script` returns when it runs after the page's own."""
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    page = Path("probed.html").resolve()
    page.write_bytes(Path("report.html").read_bytes() + PROBE.replace("BODY", script).encode())
    # Chromium's sandbox does not start as root, or in most containers.
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--user-data-dir=profile", "--window-size=1200,900", "--enable-logging=stderr"]
    # It hangs on the sanitizer's runtime.
    environment = {**os.environ, "LD_PRELOAD": ""}
    command = ["chromium", *flags, "--dump-dom", page.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert "CONSOLE" not in done.stderr, done.stderr
    return json.loads(html.unescape(re.search("<html[^>]*>(.*)</html>", done.stdout, re.S)[1]))


def test_a_quantized_model_shows_errors_precisions_and_sizes():
    np.savez("samples.npz", image=normal(8, 1, 8, 8, 1))
    flags = ["--quantize", "int8", "--calibration", "samples.npz", "--sparsify"]
    facts = convert(EXAMPLE, *flags, "--report", "report.html")
    summary, warnings, errors, histograms, sizes, worst = in_browser("""
        const before = [byId("summary").textContent, all("#warnings li").map(x => x.textContent),
                        rows("errors"), all(".histogram").length, rows("sizes")];
        all("#errors th")[3].click();
        return [...before, rows("errors")[0]];""")
    assert "Verified" in summary and f"{facts['bytes'] / 1000:.1f} kB" in summary
    assert warnings == facts["warnings"] != []
    assert histograms == len(errors) == sum(facts["quantization"]["ops_by_mode"].values())
    assert {row[2] for row in errors} == {"int8"}
    assert float(worst[3].split()[0]) == min(float(row[3].split()[0]) for row in errors)
    # 512 x 10 weights of one byte, and 10 biases of four.
    assert sizes[0][1:4] == ["FULLY_CONNECTED", "int8", "5.2 kB"]
    assert str(ROOT) not in Path("report.html").read_text()


def test_a_large_graph_can_be_searched_and_zoomed():
    def model(x):
        for i in range(1000):
            x = tf.add(x, tf.sin(x, name=f"block_{i}/sin"), name=f"block_{i}/add")
        return x

    freeze(model, as_runs([normal(2)]))
    convert("graph.pb", "--no-verify", "--report", "report.html")
    assert operators().total() == 2000
    seen = in_browser("""
        const boxes = all(".node"), chosen = () => all(".node.chosen")[0];
        const seen = {fit: boxes.filter(isInView).length, errors: byId("errors").hidden,
                      places: new Set(boxes.map(box => box.getAttribute("transform"))).size,
                      verdict: all(".card b")[0].textContent};
        type("BLOCK_77");
        byId("search").dispatchEvent(new KeyboardEvent("keydown", {key: "Enter"}));
        seen.found = [byId("found").textContent, chosen().textContent, isInView(chosen())];
        seen.width = chosen().getBoundingClientRect().width;
        byId("zoom-in").click();
        seen.zoomed = chosen().getBoundingClientRect().width;
        return seen;""")
    assert seen["fit"] == seen["places"] == 2002
    assert seen["errors"] and seen["verdict"] == "Not verified"
    assert seen["found"] == ["2 of 22", "ADDblock_77/add", True]
    assert seen["width"] > 150 and seen["zoomed"] > 1.4 * seen["width"]


def test_names_stay_text():
    convert(EXAMPLE, output="source.tflite")
    model = read_tflite("source.tflite")
    name = "</script><!--<img src=x onerror=console.log(1)>\"'`${x}\u2028&amp; DATA_GOES_HERE "
    for i, tensor in enumerate(model.subgraphs[0].tensors):
        tensor.name = name.encode() + b"\xff" + str(i).encode()
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    Path("<img>.tflite").write_bytes(builder.Output())
    convert("<img>.tflite", "--quantize", "dynamic", "--report", "report.html")
    images, titles, subtitle, detail = in_browser("""
        all("#sizes .name")[1].click();
        return [all("img").length, all("button.name").map(x => x.title),
                byId("subtitle").textContent, byId("detail").textContent];""")
    assert images == 0 and "<img>.tflite" in subtitle and detail.startswith(name)
    assert {title[: len(name)] for title in titles} == {name, "logits"}


@pytest.mark.parametrize("to", ["stablehlo", "mlir"])
def test_other_formats_have_a_graph_too(to):
    flags = ["--to", to, "--input-shape", "image=1,8,8,1", "--report", "report.html"]
    convert(EXAMPLE, *flags, output="model.mlir")
    data = json.loads(re.search("const report = (.*);", Path("report.html").read_text())[1])
    assert [node["op"] for node in data["nodes"]].count("conv") == 2
    assert max(node["bytes"] for node in data["nodes"]) >= 512 * 10 * 4


def test_the_report_and_the_model_are_written_together_or_not_at_all():
    Path("report.html").write_text("old")
    flags = ["convert", EXAMPLE, "-o", "model.tflite", "--report"]
    lathe(*flags, "report.html", "--sparsify", "--strict", status=1)
    lathe(*flags, "nowhere/report.html", status=1)
    lathe(*flags, "./model.tflite", status=2)
    assert Path("report.html").read_text() == "old" and not Path("model.tflite").exists()
