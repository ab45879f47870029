"""A full disk, a stderr that nobody reads, a cgroup that is made again, and a second agent on the store."""

import contextlib
import fcntl
import json
import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from rig.fleet import LISTEN, await_value, kubernetes_flags, value
from rig.node import FAILED, FAULT, GDB
from rig.paths import AGENT, FAULTLINE, JOB
from rig.process import Process, wait_for
from rig.xid import LOST_GPU
from sim.servers import Server

QUICK = ["--escalate", "off"]


def fault_once(node):
    job = node.start_probed("init", *FAULT, start_new_session=True)
    assert job.finish() == FAILED
    return job.pid


def logged_ids(agent):
    return set(re.findall(r"^faultline: incident (\w+)", agent.stderr, re.MULTILINE))


class SmallDisk:
    """Holds the node's state directory, in a mount namespace of its own."""

    def __init__(self, node):
        self.node = node
        (top := node.directory / "disk").mkdir()
        node.state = top / "state"
        script = f"mount -t tmpfs -o size=2m,nr_inodes=64 tmpfs {top} && echo mounted && read line"
        holder = node.keep(Process(["unshare", "--mount", "sh", "-c", script])).expect("mounted")
        self.inside = ["nsenter", "--mount", "--target", holder.pid]
        self.top = Path(f"/proc/{holder.pid}/root{top}")
        self.outside = self.top / "state"

    def start_agent(self, *flags):
        return self.node.start_agent(*flags, prefix=self.inside)

    def run(self, *command):
        process = self.node.keep(Process([*self.inside, *command]))
        assert process.finish() == 0, process.stderr
        return process.stdout

    def fill(self, what):
        with pytest.raises(OSError, match="No space"):
            for number in range(100):
                (self.top / f"filler{number}").write_bytes(bytes(2 << 20 if what == "bytes" else 0))

    def empty(self):
        for filler in self.top.glob("filler*"):
            filler.unlink()

    def fault(self):
        job = self.node.start_job("probed", "init", *FAULT, start_new_session=True)
        assert job.finish() == FAILED
        return job.pid

    def stored(self):
        incidents = json.loads(self.run(FAULTLINE, "incidents", "--json", "--state-dir", self.node.state))
        return [one["process"]["pid"] for one in incidents if "exit_code" in one["process"]]


def test_a_disk_that_fills_up_loses_nothing_and_gets_what_it_missed_once_there_is_room(node):
    disk = SmallDisk(node)
    agent = disk.start_agent(*QUICK, *LISTEN)
    first = disk.fault()
    wait_for(lambda: disk.stored() == [first])

    disk.fill("bytes")
    second = disk.fault()
    agent.expect('"exit_code":3')
    assert "disk is full" in agent.stderr
    assert json.loads(re.search(r"^\{.*$", agent.stderr, re.MULTILINE)[0])["process"]["pid"] == second
    await_value(agent, "faultline_store_failing", 1)

    disk.empty()
    wait_for(lambda: disk.stored() == [first, second])
    await_value(agent, "faultline_store_failing", 0)


@pytest.mark.parametrize("lack", ["bytes", "inodes"])
@pytest.mark.parametrize("past", ["stopped", "killed", "none"])
def test_on_a_full_disk_the_store_is_read_and_the_agent_starts(node, lack, past):
    disk = SmallDisk(node)
    before = []
    if past != "none":
        agent = disk.start_agent(*QUICK)
        before = [disk.fault()]
        wait_for(lambda: disk.stored() == before)
        agent.popen.terminate() if past == "stopped" else agent.popen.kill()
        agent.finish()
    disk.fill(lack)

    assert not before or disk.stored() == before
    agent = disk.start_agent(*QUICK, "--webhook", "http://127.0.0.1:1")
    pid = disk.fault()
    agent.expect("lost its GPU context")
    assert not before or disk.stored()[0] == before[0]

    disk.empty()
    wait_for(lambda: (disk.outside / "incidents.db").exists() and disk.stored() == [*before, pid])
    disk.fault()
    wait_for(lambda: list(disk.outside.glob("outbox/webhook/*")), "the message for the webhook")


def test_the_store_is_read_on_a_disk_that_has_turned_read_only(node):
    disk = SmallDisk(node)
    disk.start_agent(*QUICK)
    pid = disk.fault()
    node.stop_agent()
    disk.run("mount", "-o", "remount,ro", node.directory / "disk")

    assert disk.stored() == [pid]


