"""hostile_job.py LIBCUDA DEED [FILE]: a Python job that lays a trap for whoever reads it, and then fails."""

import ctypes
import os
import sys

cuda = ctypes.CDLL(sys.argv[1])
deed = sys.argv[2]
FRAME_DATA = 24  # in a frame object, from 3.11 on
NEXT_THREAD = 8


def word(address):
    return ctypes.c_uint64.from_address(address)


def tie_knots():
    """This frame becomes its own caller, and its thread and interpreter their own successors."""
    inner, outer = (word(id(frame) + FRAME_DATA).value for frame in (sys._getframe(), sys._getframe(1)))
    caller = next(word(inner + at) for at in range(0, 80, 8) if word(inner + at).value == outer)
    for function in (ctypes.pythonapi.PyThreadState_Get, ctypes.pythonapi.PyInterpreterState_Get):
        function.restype = ctypes.c_uint64
    thread, interpreter = ctypes.pythonapi.PyThreadState_Get(), ctypes.pythonapi.PyInterpreterState_Get()

    caller.value = inner
    if deed == "threads":
        word(thread + NEXT_THREAD).value = thread
    word(interpreter).value = interpreter
    if deed == "crash":
        ctypes.memset(8, 0, 1)
    cuda.cuLaunchKernel(b"fault:700", *[0] * 10)
    os._exit(3 if cuda.cuStreamSynchronize(None) else 0)


def wait():
    print("waiting", flush=True)
    input()


def swap_stderr(forbidden):
    """Between a file that it may write, and a mere name for one that it may not read."""
    descriptors = [os.memfd_create("log"), os.open(forbidden, os.O_PATH)]
    for descriptor in descriptors if deed == "writable first" else reversed(descriptors):
        os.dup2(descriptor, 2)
        cuda.cuInit(0)
        wait()
    ctypes.memset(8, 0, 1)


if deed.endswith("first"):
    swap_stderr(sys.argv[3])
cuda.cuInit(0)
wait()
tie_knots()
