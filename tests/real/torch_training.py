"""torch_training.py TRACE: trains on the CPU and keeps a tensor of every step.

PyTorch's CPU allocator reports its blocks only under the profiler, where the CUDA one always does."""

import sys

import torch

model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 8))
optimizer = torch.optim.AdamW(model.parameters())
history = []


def train_step():
    optimizer.zero_grad()
    output = model(torch.ones(32, 64))
    output.sum().backward()
    history.append(output.detach().clone())  # kept for ever
    optimizer.step()


print("waiting", flush=True)
input()
with torch.profiler.profile(profile_memory=True) as profile:
    for _ in range(6):
        train_step()
profile.export_chrome_trace(sys.argv[1])