def pids_told(server):
    return [request.body["process"]["pid"] for request in server.taken()]


@pytest.mark.parametrize("lack", ["bytes", "inodes"])
def test_on_a_full_disk_the_webhook_and_kubernetes_still_hear_of_a_lost_gpu(node, lack):
    disk, webhook, api = SmallDisk(node), node.keep(Server()), node.keep(Server())
    disk.fill(lack)
    disk.start_agent(*QUICK, "--webhook", webhook.url, *kubernetes_flags(node, api))
    node.log(*LOST_GPU)

    assert wait_for(webhook.taken, "the webhook")[0].body["kind"] == "hardware"
    assert wait_for(lambda: api.taken("/events"), "the Event")[0].body["reason"] == "Hardware"
    wait_for(lambda: "Xid 79" in str(api.taken("/status")), "the node's condition")


@pytest.mark.parametrize("status", [500, 503])
def test_messages_in_memory_outlast_a_receivers_trouble(node, status):
    disk, server = SmallDisk(node), node.keep(Server(status))
    agent = disk.start_agent(*QUICK, *LISTEN, "--webhook", server.url)
    pids = [disk.fault()]
    await_value(agent, "faultline_outbox_pending_messages", 1)
    disk.fill("bytes")
    pids += [disk.fault(), disk.fault()]
    await_value(agent, "faultline_outbox_pending_messages", 3)
    server.status = 200

    wait_for(lambda: set(pids_told(server)) == set(pids), "all three")
    await_value(agent, "faultline_outbox_pending_messages", 0)
    assert value(agent, "faultline_outbox_dropped_total") == 0


@pytest.mark.parametrize("gets_room", [True, False])
def test_a_stop_moves_messages_from_memory_to_the_disk_or_says_that_they_are_lost(node, gets_room):
    disk, server = SmallDisk(node), node.keep(Server(503))
    disk.fill("bytes")
    agent = disk.start_agent(*QUICK, "--webhook", server.url)
    pid = disk.fault()
    agent.expect("cannot deliver")
    if gets_room:
        disk.empty()
    node.stop_agent()

    assert ("a message is lost" in agent.stderr) == (not gets_room)
    kept = [json.loads(file.read_text()) for file in disk.outside.glob("outbox/webhook/*.json")]
    assert [message["process"]["pid"] for message in kept] == [pid] * gets_room


def test_a_message_on_a_disk_that_turns_read_only_is_delivered_once(node):
    disk, server = SmallDisk(node), node.keep(Server(503))
    # The store's open files would keep the whole disk from turning read-only.
    outbox = node.state / "outbox"
    disk.run("sh", "-c", f"mkdir -p {outbox} && mount -t tmpfs tmpfs {outbox}")
    agent = disk.start_agent(*QUICK, *LISTEN, "--webhook", server.url)
    pids = [disk.fault()]
    agent.expect("cannot deliver")
    disk.run("mount", "-o", "remount,ro", outbox)
    server.status = 200
    wait_for(server.taken, "the first message")
    pids.append(disk.fault())

    wait_for(lambda: pids[1] in pids_told(server), "the second message")
    await_value(agent, "faultline_outbox_pending_messages", 0)
    assert pids_told(server) == pids


def full_pipe(node):
    reader, writer = os.pipe()
    for end in (reader, writer):
        node.cleanups.callback(os.close, end)
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)))
    return reader, writer


def start_unheard_agent(node, pipe, *flags):
    places = ["--cgroup", node.cgroup.path, "--state-dir", node.state, "--kmsg", node.kmsg]
    node.agent = node.keep(Process([AGENT, "run", *places, *QUICK, *flags], stdout=pipe, stderr=pipe))
    wait_for(lambda: list(node.state.glob("agent-*")), "the agent's socket")


def test_outputs_that_nobody_reads_hold_up_neither_incidents_nor_a_stop(node):
    start_unheard_agent(node, full_pipe(node)[1])
    pids = [fault_once(node) for _ in range(3)]
    node.read("off")

    assert [incident["process"]["pid"] for incident in node.final_incidents()] == pids


