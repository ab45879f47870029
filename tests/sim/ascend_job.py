"""ascend_job.py LIBRARY RUNTIME STATEMENT...: a job on the Ascend stand-ins, scripted in the words below."""

import ctypes
import shutil
import struct
import sys
import threading
import time
from ctypes import byref, c_uint32, c_void_p

runtime = ctypes.CDLL(sys.argv[2], ctypes.RTLD_GLOBAL)
acl = ctypes.CDLL(sys.argv[1])
MODEL, GOOD_STREAM = c_void_p(0x70), 1
buffers = []


def wait():
    print("waiting", flush=True)
    sys.stdin.readline()


def allocate(call, size, *rest):
    address = c_void_p()
    assert call(byref(address), ctypes.c_size_t(size), *rest) == 0
    return address


def use_device(device):
    acl.aclrtSetDevice(device)
    allocate(acl.aclrtMallocAlign32, 1000 * device, 0)
    acl.aclrtFree(allocate(acl.aclrtMalloc, 64, 0))
    acl.aclrtSynchronizeStreamWithTimeout(None, 1)


def use_everything():
    for device in (2, 5):
        thread = threading.Thread(target=use_device, args=[device])
        thread.start()
        thread.join()
    allocate(acl.aclrtMallocHost, 77)
    handles = [allocate(acl.aclrtMallocPhysical, 30000, struct.pack("5I", 0, 0, 4, 5, 1), 0) for _ in "ab"]
    for place, handle in zip((1 << 20, 2 << 20), handles, strict=True):
        acl.aclrtMapMem(c_void_p(place), 30000, 0, handle, 0)
        acl.aclrtFreePhysical(handle)
    acl.aclrtUnmapMem(c_void_p(1 << 20))
    acl.aclmdlExecute(1, None, None)
    # Retained twice, so that one reset frees nothing.
    acl.aclrtSetDevice(2)
    acl.aclrtResetDevice(2)


def fault(code):
    acl.aclrtLaunchKernel(f"fault:{code}".encode(), 1, None, 0, None)
    if acl.aclrtSynchronizeStream(None):
        sys.exit(3)


def time_out_for_ever():
    acl.aclrtLaunchKernel(b"busy:600000", 1, None, 0, None)
    while acl.aclrtSynchronizeStreamWithTimeout(None, 100):
        pass


def register(form="", mode=3):
    buffers.extend(allocate(acl.aclrtMalloc, size, 0) for size in (2048, 8))
    acl.aclrtMemcpy(byref(c_void_p()), 8, buffers[0], 8, 1)
    return getattr(runtime, f"rtDebugRegister{form}")(
        MODEL, mode, buffers[-2], byref(c_uint32()), byref(c_uint32())
    )


def unregister(form=""):
    getattr(runtime, f"rtDebugUnRegister{form}")(MODEL)


def free(count=2):
    for _ in range(count):
        acl.aclrtFree(buffers.pop())


def destroy():
    runtime.rtModelDestroy(MODEL)


def train(results, layer=acl.aclrtSynchronizeStream, pause=0.01):
    for result in results:
        layer(c_void_p(result or GOOD_STREAM))  # a step's wait
        time.sleep(pause)


def dump(folder, template, count):
    """As a static model does: a file for each overflow, and no code."""
    for number in range(count):
        shutil.copyfile(template, f"{folder}/Opdebug.Node_OpDebug.1.9.{1700000000500000 + number}")
        train([0], pause=0.02)


acl.aclInit(None)
wait()
acl.aclrtSetDevice(0)
for statement in sys.argv[3:]:
    exec(statement)
