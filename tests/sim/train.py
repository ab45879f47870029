"""train.py LIBCUDA ENDING: a Python job with three threads, which ends in a fault, a crash or a hang."""

import ctypes
import faulthandler
import sys
import threading

cuda = ctypes.CDLL(sys.argv[1])
ending = sys.argv[2]
block = ctypes.c_uint64()


def load_données():
    threading.Event().wait()


def 监视():
    threading.Event().wait()


def empty_cache():
    cuda.cuMemFree_v2(block)


class Model:
    def __call__(self):
        cuda.cuLaunchKernel(ending.encode() if ending != "hang" else b"busy:600000", *[0] * 10)
        if ending.endswith("crash"):
            ctypes.string_at(8)
        return cuda.cuStreamSynchronize(
            None,
        )


def batches():
    yield from map(lambda model: model(), [Model()])


def main():
    if ending == "handled crash":
        faulthandler.enable()
    cuda.cuInit(0)
    for target in [load_données, 监视]:
        threading.Thread(target=target, daemon=True).start()
    print("waiting", flush=True)
    input()
    cuda.cuMemAlloc_v2(ctypes.byref(block), 1 << 20)
    empty_cache()
    if ending == "fault:700 after a line":
        print("waiting", flush=True)
        input()
    for result in batches():
        sys.exit(3 if result else 0)


main()
