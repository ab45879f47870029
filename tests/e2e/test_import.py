"""`import` of torch_npu folders and PyTorch traces: the command line, the clocks, cropping, and bad input."""

import gzip
import json
import os
import pty
import re
import resource
import signal
import subprocess

import pytest

from rig.insight import Insight, imported
from rig.node import faultline
from rig.paths import FAULTLINE
from rig.profiles import EPOCH, NpuProfile, analyze, leaks, memory_event, refusal, save_trace, span, tlv

PYTHON_CALL, PYTHON_RETURN, C_CALL, C_RETURN = range(4)


def npu_run(folder, length=77):
    profile = NpuProfile(folder, length).operator("aten::add", 100, 900)
    profile.memory(200, 0x12C041400000, 512).memory(400, 0x12C041400200, 1024).memory(
        600, 0x12C041400000, -512
    )
    profile.function(1, b"train.py(9): main").function(2, b"train.py(3): early")
    profile.trace(110, PYTHON_CALL, 1).trace(120, PYTHON_CALL, 2).trace(130, PYTHON_RETURN).trace(
        800, PYTHON_RETURN
    )
    return profile


def ticks(times):
    return [(time - EPOCH) / 10 for time in times]


@pytest.mark.parametrize("length", [77, 76, 75, 58])
def test_every_version_of_torch_npus_records_gives_the_converters_rows(tmp_path, length):
    database = imported(npu_run(tmp_path, length).save(), tmp_path)

    assert [(row.id, row.event, row.time - EPOCH) for row in database.rows] == [
        (1, "MALLOC", 2000),
        (2, "MALLOC", 4000),
        (3, "FREE", 6000),
    ]
    first, _, free = database.rows
    assert free[2:4] + free[5:9] == ("PTA", "N/A", 7, 8, "3", "0x12c041400000")
    assert free.attr == {
        "addr": "0x12c041400000",
        "size": "-512",
        "used": "1024",
        "total": str(1 << 30),
        "owner": "PTA",
        "stream_ptr": "0" if length == 58 else "77001",
    }
    assert (first.python, first.native) == ("train.py(9): main\n", "aten::add\n")
    assert not database.warnings


def test_the_default_output_is_a_name_that_insight_opens_in_or_beside_the_source(tmp_path):
    folder = npu_run(tmp_path).save()
    trace = save_trace(tmp_path, [memory_event(5, 1, 2)])

    for source, parent in [(folder, folder), (f"{folder}/", folder), (trace, tmp_path), (tmp_path, tmp_path)]:
        database = Insight(faultline("import", source).stdout.strip())
        assert database.path.parent == parent / "dump_data" and database.blocks


def test_python_calls_are_rebuilt_by_thread(tmp_path):
    profile = NpuProfile(tmp_path).memory(1, 1, 1)
    for key, name in enumerate(
        [b"Linear######77", b"Linear######55", b"<built-in function len>", b"bad\xff"]
    ):
        profile.function(key, name)
    profile.trace(30, PYTHON_CALL, 0).trace(10, C_RETURN).trace(20, PYTHON_CALL, 1).trace(
        25, PYTHON_CALL, 0, tid=9
    )
    profile.trace(40, C_RETURN).trace(50, C_CALL, 2).trace(60, PYTHON_RETURN).trace(70, PYTHON_CALL, 4242)
    profile.trace(75, C_CALL, 3).trace(80, C_RETURN)

    calls = imported(profile.save(), tmp_path).calls
    assert sorted((call.tid, *ticks(call[1:3]), call.name) for call in calls) == [
        (8, 20, 80, "nn.Module: Linear_0"),
        (8, 30, 40, "nn.Module: Linear_1"),
        (8, 50, 60, "<built-in function len>"),
        (8, 70, 80, "4242"),
        (8, 75, 80, "N/A"),
        (9, 25, 25, "nn.Module: Linear_0"),
    ]


@pytest.mark.parametrize("start_info", ["host/start_info", "device_3/start_info.3"])
def test_canns_clock_files_outrank_the_profilers(tmp_path, start_info):
    profile = NpuProfile(tmp_path).memory(100_500, 1, 1).add_cann_clock("50", start_info)

    [row] = imported(profile.save(), tmp_path).blocks
    assert row.time == 2_000_000 + 168000000555001 + 1764753365000123000 - 168000000000001


def test_without_a_counter_raw_times_are_monotonic_nanoseconds(tmp_path):
    profile = NpuProfile(tmp_path).memory(3, 1, 1)
    profile.info["start_info"]["syscnt_enable"] = False

    [row] = imported(profile.save(), tmp_path).blocks
    assert row.time == profile.START["start_cnt"] + 3 + EPOCH - profile.START["start_monotonic"]


