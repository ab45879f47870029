"""A Slurm cluster of Debian's programs. Each node is a machine of its own, with its own agent and store."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from rig.cgroup import own_cgroups
from rig.machine import Machine
from rig.paths import CACHE, FAULTLINE, JOB, LIBCUDA, REPOSITORY
from rig.process import PATIENCE, Process, wait_for

PROGRAMS = CACHE / "slurm"
USERS = {"alice": 61001, "bob": 61002}
NODES = ["gpu-1", "gpu-2"]
SCRIPTS = "/usr/local/share/faultline/slurm"
FIRST_JOB = "470001"
KMSG = "/run/kmsg"
# Slurm refuses version 2 on a machine that has both.
CGROUP_VERSION = 1 if "freezer" in own_cgroups() else 2
JOB_CGROUPS = "/sys/fs/cgroup/freezer" if CGROUP_VERSION == 1 else "/sys/fs/cgroup"

# Job ids begin above every pid of these machines, because `why` takes either.
CONFIG = """\
ClusterName=test
SlurmctldHost=gpu-1(10.97.0.1)
SlurmUser=root
StateSaveLocation=/var/lib/slurmctld
SlurmdSpoolDir=/var/lib/slurmd
SlurmdParameters=config_overrides
ProctrackType=proctrack/cgroup
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
MpiDefault=none
MailProg=/bin/true
MessageTimeout=60
FirstJobId={first_job}
ReturnToService=2
Epilog={scripts}/epilog
{extra}
NodeName=gpu-1 NodeAddr=10.97.0.1 CPUs=8
NodeName=gpu-2 NodeAddr=10.97.0.2 Port=6819 CPUs=8
PartitionName=all Nodes=ALL Default=YES
"""


class SlurmNode(Machine):
    def install(self, shared):
        """Lays Slurm, faultline and the users over the machine's own files, where packages would put them."""
        self.env = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/"}
        top = shared / "root"
        for folder, layers in [("usr", f"{top}/usr:{PROGRAMS}/usr"), ("etc", f"{top}/etc")]:
            self.run("mount", "-t", "overlay", "overlay", "-o", f"lowerdir={layers}:/{folder}", f"/{folder}")
        self.run("mkdir", "/var/lib/slurmd", "/var/lib/slurmctld")
        self.run("touch", KMSG)
        if CGROUP_VERSION == 2:
            self.run("mkdir", "/sys/fs/cgroup/system.slice")

    def start_munge(self, key):
        self.run("mkdir", "-m", "755", "/run/munge", "/var/lib/munge")
        self.serve("munged", "--foreground", f"--key-file={key}")
        wait_for((self.root / "run/munge/munge.socket.2").exists, "munged")

    def start_agent(self, library):
        """Its PID namespace keeps it to this node."""
        self.serve("faultline", "run", "--kmsg", KMSG, "--escalate", "off", "--library", library)
        wait_for(lambda: "faultline: ready" in (self.directory / "faultline.log").read_text(), "the agent")

    def incidents(self, *flags):
        return json.loads(self.run("faultline", "incidents", "--json", *flags))

    def log(self, *lines):
        with (self.root / KMSG[1:]).open("a") as kmsg:
            kmsg.write("".join(f"{line}\n" for line in lines))


