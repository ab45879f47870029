"""Trains a small model under PyTorch's profiler while it keeps one tensor a step. Writes the trace to the
file named, and prints PyTorch's own account of the memory events."""

import json
import sys

import torch
from torch.profiler import ProfilerActivity, profile, schedule

model = torch.nn.Sequential(
    *[layer for _ in range(4) for layer in (torch.nn.Linear(512, 512), torch.nn.GELU())]
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
history = []


def forward(batch):
    return model(batch)


def backward(output):
    output.square().mean().backward()


def log_predictions(output):
    history.append(output.detach().clone())


def train_step():
    output = forward(torch.randn(512, 512))
    backward(output)
    optimizer.step()
    optimizer.zero_grad()
    log_predictions(output)


plan = schedule(wait=1, warmup=1, active=8, repeat=1)
with profile(
    activities=[ProfilerActivity.CPU], profile_memory=True, with_stack=True, schedule=plan
) as profiler:
    for _ in range(10):
        train_step()
        profiler.step()
profiler.export_chrome_trace(sys.argv[1])


def allocations(nodes):
    for node in nodes:
        if node.name == "[memory]":
            yield node.extra_fields
        yield from allocations(node.children)


results = profiler.profiler.kineto_results
account = {
    "events": [
        [event.start_ns(), event.nbytes()] for event in results.events() if event.name() == "[memory]"
    ],
    "peak": max(fields.total_allocated for fields in allocations(results.experimental_event_tree())),
    "kept": [[tensor.data_ptr(), tensor.nbytes] for tensor in history],
}
print(json.dumps(account))
