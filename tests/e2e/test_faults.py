"""What goes wrong around the agent harms no job and loses no evidence."""

import contextlib
import ctypes
import os
import random
import re
import select
import shutil
import signal
import sqlite3
import struct
import threading
import time

import pytest

from rig.node import FAILED, FAULT, GDB, faultline, functions
from rig.paths import FAULTLINE, JOB, LIBCUDA
from rig.process import descendants, is_gone, state_of, status_of, tracer_of, wait_for
from rig.scale import scaled

QUICK = ["--escalate", "off"]


def logged_ids(agent):
    return set(re.findall(r"^faultline: incident (\w+)", agent.stderr, re.MULTILINE))


def is_intact(node):
    with contextlib.closing(sqlite3.connect(node.state / "incidents.db")) as database:
        return database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def fault_once(node):
    job = node.start_probed("init", *FAULT, start_new_session=True)
    assert job.finish() == FAILED
    return job


def test_sigkills_at_random_moments_under_faulting_load_harm_nothing(node):
    """The first round kills everything during a hold, with a debugger that never lets go by itself."""
    chance = random.Random(20)
    stored, caught_holding = set(), 0
    for round_number in range(scaled(6, 1000)):
        with contextlib.ExitStack() as this_round:
            node.cleanups, for_ever = this_round, node.cleanups
            scripts = [
                [
                    "init",
                    "workers=2",
                    "wait",
                    f"sleep={chance.randrange(150)}",
                    "launch=fault:700",
                    "try-sync",
                    "exit=3",
                ]
                for _ in range(3)
            ]
            jobs = [
                node.start_job(*steps, env={"SIM_INIT_MS": "0"}, start_new_session=True).waiting()
                for steps in scripts
            ]
            debugger = "/usr/bin/gdb" if round_number else node.rogue_debugger("hang")
            agent = node.start_agent("--debugger", debugger, "--max-pause", "10m")
            node.cleanups = for_ever
            for job in jobs:
                job.proceed()
            if round_number:
                time.sleep(chance.random() * 0.4)
            else:
                wait_for(lambda jobs=jobs: all(state_of(job.pid) == "t" for job in jobs), "three holds")
            family = [agent.pid, *descendants(agent.pid)]
            caught_holding += any(state_of(job.pid) in "Tt" for job in jobs)
            count = chance.choice([1, len(family), len(family)]) if round_number else len(family)
            victims = chance.sample(family, count)
            for pid in victims:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

            assert [job.finish() for job in jobs] == [FAILED] * 3, agent.stderr
            assert all(job.stdout.endswith("sync gave 700\n") for job in jobs)
            agent.popen.kill()
            agent.finish()
            wait_for(lambda family=family: all(map(is_gone, family)), "the agent's children to go")
            stored |= logged_ids(agent)

    print(f"{caught_holding} kills met a hold; {len(stored)} incidents had been stored")
    assert caught_holding
    assert stored <= {incident["id"] for incident in node.incidents()}
    assert is_intact(node)


@pytest.mark.parametrize("start", [0, 8192], ids=["header", "tables"])
def test_a_damaged_store_is_set_aside_and_a_new_one_begins(node, start):
    node.start_agent(*QUICK)
    fault_once(node)
    node.stop_agent()
    path = node.state / "incidents.db"
    damaged = path.read_bytes()[:start] + b"\xa5" * (path.stat().st_size - start)
    path.write_bytes(damaged)
    reading = faultline("incidents", "--state-dir", node.state)
    assert (reading.returncode, "is damaged" in reading.stderr) == (2, True)

    node.start_agent(*QUICK)
    job = fault_once(node)
    assert node.final_incident()["process"]["pid"] == job.pid
    [aside] = node.state.glob("incidents.db.damaged-*[0-9]")
    assert aside.read_bytes() == damaged
    assert aside.name in node.agent.stderr


def test_a_store_that_is_deleted_under_the_agent_is_made_again(node):
    node.start_agent(*QUICK)
    for path in node.state.glob("incidents.db*"):
        path.unlink()
    job = fault_once(node)
    assert node.final_incident()["process"]["pid"] == job.pid


def held_job(node, *flags):
    node.start_agent("--debugger", node.rogue_debugger("hang"), *flags)
    job = node.start_probed("init", "workers=2", *FAULT)
    wait_for(lambda: status_of(tracer_of(job.pid), "Name") == "hang", "the debugger")
    return job


def test_a_target_that_is_killed_during_its_capture_is_reaped_and_keeps_its_evidence(node):
    job = held_job(node, "--max-pause", "10m")
    job.popen.kill()

    assert job.finish() == -signal.SIGKILL
    incident = node.await_incident(lambda incident: "exit_signal" in incident["process"])
    assert (incident["kind"], len(incident["threads"])) == ("device_fault", 3)
    assert node.final_incident()["debugger"]["status"] != "captured"


