"""The epilog and the health check where a real Slurm cannot easily lead them, and Slurm's newer cgroups."""

import json
import os
import shutil
from pathlib import Path

import pytest

from rig.cgroup import inside
from rig.node import FAILED, FAULT, faultline
from rig.paths import JOB, LIBCUDA
from rig.process import Process, wait_for
from rig.xid import GPU, LOST_GPU, recovery_action, xid

ALICE, BOB = 61001, 61002
FAILS = ["probed", "init", *FAULT]


class Site:
    """A node with an agent, a folder of Alice's, and a PATH that has only what a test puts there."""

    def __init__(self, node):
        self.node = node
        self.job = shutil.copy(JOB, node.directory)
        self.work = node.directory / "work"
        self.work.mkdir()
        os.chown(self.work, ALICE, ALICE)
        self.report = self.work / "faultline-41.out"
        self.tools = node.directory / "tools"
        self.tools.mkdir()
        self.updates = node.directory / "updates"
        self.config = node.directory / "faultline.conf"
        self.config.touch()
        node.start_agent("--escalate", "off", "--library", shutil.copy(LIBCUDA, node.directory))

    def start(self, uid, job, *steps):
        program = self.node.directory / f"model-of-{uid}"
        if not program.exists():
            program.symlink_to(self.job)
        user = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        return self.node.start(*user, program, *steps, env={"SLURM_JOB_ID": job}, start_new_session=True)

    def fail(self, uid=ALICE, steps=FAILS):
        assert self.start(uid, "41", *steps).finish() == FAILED

    def tool(self, name, script):
        (self.tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.tools / name).chmod(0o755)

    def run(self, *words, **variables):
        places = ["--state-dir", self.node.state, "--config", self.config]
        return faultline(*words, *places, env={"PATH": self.tools, **variables})

    def epilog(self, *flags, job="41", uid=ALICE):
        owner = {"SLURM_JOB_UID": str(uid), "SLURM_JOB_GID": str(uid)}
        return self.run("slurm-epilog", *flags, SLURM_JOB_ID=job, SLURM_JOB_WORK_DIR=self.work, **owner)

    def drain(self, scontrol=None):
        """Runs the health check, and returns every update that scontrol has been given."""
        self.tool("sinfo", "echo Reason=none")
        self.tool("scontrol", scontrol or f'echo "$*" >>{self.updates}')
        self.updates.touch()
        self.result = self.run("slurm-health", "--drain", SLURMD_NODENAME="gpu-1")
        return self.updates.read_text().splitlines()


@pytest.fixture
def site(node):
    return Site(node)


def test_a_process_that_claims_a_jobs_id_gets_nothing_into_its_report(site):
    site.fail(ALICE)
    site.fail(BOB)

    [report] = json.loads(site.epilog("--json").stdout)
    assert report["id"] == site.node.incidents()[0]["id"]
    assert len(site.node.incidents("--job", "41")) == 2
    assert f"model-of-{ALICE} lost" in site.epilog("--print").stdout
    assert not site.report.exists()


def test_users_whom_one_gpu_failed_learn_of_the_gpu_and_not_of_each_other(site):
    jobs = [
        site.start(uid, job, "probed", "init", "wait", "launch=fault:999", "sync").waiting()
        for uid, job in [(BOB, "9942"), (ALICE, "9941")]
    ]
    site.node.log(xid(79, "GPU has fallen off the bus.", jobs[0].pid))
    site.node.await_incident()
    for job in jobs:
        assert job.proceed().finish() == FAILED

    [alices] = json.loads(site.epilog("--json", job="9941").stdout)
    [bobs] = json.loads(site.epilog("--json", job="9942", uid=BOB).stdout)
    assert alices["id"] == bobs["id"]
    for report, own, other in [(alices, jobs[1], BOB), (bobs, jobs[0], ALICE)]:
        assert (report["blame"], report["process"]["pid"]) == ("hardware", own.pid)
        assert f"model-of-{other}" not in json.dumps(report)
        assert not {"kernel_log", "timeline", "fingerprint", "history", "processes"} & set(report)


def test_a_report_does_not_count_the_faults_of_other_jobs(site):
    for device, uid in enumerate([BOB, BOB, ALICE]):
        site.fail(uid, ["probed", f"init={device}", *FAULT])

    text = site.epilog("--print").stdout
    assert site.node.incidents()[-1]["blame_reason"] == "the same fingerprint on 3 devices"
    assert "BLAME    Software" in text and "3 devices" not in text


def test_a_requeued_job_is_told_of_each_failure_once(site):
    for count in [1, 2]:
        site.fail()
        assert [site.epilog().returncode, site.epilog().returncode] == [0, 0]
        assert site.report.read_text().count("CAUSE") == count


