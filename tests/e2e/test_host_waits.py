"""What `stuck` says of a rank that waits on the host."""

import re
import sys

import pytest

from rig.paths import LIBCUDA, REPOSITORY
from rig.python_job import explain_wait


@pytest.mark.parametrize(
    "wait, words",
    [
        ("lock", r"for a lock, which thread \d+ holds in keep \(host_waits.py:\d+\)\.$"),
        ("deadlock", r"for a lock, which thread \d+ holds in save .* while it waits for a lock of the first"),
        ("lock_without_with", "for a lock, whose holder is not known"),
        ("mutex", r"for a lock, which thread \d+ holds in own"),
        ("gil", r"for the GIL, which thread \d+ holds in hog"),
        ("fifo", r"on a FIFO: /.*/shard\.$"),
        ("file_lock", r"for a file's lock, which is held by pid {pid}: /.*/cache.lock"),
        ("child", r"for a child, namely sleep \(pid \d+\)"),
        ("pipe", r"on a pipe, whose other end is sleep \(pid \d+\)"),
    ],
)
def test_the_holder_the_path_or_the_child_is_named(node, wait, words):
    node.start_agent()

    job, summary, _ = explain_wait(node, sys.executable, wait)
    assert re.search(words.format(pid=job.pid), summary)


@pytest.mark.parametrize("wait, words", [("file_lock", "held by"), ("pipe", "other end")])
def test_a_process_that_may_be_a_neighbours_is_not_named_in_public(node, wait, words):
    node.start_agent("--hang-after", "1s")
    node.start_probed(
        "init", f"launch=until:{node.directory}/never", "sync", env={"RANK": "0", "MASTER_PORT": "7"}
    )
    script = [sys.executable, REPOSITORY / "tests/sim/host_waits.py", LIBCUDA, node.directory, wait]
    node.release_when_probed(node.start(*script, env={"RANK": "1", "MASTER_PORT": "7"}))

    incident = node.await_incident(lambda incident: words in incident["summary"], "--all")
    assert words not in incident["public_summary"]


@pytest.mark.parametrize("wait", ["server", "server_with_timeout"])
def test_a_sockets_peer_is_named(node, wait):
    node.start_agent()

    job, summary, process = explain_wait(node, sys.executable, wait)
    peer = "127.0.0.1:" + job.expect("port").stdout.split()[-1]
    assert (process["host_wait"]["peer"], summary.endswith(f"on a socket: its peer is {peer}.")) == (
        peer,
        True,
    )
