"""Real torchrun with four ranks on gloo, in a network namespace of its own."""

import pytest

from rig.node import GDB, functions
from rig.paths import CACHE, LIBCUDA, REPOSITORY


def torchrun(node, trouble):
    launch = [CACHE / "torch/bin/torchrun", "--nproc-per-node=4", "--master-addr=127.0.0.1"]
    isolate = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    script = [REPOSITORY / "tests/real/ranks.py", LIBCUDA, trouble]
    return node.start(*isolate, *launch, *script, env={"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"})


@pytest.mark.parametrize(
    "trouble, kind, words",
    [
        ("fault", "device_fault", "illegal address"),
        ("crash", "crash", "null pointer"),
        ("exception", "crash", "KeyError: 'label'"),
    ],
)
def test_failed_job_is_one_incident_with_the_first_rank_on_top(node, trouble, kind, words):
    node.start_agent(*GDB)

    assert torchrun(node, trouble).finish() == 1
    incident = node.final_incident()
    assert (incident["kind"], incident["process"]["rank"], incident["process"]["device"]) == (kind, 2, 2)
    assert words in incident["summary"]
    if trouble == "fault":
        assert incident["debugger"]["status"] == "captured"
        assert "Py_BytesMain" in functions(incident["debugger"]["threads"][0]["stack"])
        assert "runLoop" in str(incident["debugger"]["threads"])
    assert sorted(process["rank"] for process in incident["processes"] if process.get("consequence")) == [
        0,
        1,
        3,
    ]


def test_a_rank_that_closes_its_connections_and_is_ended_before_it_exits_is_still_the_cause(node):
    node.start_agent("--escalate", "off")

    assert torchrun(node, "slow exit").finish() == 1
    incident = node.final_incident()
    assert (incident["summary"], incident["blame"]) == ("Rank 2 failed: KeyError: 'label'", "software")


def test_hung_job_names_the_odd_rank_and_its_python_line(node):
    node.start_agent("--hang-after", "2s")
    job = torchrun(node, "hang")

    node.await_incident()
    assert "ODD      rank 2" in node.read("stuck")
    job.popen.terminate()
    job.finish()
    incident = node.final_incident()
    assert (incident["kind"], incident["process"]["rank"]) == ("hang", 2)
    assert functions(incident["python_stack"]) == ["load_batch", "step", "<module>"]


def test_healthy_job_is_quiet(node):
    node.start_agent("--hang-after", "2s")

    assert torchrun(node, "none").finish() == 0
    assert node.final_incidents() == []
