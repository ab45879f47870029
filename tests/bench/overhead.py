"""Prints what a job pays, for docs/performance.md: bare, under the agent and under bpftrace."""

import os
import signal
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

from rig.figures import ROUNDS, fresh_node, report, rounds
from rig.fleet import LISTEN, port_of
from rig.memory_job import ledger_of
from rig.paths import BUILD, SIM, real_libcuda
from rig.process import Process, has_breakpoint, wait_for
from rig.scripted import TORCH_JOBS, TORCH_PYTHON, WITHOUT_LOG, Driver, for_torch, scripted

BATCHES = 5
SYMBOL = "cuStreamSynchronize"
NEWEST = scripted("13.2")
DRIVERS = {
    "libcuda 595": NEWEST,
    "libcuda 575": scripted("12.9"),
    "a stand-in with no log": WITHOUT_LOG,
    "one that leaves by jumps": Driver(
        SIM / "jumping/libcuda.so.1", {"LD_LIBRARY_PATH": str(SIM / "jumping")}
    ),
}
BASIC = ["--programs", "basic"]
BUDGET = 0.5
LOOKS_A_MINUTE = 4
# The agent takes at most two samples a second.
SCRAPER = """
import http.client, sys, time
print("waiting", flush=True)
while True:
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    connection.request("GET", "/metrics")
    connection.getresponse().read()
    time.sleep(0.2)
"""
# What bpftrace needs for the counts and the ledger of --probes full.
WAITS = "uretprobe:{0}:cuStreamSynchronize, uretprobe:{0}:cuMemcpyDtoH_v2 {{ @[retval] = count(); }}"
LEDGER = """
    uprobe:{0}:cuMemAlloc_v2 {{ @out[tid] = arg0; @size[tid] = arg1; }}
    uretprobe:{0}:cuMemAlloc_v2 {{ @live[*uptr((uint64 *)@out[tid])] = @size[tid]; }}
    uprobe:{0}:cuMemFree_v2 {{ delete(@live[arg0]); }}
    uretprobe:{0}:cuMemFree_v2 {{ @[retval] = count(); }}
"""


@contextmanager
def bpftrace(node, pid, script):
    words = ["bpftrace", "-B", "none", "-p", pid, "-e", f"{script} interval:ms:200 {{ print(0); }}"]
    tracer = node.keep(Process(words)).expect("\n0\n")
    yield tracer
    tracer.popen.send_signal(signal.SIGINT)
    tracer.finish()


@contextmanager
def agent(node, *flags, **options):
    node.start_agent(*flags, **options)
    time.sleep(0.3)  # Its trial probes are still closing.
    yield
    node.stop_agent()


@contextmanager
def empty_probes(node, pid, library, offsets):
    probes = node.keep(Process([BUILD / "bench/empty-probe", library, pid, *offsets])).waiting()
    yield
    probes.close()


def ask(job, line, times=1):
    """The numbers of the job's answers."""
    lines = job.stdout.count("\n")
    job.popen.stdin.write(f"{line}\n".encode() * times)
    while job.stdout.count("\n") < lines + times:
        time.sleep(0.1)
    return [list(map(float, answer.split())) for answer in job.stdout.splitlines()[lines:]]


def probe_offset(library, symbol=SYMBOL):
    listing = subprocess.check_output(["objdump", "-F", f"--disassemble={symbol}", library], text=True)
    start = int(listing.split("(File Offset: ")[1].split(")")[0], 16)
    return min(
        site
        for site in map(int, subprocess.check_output([BUILD / "real/print-sites", library]).split())
        if site >= start
    )


def call_costs(library, offset):
    """One round of each way, on one process. The fastest batch is the one that other work disturbed least."""
    with fresh_node() as node:
        loop = node.start(BUILD / "bench/call-loop", library, SYMBOL).waiting()

        def cost():
            return min(ask(loop, "", BATCHES))[0]

        costs = {"bare": cost()}
        with agent(node, "--probes", "full", "--budget", "off"):
            costs["faultline"] = cost()
        with agent(node, "--probes", "full", "--budget", "off", *BASIC):
            costs["with the basic programs"] = cost()
        with empty_probes(node, loop.pid, library, [offset]):
            costs["an empty probe"] = cost()
        with bpftrace(node, loop.pid, f"uretprobe:{library}:{SYMBOL} {{ @[retval] = count(); }}") as tracer:
            costs["bpftrace"] = cost()
        tracer.expect(f"@[3]: {BATCHES * 50000}")
        return costs