class Slurm:
    def __init__(self, directory):
        self.directory = directory
        self.job = directory / "job"
        self.config = directory / "faultline.conf"
        self.nodes = []
        self.cleanups = contextlib.ExitStack()

    def write(self, name, text):
        path = self.directory / "root" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def lay_out(self, extra):
        root = self.directory / "root"
        self.write("etc/slurm/slurm.conf", CONFIG.format(first_job=FIRST_JOB, scripts=SCRIPTS, extra=extra))
        self.write("etc/slurm/cgroup.conf", f"CgroupPlugin=cgroup/v{CGROUP_VERSION}\nIgnoreSystemd=yes\n")
        self.config.touch()
        (root / "etc/faultline.conf").symlink_to(self.config)
        self.write("etc/hosts", "127.0.0.1 localhost\n10.97.0.1 gpu-1\n10.97.0.2 gpu-2\n")
        accounts = "".join(
            f"{name}:x:{uid}:{uid}::{self.home(name)}:/bin/sh\n" for name, uid in USERS.items()
        )
        self.write("etc/passwd", Path("/etc/passwd").read_text() + accounts)
        groups = "".join(f"{name}:x:{uid}:\n" for name, uid in USERS.items())
        self.write("etc/group", Path("/etc/group").read_text() + groups)
        for name, uid in USERS.items():
            self.home(name).mkdir(0o700, parents=True)
            shutil.chown(self.home(name), uid, uid)
        shutil.copytree(REPOSITORY / "deploy/slurm", root / SCRIPTS[1:])
        for folder in ["usr/local/bin", "usr/sbin"]:
            (root / folder).mkdir()
        shutil.copy(FAULTLINE, root / "usr/local/bin")
        for name in ["slurmctld", "slurmd", "slurmstepd"]:
            (root / "usr/sbin" / name).symlink_to(f"{name}-wlm")
        # The users may not be able to enter the repository.
        for path in [JOB, LIBCUDA]:
            shutil.copy(path, self.directory)
        (self.directory / "munge.key").touch(0o600)
        (self.directory / "munge.key").write_bytes(os.urandom(128))

    def home(self, user):
        return self.directory / "home" / user

    def start(self, extra):
        self.lay_out(extra)
        for number, name in enumerate(NODES, 1):
            (self.directory / name).mkdir()
            node = SlurmNode(self.directory / name, name, f"10.97.0.{number}")
            self.cleanups.callback(node.close)
            node.isolate(beside=self.nodes[0] if self.nodes else None)
            self.nodes.append(node)
            node.install(self.directory)
            node.start_munge(self.directory / "munge.key")
            node.start_agent(self.directory / LIBCUDA.name)
        self.nodes[0].serve("slurmctld", "-D")
        for node in self.nodes:
            node.serve("slurmd", "-D", "-N", node.name)
        self.await_idle()

    def run(self, *command):
        return self.nodes[0].run(*command)

    def states(self):
        listing = self.nodes[0].attempt("sinfo", "--noheader", "--Node", "--format", "%T").stdout
        return listing.replace("*", "").split()  # a star marks a resumed node until the next ping

    def reason(self, node):
        return self.run("sinfo", "--noheader", "--nodes", node.name, "--format", "%E").strip()

    def await_idle(self):
        wait_for(lambda: self.states() == ["idle"] * len(NODES), "idle nodes")

    def as_user(self, user, *command, directory=None):
        uid = USERS[user]
        credentials = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--init-groups"]
        return self.nodes[0].enter([*credentials, "env", "-C", directory or self.home(user), *command])

    def start_as(self, user, *command, **options):
        process = Process(self.as_user(user, *command, **options), env=self.nodes[0].env)
        self.cleanups.callback(process.close)
        return process

    def sbatch(self, user, script, *flags, **options):
        """Returns the job's id."""
        answer = subprocess.check_output(
            self.as_user(user, "sbatch", "--parsable", *flags, **options),
            input=f"#!/bin/sh\n{script}\n",
            env=self.nodes[0].env,
            text=True,
            timeout=PATIENCE,
        )
        return answer.strip()

    def as_in_manual(self, job):
        """Runs the manual's commands on the first node, in Alice's home, with this job for the manual's."""

        def run(command):
            filled = command.removeprefix("sudo ").replace(FIRST_JOB, job)
            result = self.nodes[0].attempt("env", "-C", self.home("alice"), "sh", "-c", filled)
            result.stdout = result.stdout.replace(job, FIRST_JOB)
            return result

        return run

    def latest_job(self):
        return max(re.findall(r"^JobId=(\d+)", self.run("scontrol", "show", "job"), re.MULTILINE))

    def await_end(self, job):
        """A job leaves the queue once every node's epilog has returned."""
        wait_for(
            lambda: job not in self.run("squeue", "--noheader", "--format", "%A %F").split(), f"job {job}"
        )

    def logs(self):
        return "".join(f"--- {log}\n{log.read_text()[-3000:]}" for log in self.directory.glob("*/*.log"))

    def close(self):
        self.cleanups.close()
        shutil.rmtree(self.directory)
