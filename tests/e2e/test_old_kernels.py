"""What the agent does on Linux 5.10 and before, forced here. `make test-kernels` boots a real 5.10."""

import platform
import re
import struct
import subprocess

import pytest

from rig.memory_job import ledger_of
from rig.node import FAILED, FAULT, GDB, faultline, functions
from rig.paths import BUILD, FAULTLINE, REPOSITORY, SIM
from rig.scripted import LOGGING, WITHOUT_LOG

BASIC = ["--programs", "basic"]
WITHOUT_BTF = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh"]
NEWER_THAN_4_19 = "pidfd_open,close_range,openat2,clone3,faccessat2,open_tree"
COUNT_MOUNTS = """#!/bin/sh
[ "$1" != --version ] || exit 0
# A mount that a later one covers is out of reach.
count() { cut -d' ' -f2,4 /proc/self/mounts | tac | sort -su -k1,1 | grep -c "^/target$1"; }
echo "Of $(count) mounts, $(count '.* ro,nosuid,nodev,noexec') restricted" >&2
"""


def refusing(call, error):
    return ["/usr/bin/python3", REPOSITORY / "tests/sim/refuse_call.py", call, error]


@pytest.mark.parametrize("driver", [WITHOUT_LOG, LOGGING], ids=["no log", "log"])
def test_the_basic_programs_catch_a_fault_and_hold_it(node, driver):
    node.driver = driver
    node.start_agent(*BASIC, *GDB)

    assert node.start_probed("init", "alloc=4096", *FAULT).finish() == FAILED
    incident = node.final_incident()
    assert (incident["error"]["code"], incident["memory"]["live_bytes"]) == (700, 4096)
    assert "main" in functions(incident["stack"])
    assert (incident["debugger"]["status"], incident["lost_events"]) == ("captured", 0)


def test_the_basic_programs_keep_the_ledger_of_many_threads_exact(node):
    node.start_agent(*BASIC, "--budget", "off")
    job = node.release_when_probed(node.start(SIM / "ledger-job", 4, 10000)).waiting()
    model = [int(line.split()[1]) for line in job.stdout.splitlines() if line.startswith("live")]

    ledger = ledger_of(node, job.pid)
    assert [device["live_bytes"] for device in ledger["devices"]] + [ledger["pinned_bytes"]] == model
    assert not {"partial", "unmatched_frees"} & ledger.keys()


def test_the_full_programs_are_loaded_wherever_they_should_be(node):
    """The basic ones would hide that a verifier has refused them."""
    release = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    kind = "basic " if release < ((5, 15) if platform.machine() == "x86_64" else (5, 18)) else ""

    doctor = faultline("doctor", "--probes", "none", "--escalate", "off", "--state-dir", node.state)
    assert f"the {kind}BPF programs load" in doctor.stdout


def test_the_basic_programs_cannot_be_attached_by_uprobe_multi(node):
    refused = faultline("doctor", *BASIC, "--attach", "multi", "--state-dir", node.state)

    assert "--attach multi: the basic programs" in refused.stdout


def test_doctor_says_that_the_basic_programs_are_loaded(node):
    assert "the basic BPF programs load" in faultline("doctor", *BASIC, "--state-dir", node.state).stdout


@pytest.mark.parametrize("prefix", [[], refusing("mount_setattr", "ENOSYS")], ids=["new", "before 5.12"])
def test_the_debugger_gets_each_of_the_jobs_mounts_restricted_and_the_job_keeps_its_own(node, prefix):
    debugger = node.directory / "count-mounts"
    debugger.write_text(COUNT_MOUNTS)
    debugger.chmod(0o755)
    node.start_agent("--debugger", debugger, "--max-pause", "60s", prefix=prefix)
    (folder := node.directory / "a b").mkdir()
    script = """mount --make-rshared / && mount -t tmpfs none "$0" && cat /proc/mounts >"$0/before" && "$@"
        [ "$(cat /proc/mounts)" = "$(cat "$0/before")" ]"""
    job = node.start(
        "unshare", "--mount", "sh", "-c", script, folder, SIM / "job", "init", "sleep=1000", *FAULT
    )

    assert job.finish() == 0
    assert re.search(r" ([4-9]|\d\d+) mounts, \1 restricted", node.final_incident()["debugger"]["reason"])


@pytest.mark.parametrize(
    "prefix, lack",
    [
        (WITHOUT_BTF, "CONFIG_DEBUG_INFO_BTF"),
        (refusing(f"bpf,{NEWER_THAN_4_19}", "ENOSYS"), "the bpf() system call"),
    ],
    ids=["no BTF", "no BPF"],
)
def test_a_kernel_that_cannot_run_the_agent_is_told_what_it_lacks_and_still_decodes(node, prefix, lack):
    def run(*words):
        return subprocess.run([*prefix, FAULTLINE, *words], capture_output=True, text=True)

    agent = run("run", "--cgroup", node.cgroup.path, "--state-dir", node.state)
    doctor = run("doctor", "--state-dir", node.state)
    (log := node.directory / "log").write_text(
        "RuntimeError: CUDA error: an illegal memory access was encountered\n"
    )

    assert (agent.returncode, doctor.returncode) == (1, 1)
    assert lack in agent.stderr
    assert lack in doctor.stdout
    assert "CUDA 700" in run("decode", log).stdout
    log.write_text("CUDA Exception: Warp Illegal Address\n#0  0x30 in _Z6gatherPi<<<(9,1,1),(8,1,1)>>> ()\n")
    assert "gather(int*)" in run("decode", log).stdout


def helpers_of(path):
    elf = path.read_bytes()
    table, count = struct.unpack_from("<Q12xH", elf, 40)
    for place in range(table, table + 64 * count, 64):
        flags, start, size = struct.unpack_from("<8xQ8xQQ", elf, place)
        if flags & 0x4:  # SHF_EXECINSTR
            for opcode, source, number in struct.iter_unpack("<BB2xi", elf[start : start + size]):
                if opcode == 0x85 and not source:
                    yield number


def test_the_full_programs_call_no_helper_that_linux_5_15_lacks_but_the_one_with_a_fallback():
    """No test boots Linux 5.15. BPF helpers are numbered in the order in which they were added."""
    task_pt_regs, find_vma = 175, 180

    assert {number for number in helpers_of(BUILD / "bpf/programs.o") if number > task_pt_regs} == {find_vma}
