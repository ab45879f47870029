"""Lays out a GPU core as cudacoredump.h describes it, around a cubin that nvcc made."""

import re
import struct
import subprocess

from rig.device_state import core_header
from rig.paths import BUILD, cuda_gdb

CUBIN = BUILD / "real/scatter.cubin"
CODE = 0x7F00_1234_0000
BLOCK, THREAD, GRID_DIM, BLOCK_DIM = (5, 2, 0), (3, 1, 0), (40, 3, 1), (4, 2, 1)
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_REL, SHT_LOUSER = 2, 3, 4, 9, 0x8000_0000
EXECUTABLE = 4
STRINGS = b"\0SYNTHETIC\0GA100\0sm_80\0"


def store_offset():
    listing = subprocess.check_output([cuda_gdb("12.9").with_name("nvdisasm"), CUBIN], text=True)
    return int(re.search(r"/\*([0-9a-f]+)\*/\s+STG", listing)[1], 16)


def relocated(cubin):
    """The image as the driver has it once loaded: its code at CODE, and its relocations done."""
    image = bytearray(cubin)
    [table], [count] = struct.unpack_from("<Q", image, 40), struct.unpack_from("<H", image, 60)
    sections = [list(SECTION.unpack_from(image, table + 64 * i)) for i in range(count)]
    [code] = [i for i, section in enumerate(sections) if section[2] & EXECUTABLE]
    [symbols] = [section for section in sections if section[1] == SHT_SYMTAB]
    sections[code][3] = CODE
    values = []
    for place in range(symbols[4], symbols[4] + symbols[5], SYMBOL.size):
        *start, index, value, size = SYMBOL.unpack_from(image, place)
        values.append(value + CODE * (index == code))
        SYMBOL.pack_into(image, place, *start, index, values[-1], size)
    for number, section in enumerate(sections):
        if section[1] in (SHT_REL, SHT_RELA):
            for place in range(section[4], section[4] + section[5], section[9]):
                offset, _, symbol = struct.unpack_from("<QII", image, place)
                target = sections[section[7]][4] + offset
                [addend] = struct.unpack_from("<Q", image, target if section[1] == SHT_REL else place + 16)
                struct.pack_into("<Q", image, target, values[symbol] + addend)
            section[5] = 0
        SECTION.pack_into(image, table + 64 * number, *section)
    return bytes(image)


def tables(exception):
    """(name, type, the parent table's number, its one row), in the order of their section numbers."""
    pc = CODE + store_offset()
    cubin = CUBIN.read_bytes()
    warp = "dev0.sm0.cta0.wp0"
    device = struct.pack("<3Q16I", 1, 11, 17, 0, 7, 0, 1, 64, 32, 256, 8, 8, 0, 16, 0, 63, 8, 0, 0)
    grid = struct.pack("<7Q4I", 9, 0x1000, 0x3000, CODE, 0x2000, 0, 0x160, 2, 0, 2, 8)
    return [
        ("devtbl", 9, 0, device),
        ("ctxtbl.dev0", 10, 1, struct.pack("<4Q2I", 0x1000, 0x7F10 << 32, 0x7F20 << 32, 0, 0, 42)),
        ("modtbl.dev0.ctx0", 16, 2, struct.pack("<Q", 0x2000)),
        ("relfimg.dev0.ctx0", 7, 3, relocated(cubin)),
        ("elfimg.dev0.ctx0", 6, 3, cubin),
        ("gridtbl.dev0", 12, 1, grid + struct.pack("<8I32x", *GRID_DIM, *BLOCK_DIM, 0, 42)),
        ("param.dev0.grid0", 18, 6, bytes(12)),
        ("smtbl.dev0", 11, 1, struct.pack("<4IQ16x", 0, 0, exception, 1, pc)),
        ("ctatbl.dev0.sm0", 13, 8, struct.pack("<Q3I36x", 9, *BLOCK)),
        ("wptbl.dev0.sm0.cta0", 14, 9, struct.pack("<Q7I28x", pc, 0, 1, 1, 0, 1, 0, 8)),
        (f"uregs.{warp}", 19, 10, bytes(4 * 63)),
        (f"upred.{warp}", 20, 10, bytes(4 * 8)),
        (f"lntbl.{warp}", 15, 10, struct.pack("<2Q5I20x", pc + 16, pc + 16 - CODE, 0, *THREAD, exception)),
        (f"regs.{warp}.ln0", 5, 13, struct.pack("<8I", *range(0xA0, 0xA8))),
        (f"pred.{warp}.ln0", 17, 13, bytes(4 * 8)),
    ]


def synthetic_core(exception):
    sections = [
        (f".cudbg.{name}", SHT_LOUSER + kind, link, row) for name, kind, link, row in tables(exception)
    ]
    sections.append((".strtab", SHT_STRTAB, 0, STRINGS))
    names = "".join(f"\0{name}" for name, *_ in sections).encode() + b"\0.shstrtab\0"
    sections.append((".shstrtab", SHT_STRTAB, 0, names))
    body, headers = b"", bytes(64)
    for name, kind, link, row in sections:
        entry_size = len(row) if "tbl" in name else 0
        place = names.index(f"\0{name}\0".encode()) + 1
        headers += SECTION.pack(place, kind, 0, 0, 64 + len(body), len(row), link, 0, 0, entry_size)
        body += row + bytes(-len(row) % 8)
    return core_header(64 + len(body), len(sections) + 1) + body + headers
