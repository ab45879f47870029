"""The budget, and switching the probes off."""

import json
import time

import pytest

from rig.launch_job import start_script
from rig.memory_job import ledger_of
from rig.node import FAILED, FAULT, faultline
from rig.paths import LIBC, LIBCUDA
from rig.process import has_breakpoint, wait_for

SYNC = "cuda.cuStreamSynchronize, None"


def start_hammering(node, what, *afterwards):
    enough = node.directory / "enough"
    job = start_script(node, f"hammer({what}, until='{enough}')", *afterwards)
    wait_for(lambda: node.top(job.pid)["shed"], "probes to be shed")
    return job, enough


def test_only_the_hot_call_is_shed_and_another_still_sees_the_fault(node):
    node.start_agent("--escalate", "off")
    job, enough = start_hammering(node, SYNC, "launch(b'fault:700')", "sync()")

    assert node.top(job.pid)["shed"] == ["cuStreamSynchronize"]
    assert "only sampled: cuStreamSynchronize" in node.read("top")
    assert (
        "only sampled: cuStreamSynchronize"
        in faultline("doctor", "--escalate", "off", "--state-dir", node.state).stdout
    )
    assert "partial" not in ledger_of(node, job.pid)
    enough.touch()
    assert job.finish() == FAILED
    incident = node.final_incident()
    assert incident["error"]["api"] == "cuCtxSynchronize"
    assert "--budget" in incident["unwatched"][-1]["reason"]


def test_a_sample_sees_the_fault_of_a_process_that_carries_on(node):
    node.start_agent("--escalate", "off")
    _, enough = start_hammering(node, SYNC, "launch(b'fault:700')", f"hammer({SYNC}, until='/never')")
    enough.touch()
    assert node.await_incident()["error"]["code"] == 700


def test_the_error_string_reveals_a_fault_that_the_shed_call_returned(node):
    node.start_agent("--escalate", "off")
    job, enough = start_hammering(
        node, SYNC, "launch(b'fault:700')", "name_error(cuda.cuStreamSynchronize(None))", "sys.exit(1)"
    )
    enough.touch()
    job.finish()
    assert node.final_incident()["error"]["code"] == 700


def test_a_hang_that_begins_in_a_shed_call_is_found(node):
    node.start_agent("--hang-after", "2s")
    _, enough = start_hammering(node, SYNC, "launch(b'busy:600000')", "sync(0)")
    enough.touch()
    assert node.await_incident()["kind"] == "hang"


@pytest.mark.parametrize(
    ("what", "symbol"),
    [
        (SYNC, "cuStreamSynchronize"),
        ("allocate_and_free", "cuMemAlloc_v2"),
        ("name_error", "cuGetErrorString"),
        ("cuda.cuCtxSetCurrent, None", "cuCtxSetCurrent"),
    ],
)
def test_a_storm_loses_its_probe_and_gets_it_back_and_its_neighbour_never_does(node, what, symbol):
    node.start_agent("--escalate", "off")
    neighbour = node.start_probed(
        "init", "wait", "name-error=700", "exit=1", start_new_session=True
    ).waiting()
    job, enough = start_hammering(node, what, "wait()")
    wait_for(lambda: not has_breakpoint(job.pid, LIBCUDA, symbol))

    assert has_breakpoint(neighbour.pid, LIBCUDA, symbol)
    neighbour.proceed().finish()
    assert node.await_incident()["process"]["pid"] == neighbour.pid
    enough.touch()
    wait_for(lambda: not node.top(job.pid)["shed"])
    assert has_breakpoint(job.pid, LIBCUDA, symbol)


def test_what_a_storm_pays_while_perf_uprobes_are_removed_is_charged_and_keeps_them_out(node):
    node.start_agent("--escalate", "off", "--attach", "perf")
    job, _ = start_hammering(node, "allocate_and_free")
    wait_for(lambda: not has_breakpoint(job.pid, LIBCUDA, "cuMemAlloc_v2"))
    traps = ledger_of(node, job.pid)["traps"]

    time.sleep(20)  # By the meter's charges alone, they would be back within 12 s.
    assert ledger_of(node, job.pid)["traps"] - traps < 100


def test_a_storm_is_still_churn_and_its_ledger_is_partial(node):
    node.start_agent("--window", "1s")
    job, _ = start_hammering(node, "allocate_and_free")

    assert "--budget" in ledger_of(node, job.pid)["partial"]
    incident = node.await_incident()
    assert (incident["kind"], incident["site"]["function"]) == ("churn", "allocate_and_free")


@pytest.mark.serial
def test_a_burst_costs_no_probe(node):
    node.start_agent("--escalate", "off")
    job = start_script(node, "for _ in range(1500): allocate_and_free(); sync()", "wait()").waiting()

    process = node.top(job.pid)
    assert (process["shed"], process["calls"]["cuMemFree"], process["calls"]["cuCtxSynchronize"]) == (
        [],
        1500,
        1500,
    )
    assert process["paid_ms"] > 0


def test_without_a_budget_nothing_is_shed(node):
    node.start_agent("--budget", "off")
    job = start_script(node, f"hammer({SYNC}, until='/never')")
    wait_for(lambda: node.top(job.pid)["paid_ms"] > 500)
    assert node.top(job.pid)["shed"] == []


@pytest.mark.parametrize("value", ["0", "-1%", "101%", "half", "0.5%%", "nan"])
def test_a_bad_budget_is_refused(value):
    result = faultline("run", f"--budget={value}", "--", "true")
    assert (result.returncode, "is not a percentage" in result.stderr) == (2, True)


def test_off_takes_every_probe_out_and_on_puts_them_back(node):
    node.start_agent("--escalate", "off")
    old = node.start_probed("init", "wait", *FAULT).waiting()
    places = [
        (LIBCUDA, name)
        for name in ("cuInit", "cuGetErrorString", "cuMemAlloc_v2", "cuCtxSynchronize", "cuCtxSetCurrent")
    ]

    def probed(job):
        return {has_breakpoint(job.pid, *place) for place in places}

    def traps_writes(job):
        return has_breakpoint(job.pid, LIBC, "write@@GLIBC_2.2.5")

    assert probed(old) == {traps_writes(old)} == {True}
    assert json.loads(node.read("off", "--json")) == {"probes": "off"}
    new = node.start_job("init", "wait", *FAULT, start_new_session=True).waiting()
    node.stuck()
    assert probed(old) == probed(new) == {traps_writes(old), traps_writes(new)} == {False}
    node.start_job("init", "abort", start_new_session=True).finish()
    assert node.await_incident()["kind"] == "crash"

    node.read("on")
    assert probed(old) == probed(new) == {traps_writes(old), traps_writes(new)} == {True}
    assert "switched off" in ledger_of(node, old.pid)["partial"]
    assert (old.proceed().finish(), new.proceed().finish()) == (FAILED, FAILED)
    assert [incident["kind"] for incident in node.final_incidents()] == [
        "crash",
        "device_fault",
        "device_fault",
    ]
