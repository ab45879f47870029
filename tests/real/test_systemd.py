"""The packages and their unit under a real systemd, which is PID 1 of a container."""

import json
import os
import re
import shutil
import subprocess

import pytest

from rig.cgroup import inside
from rig.manual import sections
from rig.node import FAILED, FAULT
from rig.packages import download, in_root, make, run
from rig.paths import BUILD, CACHE, JOB, LIBCUDA, REPOSITORY
from rig.process import Process, descendants, wait_for

PAGE = REPOSITORY / "docs/single-machine.md"
RELEASED = "afe371b"
# The long pause lets gdb finish on a busy machine.
SETTINGS = "max-pause = 60s\n"
AS_USER = ["setpriv", "--reuid=4321", "--regid=4321", "--clear-groups"]
# nsenter and unshare stop when their child does, so the agent would not hold a child of theirs.
IN_SHELL = ["sh", "-c", '"$@"; exit $?', "sh"]


class Machine:
    def __init__(self, node):
        self.node = node
        init = ["/usr/bin/env", "-i", "container=test", "/lib/systemd/systemd"]
        boot = in_root(node, CACHE / "systemd-root", [], *init, namespaces=["--net", "--uts", "--ipc"])
        self.init = node.keep(Process(boot))
        wait_for((node.cgroup.path / "init.scope").exists, "systemd to start")
        self.pid = descendants(self.init.pid)[0]
        self.root = node.directory / "inside"
        self.root.symlink_to(f"/proc/{self.pid}/root")
        wait_for(
            lambda: self.attempt("systemctl", "is-active", "multi-user.target").returncode == 0, "the boot"
        )
        for file in [JOB, LIBCUDA]:
            self.copy(file, "/opt")

    def command(self, *words):
        enter = [
            "nsenter",
            "--all",
            "--root",
            "--wd",
            "-t",
            self.pid,
            "env",
            "-i",
            "PATH=/usr/local/bin:/usr/sbin:/usr/bin",
        ]
        return list(map(str, inside([self.node.cgroup.path / "init.scope"], [*enter, *words])))

    def attempt(self, *words):
        return subprocess.run(self.command(*words), capture_output=True, text=True)

    def run(self, *words):
        return run(*self.command(*words))

    def file(self, path):
        return self.root / path.lstrip("/")

    def copy(self, file, folder="/tmp"):
        shutil.copy(file, self.file(folder))
        return f"{folder}/{file.name}"

    def apt(self, *words):
        return self.run("DEBIAN_FRONTEND=noninteractive", "apt-get", "-y", "-o", "Dpkg::Use-Pty=0", *words)

    def follow(self, heading):
        """Runs the commands of a section of the manual, in the folder of the downloads."""
        lines = re.findall(r"^    (\S.*)", sections(PAGE)[heading], flags=re.M)
        assert lines
        return self.run("bash", "-ec", "\n".join(["cd /tmp", *lines]).replace("sudo ", ""))

    def unit(self, name):
        return self.run("systemctl", "show", "--value", "-p", name, "faultline").strip()

    def await_log(self, text):
        """Of the agent that runs now."""
        wait_for(lambda: text in self.run("journalctl", f"_PID={self.unit('MainPID')}"), text)

    def configure(self, settings):
        self.file("/etc/faultline.conf").write_text(settings)

    def edit_unit(self, *lines):
        folder = self.file("/etc/systemd/system/faultline.service.d")
        folder.mkdir(exist_ok=True)
        (folder / "override.conf").write_text("\n".join(["[Service]", *lines, ""]))
        self.follow("Upgrade")

    def restart(self):
        self.configure(SETTINGS)
        self.run("systemctl", "restart", "faultline")

    def incidents(self):
        return json.loads(self.run("faultline", "incidents", "--json"))

    def start_job(self, *steps, prefix=()):
        return self.node.keep(
            Process(self.command(*prefix, *IN_SHELL, *AS_USER, "/opt/job", "init", "probed", *steps))
        )

    def explain(self, job):
        """Returns the screen for a job that is about to fail."""
        job.waiting()
        self.run("faultline", "stuck")  # the agent answers once all the job's probes are in
        count = len(self.incidents())
        assert job.proceed().finish() == FAILED
        return self.explain_after(count)

    def explain_after(self, count):
        wait_for(
            lambda: any("exit_code" in found["process"] for found in self.incidents()[count:]), "the incident"
        )
        return self.run("faultline", "why")

    def fault(self, **options):
        return self.explain(self.start_job("wait", *FAULT, **options))

    def leftovers(self):
        return self.run("find", "/usr", "/etc", "-name", "*faultline*").split()

    def close(self):
        print(self.attempt("journalctl", "-u", "faultline").stdout)


