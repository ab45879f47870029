"""Prints the figures of a fleet: merging 1,000 nodes, scraping 500 processes, and the outputs at rest."""

import json
import subprocess
import sys
import time

from footprint import MIB, own_bytes

from rig.figures import ROUNDS, fresh_node, map_bytes, report, rounds
from rig.fleet import (
    LISTEN,
    await_value,
    event_of,
    fetch,
    incident_on,
    kubernetes_flags,
    plugin_with_events,
    samples,
    write_bundle,
)
from rig.node import FAULT, GDB
from rig.paths import FAULTLINE
from rig.process import descendants, wait_for
from sim.servers import Server

NODES = 1000
PROCESSES = 500
BATCH = 50
REST = 30
SETTLING = 10


def timed(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - began) * 1000


def merge(command):
    assert f"Of {NODES} nodes" in subprocess.check_output(command, text=True)


def merging():
    """Each bundle holds a real incident of eight ranks, under another node's name and time."""
    with fresh_node() as node:
        agent = node.start_agent(*GDB)
        for rank in node.start_ranks(*[["workers=8", *FAULT]] * 8):
            rank.finish()
        whole = node.final_incident()
        summary = json.loads(agent.stdout.splitlines()[-1])
        places = [incident_on(f"gpu-{n}", n / 10000) for n in range(NODES)]
        places = [{name: place[name] for name in ["id", "node", "time", "clock"]} for place in places]
        bundles = [write_bundle(node.directory, whole | place, summary | place) for place in places]
        plugin = plugin_with_events(node.directory, [event_of(summary | place) for place in places])
        size = len(json.dumps(whole)) // 1024
        report(
            f"why on {NODES} bundles of {size} KiB",
            rounds(timed, merge, [FAULTLINE, "why", *bundles]),
            "ms",
            2000,
        )
        report(
            f"kubectl faultline why on {NODES} Events, less kubectl",
            rounds(timed, merge, [*plugin, "why"]),
            "ms",
            2000,
        )


def scraping():
    with fresh_node() as node:
        agent = node.start_agent(*GDB, *LISTEN)
        steps = ["init", "wait", "alloc=4096", "sync", "wait"]
        for count in range(BATCH, PROCESSES + 1, BATCH):
            jobs = [node.start_job(*steps, env={"SIM_INIT_MS": "0"}) for _ in range(BATCH)]
            await_value(agent, "faultline_watched_processes", count)
            for job in jobs:
                job.proceed().waiting()
        wait_for(lambda: len(samples(agent, "faultline_process_device_memory_bytes")) == PROCESSES)
        size = len(fetch(agent)) // 1024
        report(f"scrape of {PROCESSES} processes, {size} KiB", rounds(timed, fetch, agent), "ms", 50)


def resting(name, flags_for):
    with fresh_node() as node:
        flags = flags_for(node)
        starts = []
        for _ in range(ROUNDS):
            if node.agent:
                node.stop_agent()
            starts.append(timed(node.start_agent, *GDB, *flags))
        report(f"start, {name}", starts, "ms", 500)
        pid = node.agent.pid
        time.sleep(SETTLING)
        before = time.clock_gettime(~pid << 3 | 2)
        time.sleep(REST)
        report(f"CPU at rest, {name}", [100 * (time.clock_gettime(~pid << 3 | 2) - before) / REST], "%", 0.1)
        memory = sum(map(own_bytes, [pid, *descendants(pid)])) + map_bytes(pid)
        report(f"agent, guard and maps, {name}", [memory / MIB], "MiB", 32)


def every_output(node):
    server = node.keep(Server())
    return [*kubernetes_flags(node, server), "--webhook", server.url]


FIGURES = {
    "merging": merging,
    "scraping": scraping,
    "resting": lambda: [resting("no outputs", lambda node: []), resting("all outputs", every_output)],
}

for figure in sys.argv[1:] or FIGURES:
    FIGURES[figure]()
