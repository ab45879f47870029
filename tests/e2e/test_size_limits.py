"""Each limit that docs/reference/security.md states: the excess is refused, or cut off with a warning."""

import gzip
import json
import os
import sqlite3
import struct
import tarfile
from contextlib import closing

import pytest

from rig.ascend_files import plog_fault
from rig.marks import service_job
from rig.node import FAILED, faultline
from rig.paths import JOB_ASCEND, LIBASCENDCL
from rig.profiles import HEADER, NpuProfile, refusal, training
from rig.xid import LOST_GPU, double_bit_error, xid

MIB, GIB = 1 << 20, 1 << 30
INCIDENT = '{"schema": 1, "id": "7f3a91c2d04e", '


def sparse_file(path, start, size):
    path.write_bytes(start)
    os.truncate(path, size)
    return path


def tar_header(name, size):
    member = tarfile.TarInfo(name)
    member.size = size
    return member.tobuf(tarfile.USTAR_FORMAT)


def bundle(folder, members):
    document = (INCIDENT + members + "}").encode()
    (folder / "b.tar").write_bytes(tar_header("incident.json", len(document)) + document + bytes(1024))
    return folder / "b.tar"


@pytest.mark.parametrize(
    ("command", "start", "size", "cause"),
    [
        (["decode"], b"[    0.000000] Linux version 6\n", 128 * GIB + 1, "more than 128 GiB"),
        (["decode"], struct.pack("<Q", MIB + 1), 2 * MIB, "not a whole Ascend overflow dump"),
        (["analyze"], HEADER.encode(), 128 * GIB + 1, "more than 128 GiB"),
        (["import"], b'{"traceEvents": [', 128 * GIB + 1, "more than 128 GiB"),
        (["why"], tar_header("incident.json", 256 * MIB + 1), 512, "too large"),
        (["why"], tar_header("other", GIB + 1), 512, "too large"),
        (["incidents", "--config"], b"#", MIB + 1, "too large"),
    ],
    ids=["log", "dump header", "csv", "trace", "incident", "archive", "config"],
)
def test_a_file_that_is_too_large_is_refused(tmp_path, command, start, size, cause):
    name = "Opdebug.Node.1.2.3" if "dump" in cause else "input"

    assert cause in refusal(*command, sparse_file(tmp_path / name, start, size))


def test_a_small_log_that_unpacks_beyond_the_limit_is_refused(tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(bytes(16 * MIB)) * 65)

    assert "more than 1 GiB" in refusal("decode", tmp_path / "log.gz")


@pytest.mark.parametrize(
    ("start", "filler", "count", "cause"),
    [
        (f'{HEADER}\n1,"', "a", MIB, "over 1 MiB long"),
        ('{"traceEvents": [{"name": "', "a", 17 * MIB, "more than 16 MiB"),
        ('{"traceEvents": [', "[", 257, "more than 256 deep"),
    ],
    ids=["row", "value", "depth"],
)
def test_a_timeline_with_an_endless_part_is_refused(tmp_path, start, filler, count, cause):
    (tmp_path / "input").write_text(start + filler * count)

    assert cause in refusal("analyze", tmp_path / "input")


def test_a_database_with_a_huge_cell_is_refused(tmp_path):
    database = tmp_path / "memscope_dump_1.db"
    faultline("import", training().save(tmp_path), "-o", database, check=True)
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE leaks_dump SET Name = ? WHERE ID = 3", ["a" * (16 * MIB + 1)])

    assert "too big" in refusal("analyze", database)


def test_a_huge_torch_npu_record_ends_its_file_with_a_warning(tmp_path):
    profile = NpuProfile(tmp_path).memory(1, 4096, 512)
    profile.files["memory_usage"] += struct.pack("<HI", 9, 16 * MIB + 1) + bytes(16 * MIB + 1)

    result = faultline("analyze", profile.memory(2, 8192, 512).save(), "--json")
    assert [pool["peak_bytes"] for pool in json.loads(result.stdout)["pools"]] == [512]
    assert "warning" in result.stderr


@pytest.mark.parametrize(
    ("name", "count", "cause"),
    [
        ("a", 16 * MIB, "too many values"),
        ("timeline", 4097, "more than 4096"),
        ("threads", 4097, "more than 4096"),
    ],
)
def test_a_bundle_with_an_endless_list_is_refused(tmp_path, name, count, cause):
    assert cause in refusal("why", bundle(tmp_path, f'"{name}": [{"0," * (count - 1)}0]'))


def test_a_bundle_whose_stacks_are_nested_deeply_is_still_shown(tmp_path):
    thread = '{"stack": [' + '{"a": ' * 200 + "0" + "}" * 200 + "]}"

    result = faultline("why", bundle(tmp_path, f'"threads": [{thread}, {thread}]'), "--threads")
    assert "THREAD   0, 0" in result.stdout


def test_a_log_of_countless_faults_gives_the_first_and_counts_the_rest(tmp_path):
    (tmp_path / "log").write_text("".join(xid(31, "MMU Fault", pid) + "\n" for pid in range(1, 10008)))

    result = faultline("decode", tmp_path / "log", "--json")
    assert len(json.loads(result.stdout)) == 10000
    assert "7 more lines follow" in result.stderr


def test_a_transcript_beyond_its_limit_is_said_to_be_cut_off(tmp_path):
    start = "CUDA Exception: Warp Illegal Address\n"
    (tmp_path / "log").write_text(start + ("a " * 500 + "\n") * (64 * MIB // 1000))

    assert "the file is cut off" in faultline("decode", tmp_path / "log").stdout


def test_a_marks_config_of_over_1_mib_leaves_collection_off(node):
    job = service_job(node, b'{"enable": 1}'.ljust(MIB + 1))

    assert not job("lib.IsEnable(10)")
    job.process.expect("at most 1 MiB")


def test_an_overlong_kernel_line_is_dropped_whole(node):
    node.start_agent()

    node.log(" " * 16384 + LOST_GPU[-1], double_bit_error())
    assert [line["code"] for line in node.final_incident()["kernel_log"]] == [48]


@pytest.mark.parametrize("start", [23 * MIB, 24 * MIB])
def test_a_jobs_plog_is_read_up_to_24_mib(node, start):
    node.start_agent("--escalate", "off")
    steps = ["init", "wait", "launch=fault:507035", "sync"]
    job = node.start(JOB_ASCEND, *steps, env={"ASCEND_PROCESS_LOG_PATH": node.directory}).waiting()
    node.await_all_probes(job.pid, LIBASCENDCL, "aclrtSynchronizeStream")
    (node.directory / "plog").mkdir()
    text = (" " * 1023 + "\n") * (start // 1024) + "\n".join(plog_fault(pid=job.pid))
    (node.directory / f"plog/plog-{job.pid}_1.log").write_text(text)

    assert job.proceed().finish() == FAILED
    assert ("plog" in node.final_incident()) == (start < 24 * MIB)