def assert_debugged(screen):
    assert "CUDA 700" in screen and "train_step" in screen and "DEBUGGER captured" in screen, screen


@pytest.fixture
def machine(node):
    return node.keep(Machine(node))


@pytest.fixture
def installed(machine):
    machine.copy(download("amd64.deb"))
    machine.follow("Install the .deb")
    assert (machine.unit("ActiveState"), machine.unit("UnitFileState")) == ("active", "enabled")
    return machine


@pytest.fixture(scope="module")
def released_package():
    source = BUILD / RELEASED
    if not list(source.glob("build/*.deb")):
        source.mkdir(exist_ok=True)
        run(
            "git",
            "-c",
            "safe.directory=*",
            "-C",
            REPOSITORY,
            "archive",
            "-o",
            source / "source.tar",
            RELEASED,
        )
        run("tar", "-xf", "source.tar", cwd=source)
        make("deb", "BUILD=build", directory=source)
    return max(source.glob("build/*.deb"), key=os.path.getmtime)


def test_the_sandboxed_service_debugs_a_fault_on_the_host_in_other_namespaces_and_in_a_service(installed):
    installed.restart()
    status = installed.run("cat", f"/proc/{installed.unit('MainPID')}/status")
    assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status
    assert installed.attempt(
        "nsenter", "-m", "-t", installed.unit("MainPID"), "touch", "/etc/written"
    ).returncode
    assert installed.run("systemd-analyze", "verify", "--man=no", "faultline.service") == ""

    assert_debugged(installed.fault())
    assert_debugged(installed.fault(prefix=["unshare", "--mount-proc", "--pid", "--net", "--fork"]))
    installed.run("systemd-run", "--property=DynamicUser=yes", "/opt/job", "init", "probed", *FAULT)
    assert_debugged(installed.explain_after(2))


def test_a_reload_right_after_a_start_is_in_force_and_a_bad_setting_changes_nothing(installed):
    installed.restart()
    pid = installed.unit("MainPID")
    installed.configure(SETTINGS + "escalate = off\n")
    installed.run("systemctl", "reload", "faultline")
    installed.await_log("reloaded the settings")

    installed.configure("escalate = sometimes\n")
    installed.run("systemctl", "reload", "faultline")
    installed.await_log("sometimes")
    installed.configure("")
    assert "escalation is off" in installed.fault()
    assert installed.unit("MainPID") == pid


def test_a_start_with_a_bad_setting_fails_and_is_not_repeated(installed):
    installed.configure("escalate = sometimes\n")
    assert installed.attempt("systemctl", "restart", "faultline").returncode
    assert (installed.unit("ActiveState"), installed.unit("ExecMainStatus")) == ("failed", "2")


def test_a_running_job_is_watched_again_after_a_restart_and_after_a_kill(installed):
    first, second = (installed.start_job("wait", *FAULT).waiting() for _ in range(2))
    installed.restart()
    assert_debugged(installed.explain(first))

    installed.run("systemctl", "kill", "--kill-who=main", "--signal=KILL", "faultline")
    wait_for(
        lambda: (installed.unit("NRestarts"), installed.unit("ActiveState")) == ("1", "active"), "a new agent"
    )
    assert_debugged(installed.explain(second))


def test_an_upgrade_from_the_released_package_keeps_the_store_the_settings_and_the_jobs(
    machine, released_package
):
    machine.apt("install", machine.copy(released_package))
    machine.restart()
    machine.await_log("ready")
    machine.fault()
    [before], pid = machine.incidents(), machine.unit("MainPID")
    job = machine.start_job("wait", *FAULT).waiting()

    assert "1 upgraded" in machine.apt("install", machine.copy(download("amd64.deb")))
    assert machine.unit("ActiveState") == "active" and machine.unit("MainPID") != pid
    assert machine.file("/etc/faultline.conf").read_text() == SETTINGS
    assert_debugged(machine.run("faultline", "why", before["id"]))
    assert_debugged(machine.explain(job))


