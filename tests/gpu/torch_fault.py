"""Indexes past the end of a tensor on the GPU, after a line of input."""

import torch

table = torch.ones(10, device="cuda")
torch.cuda.synchronize()
print("waiting", flush=True)
input()
print(table[torch.tensor([99], device="cuda")].item())
