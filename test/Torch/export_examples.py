"""Writes a small .pt2, the same as ONNX, samples and a language model into the given folder."""

import os
import sys

import numpy as np
import torch

from language_models import save_tokenizer, seeded


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = torch.nn.Conv2d(3, 16, 3), torch.nn.Linear(16, 10)

    def forward(self, image):
        y = self.conv(image)
        return self.head((y.abs().sqrt() * y.tanh() + y).mean((2, 3)))


os.chdir(sys.argv[1])
torch.manual_seed(0)
samples = torch.rand(16, 1, 3, 32, 32)
program = torch.export.export(Net().eval(), (samples[0].clone(),))
torch.export.save(program, "cnn.pt2")
torch.onnx.export(program, f="cnn.onnx", verbose=False)
np.savez("cnn.npz", image=samples.numpy())
seeded(max_position_embeddings=512).save_pretrained("llama")
save_tokenizer("llama")
