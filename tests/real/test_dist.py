"""The tarball of `make dist`, where there is only glibc 2.28. Its gdb and libcurl are as old as RHEL 8's."""

import gzip
import json
import re
import shutil
import subprocess

import pytest

from rig.node import FAILED, FAULT
from rig.packages import DIST, download, in_root, make, run
from rig.paths import BUILD, CACHE, FAULTLINE, REPOSITORY
from rig.process import Process, wait_for
from rig.xid import double_bit_error
from sim.servers import Server

OLD_TOOLS = CACHE / "old-tools"
OLD_SIM = BUILD / "dist-x86_64/sim"
PYTHON = CACHE / "python-3.12"
PROGRAM = "/usr/local/bin/faultline"
MARKS = "/usr/local/lib/faultline/libfaultline_marks.so"


def glibc_of(arch):
    return CACHE / f"glibc-{arch}/{arch}-conda-linux-gnu/sysroot"


def unpack(tarball, folder):
    folder.mkdir(parents=True, exist_ok=True)
    run("tar", "-xf", tarball, "-C", folder, "--strip-components=1", "--no-overwrite-dir")
    return folder


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    unpack(download("x86_64.tar.gz"), folder / "usr/local")
    make("dist-sim-programs")
    shutil.copytree(glibc_of("x86_64") / "lib64", folder / "lib64", symlinks=True)
    shutil.copytree(glibc_of("x86_64") / "usr/lib64/gconv", folder / "usr/lib64/gconv")
    shutil.copytree(OLD_SIM, folder / "opt/sim")
    return folder


@pytest.fixture
def old(node, root):
    """Runs a command there to its end."""

    def finished(*command, status=0, shared=(), **options):
        process = node.keep(Process(in_root(node, root, shared, *command), **options))
        assert process.finish() == status, process.stderr
        return process.stdout

    return finished


def test_a_fault_is_held_debugged_stored_and_explained(old):
    assert "version 2.28" in old("/lib64/libc.so.6")
    debugger = ["--debugger", OLD_TOOLS / "bin/gdb", "--max-pause", "60s"]
    old(
        PROGRAM,
        "run",
        *debugger,
        "--",
        "/opt/sim/job",
        "init",
        "probed",
        *FAULT,
        status=FAILED,
        shared=[OLD_TOOLS],
    )

    screen = old(PROGRAM, "why")
    assert "CUDA 700" in screen and "train_step" in screen and "DEBUGGER captured" in screen, screen


def test_a_job_gets_nothing_of_the_agents_in_its_environment(old):
    script = "import json, os; print(json.dumps(dict(os.environ)))"
    job = [PYTHON / "bin/python", "-c", script]
    assert json.loads(old(PROGRAM, "run", "--", *job, shared=[PYTHON])) == json.loads(
        old(*job, shared=[PYTHON])
    )


def test_the_marks_library_loads_and_a_crash_names_its_span(old):
    script = f"""
import ctypes, os, time
ctypes.CDLL("{MARKS}").StartSpanWithName(b"forward")
while "faultline-marks" not in open("/proc/1/maps").read():
    time.sleep(0.01)
os.abort()
"""
    job = [PYTHON / "bin/python", "-c", script]
    old(PROGRAM, "run", "--", *job, status=134, shared=[PYTHON], env={"FAULTLINE_MARKS_LEVEL": "INFO"})

    [incident] = json.loads(old(PROGRAM, "incidents", "--json"))
    assert [span["name"] for span in incident["marks"]["spans"]] == ["forward"]


def test_a_compressed_log_in_utf_16_is_decoded(node, old):
    log = node.directory / "logs/kernel.log.gz"
    log.parent.mkdir()
    log.write_bytes(gzip.compress(f"{double_bit_error()}\n".encode("utf-16")))
    assert "Xid 48" in old(PROGRAM, "decode", log, shared=[log.parent])


def test_a_webhook_works_with_an_old_libcurl_and_waits_as_it_is_told(node, root):
    server = node.keep(Server(429))
    command = [
        PROGRAM,
        "run",
        "--webhook",
        server.url,
        "--",
        "/opt/sim/job",
        "fork[",
        "init",
        "probed",
        *FAULT,
        "]",
        "wait",
    ]
    node.keep(
        Process(in_root(node, root, [OLD_TOOLS], *command), env={"LD_LIBRARY_PATH": str(OLD_TOOLS / "lib")})
    )
    wait_for(lambda: server.requests, "an attempt")
    server.status = 200

    [delivered, *_] = wait_for(server.taken, "the webhook")
    assert delivered.body["error"]["code"] == 700
    assert delivered.time - server.requests[0].time >= 2


def test_the_files_have_their_sums_and_the_libraries_their_licences_and_sources(root):
    run("sha256sum", "--check", "SHA256SUMS", cwd=DIST)
    licences = root / "usr/local/share/doc/faultline/licenses"
    for name in ["libbpf", "libdw", "libcjson", "libsqlite3", "libzydis", "libbz2-1.0", "nettle"]:
        assert (licences / name).stat().st_size
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in (licences / "common-licenses/LGPL-3").read_text()
    sources = run("tar", "-tf", download("source.tar"))
    for name in ["elfutils", "libiberty", "libseccomp", "libunistring", "nettle"]:
        assert re.search(rf"/libraries/{name}_.*orig\.tar", sources)
    assert "/user/cli/main.c" in sources


def test_a_file_that_needs_a_newer_glibc_or_another_library_fails_the_build(tmp_path):
    shutil.copy(FAULTLINE, tmp_path)
    check = subprocess.run(
        [REPOSITORY / "deploy/dist/check_needs.sh", "2.28", tmp_path], capture_output=True, text=True
    )
    assert check.returncode == 1
    assert "GLIBC_2.34" in check.stderr and "libbpf.so.1" in check.stderr and "GLIBC_2.17" not in check.stderr


def test_the_cross_built_arm64_program_decodes_a_log_on_that_glibc(tmp_path):
    program = unpack(download("aarch64.tar.gz", "aarch64"), tmp_path / "unpacked") / "bin/faultline"
    log = tmp_path / "kernel.log"
    log.write_text(double_bit_error() + "\n")
    run("xz", log)

    screen = run("qemu-aarch64", "-L", glibc_of("aarch64"), program, "decode", f"{log}.xz")
    assert "Xid 48" in screen and screen == run(FAULTLINE, "decode", f"{log}.xz")
    assert run("dpkg-deb", "-f", download("arm64.deb", "aarch64"), "Architecture") == "arm64\n"
    assert run("rpm", "-qp", "--qf", "%{ARCH}", download("aarch64.rpm", "aarch64")) == "aarch64"
