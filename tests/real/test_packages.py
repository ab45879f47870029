"""What `make deb`, `make install` and `make image-root` give, run away from the checkout."""

import os
import re

import pytest

from rig.node import FAILED, FAULT, GDB, faultline
from rig.packages import make, run
from rig.paths import BUILD, CACHE, REPOSITORY
from rig.process import Process

# The package goes into overlays that end with the namespace, where no systemd is to be seen.
INSTALL = """
    for place in usr etc var/lib var/log var/cache; do
        mkdir -p $0/upper/$place $0/work/$place
        mount -t overlay overlay -o lowerdir=/$place,upperdir=$0/upper/$place,workdir=$0/work/$place /$place
    done
    mount -t tmpfs tmpfs /run
    dpkg -i $1
    mount -t tmpfs tmpfs $2
    echo installed
    read -r _
"""


def catch_a_fault(node, program, prefix=()):
    places = ["--state-dir", node.state, "--cgroup", node.cgroup.path]
    node.agent = node.keep(Process([*prefix, program, "run", *places, *GDB], cwd="/")).expect("ready")
    assert node.start_probed("init", *FAULT).finish() == FAILED
    node.stop_agent()
    screen = run(*prefix, program, "why", *places[:2], cwd="/")
    assert "CUDA 700" in screen and "DEBUGGER captured" in screen


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """From a clone of what is committed."""
    directory = tmp_path_factory.mktemp("installed")
    run("git", "-c", "safe.directory=*", "clone", "-q", REPOSITORY, directory / "clone")
    make("install", "BUILD=build", f"DESTDIR={directory}", "PREFIX=/opt/fl", directory=directory / "clone")
    run("rm", "-r", directory / "clone")
    return directory / "opt/fl"


def test_the_package_installs_catches_a_fault_with_the_units_capabilities_and_purges(node):
    make("deb")
    package = max(BUILD.glob("faultline_*.deb"), key=os.path.getmtime)
    system = node.keep(
        Process(["unshare", "--mount", "sh", "-ec", INSTALL, node.directory, package, REPOSITORY])
    )
    inside = ["nsenter", "-t", system.expect("installed\n").pid, "-m"]
    unit = run(*inside, "cat", "/etc/systemd/system/multi-user.target.wants/faultline.service")
    assert run(*inside, "systemd-analyze", "verify", "faultline.service") == ""

    kept = ",".join(f"+{name.lower()}" for name in re.findall(r"CAP_(\w+)", unit))
    catch_a_fault(
        node, "/usr/bin/faultline", [*inside, "setpriv", "--no-new-privs", f"--bounding-set=-all,{kept}"]
    )
    run(*inside, "dpkg", "--purge", "faultline")
    assert (
        run(*inside, "find", "/usr/bin", "/usr/lib", "/etc", "-maxdepth", "4", "-name", "*faultline*") == ""
    )


def test_an_install_from_a_clone_catches_a_fault(node, installed):
    catch_a_fault(node, installed / "bin/faultline")
    assert (
        "ExecStart=/opt/fl/bin/faultline run"
        in (installed / "lib/systemd/system/faultline.service").read_text()
    )
    assert "kubectl faultline why" in run(installed / "bin/kubectl-faultline", "--help")
    profiler = installed / "lib/faultline/service-profiler/libms_service_profiler.so"
    assert profiler.samefile(installed / "lib/faultline/libfaultline_marks.so")


def test_the_manual_and_the_completion_have_every_command(installed):
    commands = re.findall(r"^  ([a-z]+) ", faultline("--help").stdout.split("Examples")[0], re.MULTILINE)
    page = run(
        "man",
        "--warnings",
        "-l",
        installed / "share/man/man1/faultline.1",
        env=os.environ | {"MANWIDTH": "160"},
    )
    usages = re.findall(r"^ +(?:Usage: )?faultline (\w+) [\[A-Z-]", page, re.MULTILINE)
    assert "run" in commands and set(commands) <= set(usages)
    assert "warning:" not in page and "--webhook-format json|alertmanager" in page

    def complete(*words):
        script = 'source "$0"; COMP_WORDS=(faultline "$@"); COMP_CWORD=$#; _faultline; echo "${COMPREPLY[@]}"'
        return run(
            "bash", "-c", script, installed / "share/bash-completion/completions/faultline", *words
        ).split()

    assert set(commands) <= set(complete(""))
    assert complete("run", "--hang") == complete("doctor", "--hang") == ["--hang-after"]
    assert complete("run", "--", "python", "--hang") == []


def test_the_image_can_hold_cuda_gdb_and_a_gdb_with_python(node):
    make("image-root", f"CUDA_BIN={CACHE}/cuda-12.9/bin")
    root = BUILD / "image-root"
    (root / "proc").mkdir()
    inside = ["unshare", "--mount", "--pid", "--fork", f"--root={root}", "--mount-proc"]
    assert "cuda-gdb 12.9" in run(*inside, "/usr/local/cuda/bin/cuda-gdb", "--version")
    assert "42" in run(*inside, "/usr/bin/gdb", "-batch", "-ex", "python print(6 * 7)")
