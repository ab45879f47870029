"""ranks.py LIBCUDA TROUBLE: a gloo job whose ranks also call the stand-in driver. Rank 2 has the trouble."""

import atexit
import ctypes
import os
import sys
import time

import torch
import torch.distributed as dist

cuda = ctypes.CDLL(sys.argv[1])


def load_batch(trouble):
    if trouble == "slow exit":
        atexit.register(time.sleep, 600)
        atexit.register(dist.destroy_process_group)
    # Left to Python's shutdown, a gloo thread that needs Python aborts one such exit in four under load.
    if trouble == "quick exit":
        atexit.register(os._exit, 1)
    if trouble in ("exception", "slow exit", "quick exit"):
        raise KeyError("label")
    if trouble == "hang":
        time.sleep(600)
    if trouble == "crash":
        ctypes.string_at(8)
    return torch.ones(4)


def step(number):
    trouble = sys.argv[2] if number == 3 else None
    is_unlucky = dist.get_rank() == 2
    batch = load_batch(is_unlucky and trouble)
    cuda.cuLaunchKernel(b"fault:700" if is_unlucky and trouble == "fault" else b"busy:1", *[0] * 10)
    if cuda.cuStreamSynchronize(None):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    # As with NCCL, the device is busy until the collective is done.
    work = dist.all_reduce(batch, async_op=True)
    if trouble == "hang":
        cuda.cuLaunchKernel(b"busy:600000", *[0] * 10)
        cuda.cuStreamSynchronize(None)
    work.wait()


cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), int(os.environ["LOCAL_RANK"]))
dist.init_process_group("gloo")
for number in range(5):
    step(number)
dist.destroy_process_group()
