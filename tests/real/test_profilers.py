"""Import and analyze against PyTorch's profiler, torch_npu's decoder, and files from real runs."""

import gzip
import json
import random
import subprocess
from collections import Counter

import pytest

from rig.insight import imported
from rig.paths import CACHE, MEMORY_SAMPLES, REPOSITORY, line_of
from rig.profiles import NpuProfile, analyze, findings, leaks

TORCH = CACHE / "torch-wheel/bin/python"
needs_samples = pytest.mark.skipif(not MEMORY_SAMPLES.exists(), reason=f"no samples in {MEMORY_SAMPLES}")


def output_of(python, script, *arguments):
    return json.loads(
        subprocess.check_output([python, REPOSITORY / "tests/real" / script, *arguments]).splitlines()[-1]
    )


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    trace = tmp_path_factory.mktemp("profile") / "trace.json"
    return trace, output_of(TORCH, "profiled_training.py", trace)


def test_a_real_trace_agrees_with_pytorchs_own_account(profiled, tmp_path):
    trace, account = profiled
    database = imported(trace, tmp_path)

    assert sorted([row.time, int(row.attr["size"])] for row in database.blocks) == sorted(account["events"])
    for source in (trace, database.path):
        document = analyze(source)
        [pool] = document["pools"]
        assert pool["peak_bytes"] == pool["at_peak"]["bytes"] == account["peak"]
        assert pool["never_freed"]["bytes"] == sum(size for _, size in account["kept"][2:])
        assert leaks(document) == [(*account["kept"][step], step) for step in range(3, 9)]
        lines = {leak["site"]["line"] for leak in document["leaks"]}
        assert lines == {line_of("real/profiled_training.py", "def log_predictions")}


def test_pytorchs_snapshot_tool_reads_the_snapshot(profiled, tmp_path):
    trace, account = profiled
    analyze(trace, "--memory-viz", tmp_path / "snapshot")
    [tool] = (CACHE / "torch-wheel").glob("lib/*/site-packages/torch/cuda/_memory_viz.py")

    def run(command):
        return subprocess.check_output([TORCH, "-P", tool, command, tmp_path / "snapshot"], text=True)

    assert "total_allocated: 8.0MiB" in run("stats")
    assert run("trace").count("\ndel ") == sum(amount < 0 for _, amount in account["events"])


def random_profile(folder):
    chance = random.Random(1)
    profile = NpuProfile(folder)
    names = [
        "a.py(1): f",
        "<built-in function len>",
        "模型.py(2): 前向",
        *[f"{kind}######{kind}{n}" for kind in "AB" for n in range(3)],
    ]
    for key, name in enumerate([*map(str.encode, names), b"\xc3("]):
        profile.function(key, name)
    for step in range(5):
        profile.operator(f"ProfilerStep#{step}", step * 10**11, (step + 1) * 10**11 - 77)
    for number in range(3000):
        tick, tid = chance.randrange(-(10**6), 10**12), chance.choice([8, 9, 2**31 + 5])
        profile.memory(
            tick,
            chance.getrandbits(47),
            chance.choice([1, -1]) * chance.randint(1, 10**6) + (number == 0) * 10**10,
            (20, number % 8),
            tid=tid,
        )
        profile.trace(tick // 10**9 * 10**9, chance.randrange(4), chance.randrange(12), tid)
    return profile


@pytest.mark.parametrize("clock", ["profiler", "host/start_info", "device_0/start_info.0", "monotonic"])
def test_torch_npu_files_read_as_its_own_decoder_reads_them(tmp_path, clock):
    profile = random_profile(tmp_path)
    if "start_info" in clock:
        profile.add_cann_clock(start_info=clock)
    profile.info["start_info"] |= {"syscnt_enable": clock != "monotonic", "freq": 2899.998}
    theirs = output_of(CACHE / "torch-npu/bin/python", "decode_npu.py", profile.save())
    ours = imported(profile.folder, tmp_path)

    def fields(row):
        numbers = [int(row.attr[key]) for key in ("size", "used", "total", "stream_ptr")]
        return [row.time, int(row.ptr, 16), *numbers, int(row.device), row.pid, row.tid]

    assert len(ours.blocks) == 3000 and list(map(fields, ours.blocks)) == sorted(theirs["memory"])
    assert len(ours.calls) > 1000 and sorted(map(list, ours.calls)) == sorted(theirs["calls"])
    marks = [row.time for row in ours.rows if row.event == "MSTX"]
    assert marks == [time for operator in theirs["operators"] for time in operator[1:]]


@needs_samples
def test_the_sample_trace_imports_every_memory_event(tmp_path):
    trace = MEMORY_SAMPLES / "pytorch_cuda_memory_trace.json.gz"
    with gzip.open(trace) as file:
        events = [event for event in json.load(file)["traceEvents"] if event["name"] == "[memory]"]
    database = imported(trace, tmp_path)

    assert len(database.blocks) == 28010 and not database.dropped and not database.live
    assert Counter((row.time, int(row.ptr, 16), int(row.attr["size"])) for row in database.blocks) == Counter(
        (1000 * event["ts"], event["args"]["Addr"], event["args"]["Bytes"]) for event in events
    )
    document = analyze(trace)
    assert document["peak_bytes"] == max(event["args"]["Total Allocated"] for event in events)
    assert [step["step"] for step in document["step_spans"]] == [2, 3, 4, 5, 6] and not document["leaks"]


@needs_samples
@pytest.mark.parametrize(
    ("name", "events"),
    [
        ("baseline.csv", 39),
        ("leaks.csv", 40),
        ("dump_20250428113810.csv", 312),
        ("dump_20260527062213.db", 7),
    ],
)
def test_msmemscopes_own_files_tell_the_same_after_an_import(tmp_path, name, events):
    source = MEMORY_SAMPLES / f"memscope_{name}"
    database = imported(source, tmp_path)

    assert len(database.blocks) == events
    assert findings(analyze(database.path)) == findings(analyze(source))


@needs_samples
def test_the_sample_clock_gives_the_time_worked_out_from_its_numbers(tmp_path):
    profile = NpuProfile(tmp_path)
    profile.info = json.loads((MEMORY_SAMPLES / "profiler_info_0.json").read_text())
    profile.memory(profile.info["start_info"]["start_cnt"] - profile.START["start_cnt"] + 1, 1, 1)

    assert imported(profile.save(), tmp_path).blocks[0].time == 1736405443483250290 + 10
