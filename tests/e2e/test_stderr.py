"""A failed job's last words, kept without a probe on every write."""

import json
import os
import pty
import shutil
import signal
import threading
from datetime import UTC, datetime, timedelta, timezone

import pytest

from rig.cgroup import inside
from rig.fleet import Pod
from rig.last_words import AUTO, CRASH_AT_EXIT, ENV, SCRIPT, probes_writes, say, settle, start
from rig.launch_job import start_script
from rig.node import GDB
from rig.paths import LIBC, LIBCUDA
from rig.process import PATIENCE, Process, extent_of, wait_for

CHATTER = "for n in range(1, 901): os.write(2, b'line %d\\n' % n)"
SECRET = say("token hf_abcdef123\n")
ABORT = "os.abort()"
PYTHON = "/usr/bin/python3"
NO_GPU = {"SIM_INIT_RESULT": "100", "SIM_CONTEXT_RESULT": "100"}
TRACEBACK = "Traceback (most recent call last):"


def assert_is_capped_and_masked(incident):
    *lines, last = incident["stderr"]
    assert last == "token ************"
    assert lines == [f"line {number}" for number in range(901 - len(lines), 901)]
    assert 390 < len(lines) < 500


def test_a_file_is_read_with_no_probe(node):
    node.start_agent(*AUTO)
    with (node.directory / "log").open("w") as log:
        job = start(node, CHATTER, SECRET, ABORT, stderr=log)

    assert not probes_writes(job.pid)
    job.proceed().finish()
    assert_is_capped_and_masked(node.final_incident())


class Terminal:
    def __init__(self):
        self.master, self.slave = pty.openpty()
        self.shown = b""

    def start(self, node, *statements):
        job = start(node, *statements, stderr=self.slave)
        os.close(self.slave)
        return job

    def read_until_hang_up(self):
        try:
            while data := os.read(self.master, 4096):
                self.shown += data
        except OSError:
            self.close()

    def close(self):
        if self.master is not None:
            os.close(self.master)
        self.master = None


def test_a_terminal_is_read_with_no_probe_though_it_closes_with_its_job(node):
    agent = node.start_agent(*AUTO)
    terminal = node.keep(Terminal())
    job = terminal.start(node, CHATTER, SECRET, ABORT)
    reader = threading.Thread(target=terminal.read_until_hang_up, daemon=True)
    reader.start()

    assert not probes_writes(job.pid)
    agent.popen.send_signal(signal.SIGSTOP)
    job.proceed().finish()
    reader.join(PATIENCE)
    agent.popen.send_signal(signal.SIGCONT)
    assert (terminal.master, terminal.shown.count(b"line ")) == (None, 900)
    assert_is_capped_and_masked(node.final_incident())


def test_a_terminal_that_nobody_reads_gives_the_words_that_wait_in_it(node):
    node.start_agent(*AUTO)
    job = node.keep(Terminal()).start(node, CHATTER.replace("(1,", "(300,"), SECRET, ABORT)

    job.proceed().finish()
    assert_is_capped_and_masked(node.final_incident())


def test_what_a_terminal_showed_before_and_after_the_job_is_left_out(node):
    agent = node.start_agent(*AUTO)
    terminal = node.keep(Terminal())
    os.write(terminal.slave, b"an earlier command\n")
    job = start(node, say("its own\n"), ABORT, stderr=terminal.slave)

    agent.popen.send_signal(signal.SIGSTOP)
    job.proceed().finish()
    os.write(terminal.slave, b"a later command\n")
    os.close(terminal.slave)
    agent.popen.send_signal(signal.SIGCONT)
    assert node.final_incident()["stderr"] == ["its own"]


def test_a_terminal_is_read_while_its_job_lives(node):
    node.start_agent(*AUTO)
    fault = "launch(b'fault:700', times=2)"
    node.keep(Terminal()).start(node, say("before the fault\n"), fault, "wait()").proceed()

    assert node.await_incident()["stderr"] == ["before the fault"]