@pytest.mark.parametrize("trap", ["link", "fifo", "another user's file"])
def test_nothing_is_written_through_a_trap_in_the_working_directory(site, trap):
    target = site.node.directory / "target"
    target.touch()
    target.chmod(0o666)
    os.chown(target, ALICE if trap == "link" else BOB, 0)
    if trap == "fifo":
        os.mkfifo(site.report)
        os.chown(site.report, ALICE, ALICE)
    else:
        (os.symlink if trap == "link" else os.link)(target, site.report)
    site.fail()

    result = site.epilog()
    assert (result.returncode, target.read_text()) == (1, "")
    assert f"cannot tell uid {ALICE} why job 41 failed: that user can write neither" in result.stderr


def test_a_controller_that_does_not_answer_costs_no_report(site):
    site.tool("scontrol", "exec /bin/sleep 1000")
    site.fail()
    site.node.final_incident()

    assert site.epilog("--timeout", "8s").returncode == 0
    assert "CUDA 700" in site.report.read_text()


def test_an_owner_who_stops_the_writer_cannot_hold_up_the_epilog(site):
    site.tool("scontrol", "kill -STOP $PPID")
    site.fail()
    site.node.final_incident()

    result = site.epilog("--timeout", "4s")
    assert result.returncode == 1 and "timed out" in result.stderr
    assert not site.report.exists()


@pytest.mark.parametrize(
    "variables, cause",
    [
        ({}, "SLURM_JOB_ID is not set"),
        ({"SLURM_JOB_ID": "../41", "SLURM_JOB_UID": "7"}, "SLURM_JOB_ID takes a whole number"),
        ({"SLURM_JOB_ID": "41", "SLURM_JOB_UID": "4294967295"}, "SLURM_JOB_UID is too large"),
        ({"SLURM_JOB_ID": "41", "SLURM_JOB_UID": "7"}, "SLURM_JOB_GID is not set"),
    ],
)
def test_the_epilog_names_the_variable_that_is_wrong(node, variables, cause):
    result = faultline("slurm-epilog", "--state-dir", node.directory, env=variables)

    assert result.returncode == 2 and cause in result.stderr


def test_a_jobs_own_hardware_error_drains_only_where_jobs_are_trusted(site):
    site.fail(steps=["probed", "init", "launch=fault:214", "sync"])

    assert site.drain() == []
    site.config.write_text("node-condition = any\n")
    [update] = site.drain()
    assert update.startswith("update NodeName=gpu-1 State=DRAIN Reason=faultline: a job's errors point to")


def test_a_drain_that_failed_is_tried_again_and_one_that_is_off_is_not_tried(site):
    site.node.log(*LOST_GPU)
    incident = site.node.await_incident(lambda incident: incident["node_action"] == "drain")

    site.config.write_text("node-condition = off\n")
    assert site.drain() == []
    site.config.write_text("")
    assert site.drain(scontrol="echo Unable to contact slurm controller; exit 1") == []
    assert site.result.returncode == 1 and "Unable to contact" in site.result.stderr
    [update] = site.drain()
    assert f"GPU {GPU}" in update and incident["id"] in update
    assert site.drain() == [update]


def test_a_gpu_that_has_been_reset_drains_nothing(site):
    site.node.log(*LOST_GPU, recovery_action(1))
    wait_for(lambda: site.run("slurm-health").returncode == 1, "the failure")
    site.node.log(recovery_action(0))

    wait_for(lambda: site.run("slurm-health").returncode == 0, "the reset")
    assert site.drain() == []


def test_sluid_cgroups_tell_jobs_apart_whatever_their_environments_claim(node):
    node.start_agent("--escalate", "off")
    jobs = []
    for sluid, rank in [("sEKNKTV3WPV500", "0"), ("sEKNKTV3WPV500", "1"), ("sEKNKTV3WPV600", "2")]:
        cgroup = Path(node.cgroup.path, "slurmstepd.scope", sluid, "step_4/user", f"task_{rank}")
        cgroup.mkdir(parents=True)
        command = inside([cgroup], [JOB, "probed", "init", "wait", *FAULT])
        jobs.append(node.keep(Process(command, env={"SLURM_JOB_ID": "41", "SLURM_PROCID": rank})).waiting())

    for job in jobs:
        job.proceed().finish()
    first, second = node.final_incidents()
    assert [len(first["processes"]), len(second["processes"])] == [2, 1]
    assert (first["process"]["slurm_job"], first["process"]["slurm_step"]) == ("41", "4")
    assert node.incidents("--job", "sEKNKTV3WPV600") == [second]