def report_calls():
    for release, driver in [("12.9", 575), ("13.2", 595)]:
        costs = rounds(call_costs, real_libcuda(release), probe_offset(real_libcuda(release)))
        for way in costs[0]:
            report(f"{SYMBOL} of libcuda {driver}, {way}", [cost[way] for cost in costs], "ns")
        for way in ("bpftrace", "an empty probe"):
            report(f"  --probes full over {way}", [cost["faultline"] / cost[way] for cost in costs], "")


def start_workload(node, kind, driver, **options):
    return node.start(
        BUILD / "bench/workload", kind, env=driver.env | {"SIM_INIT_MS": "0"}, **options
    ).waiting()


def charged(node, job):
    """The ms that the meter has charged, and the traps. Unlike `top`, `mem` asks for no sample."""
    process = ledger_of(node, job.pid)
    return process["paid_ms"], process["traps"]


def run_side_by_side(kind, driver, milliseconds):
    """One process, in each way in turn: the percent of its time that is added inside its calls."""
    with fresh_node() as node:
        job = start_workload(node, kind, driver)
        bare_round, bare_calls = ask(job, milliseconds)[0]

        def added(milliseconds):
            whole, calls = ask(job, milliseconds)[0]
            return 100 * (whole / bare_round - 1 if kind == "storm" else (calls - bare_calls) / bare_round)

        shares = {}
        with agent(node):
            ask(job, 100 if driver is NEWEST and kind != "storm" else 3000)  # Whatever is too dear is shed.
            before = charged(node, job)[0]
            shares["faultline"] = added(milliseconds)
            shares["its meter"] = 100 * (charged(node, job)[0] - before) / milliseconds
        if driver is NEWEST:
            with agent(node, *BASIC):
                ask(job, 8000 if kind == "storm" else 100)  # Perf uprobes take seconds to come out.
                shares["with the basic programs"] = added(milliseconds)
            with agent(node, "--probes", "full"):
                ask(job, 3000 if kind == "storm" else 100)
                shares["--probes full"] = added(min(milliseconds, 1500))
            with bpftrace(node, job.pid, (WAITS + LEDGER).format(driver.library)):
                shares["bpftrace"] = added(min(milliseconds, 1500))
    return shares


def report_workload(kind, name, milliseconds, target):
    runs = rounds(run_side_by_side, kind, DRIVERS[name], milliseconds)
    print(
        f"{kind} on {name}: slower by {'the wall clock' if kind == 'storm' else 'the time inside its calls'}"
    )
    for way in runs[0]:
        report(f"  {way}", [run[way] for run in runs], "%", target if way == "faultline" else None)
    if kind == "training":
        ratio = sum(run["faultline"] for run in runs) / sum(run["its meter"] for run in runs)
        report(
            "  the clock over the meter, by round", [run["faultline"] / run["its meter"] for run in runs], ""
        )
        report("  over all rounds, the larger over the smaller", [max(ratio, 1 / ratio)], "", 1.5)


def on_processor(number):
    return {"preexec_fn": lambda: os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[number]])}


def pauses():
    """The us for which a job is interrupted by one look at its threads, and by one sample of its waits."""
    with fresh_node() as node:
        job = start_workload(node, "pauses", NEWEST, **on_processor(0))

        def lost_a_second():
            """The lower quartile of several half seconds, since the host's own interruptions only add."""
            return sorted(1e6 * lost / whole for whole, lost in ask(job, 500, 8))[2]

        with agent(node, "--hang-after", "1h", **on_processor(-1)):
            at_rest = lost_a_second()
        with agent(node, "--hang-after", "160ms", **on_processor(-1)):
            ask(job, 300)
            before = charged(node, job)[1]
            look = (lost_a_second() - at_rest) / ((charged(node, job)[1] - before) / 4)
        with agent(node, "--hang-after", "1h", "--budget", "off", *LISTEN, **on_processor(-1)):
            scraper = ["/usr/bin/python3", "-c", SCRAPER, port_of(node.agent)]
            node.keep(Process(scraper, **on_processor(-1))).waiting()
            ask(job, 1200)
            before = charged(node, job)[0]
            sample = (lost_a_second() - at_rest) / 2
            return look, sample, 1000 * (charged(node, job)[0] - before) / 8


