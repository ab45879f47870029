"""CANN's logs and overflow dumps, made from their documented layouts."""

import struct

KERNEL = "ScatterRows_5c1e77aa_high_performance_3"
DUMP_NAME = "Opdebug.Node_OpDebug.1.9.1700000000500000"


def plog_line(text, pid=216, level="ERROR", time="2026-03-01-02:51:31.963.577"):
    return f"[{level}] RUNTIME({pid},python3):{time} [stream.cc:1548]{pid + 7} {text}"


def plog_fault(kernel=KERNEL, device=3, stream=5, task=4018, **heading):
    ids = f"device_id={device}, stream_id={stream}"
    texts = [
        f"ProcLogicCqReport:Task run failed, {ids}, task_id={task}, errType=0x1(task exception)",
        "PrintCoreInfo:The extend info: errcode:(0x800000, 0, 0) errorStr: The address is out of range. "
        "fixp_error0 info: 0x6a",
        "PreCheckTaskErr:Kernel task happen error, retCode=0x31, [vector core exception].",
        f"GetError:Aicore kernel execute failed, {ids}, report_stream_id=77, task_id={task}, flip_num=0, "
        f"fault kernel_name={kernel}, fault kernel info ext=none, program id=12.",
        "ReportCallError:synchronize stream failed, runtime result = 507035",
    ]
    return [plog_line(text, **heading) for text in texts]


def new_buffer(unit=1, stream=9, task=31, status=0x20):
    """Units 0 and 1 are the cores, 2 the AI CPU and 3 SDMA."""
    words = [4, stream, task, 0, *range(101, 101 + [6, 6, 3, 5][unit]), status]
    head = struct.pack("<6I", 0x5A5A5A5A, 0, 1, unit, 0, 8 * len(words))
    return (head + struct.pack(f"<{len(words)}Q", *words)).ljust(2048, b"\0")


def old_buffer(unit="AI Core", stream=9, task=31, status=0x20):
    info, at = {"DHA Atomic Add": (0, 512), "L2 Atomic Add": (128, 768), "AI Core": (256, 1040)}[unit]
    buffer = bytearray(2048)
    struct.pack_into("<6Q", buffer, info, 4, stream, task, 0, 0x1240_0000_1000, 0x12C1_0000_0000)
    struct.pack_into("<Q", buffer, at, status)
    return bytes(buffer)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def dump_file(buffer, inputs=()):
    header = field(1, b"2.0") + field(2, 1700000000500000) + field(3, field(1, 4) + field(6, len(buffer)))
    header += b"".join(field(4, field(5, len(data))) for data in inputs) + field(6, b"Node_OpDebug")
    return struct.pack("<Q", len(header)) + header + b"".join(inputs) + buffer
