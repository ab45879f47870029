"""Whatever a job does inside a probed call, it says and ends the same as without the agent."""

import subprocess

import pytest

from rig.detour import DETOUR, DETOURS, REPLACED, STATUS, start_probed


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
