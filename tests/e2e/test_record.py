"""`faultline record`."""

import json
import re
import signal
import sys
import time

import pytest

from rig.marks import mstx_job
from rig.memory_job import MIB, command, marked, place, rows_of
from rig.node import await_probes, faultline
from rig.paths import FAULTLINE, JOB, LIBCUDA, SIM
from rig.process import Process, descendants, has_breakpoint, wait_for
from rig.profiles import analyze, leaks

TENSOR = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
STEP = "_ZN5torch8autograd8profiler25record_function_enter_newERKSsRKSt8optionalISsE"


def record_scenario(node, flags, *scenario):
    path = node.directory / "memscope_dump_1.db"
    recorder = node.keep(
        Process([FAULTLINE, "record", "-o", path, *flags, "--", *command(*scenario)])
    ).waiting()
    [pid] = descendants(recorder.pid)[:1]
    wait_for(lambda: has_breakpoint(pid, SIM / "libtorch_cpu.so", STEP))
    wait_for(lambda: has_breakpoint(pid, SIM / "libc10.so", TENSOR))
    return recorder.proceed(), path


def test_a_commands_tensors_segments_and_steps_are_written_with_their_lines(node):
    before = time.time_ns()
    recorder, path = record_scenario(node, ["--json"], "tensor_leak", 6)
    assert recorder.finish() == 0

    summary = json.loads(recorder.stdout.splitlines()[-1])
    rows = rows_of(path)
    tensors = [row for row in rows if row["Event Type"] == "PTA"]
    assert (summary["events"], summary["lost_events"], summary["steps"]) == (len(rows), 0, 6)
    assert len(tensors) == 6 * 41
    assert [row["Name"] for row in rows if row["Event Type"] == "STEP"] == list("123456")
    assert [int(row["used"]) // MIB for row in rows if row["Event Type"] == "HAL"] == [8, 16, 24, 32]
    assert (int(tensors[-1]["used"]), int(tensors[-1]["total"])) == (6 * MIB, 32 * MIB)
    assert f"memory_job.py({marked('kept for ever')[1]}): tensor_leak" in tensors[0]["Call Stack(Python)"]
    times = [row["Timestamp(ns)"] for row in rows]
    assert times == sorted(times)
    assert before < times[0] < time.time_ns()
    assert [(leak["step"], place(leak)) for leak in summary["leaks"]] == [
        (n, marked("kept for ever")) for n in (2, 3, 4, 5)
    ]
    analysis = analyze(path)
    assert leaks(analysis) == leaks(summary)
    assert list(map(place, analysis["leaks"])) == list(map(place, summary["leaks"]))


def test_the_step_rules_can_be_changed(node):
    recorder, _ = record_scenario(node, ["--json", "--skip-steps", "2", "--leak-steps=2"], "tensor_leak", 6)
    assert recorder.finish() == 0
    assert [leak["step"] for leak in json.loads(recorder.stdout.splitlines()[-1])["leaks"]] == [3, 4]


def test_a_contexts_end_frees_its_blocks(node):
    recorder, path = record_scenario(node, [], "hold")
    assert recorder.proceed().proceed().finish() == 0

    rows = rows_of(path)
    assert [row["Event"] for row in rows] == ["MALLOC"] * 4 + ["FREE"] * 4 + ["MALLOC"]
    assert int(rows[-1]["used"]) == 5 * MIB
    assert recorder.stdout == "waiting\n" * 3
    assert "9 events" in recorder.stderr


def test_the_command_keeps_its_status_and_nothing_is_stored(node):
    path = node.directory / "memscope_dump_1.db"
    recorder = node.keep(
        Process(
            [
                FAULTLINE,
                "record",
                "-o",
                path,
                "--state-dir",
                node.state,
                "--",
                JOB,
                "wait",
                "init",
                "alloc=512",
                "launch=fault:700",
                "sync",
            ]
        )
    )
    await_probes(descendants(recorder.waiting().pid)[0])

    assert recorder.proceed().finish() == 3
    [row] = [row for row in rows_of(path) if row["Event"] == "MALLOC"]
    assert "calls_cuda.c" in row["Call Stack(C)"].splitlines()[0]
    assert not node.state.exists()


@pytest.mark.parametrize("ending", ["interrupt", "exit"])
def test_a_running_process_is_recorded_beside_an_agent_and_left_as_it_was(node, ending):
    node.start_agent()
    job = node.start_probed("init", "wait", "storm=3000", "wait").waiting()
    path = node.directory / "memscope_dump_1.db"
    recorder = node.keep(Process([FAULTLINE, "record", "-o", path, "--pid", job.pid])).expect("ready")
    job.proceed().waiting()
    if ending == "interrupt":
        recorder.popen.send_signal(signal.SIGINT)
    else:
        job.proceed()

    assert recorder.finish() == 0
    # An allocation that is counted as lost takes its free with it.
    events, lost = map(int, re.search(r"(\d+) events to .*; (\d+) events lost", recorder.stdout).groups())
    assert (events + 2 * lost, lost < 3) == (6000, True)
    assert "older than the recording" in recorder.stdout
    assert len({row["Call Stack(C)"] for row in rows_of(path) if row["Event"] == "MALLOC"}) == 3
    assert (job if ending == "exit" else job.proceed()).finish() == 0


def test_a_recording_ends_after_its_duration_and_the_process_runs_on(node):
    job = node.start_job("init", "wait").waiting()
    path = node.directory / "memscope_dump_1.db"

    recorded = faultline("record", "-o", path, "--pid", job.pid, "--duration", "200ms")
    assert (recorded.returncode, "RECORDED 0 events" in recorded.stdout) == (0, True)
    assert job.proceed().finish() == 0


def test_an_allocation_whose_address_is_paged_out_is_counted_as_lost(node):
    script = f"""if True:
        import ctypes, mmap
        cuda, page = ctypes.CDLL("{LIBCUDA}"), mmap.mmap(-1, 4096)
        cuda.cuInit(0)
        print("waiting", flush=True), input()
        for address in ctypes.c_uint64.from_buffer(page), ctypes.c_uint64.from_buffer(page, 8):
            assert cuda.cuMemAlloc_v2(ctypes.byref(address), 512) == 0 and address.value
    """
    job = node.start(sys.executable, "-c", script, env={"SIM_PAGE_OUT": "1"}).waiting()
    command = [FAULTLINE, "record", "-o", node.directory / "memscope_dump_1.db", "--pid", job.pid, "--json"]
    recorder = node.keep(Process(command)).expect("ready")

    assert (job.proceed().finish(), recorder.finish()) == (0, 0)
    summary = json.loads(recorder.stdout)
    assert (summary["events"], summary["lost_events"]) == (1, 1)


def test_lost_events_are_counted_and_then_no_leak_is_claimed(node):
    recorder, path = record_scenario(node, ["--max-allocations", "2"], "tensor_leak", 6)
    assert recorder.finish() == 0
    assert "2 events lost" in recorder.stderr
    assert "Not judged" in recorder.stderr
    assert faultline("analyze", path).returncode == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--pid", "1"], "needs -o"),
        (["-o", "a.db"], "either --pid"),
        (["-o", "a.db", "--pid", "1", "--", "true"], "either --pid"),
        (["-o", "a.db", "--pid", "abc"], "not a process id"),
        (["-o", "a.db", "--pid", "4194305"], "no process"),
        (["-o", "a.db", "--pid", "1", "--duration", "soon"], "not a duration"),
        (["-o", "a.db", "--duration", "1s", "--", "true"], "goes with --pid"),
        (["-o", "a.db", "--leak-steps", "0", "--", "true"], "whole number"),
        (["-o", "a.db", "--cgroup", "/", "--", "true"], "unknown flag"),
        (["-o", ".", "--", "true"], "not a regular file"),
        (["-o"], "needs a value"),
    ],
)
def test_bad_usage_is_refused_before_anything_runs(tmp_path, words, cause):
    result = faultline("record", *words, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr
    assert not list(tmp_path.iterdir())


def test_pools_and_steps_that_report_through_mstx_are_recorded_and_judged(node):
    job = mstx_job(node)
    path = node.directory / "memscope_dump_1.db"
    recorder = node.keep(Process([FAULTLINE, "record", "-o", path, "--json", "--pid", job.pid])).expect(
        "ready"
    )
    for step in range(1, 5):
        job(f"step = call('RangeStartA', b'step start', 0); allocate(b'atb', {step << 12}, 64, 4096)")
        job("call('RangeEnd', step)")
    recorder.popen.send_signal(signal.SIGINT)

    assert recorder.finish() == 0
    leaks = json.loads(recorder.stdout)["leaks"]
    assert [(leak["pool"], leak["step"], leak["address"]) for leak in leaks] == [
        ("atb", 2, "0x2000"),
        ("atb", 3, "0x3000"),
    ]
    assert sum(row["Event Type"] == "ATB" for row in rows_of(path)) == 4