def test_a_terminal_that_the_job_may_only_write_to_is_not_read(node):
    node.start_agent(*AUTO)
    terminal = node.keep(Terminal())
    with open(
        os.ttyname(terminal.slave), "wb", opener=lambda path, _: os.open(path, os.O_WRONLY | os.O_NOCTTY)
    ) as end:
        job = start(node, ABORT, stderr=end)

    os.write(terminal.slave, b"its owner's words\n")
    os.close(terminal.slave)
    job.proceed().finish()
    assert "owner" not in str(node.final_incident())


class Runtime:
    """Stands in for a container's runtime and its shim, which holds the pipes and writes the log."""

    def __init__(self, node, name):
        self.node, self.name, self.pod = node, name, Pod(node, "llama-0")
        pod = self.pod
        self.folder = node.directory / {
            "cri-o": f"run/containers/storage/overlay-containers/{pod.id}/userdata",
            "docker": f"var/lib/docker/containers/{pod.id}",
        }.get(name, f"run/containerd/io.containerd.runtime.v2.task/k8s.io/{pod.id}")
        logs = node.directory / f"var/log/pods/ml_llama-0_{pod.uid}/trainer"
        self.log = self.folder / f"{pod.id}-json.log" if name == "docker" else logs / "10.log"
        links = node.directory / "var/log/containers"
        for folder in [self.folder, logs, links]:
            folder.mkdir(parents=True)
        (links / f"llama-0_ml_trainer-{pod.id}.log").symlink_to("/" / self.log.relative_to(node.directory))
        (logs / "9.log").touch()
        self.write("stderr", "from before the process\n", timedelta(hours=1))

    def record(self, pid):
        if self.name == "docker":
            return (self.folder / "config.v2.json").write_text(json.dumps({"State": {"Pid": pid}}))
        if self.name == "cri-o":
            keys = ["container.name", "pod.namespace", "pod.name", "pod.uid"]
        else:
            keys = ["cri.container-name", "cri.sandbox-namespace", "cri.sandbox-name", "cri.sandbox-uid"]
        values = ["trainer", "ml", "llama-0", "" if self.name == "old containerd" else self.pod.uid]
        annotations = {f"io.kubernetes.{key}": value for key, value in zip(keys, values, strict=True)}
        (self.folder / "config.json").write_text(json.dumps({"annotations": annotations}))
        return (self.folder / ("pidfile" if self.name == "cri-o" else "init.pid")).write_text(str(pid))

    def start(self, *statements, script='exec "$@"'):
        command = ["bash", "-c", f"read; {script}", "bash", PYTHON, *SCRIPT, *statements]
        job = self.node.keep(Process(inside([self.pod.cgroup], command), env=ENV))
        self.record(job.pid)
        job.popen.stdin.write(b"\n")
        return settle(self.node, job)

    def write(self, stream, text, age=timedelta()):
        now = datetime.now(UTC if self.name == "docker" else timezone(timedelta(hours=-7))) - age
        time = now.isoformat(timespec="microseconds").replace("+00:00", "Z")
        with self.log.open("a") as log:
            for line in text.splitlines(keepends=True):
                record = json.dumps({"log": line, "stream": stream, "time": time}, separators=",:")
                tag = "F" if line.endswith("\n") else "P"
                print(record if self.name == "docker" else f"{time} {stream} {tag} {line.rstrip()}", file=log)


@pytest.mark.parametrize("name", ["containerd", "old containerd", "cri-o", "docker"])
def test_a_containers_log_is_read_with_no_probe(node, name):
    node.start_agent(*AUTO, "--host-root", node.directory)
    runtime = Runtime(node, name)
    job = runtime.start(ABORT)

    assert not probes_writes(job.pid)
    runtime.write("stderr", "".join(f"line {number}\n" for number in range(1, 901)) + "token hf_abc")
    runtime.write("stdout", "not an error\n")
    runtime.write("stderr", "def123\n")
    job.proceed().finish()
    assert_is_capped_and_masked(node.final_incident())


def test_words_that_reach_the_log_after_the_exit_are_kept_and_older_ones_are_not(node):
    node.start_agent(*AUTO, "--host-root", node.directory)
    runtime = Runtime(node, "containerd")
    job = runtime.start(ABORT).proceed()

    job.finish()
    runtime.write("stderr", "its last words\n")
    assert node.final_incident()["stderr"] == ["its last words"]


