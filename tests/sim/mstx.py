"""Calls mstx as PyTorch's Ascend backend does."""

import ctypes
import struct

lib = ctypes.CDLL("libms_tools_ext.so")


def call(name, *arguments):
    function = getattr(lib, f"mstx{name}")
    function.restype = ctypes.c_uint64
    return function(*[ctypes.c_uint64(one) if isinstance(one, int) else one for one in arguments])


def allocate(pool, address, size, reserved, device=0):
    domain = call("DomainCreateA", pool)
    heap = ctypes.create_string_buffer(struct.pack("IQQ", device, 0x1000, reserved))
    handle = call("MemHeapRegister", domain, struct.pack("IIQ", 0, 0, ctypes.addressof(heap)))
    block = ctypes.create_string_buffer(struct.pack("IQQ", device, address, size))
    call("MemRegionsRegister", domain, struct.pack("QIQQQ", 0, 0, 1, ctypes.addressof(block), 0))
    return handle


def free(pool, address):
    reference = ctypes.create_string_buffer(struct.pack("IQ", 0, address))
    call(
        "MemRegionsUnregister", call("DomainCreateA", pool), struct.pack("QQ", 1, ctypes.addressof(reference))
    )
