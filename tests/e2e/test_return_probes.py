"""Whatever a job does inside a probed call, it says and ends the same as without the agent."""

import subprocess

import pytest

from rig.node import await_probes
from rig.paths import BUILD

DETOUR = BUILD / "sim/detour"
REPLACED = "return address replaced\n"
REFUSAL = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
STATUS = 7
# What each says when it has worked.
DETOURS = {
    "strict-seccomp": "returned 600",
    "throw-through-framework": "caught out of memory",
    "throw-inside-driver": "caught out of memory\nreturned 600",
    "fork": f"returned 600\nchild's wait status {STATUS + 1 << 8}",
    "spawn": f"system gave {5 << 8}\nreturned 600",
    "exec": "replaced",
    "longjmp": "returned 600",
    "backtrace": "has frames: 1\nreturned 600",
}


def start_probed(node, detour):
    job = node.start(DETOUR / "job", detour).waiting()
    await_probes(job.pid, DETOUR / "libcuda.so.1")
    await_probes(job.pid, DETOUR / "libc10.so", REFUSAL)
    return job.proceed()


@pytest.mark.parametrize("method", ["auto", "perf"])
def test_no_detour_inside_a_probed_call_changes_the_job(node, method):
    node.start_agent("--attach", method, "--budget", "off")

    for detour, words in DETOURS.items():
        alone = subprocess.run([DETOUR / "job", detour], input="\n", capture_output=True, text=True)
        assert (detour, alone.returncode, alone.stdout) == (detour, STATUS, f"waiting\n{words}\n")
        job = start_probed(node, detour)
        assert (detour, job.finish(), job.stdout) == (detour, STATUS, f"waiting\n{REPLACED}{words}\n")


def test_call_returns_after_the_agent_was_killed_during_it(node):
    agent = node.start_agent()
    job = start_probed(node, "linger").waiting()

    agent.popen.kill()
    agent.finish()
    assert job.proceed().finish() == STATUS
    assert job.stdout == f"waiting\n{REPLACED}waiting\nreturned 600\n"