def test_a_log_that_is_removed_before_the_exit_is_handled_is_still_read(node):
    node.start_agent(*AUTO, "--host-root", node.directory)
    runtime = Runtime(node, "docker")
    job = runtime.start("launch(b'fault:700', times=2)", "wait()", ABORT).proceed()

    node.await_incident()
    runtime.write("stderr", "its last words\n")
    runtime.log.unlink()
    job.waiting().proceed().finish()
    assert node.final_incident()["stderr"] == ["its last words"]


def test_the_log_of_a_container_whose_pid_docker_has_yet_to_record_is_read(node):
    node.start_agent(*AUTO, "--host-root", node.directory)
    runtime = Runtime(node, "docker")
    runtime.record(0)
    command = ["unshare", "--pid", "--fork", PYTHON, *SCRIPT, "ctypes.string_at(8)"]
    job = settle(node, node.keep(Process(inside([runtime.pod.cgroup], command), env=ENV)))

    runtime.write("stderr", "its last words\n")
    job.proceed().finish()
    assert node.final_incident()["stderr"] == ["its last words"]


@pytest.mark.parametrize("script", ['exec "$@" 2>&1', 'exec "$@" 2> >(cat)', '"$@" 2> >(cat); exit'])
def test_the_log_is_not_read_for_a_stderr_that_leads_elsewhere(node, script):
    node.start_agent(*AUTO, "--host-root", node.directory)
    runtime = Runtime(node, "containerd")
    job = runtime.start(CRASH_AT_EXIT, "raise KeyError('x')", script=script)

    runtime.write("stderr", "another process's words\n")
    job.proceed().finish()
    incident = node.final_incident()
    assert incident["stderr"][-1] == "KeyError: 'x'"
    assert "another" not in str(incident)


def test_a_pipe_is_probed_from_the_fault_on(node):
    node.start_agent("--probes", "auto", *GDB)
    fault = "launch(b'fault:700', times=2)"
    job = start(node, say("healthy\n"), "wait()", fault, SECRET, ABORT, start_new_session=True)

    assert not probes_writes(settle(node, job.proceed()).pid)
    job.proceed().finish()
    assert node.final_incident()["stderr"] == ["token ************"]


SIGNS = {
    "a failed start": ("pass", NO_GPU),
    "a named error": ("name_error(700)", {}),
    "a failed allocation": ("cuda.cuMemAlloc_v2(byref(c_void_p()), c_void_p(1 << 40))", {}),
    "a handled signal": ("import signal; signal.signal(11, lambda *_: 0); signal.raise_signal(11)", {}),
}


@pytest.mark.parametrize("sign", SIGNS)
def test_a_pipe_is_probed_from_a_sign_of_trouble_on(node, sign):
    statement, env = SIGNS[sign]
    node.start_agent(*AUTO)
    start(node).proceed().finish()
    job = start(node, statement, "wait()", SECRET, ABORT, env=env).proceed()

    wait_for(lambda: probes_writes(job.pid), "the probe")
    settle(node, job).proceed().finish()
    assert node.final_incident()["stderr"] == ["token ************"]


def test_a_pipe_is_probed_once_its_job_stalls(node):
    node.start_agent(*AUTO, "--hang-after", "1s")
    job = start(node, "sync()", "launch(b'until:/nonexistent')", "sync()").proceed()

    wait_for(lambda: probes_writes(job.pid), "the probe")


def test_an_allocation_that_works_after_all_takes_the_probe_out(node):
    node.start_agent(*AUTO)
    sizes = "cuda.cuMemAlloc_v2(byref(c_void_p()), c_void_p(3 << 30))"
    first = "block = c_void_p(); cuda.cuMemAlloc_v2(byref(block), c_void_p(3 << 30))"
    job = start(node, first, sizes, "wait()", "cuda.cuMemFree_v2(block)", sizes, "wait()").proceed()

    wait_for(lambda: probes_writes(job.pid), "the probe")
    job.proceed().waiting()
    wait_for(lambda: not probes_writes(job.pid), "the probe to go", patience=PATIENCE / 2)