def test_removing_the_deb_stops_the_agent_and_keeps_the_evidence(installed):
    package = installed.copy(download("amd64.deb"))
    installed.fault()
    installed.apt("remove", "faultline")
    assert installed.unit("ActiveState") == "inactive"

    installed.apt("install", package)
    assert installed.unit("ActiveState") == "active" and len(installed.incidents()) == 1
    installed.run("systemctl", "stop", "faultline")
    installed.apt("reinstall", package)
    assert installed.unit("ActiveState") == "inactive"

    installed.apt("purge", "faultline")
    assert installed.leftovers() == [] and list(installed.file("/var/lib/faultline").iterdir())


def test_the_rpm_installs_upgrades_and_is_erased(machine):
    package = machine.copy(download("x86_64.rpm"))
    # Debian's glibc is not in rpm's database, so what the package requires is read instead.
    needs = {line.split("(")[0] for line in machine.run("rpm", "-qpR", package).splitlines()}
    glibc = {
        "libc.so.6",
        "libm.so.6",
        "libdl.so.2",
        "librt.so.1",
        "libpthread.so.0",
        "ld-linux-x86-64.so.2",
        "rtld",
    }
    assert "libc.so.6" in needs and needs <= glibc | {"rpmlib", "config", "/bin/sh", "/bin/bash"}
    rpm = ["rpm", "--force-debian", "--nodeps"]

    machine.run(*rpm, "--install", package)
    machine.configure(SETTINGS)
    machine.run("systemctl", "enable", "--now", "faultline")
    assert_debugged(machine.fault())

    pid = machine.unit("MainPID")
    make("dist", "RELEASE=99999999999999", f"DIST={machine.node.directory}/later")
    machine.run(*rpm, "--upgrade", machine.copy(next(machine.node.directory.glob("later/*.rpm"))))
    assert machine.unit("ActiveState") == "active" and machine.unit("MainPID") != pid
    assert machine.file("/etc/faultline.conf").read_text() == SETTINGS and len(machine.incidents()) == 1

    machine.run(*rpm, "--erase", "faultline")
    assert machine.unit("ActiveState") == "inactive"
    assert machine.leftovers() == ["/etc/faultline.conf.rpmsave"]


def test_the_manual_leads_from_the_tarball_to_an_explained_fault_and_to_its_removal(machine):
    machine.copy(download("x86_64.tar.gz"))
    machine.follow("Install the tarball")
    assert "active (running)" in machine.follow("Check that it works")
    machine.follow("Change a setting")
    machine.await_log("reloaded the settings")
    machine.follow("Upgrade")
    assert_debugged(machine.fault())

    machine.follow("Remove")
    assert machine.leftovers() == [] and machine.unit("ActiveState") == "inactive"


def test_a_store_in_another_folder_works_once_the_unit_may_write_there(installed):
    installed.file("/srv/evidence").mkdir(0o700)
    installed.configure(SETTINGS + "state-dir = /srv/evidence\n")
    installed.attempt("systemctl", "restart", "faultline")
    wait_for(lambda: "Read-only file system" in installed.run("journalctl", "-u", "faultline"), "the reason")

    installed.edit_unit("ReadWritePaths=/srv/evidence")
    assert_debugged(installed.fault())


def test_the_images_debugger_takes_a_jobs_filter_once_the_unit_has_none(installed):
    [row] = re.findall(r"^\| `image-debugger`.*", PAGE.read_text(), flags=re.M)
    no_gdb = "Environment=PATH=/nonexistent"
    job = [
        "systemd-run",
        "-pDynamicUser=yes",
        "-pSystemCallFilter=~@swap",
        "/opt/job",
        "init",
        "probed",
        *FAULT,
    ]
    installed.configure(SETTINGS + "image-debugger = yes\n")

    installed.edit_unit(no_gdb)
    installed.run(*job)
    assert "seccomp" in installed.explain_after(0)

    installed.edit_unit(no_gdb, *re.findall(r"`(\w+=\w*)`", row))
    installed.run(*job)
    assert_debugged(installed.explain_after(1))
    assert installed.incidents()[1]["debugger"]["from_image"]
