"""Prints the figures of docs/performance.md on the ledger and `record`."""

import json
import re
import time
from datetime import datetime

from rig.figures import fresh_node, map_bytes, report, rounds
from rig.memory_job import ledger_of
from rig.paths import FAULTLINE
from rig.process import Process

LIVE = 1_000_000
PAIRS = 501_000
WINDOW = 0.5


def hoard():
    with fresh_node() as node:
        agent = node.start_agent("--max-allocations", LIVE, "--budget", "off")
        job = node.start_probed("init", f"hoard={LIVE}", "wait").waiting()
        ledger = ledger_of(node, job.pid)
        assert "partial" not in ledger
        return sum(site["blocks"] for site in ledger["sites"]), map_bytes(agent.pid) / (1 << 20)


def storm(jobs):
    """Events a second, and how many were lost."""
    with fresh_node() as node:
        steps = ["fork[", "init", "wait", f"storm={PAIRS // jobs}", "]"] * jobs
        job = node.start_job("wait", *steps, "join").waiting()
        words = ["record", "-o", node.directory / "memscope_dump_1.db", "--json", "--pid", job.pid]
        recorder = node.keep(Process([FAULTLINE, *words])).expect("ready")
        job.proceed().expect("waiting", 1 + jobs)
        job.popen.stdin.write(b"\n" * jobs)
        assert (job.finish(), recorder.finish()) == (0, 0)
        summary = json.loads(recorder.stdout)
        assert summary["events"] + summary["lost_events"] == 2 * PAIRS
        seconds = max(map(int, re.findall(r"storm took (\d+)", job.stdout))) / 1000
        return summary["events"] / seconds, summary["lost_events"]


def windows_to_leak():
    """From the first leaked block. The job begins anywhere in a window."""
    with fresh_node() as node:
        node.start_agent("--window", f"{WINDOW}s")
        job = node.start_probed("init", "wait", "leak=100").waiting()
        began = time.time()
        job.proceed()
        incident = node.await_incident(lambda incident: incident["kind"] == "leak")
        assert incident["stack"][1]["function"] == "leak_each_step"
        return (datetime.fromisoformat(incident["time"]).timestamp() - began) / WINDOW


def main():
    blocks, mebibytes = hoard()
    report("Live allocations tracked", [blocks], "", LIVE, is_least=True)
    report("  the agent's BPF maps with them", [mebibytes], "MiB")
    for jobs in (1, 2):
        rates, losses = zip(*rounds(storm, jobs), strict=True)
        report(f"record, events a second from {jobs} busy process(es)", rates, "", 200_000, is_least=True)
        report("  lost in all rounds", [sum(losses)], "", 0)
    report("Leak of 1 MiB a step to its incident, in windows", rounds(windows_to_leak), "", 5)


if __name__ == "__main__":
    main()
