"""Runs real faults on a real GPU under each rung of the ladder, and prints what each recovered.

It needs only the files beside it, Python and the driver. Without BPF it runs the rungs that need no agent.
Stores, transcripts and cores stay in the output directory.
"""

import argparse
import contextlib
import json
import os
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KIT = Path(__file__).resolve().parent
CASES = ["illegal", "misaligned", "assert", "freed", "endless", "graph"]
AGENT_FLAGS = {
    "record": ["--escalate", "off"],
    "fatal": [],
    "device": ["--escalate", "fatal,device"],
    "hang": ["--escalate", "hang"],
    "repeat": ["--escalate", "repeat"],
    "arm": [],
    "arm-core": [],
}
WITHOUT_AGENT = ["attach", "decode"]
ROW = "{:<11}{:<10}{:>7}  {:<13}{:<26}{:<18}{:>5} {:<7}{:>8}  {}"


def until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)


class Trial:
    """One case under one rung, in a directory of its own."""

    def __init__(self, options, name, rung):
        self.options = options
        self.rung = rung
        self.directory = options.output / f"{name}-{rung}"
        self.directory.mkdir(parents=True)
        self.state = ["--state-dir", self.directory / "state"]
        self.debugger = ["--debugger", options.debugger]
        self.log = self.directory / "output.txt"

    def faultline(self, *words):
        return [self.options.faultline, *words]

    def read(self, *words):
        output = subprocess.run(self.faultline(*words, "--json"), capture_output=True, text=True).stdout
        return json.loads(output or "[]")

    @contextlib.contextmanager
    def started(self, command):
        with self.log.open("a") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                start_new_session=True,
            )
        try:
            yield process
        finally:
            for number in [signal.SIGTERM, signal.SIGKILL]:
                if process.poll() is None:
                    os.killpg(process.pid, number)
                    until(lambda: process.poll() is not None, 20)

    def await_words(self, process, words, count=1):
        until(
            lambda: self.log.read_text(errors="replace").count(words) >= count or process.poll() is not None,
            120,
        )

    def release(self, process, count=1):
        self.await_words(process, "waiting\n", count)
        time.sleep(self.options.settle if count > 1 else 0)
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(b"\n")

    def await_end(self, process):
        """None for one that has hung."""
        until(lambda: process.poll() is not None, self.options.patience)
        return process.poll()

    def under_agent(self, command):
        arm = {"arm": [], "arm-core": ["--core-dir", self.directory]}.get(self.rung)
        command = command if arm is None else self.faultline("arm", *self.state, *arm, "--", *command)
        runs = 2 if self.rung == "repeat" else 1
        flags = [*self.state, *self.debugger, "--hang-after", "3s", *AGENT_FLAGS[self.rung]]
        shell = ["sh", "-c", '"$@"; ' * runs + "exit $?", "sh"]
        with self.started(self.faultline("run", *flags, "--", *shell, *command)) as agent:
            for run in range(runs):
                self.release(agent, run + 1)
            status = self.await_end(agent)
        return status, self.read("incidents", *self.state)

    def under_attach(self, command):
        places = [*self.state, *self.debugger, "--check-dir", self.directory]
        with self.started(command) as job:
            self.await_words(job, "waiting\n")
            with self.started(self.faultline("attach", "--foreground", *places, job.pid)) as attach:
                self.await_words(attach, "attached; watcher")
                self.release(job)
                status = self.await_end(job)
                until(lambda: status is None or attach.poll() is not None, 20)
            if status is None:
                with self.started(self.faultline("attach", "--now", *places, job.pid)) as attach:
                    self.await_end(attach)
        return status, self.read("incidents", *self.state)

    def under_decode(self, command):
        with self.started(self.faultline("arm", "--core-dir", self.directory, "--", *command)) as job:
            self.release(job)
            status = self.await_end(job)
        return status, [
            self.read("decode", core, *self.debugger) for core in self.directory.glob("*.nvcudmp")
        ]

    def run(self, command):
        way = {"attach": self.under_attach, "decode": self.under_decode}.get(self.rung, self.under_agent)
        return way(command)