def pytorch_minute():
    """For training and for decoding: the traps, and the meter's ms, in a steady minute."""
    with fresh_node() as node, agent(node):
        jobs = [
            node.start(TORCH_PYTHON, TORCH_JOBS, scenario, env=for_torch("13.2"), start_new_session=True)
            for scenario in ("keep_training", "keep_decoding")
        ]
        before = [charged(node, job.expect("warm")) for job in jobs]
        time.sleep(60)
        after = [charged(node, job) for job in jobs]
        assert node.incidents("--all") == []
    return [(late[1] - early[1], late[0] - early[0]) for early, late in zip(before, after, strict=True)]


def report_steady_state():
    look, sample, metered = zip(*rounds(pauses), strict=True)
    report("The pause of one look, with its breakpoint's trap", look, "us")
    report("  a minute's looks, as a share of it", [LOOKS_A_MINUTE * each / 6e5 for each in look], "%", 0.01)
    report("The pauses of one sample: attach, traps, detach", sample, "us")
    report("  by the meter", metered, "us")
    report("  a scrape every 30 s, as a share of the time", [each / 3e5 for each in sample], "%", 0.01)
    for name, (traps, paid) in zip(("training", "decoding"), pytorch_minute(), strict=True):
        report(f"PyTorch {name}: traps in a steady minute", [traps], "", 9)
        report(
            "  each with a look's pause, as a share of it", [traps * statistics.median(look) / 6e5], "%", 0.01
        )
        report("  by the meter", [paid / 600], "%", 0.01)


def time_to_shed(method):
    with fresh_node() as node:
        job = start_workload(node, "storm", NEWEST)
        node.start_agent("--attach", method)
        began = time.monotonic()
        job.popen.stdin.write(b"30000\n")
        wait_for(
            lambda: (
                not any(
                    has_breakpoint(job.pid, NEWEST.library, name)
                    for name in ("cuMemAlloc_v2", "cuMemFree_v2")
                )
            )
        )
        return 1000 * (time.monotonic() - began)


def bystander(kind):
    """What the agent adds to a round of a process outside its scope, which has another driver."""
    with fresh_node() as node:
        start_workload(node, "training", NEWEST)
        job = node.keep(Process([BUILD / "bench/workload", kind])).waiting()

        def cost():
            return min(ask(job, 100, BATCHES))[0]

        bare = cost()
        with agent(node):
            return bare, cost() - bare


def report_workloads():
    for name in DRIVERS:
        is_newest = DRIVERS[name] is NEWEST
        report_workload("training", name, 2000, 0.25 if is_newest else BUDGET)
        report_workload("decoding", name, 2000 if "libcuda" in name else 6000, 0.01 if is_newest else BUDGET)
    report_workload("storm", "libcuda 595", 6000, BUDGET)
    for method in ("multi", "perf"):
        report(f"A storm's start to its probes' removal, {method}", rounds(time_to_shed, method), "ms")


def report_bystanders():
    for kind, name, unit in [("system-calls", "system call", "ns"), ("forks", "fork and exit", "us")]:
        ways = zip(*rounds(bystander, kind), strict=True)
        for way, samples in zip(("bare", "added by faultline"), ways, strict=True):
            report(f"A bystander's {name}, {way}", [sample / 1000 for sample in samples], unit)


PARTS = {
    "steady": report_steady_state,
    "workloads": report_workloads,
    "calls": report_calls,
    "bystanders": report_bystanders,
}

if __name__ == "__main__":
    print(f"Medians of {ROUNDS} rounds, with the range.")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
