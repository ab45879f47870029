"""The manual's screens that come from real PyTorch jobs are what its commands print."""

import shutil

from rig.distributed import ISOLATE, start_distributed
from rig.manual import README, SYMPTOMS, follow, into_log, on_node
from rig.memory_job import command
from rig.node import GDB
from rig.paths import CACHE, LIBCUDA, REPOSITORY
from rig.process import Process
from rig.scripted import TORCH_JOBS, TORCH_PYTHON, for_torch

NAME = ["--node", "gpu-1"]


def train(node, scenario):
    script = shutil.copy(TORCH_JOBS, node.directory / "train.py")
    return node.start(TORCH_PYTHON, script, scenario, env=for_torch("13.2"), **into_log(node)).finish()


def test_the_readmes_first_try(node):
    torchrun = [CACHE / "torch/bin/python", "-m", "torch.distributed.run", "--master-addr=127.0.0.1"]
    ranks = ["--nproc-per-node=3", REPOSITORY / "tests/real/ranks.py", LIBCUDA, "quick exit"]
    env = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}

    assert node.start(*ISOLATE, *torchrun, *ranks, env=env, **into_log(node)).finish() == 1
    follow(README, "Try it", on_node(node))


def test_an_illegal_memory_access(node):
    node.start_agent(*NAME, *GDB)

    assert train(node, "launch") == 1
    follow(SYMPTOMS, "Illegal memory access", on_node(node))


def test_an_nccl_timeout(node):
    node.start_agent(*NAME)
    (dumps := node.directory / ".cache/torch").mkdir(parents=True)
    env = dict.fromkeys(["TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"], str(dumps / "trace_"))
    env["TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC"] = "2000"

    job = start_distributed(node, backend="nccl", trouble="absent", torchrun=True, timeout=10, env=env)
    assert job.expect("trouble at").finish() == 1
    (node.directory / "train.log").write_text(job.stderr)
    follow(SYMPTOMS, "NCCL timeout", on_node(node))


def test_out_of_memory(node):
    snapshot = {"SNAPSHOT": str(node.directory / "snapshot.pickle")}
    assert node.start(TORCH_PYTHON, TORCH_JOBS, "snapshot", env=for_torch("13.2") | snapshot).finish() == 0
    node.start_agent(*NAME)

    assert train(node, "too_large") == 1
    follow(SYMPTOMS, "Out of memory", on_node(node))


def test_a_slow_job(node):
    node.start_agent(*NAME, "--window", "4s")
    start_distributed(node, trouble="slow", at=0, slower=1, step_ms=40)
    node.await_incident()
    node.stop_agent()

    churning = node.keep(Process(command("cache_emptying"))).proceed()
    follow(SYMPTOMS, "It is slow", on_node(node, churning.pid))
