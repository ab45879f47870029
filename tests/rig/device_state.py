"""What the stand-in cuda-gdb shows of its device, and a file that passes for a GPU core."""

import struct

EXPECTED = {
    "kernel": "gather",
    "error_pc": "0x7f55000010",
    "file": "gather.cu",
    "line": 17,
    "block": [7, 0, 0],
    "thread": [33, 1, 0],
    "grid_dim": [22, 1, 1],
    "block_dim": [256, 2, 1],
    "arguments": [{"name": "rows", "value": "0x7f0000000000"}, {"name": "n", "value": "99"}],
    "locals": [{"name": "index", "value": "4096"}],
    "registers": {"R4": "0x1000"},
}
SUMMARY = "kernel gather accessed an illegal address at gather.cu:17 in block (7,0,0), thread (33,1,0)"


def core_header(section_table, sections):
    identity = b"\x7fELF\x02\x01\x01\x33\x07"
    return struct.pack(
        "<16sHHIQQQI6H", identity, 4, 0xBE, 1, 0, 0, section_table, 0, 64, 0, 0, 64, sections, sections - 1
    )


def empty_core(size=4096):
    return core_header(size - 64, 1).ljust(size, b"\0")


def check_device_state(incident):
    state = incident["debugger"]["device_state"]
    assert (incident["kind"], incident["debugger"]["status"]) == ("device_fault", "captured")
    assert {name: state.get(name) for name in EXPECTED} == EXPECTED
    assert (state["exception"]["number"], "freed" in state["exception"]["causes"]) == (14, True)
    assert state["instructions"][0] == {
        "address": "0x7f55000010",
        "text": "LDG.E R2,[R4.64]",
        "current": True,
    }
    assert SUMMARY in incident["summary"]