def describe(name, rung, status, incident):
    debugger = incident.get("debugger", {})
    state = debugger.get("device_state", {})
    return ROW.format(
        name,
        rung,
        "hung" if status is None else status,
        incident.get("kind", "-"),
        state.get("exception", {}).get("name", str(incident.get("error", {}).get("code", "-")))[:25],
        state.get("kernel", "-")[:17],
        state.get("line", "-"),
        ",".join(map(str, state.get("thread", "-"))),
        incident.get("paused_ms", "-"),
        debugger.get("reason", ""),
    )


def measure_overhead(options, rungs):
    """Interleaved, so that the GPU's clocks treat all alike."""
    prefixes = {"bare": [], "arm-core": [options.faultline, "arm", "--core", "--"]}
    prefixes["arm"] = [options.faultline, "arm", "--"]
    if "fatal" in rungs:
        prefixes["agent"] = [options.faultline, "run", "--state-dir", options.output / "overhead", "--"]
    seconds = {name: [] for name in prefixes}
    for _ in range(5):
        for name, prefix in prefixes.items():
            run = subprocess.run(
                [*prefix, KIT / "faults", "healthy"], input="\n", capture_output=True, text=True
            )
            seconds[name].append(float(run.stdout.split()[-1]))
    for name, samples in seconds.items():
        ratio = statistics.median(samples) / statistics.median(seconds["bare"])
        print(f"{name:<10}{ratio:.4f} times bare ({min(samples):.3f} to {max(samples):.3f} s)")


def read_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faultline", type=Path, default=KIT / "faultline")
    parser.add_argument("--debugger", type=Path, default=KIT / "cuda/bin/cuda-gdb")
    parser.add_argument("--output", type=Path, help="a new directory")
    parser.add_argument("--case", action="append", help="one of the kit's cases or torch, or NAME=COMMAND")
    parser.add_argument("--rung", action="append", choices=[*AGENT_FLAGS, *WITHOUT_AGENT])
    parser.add_argument("--patience", type=float, default=30, help="seconds after which a case has hung")
    parser.add_argument("--settle", type=float, default=10, help="seconds for repeat's debugger to attach")
    options = parser.parse_args()
    options.output = (options.output or Path(tempfile.mkdtemp(prefix="faultline-gpu-"))).resolve()
    return options


def command_of(case):
    name, _, command = case.partition("=")
    own = [sys.executable, KIT / "torch_fault.py"] if name == "torch" else [KIT / "faults", name]
    return name, shlex.split(command) or own


def use_own_libraries(options):
    """Only on a machine that lacks them."""
    if subprocess.run([options.faultline, "--version"], capture_output=True).returncode != 0:
        os.environ["LD_LIBRARY_PATH"] = ":".join(
            filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(KIT / "lib")])
        )


def main():
    options = read_options()
    use_own_libraries(options)
    cases = options.case
    if not cases:
        probe = subprocess.run([KIT / "faults", "nothing"], input="\n", capture_output=True, text=True)
        if probe.returncode:
            sys.exit(f"No GPU to test on: {probe.stderr.strip()}")
        has_torch = subprocess.run(
            [sys.executable, KIT / "torch_fault.py"], input=b"", capture_output=True
        ).stdout
        cases = CASES + ["torch"] * bool(has_torch)
        print("PyTorch with CUDA:", "found" if has_torch else "not found; its case is left out")
    doctor = subprocess.run(
        [options.faultline, "doctor", "--escalate", "off", "--state-dir", options.output / "state"]
    )
    rungs = options.rung or [*AGENT_FLAGS, *WITHOUT_AGENT]
    if doctor.returncode:
        print("The agent cannot run here, so only attach and decode are tried.")
        rungs = [rung for rung in rungs if rung in WITHOUT_AGENT]

    print(
        ROW.format("CASE", "RUNG", "STATUS", "KIND", "ERROR", "KERNEL", "LINE", "THREAD", "PAUSE MS", "NOTE")
    )
    missed = 0
    for name, command in map(command_of, cases):
        for rung in rungs:
            status, incidents = Trial(options, name, rung).run(command)
            incident = incidents[-1] if incidents and incidents[-1] else {}
            missed += not incident and (name, rung) != ("endless", "decode")
            print(describe(name, rung, status, incident), flush=True)
    if not options.case:
        measure_overhead(options, rungs)
    print(f"Stores, transcripts and cores are in {options.output}")
    sys.exit(f"{missed} trials recorded nothing." if missed else 0)


if __name__ == "__main__":
    main()
