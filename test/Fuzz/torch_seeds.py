"""Writes the seeds of pt2 and ONNX, and a language model, in the environment that has PyTorch."""

import json
import sys
import zipfile
from pathlib import Path

import onnx
import torch
from torch import nn
from torch.nn import functional as F

from language_models import save_tokenizer, seeded


def writes(m, x):
    m.total[:, 1:].add_(x[0, 0, :, :3])
    return torch.cond(x.sum() > 0, torch.sin, torch.cos, (m.total * 2,))


GRAPHS = {
    "layers": lambda m, x: F.interpolate(F.max_pool2d(m.conv(x).relu_(), 2), scale_factor=1.5),
    "attention": lambda m, x: F.scaled_dot_product_attention(m.dense(x), x, x, is_causal=True),
    "moves": lambda m, x: torch.cat(F.pad(x, (1, 1)).permute(0, 3, 1, 2).split(3, 1), 2)[:, 1::2],
    "writes": writes,
}
HEADER = '<ir_version: 10, opset_import: ["": 21]>'
ONNX_GRAPHS = {
    "layers": """g (float[1, 1, 4, 4] x) => (float[] y)
        <float[2, 1, 1, 2] w = {1, 2, 3, 4}, float[4] scales = {1, 1, 2, 2}> {
          c = Conv<pads = [1, 1, 1, 1], strides = [1, 2]>(x, w)
          p = AveragePool<kernel_shape = [2, 2], ceil_mode = 1>(c)
          y = Resize<mode = "linear">(p, , scales)
        }""",
    "moves": """g (float[n, 4] x) => (float[] y)
        <int64[1] one = {1}, int64[4] pads = {1, 0, 0, 2}> {
          p = Pad(x, pads)
          a, b = Split<axis = 1, num_outputs = 2>(p)
          t = Transpose<perm = [1, 0]>(a)
          g = Gather<axis = 1>(t, one)
          y = Einsum<equation = "ij,jk->ik">(b, g)
        }""",
    "loop": """g (float[3] x) => (float[] y, float[] all) <int64 most = {3}, bool yes = {1}> {
          y, all = Loop(most, yes, x) <body = b (int64 i, bool c, float[3] v)
                                         => (bool d, float[3] w, float[3] s) {
            w = Add(v, v)
            s = Softmax(w)
            d = Identity(c)
          }>
        }""",
    "quantized": """g (float[2, 2] x) => (float[] y)
        <float s = {0.1}, int8 z = {1}, int8[2, 2] w = {1, 2, 3, 4}> {
          q = QuantizeLinear(x, s, z)
          p = QLinearMatMul(q, s, z, w, s, z, s, z)
          y = DequantizeLinear(p, s, z)
        }""",
}


class Weights(nn.Module):
    """Every seed has the same weights, so that one archive holds any of them."""

    def __init__(self, function):
        super().__init__()
        self.conv, self.dense, self.function = nn.Conv2d(2, 2, 3, 1, 1), nn.Linear(4, 4), function
        self.register_buffer("total", torch.zeros(4, 4))

    def forward(self, x):
        return self.function(self, x)


def write_seeds(fixtures, programs, graphs):
    for name, function in GRAPHS.items():
        program = torch.export.export(Weights(function).eval(), (torch.rand(1, 2, 4, 4),))
        torch.export.save(program, fixtures / "weights.pt2")
        with zipfile.ZipFile(fixtures / "weights.pt2") as archive:
            graph = json.loads(archive.read("weights/models/model.json"))
        (programs / f"{name}.json").write_text(json.dumps(graph, indent=0))
    for name, text in ONNX_GRAPHS.items():
        onnx.save(onnx.parser.parse_model(HEADER + text), graphs / f"{name}.onnx")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 4}
    seeded(num_hidden_layers=1, **sizes).save_pretrained(fixtures / "llama")
    save_tokenizer(fixtures / "llama")


if __name__ == "__main__":
    write_seeds(*map(Path, sys.argv[1:]))
