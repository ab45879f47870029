"""What an older or stricter kernel would choose, forced by flag. test_coverage.py has the other flags."""

import contextlib
import json
import platform
import signal
from pathlib import Path

import pytest

from rig.cgroup import limited_cgroup
from rig.node import FAILED, FAULT, functions
from rig.paths import FAULTLINE, JOB, LIBCUDA, REPOSITORY, SIM
from rig.process import Process, has_breakpoint
from rig.scripted import Driver
from rig.xid import mmu_fault

MAP_TYPE_HASH = 1
NO_PREALLOC = 1
KILLING_SELF_TEST = ["/usr/bin/python3", REPOSITORY / "tests/sim/kill_strict_mode.py"]


def growing_tables(pid):
    count = 0
    for descriptor in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            fields = dict(
                line.split(":\t", 1) for line in descriptor.read_text().splitlines() if ":\t" in line
            )
            count += (
                fields.get("map_type") == str(MAP_TYPE_HASH) and int(fields["map_flags"], 16) & NO_PREALLOC
            )
    return count


@pytest.mark.parametrize("tables", ["auto", "preallocated"])
def test_tables_grow_on_demand_unless_preallocated(node, tables):
    agent = node.start_agent("--tables", tables, "--escalate", "off")

    can_grow = tables == "auto" and b"\0bpf_mem_alloc\0" in Path("/sys/kernel/btf/vmlinux").read_bytes()
    assert bool(growing_tables(agent.pid)) == can_grow
    assert node.start_probed("init", "alloc=4096", *FAULT).finish() == FAILED
    assert node.final_incident()["memory"]["live_bytes"] == 4096


def test_a_sigbus_whose_file_cannot_be_named_is_still_a_crash_with_its_stack(node):
    node.start_agent("--sigbus-files", "off")

    assert node.start_probed("init", f"overrun={node.directory}/weights").finish() == -signal.SIGBUS
    incident = node.final_incident()
    assert (incident["kind"], incident["signal"].get("mapping")) == ("crash", None)
    assert "overrun_file" in functions(incident["stack"])


@pytest.mark.parametrize(("folder", "is_inferred"), [("", False), ("jumping", True)])
def test_without_return_probes_only_a_function_that_leaves_by_a_jump_hides_its_result(
    node, folder, is_inferred
):
    node.driver = Driver(SIM / folder / "libcuda.so.1", {"LD_LIBRARY_PATH": str(SIM / folder)})
    agent = node.start_agent(prefix=KILLING_SELF_TEST)
    job = node.start_probed("init", *FAULT)

    assert "using no return probes" in agent.stderr
    assert job.finish() == FAILED
    error = node.final_incident()["error"]
    assert (error["code"], error.get("inferred", False)) == (700, is_inferred)


def test_return_probes_are_left_out_where_the_self_test_dies_of_one(node):
    agent = node.start_agent("--probes", "full", prefix=KILLING_SELF_TEST)
    job = node.start_probed("init", *FAULT)

    assert "using entry probes only" in agent.stderr
    assert job.finish() == FAILED
    incident = node.final_incident()
    assert (incident["error"]["code"], incident["error"]["inferred"]) == (700, True)


def test_return_probes_can_be_forced_where_the_self_test_dies_of_one(node):
    agent = node.start_agent("--probes", "forced", "--escalate", "off", prefix=KILLING_SELF_TEST)
    job = node.start_probed("init", "alloc=4096", *FAULT)

    assert "although on this kernel a return probe kills a process that has a seccomp filter" in agent.stderr
    assert job.finish() == FAILED
    incident = node.final_incident()
    assert (incident["error"].get("inferred"), incident["memory"]["live_bytes"]) == (None, 4096)


def test_a_recording_can_force_them_too(node):
    words = [
        "record",
        "--json",
        "--probes",
        "forced",
        "--library",
        LIBCUDA,
        "-o",
        node.directory / "memscope_dump_1.db",
    ]
    recording = node.keep(
        Process([*KILLING_SELF_TEST, FAULTLINE, *words, "--", JOB, "probed", "init", "alloc=4096", "free"])
    )

    assert recording.finish() == 0
    assert "--probes forced asks" in recording.stderr
    assert json.loads(recording.stdout)["events"] == 2


def start_unprobed(node, *steps, rank=0):
    job = node.start_job("init", "wait", *steps, env={"RANK": str(rank)}).waiting()
    node.stuck()
    assert not has_breakpoint(job.pid, LIBCUDA, "cuInit")
    return job


def test_probes_none_reports_a_signal_and_its_sender(node):
    node.start_agent("--probes", "none")
    job = start_unprobed(node)

    job.popen.kill()
    job.finish()
    incident = node.final_incident()
    assert (incident["kind"], incident["signal"]["number"]) == ("killed", signal.SIGKILL)


def test_probes_none_reports_the_exit_that_ended_a_job(node):
    node.start_agent("--probes", "none")
    first, second = start_unprobed(node, "exit=9"), start_unprobed(node, "abort", rank=1)

    assert first.proceed().finish() == 9
    second.proceed().finish()
    assert node.final_incident()["process"]["pid"] == first.pid


def test_probes_none_reports_an_oom_kill(node):
    node.start_agent("--probes", "none")
    job = start_unprobed(node, "eat")

    (limited_cgroup(node, 32 << 20) / "cgroup.procs").write_text(str(job.pid))
    assert job.proceed().finish() == -signal.SIGKILL
    incident = node.final_incident()
    assert (incident["kind"], incident["oom"]["limit_bytes"]) == ("host_oom", 32 << 20)


def test_probes_none_reports_an_xid(node):
    node.start_agent("--probes", "none")
    job = start_unprobed(node)

    node.log(mmu_fault(job.pid, 0x1000))
    incident = node.await_incident()
    assert (incident["process"]["pid"], incident["kernel_log"][0]["code"]) == (job.pid, 31)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the trial is for x86-64's shadow stacks")
def test_a_death_in_the_trial_with_a_shadow_stack_rules_return_probes_out(node):
    agent = node.start_agent(prefix=[*KILLING_SELF_TEST, "--shadow-stack"])

    assert "a return probe kills a process that has a shadow stack" in agent.stderr