def test_a_job_that_goes_on_without_a_gpu_loses_the_probe_and_those_words(node):
    node.start_agent(*AUTO)
    start(node).proceed().finish()
    job = start(node, say("using the CPU\n"), "wait()", CRASH_AT_EXIT, "raise KeyError('x')", env=NO_GPU)

    wait_for(lambda: probes_writes(job.pid), "the probe")
    job.proceed()
    wait_for(lambda: not probes_writes(job.pid), "the probe to go", patience=60 + PATIENCE)
    settle(node, job).proceed().finish()
    incident = node.final_incident()
    assert incident["stderr"][-1] == "KeyError: 'x'"
    assert "CPU" not in str(incident["stderr"])


@pytest.mark.parametrize(
    ("ending", "kinds"),
    [("sys.exit('no GPU')", ["init_failure"]), ("sys.exit(1)", []), ("raise KeyError('x')", [])],
)
def test_finding_no_gpu_is_blamed_only_if_the_words_after_it_mention_one(node, ending, kinds):
    node.start_agent(*AUTO)
    start(node).proceed().finish()
    job = start(node, ending, env=NO_GPU)

    wait_for(lambda: probes_writes(job.pid), "the probe")
    job.proceed().finish()
    assert [incident["kind"] for incident in node.final_incidents()] == kinds


EXCEPTIONS = {
    "raise KeyError('x')": "KeyError: 'x'",
    "raise RuntimeError('a bad token hf_abcdef123')": "RuntimeError: a bad token ************",
    "raise ValueError('形状 é')": "ValueError: 形状 é",
    "raise ValueError('word ' * 101 + 'hf_abcdef123')": "ValueError: " + "word " * 101 + "...",
    "raise ValueError(3)": "ValueError",
    "open('/nonexistent')": "FileNotFoundError: No such file or directory",
}


@pytest.mark.parametrize("statement", EXCEPTIONS)
def test_an_uncaught_exception_is_kept_with_no_probe_on_a_pipe(node, statement):
    node.start_agent(*AUTO)
    job = start(node, CRASH_AT_EXIT, statement)

    assert not probes_writes(job.pid)
    job.proceed().finish()
    incident = node.final_incident()
    assert (incident["stderr"][0], incident["stderr"][-1]) == (TRACEBACK, EXCEPTIONS[statement])
    is_bug = statement.startswith(("raise KeyError", "raise ValueError"))
    assert incident["rule"] == ("abort_after_exception" if is_bug else "unexplained_signal")


def test_a_rank_that_takes_its_job_down_is_blamed_with_its_exception(node):
    node.start_agent(*AUTO)
    ranks = [start(node, end, env={"RANK": str(rank)}) for rank, end in enumerate(["{}['label']", ABORT])]

    for rank in ranks:
        rank.proceed().finish()
    assert node.final_incident()["summary"] == "Rank 0 exited with status 1: KeyError: 'label'"


GAVE_UP = "raise RuntimeError('Connection closed by peer [192.0.2.1]:1')"
TAGGED_HOOK = "sys.excepthook = lambda *_: os.write(2, TEXT.replace('> ', '[rank1]: ').encode())"
TEXT = f'> {TRACEBACK}\n>   File "train.py", line 16, in load\n> KeyError: 7\n'
WAIT_THEN_DIE = "wait(); os.kill(os.getpid(), 9)"
WAIT_AT_EXIT = f"import atexit; atexit.register(exec, {WAIT_THEN_DIE!r}, globals())"
# Each leaves a traceback in rank 1's stderr, and then waits.
TRACEBACKS = {
    "uncaught, on a pipe": ([WAIT_AT_EXIT, "{}[7]"], False, True),
    "uncaught, by PyTorch's hook": ([f"TEXT = {TEXT!r}", TAGGED_HOOK, WAIT_AT_EXIT, "{}[7]"], True, True),
    "handled": ([say(TEXT.replace("> ", "")), WAIT_THEN_DIE], True, False),
}


def end_after_its_traceback(node, name):
    statements, has_file, _ = TRACEBACKS[name]
    streams = {"stderr": node.keep((node.directory / "log").open("w"))} if has_file else {}
    node.start_agent(*AUTO)
    peer = start(node, GAVE_UP, env={"RANK": "0"})
    rank = start(node, *statements, env={"RANK": "1"}, **streams)
    return peer, rank.proceed().waiting()