@pytest.mark.parametrize(
    ("flags", "memory", "calls"),
    [
        ([], [200, 400, 600], [[110, 800], [120, 130]]),
        (["-s", EPOCH + 2000, "-d", 2000], [200, 400], [[200, 400]]),
        (["--start", EPOCH + 2001], [400, 600], [[200.1, 600]]),
        (["--duration=1000"], [200], [[110, 200], [120, 130]]),
        (["-s", EPOCH, "-d", 3999], [200], [[110, 399.9], [120, 130]]),
    ],
)
def test_cropping_keeps_both_ends_and_clips_calls(tmp_path, flags, memory, calls):
    database = imported(npu_run(tmp_path).save(), tmp_path, *flags)

    assert ticks(row.time for row in database.blocks) == memory
    assert [ticks(call[1:3]) for call in database.calls] == calls


def test_a_profile_cut_off_by_a_crash_yields_what_it_has(tmp_path):
    profile = npu_run(tmp_path)
    profile.files["memory_usage"] = tlv(3, b"short") + profile.files["memory_usage"][: 2 * 83 + 40]
    profile.files["python_tracer_func"] = profile.files["python_tracer_func"][:-1]
    profile.info = None

    database = imported(profile.save(), tmp_path)
    assert [row.attr["size"] for row in database.blocks] == ["512", "1024"] and len(database.calls) == 2
    for cause in ["profiler_info.json", "last 40 bytes", "1 records", "last 32 bytes"]:
        assert any(cause in warning for warning in database.warnings), cause


def test_the_workspace_and_the_host_are_pools_of_their_own_also_after_an_import(tmp_path):
    profile = NpuProfile(tmp_path).memory(1, 16, 300).memory(2, 16, 20, component=1).memory(3, 16, 1, (0, -1))

    for source in (profile.save(), imported(profile.folder, tmp_path).path):
        pools = {
            (pool["device"], pool["pool"]): pool["never_freed"]["bytes"] for pool in analyze(source)["pools"]
        }
        assert pools == {(3, "pytorch"): 300, (3, "workspace"): 20, ("cpu", "pytorch"): 1}


def test_a_traces_times_are_exact_and_sorted_wherever_its_base_stands(tmp_path):
    events = [
        memory_event(ts, 2**63 + number, 1)
        for number, ts in enumerate(["@9007199254740.993@", "@1.5e3@", "7.0004", 7])
    ]
    trace = save_trace(tmp_path, events, baseTimeNanoseconds=EPOCH)
    trace.write_text(trace.read_text().replace('"@', "").replace('@"', ""))

    assert [(row.time - EPOCH, int(row.ptr, 16) - 2**63) for row in imported(trace, tmp_path).blocks] == [
        (7000, 2),
        (7000, 3),
        (1_500_000, 1),
        (9007199254740993, 0),
    ]


def stepped_trace():
    events = [span("user_annotation", f"ProfilerStep#{step}", 100 * step, 100) for step in (14, 11, 13, 12)]
    events += [
        span("gpu_user_annotation", "ProfilerStep#11", 1110, 5),
        span("python_function", "a.py(1): f", 1200, 9),
    ]
    events += [memory_event(100 * step + 5, step, 64) for step in (11, 12, 13, 14)]
    return [*events, memory_event(1500, 99, 1)]


def test_steps_keep_the_profilers_numbers_through_an_import(tmp_path):
    trace = save_trace(tmp_path, stepped_trace())

    for source in (trace, imported(trace, tmp_path).path):
        document = analyze(source)
        assert leaks(document) == [(12, 64, 12), (13, 64, 13)]
        assert document["leaks"][0]["site"] == {"function": "f", "file": "a.py", "line": 1}


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text)["traceEvents"], sort_keys=True).encode(),
        lambda text: text.encode() + bytes(5000),
    ],
)
def test_a_trace_reads_the_same_however_it_was_saved(tmp_path, save):
    (tmp_path / "saved").write_bytes(save(json.dumps({"traceEvents": stepped_trace()}, indent=2)))

    assert leaks(analyze(tmp_path / "saved")) == [(12, 64, 12), (13, 64, 13)]


@pytest.mark.parametrize(
    "flaw", ['"Library("test")\n(1): <module>"', '"config.py(0): \x01"', r'"C:\job\x.py"', "inf"]
)
def test_an_event_that_pytorch_wrote_as_bad_json_costs_only_itself(tmp_path, flaw):
    events = [one for event in stepped_trace() for one in (span("python_function", "@", 1, 1), event)]
    text = json.dumps({"traceEvents": events, "traceName": "@"}, indent=2)
    (tmp_path / "flawed").write_text(text.replace('"@"', flaw))

    document = analyze(tmp_path / "flawed")
    assert (document["memory_events"], leaks(document)) == (5, [(12, 64, 12), (13, 64, 13)])
    [warning] = document["warnings"]
    assert "is not valid JSON at byte" in warning and f"left out: {len(stepped_trace()) + 1}," in warning