def test_the_log_catches_up_when_stderr_is_read_again(node):
    reader, writer = full_pipe(node)
    start_unheard_agent(node, writer)
    fault_once(node)
    wanted, text = f"faultline: incident {node.await_incident()['id']}".encode(), bytearray()
    os.set_blocking(reader, False)

    def has_come():
        with contextlib.suppress(BlockingIOError):
            text.extend(os.read(reader, 65536))
        return wanted in text

    wait_for(has_come)
    assert text.index(b"faultline: ready") < text.index(wanted)


def test_lines_that_stderr_refuses_are_counted_and_then_reported(node):
    disk = SmallDisk(node)
    node.state, log = node.directory / "state", disk.top / "log"
    start_unheard_agent(node, node.keep(log.open("ab")), *LISTEN)
    wait_for(lambda: "faultline: ready" in log.read_text(), "the agent")
    agent = SimpleNamespace(stderr=log.read_text())
    log.write_text("")
    disk.fill("bytes")
    fault_once(node)
    wait_for(lambda: value(agent, "faultline_dropped_log_lines_total"), "the metric")

    disk.empty()
    fault_once(node)
    [count] = wait_for(lambda: re.findall(r"stderr did not take (\d+) lines", log.read_text()), "the report")
    assert int(count) == value(agent, "faultline_dropped_log_lines_total")


def test_a_command_runs_and_gives_its_status_although_stderr_is_full(node):
    command = ["sh", "-c", 'exec "$@" 2>/dev/null', "sh", JOB, "probed", "init", *FAULT]

    assert node.run_under_agent(QUICK, command, stderr=full_pipe(node)[1]).finish() == FAILED
    assert node.incidents()[0]["kind"] == "device_fault"


def test_a_cgroup_that_is_made_again_is_watched_with_the_jobs_that_were_quicker(node):
    agent = node.start_agent(*QUICK)
    node.cgroup.path.rmdir()
    agent.expect("is gone; nothing is watched")
    node.cgroup.path.mkdir()
    pid = fault_once(node)

    assert node.final_incident()["process"]["pid"] == pid
    assert "has been made again" in agent.stderr


def stop_all(agents):
    for agent in agents:
        agent.popen.terminate()
    assert [agent.finish() for agent in agents] == [0] * len(agents)


def test_two_agents_give_each_fault_one_id_and_keep_the_debuggers_capture(node):
    agents = [node.start_agent(*flags) for flags in (GDB, QUICK)]
    pids = [fault_once(node) for _ in range(3)]
    stop_all(agents)

    incidents = node.incidents()
    assert [incident["process"]["pid"] for incident in incidents] == pids
    assert {incident["id"] for incident in incidents} == logged_ids(agents[0]) == logged_ids(agents[1])
    assert {incident["debugger"]["status"] for incident in incidents} == {"captured"}


def test_two_agents_that_both_debug_leave_the_job_whole(node):
    agents = [node.start_agent(*GDB), node.start_agent(*GDB)]
    pids = [fault_once(node) for _ in range(3)]
    stop_all(agents)

    assert [incident["process"]["pid"] for incident in node.incidents()] == pids


def test_two_agents_give_one_id_to_ranks_that_fault_together(node):
    agents = [node.start_agent(*QUICK), node.start_agent(*QUICK)]
    assert [rank.finish() for rank in node.start_ranks(*[FAULT] * 4)] == [FAILED] * 4
    stop_all(agents)

    [incident] = node.incidents()
    assert len(incident["processes"]) == 4


def test_two_agents_give_one_id_to_a_lost_gpu(node):
    agents = [node.start_agent(*QUICK), node.start_agent(*QUICK)]
    node.log(*LOST_GPU)
    stop_all([agent.expect("faultline: incident") for agent in agents])

    assert [incident["kind"] for incident in node.incidents()] == ["hardware"]


def test_two_agents_give_one_id_to_a_hang_and_the_one_that_stays_sees_it_end(node):
    old, new = (node.start_agent(*QUICK, "--hang-after", "1s") for _ in range(2))
    job = node.start_probed("init", "sync", f"launch=until:{node.directory}/go", "sync", "train=300", "wait")
    old.expect("faultline: incident")
    stop_all([old])
    (node.directory / "go").touch()
    node.await_incident(lambda incident: "recovered" in json.dumps(incident))

    assert job.proceed().finish() == 0
    assert {node.final_incident()["id"]} == logged_ids(old) >= logged_ids(new)
