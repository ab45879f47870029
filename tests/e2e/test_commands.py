"""The command line, the config file and the store, as a person meets them."""

import json
import os
import shutil
import signal
import sqlite3
import stat
import subprocess

import pytest

from rig.node import FAILED, FAULT, GDB, faultline
from rig.paths import BUILD, FAULTLINE, JOB, LIBCUDA, REPOSITORY


def one_line(result, status):
    assert (result.returncode, result.stderr.count("\n")) == (status, 1), result.stderr
    return result.stderr


def test_command_keeps_its_stdout_and_status_and_its_descendants_are_monitored(node):
    run = node.run_under_agent(GDB, ["sh", "-c", f"{JOB} say=hello probed init {' '.join(FAULT)}; exit $?"])

    assert run.finish() == FAILED
    assert run.stdout == "hello\n"
    [incident] = node.incidents()
    assert incident["debugger"]["status"] == "captured"
    assert json.loads(node.read("why", "--json")) == incident
    assert incident["id"] in node.read("incidents")
    assert "THREAD" not in node.read("why")
    assert "THREAD" in node.read("why", "--threads")


@pytest.mark.parametrize("command, status", [([JOB, "abort"], 134), (["true"], 0), (["/nonexistent"], 127)])
def test_run_exits_as_a_shell_would(node, command, status):
    assert node.run_under_agent([], command).finish() == status


def test_sigterm_is_passed_on_to_the_command(node):
    run = node.run_under_agent([], [JOB, "init", "wait"]).waiting()

    os.kill(run.pid, signal.SIGTERM)
    assert run.finish() == 128 + signal.SIGTERM
    assert node.incidents() == []


def test_demo_explains_its_fault(node):
    slow_init = {**os.environ, "SIM_INIT_MS": "3000"}  # the demo's job does not wait for its probes
    demo = subprocess.run(
        [REPOSITORY / "tests/demo.sh", BUILD], capture_output=True, text=True, check=True, env=slow_init
    )

    assert "illegal address (CUDA 700)" in demo.stdout
    assert "cuLaunchKernel returned 700" in demo.stdout
    assert "DEBUGGER captured" in demo.stdout


def test_version_is_printed():
    assert faultline("--version").stdout.startswith("faultline 0.")


@pytest.mark.parametrize(
    "words, cause",
    [
        (["frobnicate"], "frobnicate"),
        (["run", "--max-pause", "soon", "--", "true"], '--max-pause: "soon"'),
        (["run", "--escalate", "off,fatal", "--", "true"], "--escalate"),
        (["run", "--debugger", "/nonexistent", "--", "true"], "/nonexistent"),
        (["run", "--cgroup", "/etc"], "not a cgroup"),
        (["run", "--config", "/nonexistent", "--", "true"], "/nonexistent"),
        (["why", "--state-dir", "/nonexistent"], "no store in /nonexistent"),
        (["incidents", "--frob"], "--frob"),
        (["stuck", "--state-dir", "/nonexistent"], "no agent is running"),
        (["decode", "/nonexistent"], "cannot read /nonexistent"),
        (["decode", "/bin/sh"], "not a GPU core"),
        (["decode", "/etc/ld.so.cache"], "/etc/ld.so.cache is not"),
        (["attach"], "a PID is needed"),
        (["attach", "0"], "not a pid"),
        (["attach", "-5"], "a pid is above 0"),
        (["attach", "-t", "-1", "7"], "--timeout"),
        (["arm"], "--print or a command"),
        (["arm", "--print", "helm"], "helm"),
        (["decode"], "a PATH is needed"),
    ],
)
def test_bad_usage_exits_2_with_its_cause(words, cause):
    assert cause in one_line(faultline(*words), 2)


@pytest.mark.parametrize("kind, cause", [("text", "not an ELF file"), ("fifo", "not a regular file")])
def test_bad_library_flag_is_refused(node, kind, cause):
    path = node.directory / "libcuda.so.1"
    os.mkfifo(path) if kind == "fifo" else path.write_text("hello")

    assert cause in one_line(faultline("run", "--state-dir", node.state, "--library", path, "--", "true"), 2)


def test_missing_privilege_is_one_line_and_the_command_does_not_run(node):
    program = shutil.copy(FAULTLINE, node.directory)
    result = subprocess.run([program, "run", "--", "echo", "ran"], user=65534, capture_output=True, text=True)

    assert "run as root" in one_line(result, 1)
    assert result.stdout == ""


@pytest.mark.parametrize(
    "mount, cause", [("none /sys/kernel/btf", "CONFIG_DEBUG_INFO_BTF"), ("-o ro none $0", "--state-dir")]
)
def test_missing_btf_or_writable_directory_is_one_line(node, mount, cause):
    node.state.mkdir()
    script = f"mount -t tmpfs {mount} && exec {FAULTLINE} run --state-dir $0 -- true"
    result = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, node.state], capture_output=True, text=True
    )

    assert cause in one_line(result, 1)


def test_flags_come_from_a_config_file_and_the_command_line_wins(node):
    config = node.directory / "faultline.conf"
    config.write_text(
        f"\ufeff# on call\r\nescalate = off\r\nstate-dir = /nonexistent\r\nlibrary = {LIBCUDA}\r\n"
    )

    node.run_under_agent(["--config", config], [JOB, "probed", "init", *FAULT]).finish()
    assert node.incidents()[0]["debugger"]["reason"] == "escalation is off"


def test_reading_does_not_depend_on_the_agents_debugger(node):
    config = node.directory / "faultline.conf"
    config.write_text(f"debugger = /uninstalled/cuda-gdb\nstate-dir = {node.directory}\n")

    assert faultline("incidents", "--config", config).stdout == "No incidents.\n"


def test_store_is_for_root_alone(node):
    node.run_under_agent([], ["true"]).finish()

    for path in [node.state, *node.state.iterdir()]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_store_of_a_later_format_is_refused_and_left_alone(node):
    node.run_under_agent([], ["true"]).finish()
    database = sqlite3.connect(node.state / "incidents.db")
    database.execute("PRAGMA user_version = 99")
    database.close()
    before = (node.state / "incidents.db").read_bytes()

    assert "format 99" in one_line(faultline("incidents", "--state-dir", node.state), 2)
    assert "format 99" in one_line(faultline("run", "--state-dir", node.state, "--", "true"), 1)
    assert (node.state / "incidents.db").read_bytes() == before


def test_doctor_tries_probes_and_the_debugger(node):
    report = json.loads(node.read("doctor", "--json", *GDB, "--library", LIBCUDA))

    checks = {check["name"]: check for check in report["checks"]}
    assert report["ok"]
    assert report["probe_cost_ns"] > 0
    assert "attached to a trial process" in checks["debugger"]["detail"]
    assert not node.state.exists()


def test_doctor_warns_of_a_debugger_that_does_not_work(node):
    report = node.read("doctor", "--debugger", node.rogue_debugger("crash"))

    assert "warn  debugger" in report


@pytest.mark.parametrize("has_log", [True, False])
def test_doctor_tells_of_the_kernel_log_that_the_running_agent_reads(node, has_log):
    node.start_agent(*([] if has_log else ["--kmsg", "/dev/null"]))

    expected = f"reads {node.kmsg}" if has_log else "reads none, so no Xid will be seen"
    assert f"the running agent {expected}" in faultline("doctor", "--state-dir", node.state).stdout