def test_a_target_that_runs_another_program_at_its_fault_has_both_faults_told_apart(node):
    node.start_agent(*QUICK)
    job = node.start_probed(
        "init", "launch=fault:700", "try-sync", "exec", "init", "wait", "launch=fault:716", "sync"
    )
    assert node.release_when_probed(job).finish() == FAILED

    found = [one for incident in node.final_incidents() for one in [incident, *incident["processes"][1:]]]
    assert [(one["error"]["code"], functions(one["stack"])[1]) for one in found] == [
        (700, "try_sync"),
        (716, "train_step"),
    ]


@pytest.mark.parametrize("behaviour", ["hang", "late"], ids=["after its attach", "before its attach"])
def test_the_next_owner_of_a_pid_is_not_taken_for_the_last(node, behaviour):
    """The second job exits on SIGCONT, so it shows a signal that was meant for the first job. The agent's
    threads take pids too, so the second job may need several tries to get the first job's pid."""
    debugger = node.rogue_debugger(behaviour)
    script = f"""
        {FAULTLINE} run --state-dir {node.state} --kmsg {node.kmsg} --debugger {debugger} \
            --max-pause 5s >/dev/null &
        agent=$!
        read line; echo 499 > /proc/sys/kernel/ns_last_pid
        {JOB} probed init pid launch=fault:700 sync & first=$!
        read line; kill -9 $first; wait $first
        until
            echo $((first - 1)) > /proc/sys/kernel/ns_last_pid
            sh -c '[ $$ = $0 ] && exec "$@"' $first \
                {JOB} exit-on={signal.SIGCONT:d} init pid sleep=6000 sync &
            [ $! = $first ]
        do wait $!; done
        wait $first; echo "second ended with $?"; kill $agent; wait
    """
    shell = node.start(
        "unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", script
    ).expect("ready")
    shell.popen.stdin.write(b"\n")
    look_at = tracer_of if behaviour == "hang" else int
    wait_for(lambda: any(status_of(look_at(pid), "Name") == behaviour for pid in descendants(shell.pid)))
    shell.popen.stdin.write(b"\n")

    assert shell.finish() == 0
    assert re.fullmatch(r"(pid \d+\n)\1second ended with 0\n", shell.stdout)
    [incident] = node.incidents()
    assert (incident["process"]["exit_signal"], len(incident["processes"])) == (signal.SIGKILL, 1)


def test_a_job_that_is_frozen_during_its_hold_runs_on_when_it_thaws(node):
    job = held_job(node, "--max-pause", "5s")
    (node.cgroup.path / "cgroup.freeze").write_text("1")
    node.await_incident(lambda incident: incident["debugger"]["status"] == "timeout")
    assert not is_gone(job.pid)
    (node.cgroup.path / "cgroup.freeze").write_text("0")
    assert job.finish() == FAILED


class StuckFile:
    """Lets one process open the file, and keeps all others waiting, as a dead file server would."""

    def __init__(self, path):
        libc = ctypes.CDLL(None)
        self.fd = libc.fanotify_init(0x4 | 0x1, os.O_RDONLY)  # FAN_CLASS_CONTENT | FAN_CLOEXEC
        assert (
            libc.fanotify_mark(self.fd, 1, ctypes.c_uint64(0x10000), -100, bytes(path)) == 0
        )  # FAN_OPEN_PERM
        self.waiters = []
        self.is_open = True
        self.server = threading.Thread(target=self.serve)
        self.server.start()

    def serve(self):
        while self.is_open:
            if select.select([self.fd], [], [], 0.05)[0]:
                *_, file, pid = struct.unpack("IBBHQii", os.read(self.fd, 24))
                if status_of(pid, "Name") == "job":
                    os.write(self.fd, struct.pack("iI", file, 1))
                else:
                    self.waiters.append(pid)
                os.close(file)

    def close(self):
        self.is_open = False
        self.server.join()
        os.close(self.fd)


def test_a_tenants_file_system_that_blocks_holds_up_no_other_job(node):
    agent = node.start_agent(*GDB)
    for path in (JOB, LIBCUDA):
        shutil.copy(path, node.directory)
    stuck = node.keep(StuckFile(node.directory / LIBCUDA.name))
    tenant = node.start(node.directory / JOB.name, "init", "wait", "sync", start_new_session=True).waiting()
    wait_for(lambda: agent.pid in stuck.waiters)

    job = node.start_job("probed", "init", *FAULT, start_new_session=True)
    assert job.finish() == FAILED
    assert (
        node.await_incident(lambda incident: "exit_code" in incident["process"])["debugger"]["status"]
        == "captured"
    )
    node.read("top")
    assert tenant.proceed().finish() == 0