def test_a_trace_comes_through_a_pipe(tmp_path):
    result = faultline("import", "-", "--json", input=json.dumps(stepped_trace()), cwd=tmp_path)

    answer = json.loads(result.stdout)
    assert len(Insight(tmp_path / answer["path"]).blocks) == answer["memory_events"] == 5


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 0)[:-8]])
def test_a_cut_trace_warns_and_judges_no_step_whose_frees_are_lost(tmp_path, pack):
    text = json.dumps({"traceEvents": stepped_trace()})
    (tmp_path / "cut").write_bytes(pack(text[: text.index('"ts": 1405')].encode()))

    document = analyze(tmp_path / "cut")
    assert (document["memory_events"], document["leaks"]) == (3, [])
    assert "is cut off" in document["warnings"][0]


def test_more_events_than_memory_holds_come_out_in_order_with_progress_on_a_terminal(tmp_path):
    count = 300_000
    event = (
        json.dumps(memory_event(0, 0, 1)).replace('"ts": 0', '"ts": %d').replace('"Addr": 0', '"Addr": %d')
    )
    (tmp_path / "large").write_text(
        "[" + ",".join(event % (1 + i * 7919 % count, i) for i in range(count)) + "]"
    )
    command = [FAULTLINE, "import", tmp_path / "large", "-o", tmp_path / "leaks_dump_1.db"]
    terminal, its_end = pty.openpty()

    with subprocess.Popen(command, stderr=its_end) as process, open(terminal, "rb", 0) as screen:
        os.close(its_end)
        shown = b""
        while b"imported" not in shown:
            shown += screen.read(4096)
    assert process.returncode == 0
    assert re.search(rb"reading, 5\d%.*writing, 5\d%.*\r\x1b\[Kfaultline: imported", shown)
    assert [row.time for row in Insight(command[-1]).blocks] == list(range(1000, 1000 * count + 1, 1000))
    failed = faultline(*command[1:], env={"TMPDIR": str(tmp_path / "absent")})
    assert failed.returncode == 2 and "set TMPDIR" in failed.stderr and "%" not in failed.stderr


def test_a_name_that_insight_would_refuse_is_written_with_a_warning(tmp_path):
    result = faultline("import", npu_run(tmp_path).save(), "--output_path", tmp_path / "new/folder/mine.db")

    assert result.returncode == 0 and "Insight will refuse the name mine.db" in result.stderr
    assert analyze(tmp_path / "new/folder/mine.db")["memory_events"] == 3


def test_a_failure_leaves_the_earlier_output_and_nothing_else(tmp_path):
    trace = save_trace(tmp_path, [memory_event(1 + i, i, 1) for i in range(5000)])
    output = imported(trace, tmp_path, "-d", 1000).path
    before = output.read_bytes()

    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    result = faultline("import", trace, "-o", output, preexec_fn=fill_disk)
    assert result.returncode == 2 and "cannot write" in result.stderr
    assert output.read_bytes() == before and sorted(tmp_path.iterdir()) == [output, trace]
    assert len(imported(trace, tmp_path).blocks) == 5000


def test_an_interrupt_leaves_no_draft_behind(tmp_path):
    trace = save_trace(tmp_path, stepped_trace())

    def interrupt():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        signal.raise_signal(signal.SIGINT)

    result = faultline("import", trace, "-o", tmp_path / "leaks_dump_1.db", preexec_fn=interrupt)
    assert "interrupted" in result.stderr and list(tmp_path.iterdir()) == [trace]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "is empty"),
        (b"just some notes\n", "is not a PyTorch trace, a MemScope database or a MemScope CSV"),
        (b'{"schemaVersion": 1}', "has no traceEvents"),
        (b'{"traceEvents": []}', "profile_memory=True"),
        (b'{"traceEvents": [{"ph": "X"} {', "not valid JSON at byte 30"),
        (b"[" * 1000, "nests more than"),
        (b"PK\3\4", "Excel workbook"),
        (gzip.compress(b"[]")[:10] + b"\xff" * 40, "gzip data is damaged"),
        (json.dumps([memory_event(-5, 1, 1)]).encode(), "before 1970"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_by_its_cause_and_nothing_is_written(tmp_path, contents, cause):
    (tmp_path / "input").write_bytes(contents)

    assert cause in refusal("import", tmp_path / "input")
    assert [path.name for path in tmp_path.iterdir()] == ["input"]


def test_bad_usage_is_refused_by_its_cause(tmp_path):
    trace = save_trace(tmp_path, stepped_trace())

    for words, cause in [
        ([], "a SOURCE is needed"),
        ([tmp_path / "absent"], "No such file"),
        ([tmp_path], "no FRAMEWORK folder"),
        ([trace, "-s", "0"], "--start takes a whole number from 1 up"),
        ([trace, "-d", "-5"], "--duration takes"),
        ([trace, "-o"], "-o needs a value"),
        ([trace, "-x"], "unknown flag -x"),
        ([trace, trace], "unexpected argument"),
        ([trace, "-o", trace], "it is the input"),
        ([trace, "-s", 10**18], "begin between 1100000 and 1500000 ns"),
    ]:
        assert cause in refusal("import", *words)
    (tmp_path / "a_ascend_pt").mkdir()
    (tmp_path / "b_ascend_pt").mkdir()
    assert f"name one, such as {tmp_path}/a_ascend_pt" in refusal("import", tmp_path)
