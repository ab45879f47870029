"""PyTorch's own wheel, which is its CUDA build, with no device behind it."""

import json
import re
import subprocess

from rig.memory_job import place, rows_of
from rig.paths import BUILD, CACHE, FAULTLINE, LIBCUDA, REPOSITORY, line_of
from rig.process import Process

PYTHON = CACHE / "torch-wheel/bin/python"


def library(name):
    [path] = (CACHE / "torch-wheel").glob(f"lib/*/site-packages/torch/lib/{name}")
    return path


def symbols(name, which):
    table = subprocess.check_output(["nm", "-D", "-C", which, library(name)], text=True)
    return set(re.findall(r"(?:c10::report\w+ToProfiler|record_function_enter_new)(?=\()", table))


def test_the_cuda_build_exports_what_is_probed_and_its_allocator_calls_it():
    reports = {"c10::reportMemoryUsageToProfiler", "c10::reportOutOfMemoryToProfiler"}

    assert symbols("libc10.so", "--defined-only") == symbols("libc10_cuda.so", "--undefined-only") == reports
    for name, count in [("libc10.so", 2), ("libtorch_cpu.so", 1)]:
        assert len(subprocess.check_output([BUILD / "real/print-sites", library(name)]).split()) == count


def test_a_recording_has_pytorchs_own_events_steps_and_lines(node):
    trace, path = node.directory / "trace.json", node.directory / "memscope_dump_1.db"
    job = node.start(PYTHON, REPOSITORY / "tests/real/torch_training.py", trace).waiting()
    recorder = node.keep(Process([FAULTLINE, "record", "-o", path, "--json", "--pid", job.pid])).expect(
        "ready"
    )
    assert (job.proceed().finish(), recorder.finish()) == (0, 0)

    summary = json.loads(recorder.stdout)
    events = sorted(
        (e for e in json.loads(trace.read_text())["traceEvents"] if e["name"] == "[memory]"),
        key=lambda e: e["ts"],
    )
    theirs = [(e["args"]["Addr"], e["args"]["Bytes"], e["args"]["Total Allocated"]) for e in events]
    ours = [
        (
            int(row["Ptr"], 16),
            abs(int(row["size"])) * (1 if row["Event"] == "MALLOC" else -1),
            int(row["used"]),
        )
        for row in rows_of(path)
        if row["Event Type"] == "PTA"
    ]
    assert len(ours) > 500
    assert ours == theirs
    assert (summary["steps"], summary["lost_events"], summary["lost_stacks"]) == (6, 0, 0)
    kept = ("torch_training.py", line_of("real/torch_training.py", "kept for ever"))
    assert [(leak["step"], leak["size"], place(leak)) for leak in summary["leaks"]] == [
        (step, 32 * 8 * 4, kept) for step in (2, 3, 4, 5)
    ]


def test_the_real_refusal_report_gives_an_incident_its_pool(node):
    script = f"""
import ctypes, sys, torch
cuda, c10 = ctypes.CDLL("{LIBCUDA}"), ctypes.CDLL("{library("libc10.so")}")
cuda.cuInit(0)
print("waiting", flush=True)
input()
c10._ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE(*map(ctypes.c_int64, [4096, 1000, 9000]), 1 | 3 << 8)
sys.exit(1)
"""
    node.start_agent()
    assert node.release_when_probed(node.start(PYTHON, "-c", script)).finish() == 1

    incident = node.final_incident()
    assert incident["device_oom"]["allocator"] == {
        "request_bytes": 4096,
        "allocated_bytes": 1000,
        "reserved_bytes": 9000,
    }
    assert (incident["process"]["device"], incident["site"]["line"]) == (3, 7)
