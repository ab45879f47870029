"""A short C++ name can expand without end, in a debugger's answer as in a profile."""

import json
import resource

from rig.node import faultline
from rig.profiles import Dump

ENDLESS = "_Z1fI1AI1BE" + "".join(f"S0_IS{n}_S{n}_E" for n in "23456789ABCDEFGHIJKLMNOPQRSTUVWXY") + "Evv"
# So that a failure cannot take the machine's memory.
CAPPED = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))}


def test_an_endless_name_in_a_transcript_stays_mangled(tmp_path):
    (tmp_path / "log").write_text(
        "CUDA Exception: Warp Illegal Address\n"
        "#0  0x10 in _Z4loadPi (p=0x0) at a.cu:4\n"
        f"#1  0x20 in {ENDLESS} () at a.cu:5\n"
        "#2  0x30 in _Z6gatherPi<<<(9,1,1),(8,1,1)>>> (p=0x0) at a.cu:6\n"
    )

    state = json.loads(faultline("decode", tmp_path / "log", "--json", **CAPPED).stdout)["debugger"][
        "device_state"
    ]
    assert state["kernel"] == "gather(int*)"
    assert [frame["function"] for frame in state["backtrace"]][:2] == ["load(int*)", ENDLESS]


def test_an_endless_name_in_a_profile_stays_mangled(tmp_path):
    dump = Dump().malloc(0x10, 64, "HAL", native=f"/l/libmine.so({ENDLESS}+0x1c) [0x7f00]")

    assert ENDLESS[:100] in faultline("analyze", dump.save(tmp_path), "--json", **CAPPED).stdout
