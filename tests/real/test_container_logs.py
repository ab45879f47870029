"""A lean job's last words, from the logs that real Docker and a real kubelet's containerd write."""

import json
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from rig.cgroup import own_cgroups
from rig.container import Container
from rig.kubernetes import Cluster
from rig.last_words import AUTO, probes_writes
from rig.paths import FAULTLINE, JOB, SERVERS
from rig.process import wait_for
from rig.scripted import LOGGING_LIBCUDA

STEPS = ["init", "err=while healthy", "wait", "say=on stdout", "err=its last words", "abort"]


@pytest.fixture
def host():
    with closing(Cluster(Path(tempfile.mkdtemp(prefix="faultline-logs-")))) as cluster:
        yield cluster


def image_files(host):
    files = Container(host.directory, None)
    files.add_program(JOB, "/app/job")
    files.add_program("/bin/sleep", "/bin/sleep")
    for library in LOGGING_LIBCUDA.parent.glob("*.so*"):
        files.add(library, f"/app/{library.name}")
    return files.image


def start_agent(host):
    everything = "/sys/fs/cgroup/unified" if len(own_cgroups()) > 1 else "/sys/fs/cgroup"
    host.serve("env", FAULTLINE, "run", *AUTO, "--cgroup", everything, "--kmsg=/dev/null")
    wait_for(lambda: "ready" in (host.directory / "env.log").read_text(), "the agent")


def last_words(host):
    [pid] = wait_for(lambda: host.find("err=while healthy"), "the job")
    wait_for(lambda: json.loads(host.run(FAULTLINE, "stuck", "--json")), "its monitor")
    assert not probes_writes(pid)
    # A line from the last second would pass for the last one, if a busy runtime is late with the next.
    time.sleep(1.1)
    Path(f"/proc/{pid}/fd/0").write_text("\n")
    wait_for(lambda: "its last words" in host.run(FAULTLINE, "incidents", "--json"), "its last words")
    [incident] = json.loads(host.run(FAULTLINE, "incidents", "--json"))
    return incident["stderr"]


def test_a_container_that_docker_removes_keeps_its_last_words(host):
    host.isolate()
    host.env["PATH"] = f"{SERVERS}/usr/sbin:{host.env['PATH']}"
    host.start_containerd()
    wait_for((host.root / "run/containerd/containerd.sock").exists, "containerd")
    config = {
        "iptables": False,
        "bridge": "none",
        "storage-driver": "vfs",
        "deprecated-key-path": "/run/key.json",
    }
    host.serve("dockerd", f"--config-file={host.write('docker.json', config)}", "--oom-score-adjust=0")
    start_agent(host)
    host.run("tar", "-C", image_files(host), "-cf", "/run/image.tar", ".")
    wait_for(
        lambda: host.attempt("docker", "import", "/run/image.tar", "trainer:1").returncode == 0, "Docker"
    )

    host.run("docker", "run", "-di", "--rm", "--network=none", "trainer:1", "/app/job", *STEPS)
    assert last_words(host) == ["while healthy", "its last words"]


def test_a_pod_keeps_its_last_words(host):
    host.start()
    files = image_files(host)
    for name, program in [("trainer", ["/app/job"]), ("pause", ["/bin/sleep", "infinity"])]:
        recipe = host.write("Containerfile", f"FROM scratch\nCOPY . /\nENTRYPOINT {json.dumps(program)}\n")
        host.load_image(f"localhost/{name}:1", recipe, files)
    host.start_node()
    start_agent(host)
    wait_for(lambda: host.get("nodes")["items"] and host.get("serviceaccounts")["items"], "the node")

    container = {"name": "trainer", "image": "localhost/trainer:1", "args": STEPS, "stdin": True}
    spec = {"restartPolicy": "Never", "containers": [container]}
    host.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "llama"}, "spec": spec})
    assert last_words(host) == ["while healthy", "its last words"]
