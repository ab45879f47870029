"""Under --probes auto, a job on a driver with a failure log takes no trap while all is well."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from rig.fleet import LISTEN, value
from rig.launch_job import start_script
from rig.memory_job import ledger_of
from rig.paths import JOB, LIBC
from rig.process import PATIENCE, Process, has_breakpoint, wait_for
from rig.scripted import LOGGING

HOT_CALLS = ["cuStreamSynchronize_ptsz", "cuMemcpyDtoH_v2", "cuLaunchKernel", "cuEventQuery"]
WAITS = "faultline_process_waits_total"


@pytest.fixture(autouse=True)
def logging_driver(node):
    node.driver = LOGGING


def is_probed(job, symbol):
    return has_breakpoint(job.pid, LOGGING.library, symbol)


def traps(node, job):
    """Unlike `top` and the metrics, `mem` asks for no sample."""
    return ledger_of(node, job.pid)["traps"]


def links_of(agent):
    count = 0
    for path in Path(f"/proc/{agent.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += "bpf_link" in os.readlink(path)
    return count


def test_a_job_at_work_hits_no_probe_and_gets_no_uprobes_page(node):
    node.start_agent("--library", LOGGING.library)
    job = node.start_job(
        "init", "alloc=4096", "free", "alloc=8192", "wait", "train=300", "copy", "err=log", "wait"
    )
    job.waiting()
    before = traps(node, job)

    job.proceed().waiting()
    assert traps(node, job) == before
    assert not any(is_probed(job, symbol) for symbol in HOT_CALLS)
    assert not has_breakpoint(job.pid, LIBC, "write@@GLIBC_2.2.5")
    assert "[uprobes" not in Path(f"/proc/{job.pid}/maps").read_text()
    ledger = ledger_of(node, job.pid)
    assert (ledger["live_bytes"], "partial" in ledger) == (8192, False)


def test_showing_that_a_job_works_costs_it_a_trap_a_look(node):
    agent = node.start_agent("--hang-after", "4s", "--library", LOGGING.library, *LISTEN)
    job = node.start_job("init", "say=waiting", "launches=600000").waiting()

    first = wait_for(lambda: traps(node, job))
    wait_for(lambda: traps(node, job) >= first + 3)
    assert not is_probed(job, "cuLaunchKernel")
    seen = traps(node, job) - first
    assert seen <= value(agent, "faultline_activity_checks_total")


def test_processes_share_their_probes(node):
    agent = node.start_agent("--library", LOGGING.library)
    node.start_probed("init", "wait").waiting()
    with_one = links_of(agent)

    for _ in range(4):
        node.start_probed("init", "alloc=4096", "wait", start_new_session=True).waiting()
    assert links_of(agent) <= with_one


def test_counts_are_sampled_for_a_reader_and_stand_still_in_a_hang(node):
    agent = node.start_agent(*LISTEN)
    gate = node.directory / "gate"
    job = node.start_probed(
        "init", "thread[", "wait", f"launch=until:{gate}", "say=gated", "]", "train=600000"
    )

    first = wait_for(lambda: node.top(job.pid)["calls"].get("cuStreamSynchronize"))
    assert node.top(job.pid)["calls_are_estimates"]
    wait_for(lambda: value(agent, WAITS) > first + 200, "an estimate of the waits between samples")
    assert traps(node, job) < value(agent, WAITS)
    wait_for(lambda: not is_probed(job, "cuStreamSynchronize_ptsz"))

    job.proceed().expect("gated")
    wait_for(lambda: node.stuck()[0]["processes"][0]["activity"] == "in_call")
    node.top(job.pid)
    hung = value(agent, WAITS)
    assert node.top(job.pid)["calls_per_second"] == 0
    assert value(agent, WAITS) == hung


def test_full_keeps_its_exact_counts(node):
    node.start_agent("--probes", "full")
    job = node.start_probed("init", *["sync"] * 40, "wait").waiting()

    process = node.top(job.pid)
    assert (process["calls"]["cuStreamSynchronize"], "calls_are_estimates" in process) == (40, False)


def test_a_wait_that_fails_is_counted_once(node):
    node.start_agent("--escalate", "off")
    job = node.start_probed(
        "init", "launch=fault:700", *["try-sync"] * 3, "wait", "try-sync", "wait"
    ).waiting()

    assert node.top(job.pid)["errors"] == 3
    job.proceed().waiting()
    assert node.top(job.pid)["errors"] == 4


def test_a_job_that_works_on_after_a_refused_allocation_did_not_die_of_it(node):
    node.start_agent()
    job = node.start_probed("init", f"try-alloc={1 << 40}", "wait", *["sync"] * 40, "exit=1").waiting()

    wait_for(lambda: is_probed(job, "cuStreamSynchronize_ptsz"))
    assert job.proceed().finish() == 1
    assert node.final_incidents() == []


def test_a_storm_loses_the_allocators_probes_and_its_neighbours_ledger_stays_whole(node):
    node.start_agent("--library", LOGGING.library)
    neighbour = node.start_probed(
        "init", "alloc=4096", "wait", "alloc=4096", "wait", "free", "wait"
    ).waiting()
    shared = links_of(node.agent)
    storm = start_script(node, "hammer(allocate_and_free, until='/never')", library=LOGGING.library)

    wait_for(lambda: not is_probed(storm, "cuMemAlloc_v2"))
    neighbour.proceed().waiting()
    assert ledger_of(node, neighbour.pid)["live_bytes"] == 8192
    storm.close()
    wait_for(lambda: links_of(node.agent) <= shared, "the file's probes to come back")
    neighbour.proceed().waiting()
    ledger = ledger_of(node, neighbour.pid)
    assert (ledger["live_bytes"], "partial" in ledger, "unmatched_frees" in ledger) == (4096, False, False)


def test_a_process_outside_the_scope_is_spared_the_allocators_probes(node):
    node.start_agent("--library", LOGGING.library)
    inside = node.start_probed("init", "alloc=4096", "wait", "alloc=4096", "wait").waiting()
    outside = node.keep(Process([JOB, "init", "wait"], env=LOGGING.env)).waiting()

    wait_for(lambda: not is_probed(outside, "cuMemAlloc_v2"))
    inside.proceed().waiting()
    assert ledger_of(node, inside.pid)["live_bytes"] == 8192


def test_a_persons_gdb_sees_callers_and_hits_its_breakpoints_and_the_job_runs_on(node):
    node.start_agent("--library", LOGGING.library)
    job = node.start_probed(
        "init", "thread[", "wait", "exit=7", "]", "leak=1", env={"SIM_MEMORY": str(1 << 50)}
    )
    commands = ["break *cuMemAlloc_v2", "continue", "bt", "finish", "delete", "detach"]

    words = ["gdb", "-nx", "-batch", "-p", str(job.pid), *[f"-ex={command}" for command in commands]]
    output = subprocess.run(words, capture_output=True, text=True, check=True, timeout=PATIENCE).stdout
    assert "Breakpoint 1, " in output and " in main " in output
    assert job.proceed().finish() == 7
