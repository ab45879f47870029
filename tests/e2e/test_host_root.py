"""Drivers that only the host has, as an agent in a container finds them."""

import json
import shutil

import pytest

from rig.paths import JOB, LIBCUDA
from rig.process import Process, has_breakpoint

DRIVER = "libcuda.so.580.1"


def install_driver(root, folder):
    (root / folder).mkdir(parents=True)
    (root / folder / "libcuda.so.1").symlink_to(DRIVER)
    return shutil.copy(LIBCUDA, root / folder / DRIVER)


def libraries_found(node, host_root):
    checks = json.loads(node.read("doctor", "--json", "--escalate", "off", "--host-root", host_root))[
        "checks"
    ]
    details = [check["detail"] for check in checks if check["name"] == "library" and check["status"] == "ok"]
    return [detail for detail in details if detail.startswith(str(host_root))]


@pytest.mark.parametrize("folder", ["usr/lib64", "usr/lib/x86_64-linux-gnu"])
def test_the_gpu_operators_driver_is_found_once_below_the_host_root(node, folder):
    install_driver(node.directory, f"run/nvidia/driver/{folder}")

    [found] = libraries_found(node, node.directory)
    assert f"/run/nvidia/driver/{folder}/libcuda.so" in found


def test_an_absolute_link_of_the_hosts_stays_below_the_host_root(node):
    install_driver(node.directory, "opt/driver/usr/lib64")
    (node.directory / "run/nvidia").mkdir(parents=True)
    (node.directory / "run/nvidia/driver").symlink_to("/opt/driver")

    assert len(libraries_found(node, node.directory)) == 1


def test_a_driver_in_another_mount_namespace_is_probed_before_a_job_maps_it(node):
    """The chart gives /proc/1/root. The job is outside the agent's scope, so only a probe on the file can
    reach it."""
    folder = "/run/nvidia/driver/usr/lib64"
    setup = (
        f"mount -t tmpfs tmpfs /run && mkdir -p {folder} && cp {LIBCUDA} {folder} && echo ready && exec cat"
    )
    host = node.keep(Process(["unshare", "--mount", "sh", "-c", setup])).expect("ready")
    driver = f"/proc/{host.pid}/root{folder}/{LIBCUDA.name}"

    agent = node.start_agent("--host-root", f"/proc/{host.pid}/root")
    job = node.keep(Process([JOB, "wait"], env={"LD_PRELOAD": driver})).waiting()
    assert has_breakpoint(job.pid, driver, "cuInit"), agent.stderr