@pytest.mark.parametrize("name", TRACEBACKS)
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_rank_that_is_ended_as_it_exits_outranks_its_victim_if_nothing_caught_its_bug(node, name, ending):
    peer, rank = end_after_its_traceback(node, name)

    peer.proceed().finish()
    # The test is outside the job, and a SIGKILL from there would be a failure of its own.
    rank.proceed() if ending == signal.SIGKILL else rank.popen.terminate()
    assert rank.finish() == -ending
    incident = node.final_incident()
    if TRACEBACKS[name][2]:
        assert (incident["process"]["rank"], incident["rule"]) == (1, "program_error")
        assert incident["summary"].startswith("Rank 1 failed: KeyError")
    else:
        assert (incident["process"]["rank"], incident["blame"]) == (0, "unknown")


def test_a_rank_that_is_ended_is_not_blamed_for_an_earlier_runs_traceback_in_its_file(node):
    node.start_agent(*AUTO)
    log = node.keep((node.directory / "log").open("a"))
    peer = start(node, GAVE_UP, env={"RANK": "0"})
    printing = ["sh", "-c", 'printf %s "$0" >&2; exec "$@"', TEXT.replace("> ", "[rank1]: ")]
    rank = settle(node, node.start(*printing, PYTHON, *SCRIPT, env=ENV | {"RANK": "1"}, stderr=log))

    peer.proceed().finish()
    rank.popen.terminate()
    rank.finish()
    incident = node.final_incident()
    assert (incident["process"]["rank"], incident["blame"]) == (0, "unknown")
    assert "KeyError: 7" in str(incident["processes"][1])


def test_an_uncaught_exception_in_a_job_that_is_being_ended_is_no_incident(node):
    for process in end_after_its_traceback(node, "uncaught, on a pipe"):
        process.popen.terminate()
        process.finish()

    assert node.final_incidents() == []


def test_off_removes_every_probe_and_on_brings_back_the_right_one(node):
    node.start_agent(*AUTO)
    job = start(node, "name_error(700)", "wait()")
    python = os.path.realpath(PYTHON)

    def probes_exceptions():
        with open(f"/proc/{job.pid}/mem", "rb", 0) as memory:
            return os.pread(memory.fileno(), 1, extent_of(python, "PyErr_Display")[0]) == b"\xcc"

    def switch(word, exceptions, writes):
        node.read(word)
        wait_for(lambda: (probes_exceptions(), probes_writes(job.pid)) == (exceptions, writes), word)

    switch("off", False, False)
    switch("on", True, False)
    node.stuck()
    job.proceed()
    switch("on", False, True)
    switch("off", False, False)


def test_a_driver_without_a_failure_log_keeps_the_probe(node):
    node.start_agent(*AUTO)
    job = start_script(node, "wait()", say("all of it\n"), ABORT)

    assert probes_writes(job.waiting().pid)
    job.proceed().finish()
    assert node.final_incident()["stderr"] == ["all of it"]


@pytest.mark.parametrize("method", ["auto", "perf"])
def test_forked_workers_lose_the_breakpoint_and_their_parent_keeps_its_tail(node, method):
    # With the system's own C library, the agent of another test could remove the breakpoint.
    libc = shutil.copy(LIBC, node.directory)
    node.start_agent("--probes", "full", "--escalate", "off", "--attach", method)
    fork = (
        "worker = os.fork(); worker or time.sleep(1000); print('worker', worker); wait(); os.kill(worker, 9)"
    )
    env = {"LD_LIBRARY_PATH": f"{node.directory}:{LIBCUDA.parent}"}
    job = start_script(node, say("one\n"), fork, say("two\n"), fork, say("three\n"), ABORT, env=env)

    for _ in range(2):
        worker = int(job.waiting().stdout.split()[-2])
        wait_for(lambda pid=worker: not probes_writes(pid, libc), "the worker to lose its breakpoint")
        assert probes_writes(job.pid, libc)
        job.proceed()
    job.finish()
    assert node.final_incident()["stderr"] == ["one", "two", "three"]
